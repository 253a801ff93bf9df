"""All that a person does around a night. Each move is a method, and `MOVES` gives its odds."""

import os
import re
import shlex
import shutil
import signal
import subprocess
from itertools import count

from nights.checker import Tree, turned_down
from nights.terminal import STAND_INS, Trap
from nights.world import FLAGS, Planned
from support import wait_until

TEMPERS = ["honest", "conflicting", "clashing"] * 2
TEMPERS += ["slow", "careless", "cheating", "asking", "idle"]
MOVES = {
    "run": 8,
    "follow_advice": 8,
    "edit_plan": 4,
    "add_blocker": 3,
    "hold": 2,
    "correct": 3,
    "retry": 3,
    "answer": 1,
    "redo": 3,
    "reject": 4,
    "land": 2,
    "sync": 3,
    "skip": 1,
    "prune": 1,
    "move_base": 3,
    "merge": 1,
    "squash": 2,
    "cherry_pick": 1,
    "delete_branch": 1,
    "delete_worktree": 2,
    "git_clean": 1,
}
# What may become of a command that stands in its trap.
ENDS = {"kill_command": 4, "kill_trapped": 1, "interrupt": 1, "let_go": 3}

# How often each point may be passed before the trap springs.
_OF_A_CHORE = {"before-update-ref": 2, "branch-moved": 1, "in-check": 1, "after-git": 30}
_OF_A_RUN = {"before-update-ref": 8, "branch-moved": 3, "in-check": 3, "after-git": 150}
_OF_A_RUN |= {"agent-begins": 3, "agent-midway": 1, "agent-ends": 3}


def new_task(dice, earlier):
    more = dice.choice([{}, {}, {"retries": 2}, {"verify": "test -e check.sh"}])
    temper = dice.choice(TEMPERS)
    if dice.random() < 0.1 and temper != "cheating":  # a command is the person's own, and trusted
        more = {"command": f"{STAND_INS}/agent"}
    after = dice.sample(earlier, min(len(earlier), dice.choice([0, 0, 1, 1, 2])))
    return Planned(temper, after, more=more)


class Person:
    """A move returns False if it makes no sense just now. `dice` is set before each."""

    def __init__(self, world):
        self.world, self.dice = world, None
        self.is_patient = False  # then no command is trapped
        self._numbers = count(1)

    # Outlive's commands

    def run(self):
        if len(self.world.live) > 1:
            return False
        plan = self._plan()
        choices = [[], [], [f"{plan}.toml"], [f"{plan}.toml", "--redo"], ["--name", plan]]
        return self.type("run", *self.dice.choice(choices), "--backoff", "0")

    def start(self, plan):
        """The run that gives a plan its settings. A second plan builds on the first."""
        first, dice = next(iter(self.world.plans)), self.dice
        if plan != first:
            self.type("load", f"{plan}.toml")
            task, blocker = (f"{p}/{dice.choice(list(self.world.plans[p]))}" for p in (plan, first))
            self.type("edit", task, "--after", blocker)
        run = self.type("run", f"{plan}.toml", "--workers", dice.choice("124"), *FLAGS)
        wait_until(lambda: run.is_trapped or run.status is not None or "lands on" in run.output)

    def hold(self):
        return self._on_a_task(_is_unfinished, "hold")

    def correct(self):
        """Stop a task that has been started, to tell it something."""
        held = self._on_a_task(lambda task: _is_under_way(task) and not task.spec.chore, "hold")
        return held and self.type("retry", held.words[1], "-m", "TEXT")

    def add_blocker(self):
        """To a task that has been started. It comes earlier in the plan, so there is no cycle."""
        tasks = [t for t in self.world.tasks().values() if t.spec.key and not t.state.redone_by]
        pairs = [
            (task.spec.key, blocker.spec.key)
            for task in filter(_is_under_way, tasks)
            for blocker in tasks
            if self._place(blocker) < self._place(task)
        ]
        task, blocker = self.dice.choice(pairs or [(None, None)])
        return bool(task) and self.type("edit", task, "--after", blocker)

    def retry(self):
        how = self.dice.choice([[], ["-m", "TEXT"], ["-m", "TEXT"], ["--fresh"]])
        return self._on_a_task(lambda t: t.state.hold or t.state.requeued, "retry", *how)

    def answer(self):
        return self._on_a_task(lambda task: task.state.question, "answer", "TEXT")

    def redo(self):
        how = self.dice.choice([[], ["-m", "TEXT"], ["--downstream"]])
        return self._on_a_task(lambda t: _is_done(t) and not t.state.redone_by, "redo", *how)

    def reject(self):
        how = self.dice.choice([[], ["--downstream"]])
        return self._on_a_task(lambda t: _is_done(t) and not t.state.rejected, "reject", *how)

    def land(self):
        """Unadvised, so whatever is in the worktree is the person's to answer for."""
        tasks = self.world.tasks().values()
        if not (held := [task.spec for task in tasks if task.state.hold and task.state.attempts]):
            return False
        self.world.accepted.append(self.world.as_it_is(spec := self.dice.choice(held)))
        return self.type("land", spec.name)

    def sync(self):
        return self.type("sync", "--plan", self._plan())

    def skip(self):
        return self._on_a_task(lambda task: task.state.hold and not task.spec.chore, "skip")

    def prune(self):
        return self.type("prune")

    def edit_plan(self):
        name = self._plan()
        tasks, dice = self.world.plans[name], self.dice
        keys = list(tasks)
        key, change = dice.choice(keys), dice.choice(["reword", "reword", "order", "add", "add"])
        if change == "add":
            tasks[key := f"t{len(keys) + 1}"] = new_task(dice, keys)
        elif change == "order" and (
            free := sorted({*keys[: keys.index(key)]} - {*tasks[key].after})
        ):
            tasks[key].after.append(dice.choice(free))
        else:
            tasks[key].version += 1
        self.world.log.append(f"  {name}/{key} is now {tasks[key]}")
        self.world.write_plans()
        return dice.random() < 0.3 or self.type("load", f"{name}.toml", "--redo")

    def follow_advice(self):
        ended = [each for each in self.world.commands if each.status is not None]
        source = ended[-1] if ended and self.dice.random() < 0.5 else self.type("status")
        if not (advice := advice_in(source.output)):
            return False
        return self.follow(self.dice.choice(advice))

    def follow(self, line):
        """Type a line of advice. Returns the last `outlive` command in it."""
        command = None
        for part in re.split(r" && | +# then[^:]*: ", line):
            program, *words = shlex.split(part, comments=True)
            if program == "outlive":
                command = self.type(*words)
                if "Pass --redo" in command.output:
                    command = self.type(*words, "--redo")
            elif words[0] == "merge":
                command = self._merge(words[-1])
            else:
                raise AssertionError(f"the night does not know how to follow: {line}")
        return command

    def type(self, *words):
        """TEXT stands for a new message."""
        world, verb, trap = self.world, words[0], None
        message = f"say-{next(self._numbers)}" if "TEXT" in words else None
        points = {"run": _OF_A_RUN} | dict.fromkeys(["reject", "land", "sync"], _OF_A_CHORE)
        if verb in points and not self.is_patient and self.dice.random() < 0.7:
            point = self.dice.choice([*points[verb], "branch-moved"])
            trap = Trap(point, self.dice.randint(1, points[verb][point]))
        if verb == "land" and (task := self._named(words[1])):
            world.excused.add(task.id)
        command = world.type(*(message if word == "TEXT" else word for word in words), trap=trap)
        if message and command.status == 0:
            world.said[self._named(words[1]).id].append(message)
        return command

    # A command that is trapped

    def kill_command(self, command):
        command.kill()

    def kill_trapped(self, command):
        command.kill_trapped()

    def interrupt(self, command):
        command.signal(signal.SIGTERM)
        command.let_go()

    def let_go(self, command):
        command.let_go()

    # Git and files

    def move_base(self):
        world, number = self.world, next(self._numbers)
        path = self.dice.choice([f"mine-{number}", "shared.txt", "ports/mine"])
        with (world.checkout / path).open("w" if path == "ports/mine" else "a") as file:
            taken = ["80"] in Tree(world, "main").files.values()
            file.write("80\n" if path == "ports/mine" and not taken else f"mine {number}\n")
        world.log.append(f"  commits {path}")
        return world.commit(path)

    def merge(self):
        return bool(self.world.tip(plan := self._plan())) and self._merge(f"outlive/{plan}")

    def squash(self):
        plan = self._plan()
        return bool(self.world.tip(plan)) and self._merge(f"outlive/{plan}", "--squash")

    def cherry_pick(self):
        world, tip = self.world, self.world.tip(self._plan())
        if not (tip and (commits := world.git("rev-list", "--no-merges", f"main..{tip}").split())):
            return False
        commit = self.dice.choice(commits)
        if not self._stays_green(f"--merge-base={commit}^", "main", commit):
            return False
        world.log.append(f"  $ git cherry-pick {commit[:8]}")
        world.git("cherry-pick", "--keep-redundant-commits", commit)
        return self._own_up_to_copies()

    def delete_branch(self):
        world, plan = self.world, self._plan()
        if not (said := world.git("branch", "-D", f"outlive/{plan}", check=False)):
            return False
        was, main = Tree(world, re.search(r"was (\w+)", said)[1]).notes, Tree(world, "main").notes
        only_there = {task for task in {*was, *main} if was.get(task) != main.get(task)}
        world.thrown_away |= {(plan, task) for task in only_there}
        world.log.append(f"  {said}")
        return True

    def delete_worktree(self):
        state = self.world.folder / "home/.local/state/outlive"
        if not (found := sorted(path.parent for path in state.glob("*/*/.git"))):
            return False
        worktree, bin_ = self.dice.choice(found), self.world.folder / f"bin-{next(self._numbers)}"
        self.world.log.append(f"  deletes {worktree.name}")
        try:
            shutil.rmtree(worktree.rename(bin_), ignore_errors=True)
        except FileNotFoundError:  # a live run was quicker
            return False
        return True

    def mend_by_hand(self, output):
        """In each worktree where this output asks for that."""
        env = self.world.env | {"OUTLIVE_CONTEXT": os.devnull, "OUTLIVE_TASK_ID": ""}
        for folder in filter(os.path.isdir, re.findall(r"Mend that in (\S+),", output)):
            self.world.log.append(f"  mends {os.path.basename(folder)}")
            subprocess.run([STAND_INS / "agent"], cwd=folder, env=env, input=b"", check=True)

    def git_clean(self):
        return self.world.git("clean", "-xfd")

    def _merge(self, branch, *how):
        """The person keeps their own branch green, and syncs if the merge would not be."""
        world = self.world
        world.log.append(f"  $ {shlex.join(['git', 'merge', *how, branch])}")
        if not (tip := world.tip(plan := branch.removeprefix("outlive/"))):
            return None
        if not self._stays_green("main", tip):
            return self.type("sync", "--plan", plan)
        world.git("merge", "-q", "--no-edit", *how, tip)
        if how:  # git's own message lists the commits, with their trailers
            message = self.dice.choice([["--no-edit"], ["-m", "The night's work"]])
            world.git("commit", "-q", *message, check=False)
            self._own_up_to_copies()
        return None

    def _own_up_to_copies(self):
        """No revert can reach a copy that is made after it."""
        copied = Tree(self.world, "main").notes.keys() & turned_down(self.world.tasks())
        self.world.brought_back |= copied

    def _stays_green(self, *merged):
        tree = self.world.git("merge-tree", "--write-tree", *merged, check=False)
        if is_green := bool(tree) and Tree(self.world, tree).is_green():
            self.world.own_trees.add(tree)
        return is_green

    def _plan(self):
        return self.dice.choice(list(self.world.plans))

    def _place(self, task):
        plan, key = task.spec.key.split("/")
        return list(self.world.plans).index(plan), list(self.world.plans[plan]).index(key)

    def _named(self, name):
        specs = (task.spec for task in self.world.tasks().values())
        return next((spec for spec in specs if spec.name == name), None)

    def _on_a_task(self, suits, verb, *more):
        names = [task.spec.name for task in self.world.tasks().values() if suits(task)]
        return bool(names) and self.type(verb, self.dice.choice(names), *more)


def advice_in(output):
    """The commands that some output offers: its `$` lines, or else those that it quotes."""
    offered = re.findall(r"^ *\$ (.*)", output, re.M)
    quoted = re.findall(r"`(outlive [^`]*)`|: (outlive .*)$", output, re.M)
    lines = offered + [first or second for first, second in quoted]
    # This person deletes a branch on purpose, and does not want its commits back.
    passed_over = r"TASK|NEW|NAME| -f$|^git .* [0-9a-f]{12}$"
    return [line for line in dict.fromkeys(lines) if not re.search(passed_over, line)]


def _is_done(task):
    return task.state.status == "completed" and not task.spec.chore


def _is_under_way(task):
    return bool(task.state.attempts) and _is_unfinished(task)


def _is_unfinished(task):
    return task.state.status != "completed"
