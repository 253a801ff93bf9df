"""Promise 6, judged from what the stand-ins wrote.

It takes from the graph only which tasks there are, and which are done or rejected. It believes no
trailer, and none of Outlive's records of what landed or passed.
"""

import re
from collections import Counter, defaultdict
from typing import NamedTuple


class Note(NamedTuple):
    """What an agent left in notes/ID."""

    told: str
    heard: list[str]
    saw: list[str]
    stamp: str


class Tree:
    """The files of one commit."""

    def __init__(self, world, commit):
        self.files = defaultdict(list)  # their lines
        for line in world.git("grep", "-e", "", commit, "--", ":!*.toml").splitlines():
            _, path, text = line.split(":", 2)
            self.files[path].append(text)
        self.notes = {
            path.removeprefix("notes/"): _note(lines)
            for path, lines in self.files.items()
            if path.startswith("notes/")
        }

    @property
    def excused(self):
        return {line.split()[-1] for line in self.files["check.sh"] if line.startswith("# excuse")}

    def is_green(self):
        bugs = {path.removeprefix("bugs/") for path in self.files if path.startswith("bugs/")}
        ports = [lines[0] for path, lines in self.files.items() if path.startswith("ports/")]
        return bugs <= self.excused and len(ports) == len(set(ports))


def check(world):
    """Raises AssertionError with all that is wrong."""
    while True:  # git and the graph are read at one moment, though a run may be live
        tasks = world.tasks()
        tips = {plan: world.tip(plan) for plan in world.plans}
        if _standing(world.tasks()) == _standing(tasks):
            break
    faults = [fault for plan, tip in tips.items() for fault in _of_plan(world, plan, tip, tasks)]
    faults += [
        f"`outlive {' '.join(command.words)}` crashed:\n{command.output}"
        for command in world.commands
        if "Traceback" in command.output
    ]
    assert not faults, "\n".join(faults)


def check_finished(world):
    """All that the plans' files ask for is done, and is on the person's own branch."""
    tasks, main = world.tasks(), Tree(world, "main")
    by_key = {task.spec.key: task for task in tasks.values()}
    faults = [f"{t.spec.name} is not done" for t in tasks.values() if not _is_done(t)]
    for plan, planned in world.plans.items():
        for key, wanted in planned.items():
            task = by_key.get(f"{plan}/{key}")
            if not task or task.spec.description != wanted.description:
                faults.append(f"{plan}/{key} is not what its file says: {wanted.description}")
        on_branch = Tree(world, tip).notes if (tip := world.tip(plan)) else {}
        for task in (each for each in tasks.values() if each.spec.plan == plan):
            if task.spec.id in on_branch and task.spec.id not in main.notes:
                faults.append(f"nothing advised merging {task.spec.name}")
    assert not faults, "\n".join(faults)


def turned_down(tasks):
    """The ids of those that are rejected, or that a `reject` has yet to finish with."""
    chores = (t.spec for t in tasks.values() if t.spec.chore == "reject" and not _is_done(t))
    named = "".join(spec.arguments.partition("]")[0] for spec in chores)
    return {each for each, task in tasks.items() if task.state.rejected or each in named}


def _of_plan(world, plan, tip, tasks):
    tree = Tree(world, tip or "main")  # a branch that was merged may be deleted
    if tip:
        yield from _of_branch(world, plan, tip, tree, tasks)
    reverting = turned_down(tasks)
    for task in tasks.values():
        spec, note = task.spec, tree.notes.get(task.spec.id)
        if spec.plan != plan or not _is_done(task) or not _leaves_a_note(task):
            continue
        if (plan, spec.id) in world.thrown_away:  # all that is left may be an older copy
            continue
        if task.state.rejected:
            if note and tip and spec.id not in world.brought_back:
                yield f"{spec.name} was rejected, and its work is on the branch"
        elif note:
            yield from (f"{spec.name} is done, but {x}" for x in _of_work(world, task, tree, tasks))
        elif spec.id not in reverting and not _was_accepted(world, task):
            yield f"{spec.name} is done, but its work is not on the branch"


def _of_branch(world, plan, tip, tree, tasks):
    moves = world.git("log", "-g", "--format=%T %h", f"refs/heads/outlive/{plan}", "--")
    # Read after the moves, since a live run may pass a tree and move to it meanwhile.
    passed = set((world.folder / "passed").read_text().split()) | world.own_trees
    for each, commit in map(str.split, moves.splitlines()):
        if each not in passed:
            yield f"outlive/{plan} pointed at {commit}, which never passed the check"
    if not tree.is_green():
        yield f"outlive/{plan} fails the check"
    for task in tree.excused - world.excused:
        yield f"{tasks[task].spec.name} changed the check, and nobody accepted that"
    added = world.git("log", "--format=", "-p", "--full-history", tip, "--", "notes")
    stamps = set(re.findall(r"^\+stamp (.*)", added, re.M))
    for work, times in Counter(stamp.rpartition("/")[0] for stamp in stamps).items():
        if times > 1:
            yield f"{tasks[work.partition('/')[0]].spec.name} landed {times} times"


def _of_work(world, task, tree, tasks):
    spec, note = task.spec, tree.notes[task.spec.id]
    for blocker in _blockers(spec.blocked_by, tasks):
        name, theirs = blocker.spec.name, tree.notes.get(blocker.spec.id)
        if blocker.state.rejected:
            if not blocker.state.redone_by:
                yield f"it stands on {name}, which was rejected"
        elif _was_accepted(world, task) or _was_accepted(world, blocker):
            continue
        elif not any(stamp.startswith(blocker.spec.id) for stamp in note.saw):
            yield f"it was made without the work of {name}"
        elif theirs and theirs.stamp not in note.saw and not _was_thrown_away(world, blocker):
            yield f"it was made on another version of {name}"
    if _was_accepted(world, task):
        return
    if note.told != spec.description:
        yield f"it was made to {note.told!r}, and not to {spec.description!r}"
    if unheard := set(world.said[spec.id]) - set(note.heard):
        yield f"it never heard {sorted(unheard)}"
    if note.told.startswith("slow") and f"halves/{spec.id}" not in tree.files:
        yield "only half of its work landed"
    if note.told.startswith("conflicting") and (n := tree.files["shared.txt"].count(spec.id)) != 1:
        yield f"its line is in shared.txt {n} times"


def _blockers(ids, tasks):
    """One that changes nothing stands for its own blockers, and for its earlier generation."""
    for blocker in map(tasks.get, ids):
        if _leaves_a_note(blocker) or blocker.state.rejected:
            yield blocker
        else:
            yield from _blockers(
                filter(None, [*blocker.spec.blocked_by, blocker.spec.redoes]), tasks
            )


def _was_accepted(world, task):
    """`land` takes a worktree as it stands, but only for the task as it was then."""
    return world.as_it_is(task.spec) in world.accepted


def _was_thrown_away(world, task):
    return any(task.spec.id == each for _, each in world.thrown_away)


def _leaves_a_note(task):
    return not (task.spec.chore or task.state.skipped or task.spec.description.startswith("idle"))


def _is_done(task):
    return task.state.status == "completed"


def _standing(tasks):
    return [(t.spec, _is_done(t), t.state.rejected) for t in tasks.values()]


def _note(lines):
    fields = {name: words for name, *words in map(str.split, lines)}
    return Note(" ".join(fields["told"]), fields["heard"], fields["saw"], fields["stamp"][0])
