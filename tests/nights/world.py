"""What a night is played on: a repository, its plans, and a record of what the person did."""

import json
import shlex
import subprocess
from collections import defaultdict
from dataclasses import dataclass, field

import outlive
from nights.terminal import HANG, STAND_INS, Command, environment
from support import wait_until

# Settings are flags, and not in outlive.toml, so that a bare run has to remember them.
FLAGS = ["--worktrees", "--verify", "sh check.sh", "--backoff", "0", "--", f"{STAND_INS}/agent"]
_FILES = {
    "check.sh": 'exec sh "$STAND_INS/check.sh"\n',
    "shared.txt": "first\n",
    "ports/ssh": "22\n",
}
_USE_THE_QUEUE = ("run", "reject", "land", "sync")
_PATIENCE = 1.5  # seconds, with a command that may be waiting for one that is trapped


@dataclass
class Planned:
    temper: str
    after: list[str] = field(default_factory=list)
    version: int = 1
    more: dict = field(default_factory=dict)  # other fields of the task

    @property
    def description(self):
        return f"{self.temper} v{self.version}"


class World:
    def __init__(self, folder, store, plans, *, remote=False):
        self.folder, self.checkout, self._store = folder, folder / "checkout", store
        self.plans = plans  # by name, each with its Planned tasks by key
        self.env = environment(folder, store)
        self.commands = []
        self.log = []  # all that was done, for a failure to print
        # What the checker has to know of the person's doings.
        self.said = defaultdict(list)  # by task id: the messages that were taken
        self.excused = set()  # the ids of tasks that `land` was typed for
        self.accepted = []  # each that it was typed for unadvised, as it was then
        self.thrown_away = set()  # (plan, task id): what only a branch had when it was deleted
        self.brought_back = set()  # ids of rejected tasks whose work the person then copied
        self.own_trees = set()  # that the person committed

        for name in ("home", "commands", "checkout/ports"):
            (folder / name).mkdir(parents=True)
        (folder / "passed").touch()
        (folder / "home/.gitconfig").write_text("[user]\nname = user\nemail = user@example.invalid")
        for name, text in _FILES.items():
            (self.checkout / name).write_text(text)
        self.git("init", "-q", "-b", "main")
        if remote:
            self.env["BRANCHES"] = origin = str(folder / "origin.git")
            self.git("init", "-q", "--bare", origin)
            self.git("remote", "add", "origin", origin)
            (self.checkout / "outlive.toml").write_text('[run]\nremote = "origin"\n')
        self.write_plans()
        self.commit(".")

    def close(self):
        for command in self.commands:
            command.kill()
            command.let_go()

    # Outlive

    @property
    def live(self):
        return [command for command in self.commands if command.status is None]

    def type(self, *words, trap=None):
        """Returns when the command has ended, is trapped, or may be waiting for another."""
        self.log.append(f"  $ outlive {shlex.join(words)}" + (f"  # {trap}" if trap else ""))
        may_wait = self.live and words[0] in _USE_THE_QUEUE
        files = self.folder / "commands" / f"{len(self.commands)}-{words[0]}"
        self.commands.append(command := Command(words, self.checkout, self.env, files, trap))
        command.wait(_PATIENCE if may_wait else None)
        state = "trapped" if command.is_trapped else f"exit {command.status}"
        self.log[-1] += f"  [{files.name}: {'goes on' if state == 'exit None' else state}]"
        return command

    def wait(self):
        """For each command to end, unless one is trapped and may be holding up the rest."""
        wait_until(lambda: not self.live or any(each.is_trapped for each in self.live), HANG)

    def tasks(self):
        """The record of each task, by id."""
        with outlive.open(self.checkout, store=self._store) as graph:
            return {each.record.spec.id: each.record for each in graph.entries(limit=10_000)}

    def as_it_is(self, spec):
        """All that a task has been asked."""
        return spec.id, spec.description, {*spec.blocked_by}, [*self.said[spec.id]]

    def write_plans(self):
        for name, tasks in self.plans.items():
            lines = []
            for key, task in tasks.items():
                fields = {"key": key, "description": task.description, "blocked_by": task.after}
                pairs = (f"{k} = {json.dumps(v)}" for k, v in (fields | task.more).items())
                lines += ["[[task]]", *pairs]
            (self.checkout / f"{name}.toml").write_text("\n".join(lines))

    # Git

    def git(self, *words, check=True, stdin=None):
        """Its output, or None if it fails and need not succeed."""
        done = subprocess.run(
            ["git", *words],
            cwd=self.checkout,
            env=self.env,
            input=stdin,
            capture_output=True,
            text=True,
            check=False,
        )
        assert not (check and done.returncode), f"git {shlex.join(words)}: {done.stderr}"
        return None if done.returncode else done.stdout.strip()

    def commit(self, *paths):
        self.git("add", "--", *paths)
        self.own_trees.add(self.git("write-tree"))
        self.git("commit", "-q", "--allow-empty", "-m", "By the person")

    def tip(self, plan):
        return self.git("rev-parse", "-q", "--verify", f"refs/heads/outlive/{plan}", check=False)
