"""The plan's check, in a worktree that holds only tracked files and what `setup` made."""

import os
import time
from binascii import crc32
from hashlib import blake2b
from pathlib import Path

from msgspec import DecodeError, json
from msgspec.structs import replace

from outlive.landing import setup, submodules, untracked
from outlive.landing.checks import Checks
from outlive.landing.folders import remove_tree
from outlive.landing.repository import Repository, slug
from outlive.landing.worktree import Worktree
from outlive.model.state import Outcome
from outlive.process import Cancelled, Job

_MOST_REMEMBERED = 500
_PREFIX = "queue--"  # no task's name has two dashes together


class Verifier:
    """Use it only during a turn. It remembers, for all runs, the trees that have passed."""

    def __init__(self, repository: Repository, checks: Checks, branch: str) -> None:
        self._repository, self._checks = repository, checks
        self._name = f"{_PREFIX}{slug(branch.partition('/')[2])}-{crc32(branch.encode()):08x}"
        self._file = Path(repository.own("passed.json"))
        self.has_worktree = False  # that this run made. An older one may have an older setup
        self._seconds = 0.0  # that the check last took in this run

    def usual_seconds(self) -> float:
        """How long a check takes. A run that carries another on goes by the last one to pass."""
        if self._seconds or self._checks.plans is None:
            return self._seconds
        return next(reversed(self._passed().values()), 0.0)

    def has_passed(self, tree: str) -> bool:
        return self._checks.plans is None or self._key(tree) in self._passed()

    def verify(self, job: Job, commit: str, tree: str) -> Outcome | None:
        """Why the commit fails, if it does. This runs the check, whatever has passed before."""
        assert self._checks.plans is not None
        worktree = Worktree(job, self._repository, self._name)
        self._checks.limit(job)
        try:
            failure = self._prepare(worktree, commit)
            if failure is None:
                began = time.monotonic()
                failure = self._checks.run(job, "verify", self._checks.plans, worktree.folder)
                seconds = time.monotonic() - began
                self._seconds = self._seconds if failure and self._seconds else seconds
        except Cancelled as ending:
            if ending.cause != "timeout":
                raise
            failure = Outcome("timeout", f"its check was stopped: {ending.reason}")
        if failure and failure.kind == "crashed":  # a segfault, say. A crash here would be free
            failure = replace(failure, kind="failed")
        passed = self._passed()
        passed.pop(self._key(tree), None)
        if failure is None:
            passed[self._key(tree)] = round(self._seconds, 3)
        # Not synced: to lose it costs only a check.
        self._file.write_bytes(json.encode(dict(list(passed.items())[-_MOST_REMEMBERED:])))
        return failure

    def remove_worktrees(self, job: Job) -> None:
        """Every plan's, since a run that ends during another's turn cannot remove its own."""
        for folder in Path(self._repository.worktrees).glob(f"{_PREFIX}*/"):
            Worktree(job, self._repository, folder.name).remove(detached=True)

    def _prepare(self, worktree: Worktree, commit: str) -> Outcome | None:
        command, state = self._checks.setup, worktree.state
        if self.has_worktree and worktree.reopen():
            worktree.git("checkout", "--quiet", "--force", "--detach", commit)
            submodules.follow(worktree.git)
            made = state.get("made")
            whole = all(os.path.lexists(f"{worktree.path}/{name}") for name in made)
            due = command is not None and (not whole or setup.is_due(worktree, command))
            if due:
                state.drop("setup")
            _clean(worktree, keep=set() if due else set(made))
            os.makedirs(worktree.folder, exist_ok=True)
        else:
            worktree.create(commit, detached=True)
            self.has_worktree = due = True
        if command is None or not due:
            return None
        if failure := self._checks.run(worktree.job, "setup", command, worktree.folder):
            return failure
        worktree.git("checkout", "--quiet", "--force", "--detach", commit)
        state.put(
            "made", [name for name in untracked.entries(worktree) if "__pycache__" not in name]
        )
        setup.mark_done(worktree, command)
        return None

    def _passed(self) -> dict[str, float]:
        try:
            return json.decode(self._file.read_bytes(), type=dict[str, float])
        except FileNotFoundError, DecodeError:
            return {}

    def _key(self, tree: str) -> str:
        what = json.encode([tree, self._checks.identity]) + os.fsencode(self._repository.prefix)
        return blake2b(what, digest_size=16).hexdigest()


def _clean(worktree: Worktree, keep: set[str]) -> None:
    """Ignored or not, what an earlier check wrote must not help a later one to pass."""
    for name in untracked.entries(worktree):
        if name not in keep and not any(f"{folder}/" in keep for folder in Path(name).parents):
            remove_tree(Path(worktree.path, name))
