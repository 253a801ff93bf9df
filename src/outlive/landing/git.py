"""Running git as part of a job, and making what it wrote durable."""

import os
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from msgspec import Struct

from outlive.attempt.endings import Ended, unsuccessful
from outlive.model.state import Ending, Outcome
from outlive.model.values import storable
from outlive.model.wording import first_few
from outlive.process import Job
from outlive.store import disk

_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.fsync=all",  # by default, git syncs neither loose objects nor refs
    "core.fsyncMethod=fsync",
    "core.filesRefLockTimeout=2000",
    "reftable.lockTimeout=10000",  # one lock for all refs, which every worker needs
    "commit.gpgSign=false",  # nobody is there to give a passphrase
    "push.gpgSign=false",
    "checkout.workers=0",  # one for each core
    "checkout.thresholdForParallelism=2000",
    "gc.auto=0",  # it would be killed halfway
    "maintenance.auto=false",
    "log.showSignature=false",
    "merge.directoryRenames=false",  # a file lands at the path that the gate saw
    "rerere.enabled=false",
    "submodule.recurse=false",
)
_GIT = ("git", *(word for setting in _SETTINGS for word in ("-c", setting)))
_ENV = {"LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}
_SLOWEST_REMOTE = 600.0
_STALE_LOCK = 1.5  # git holds a ref's lock for a moment, and waits longer than this for one
_ABSENT = (FileNotFoundError, NotADirectoryError)  # with reftables, refs/heads is a file
_MOST_LISTED = 10


class GitAnswer(Struct, frozen=True):
    code: int
    out: str
    err: str


class GitFailed(Ended):
    pass


class Git:
    """`options` go before the command."""

    def __init__(self, job: Job, folder: str, options: Sequence[str] = ()) -> None:
        self.job, self.folder, self._options = job, folder, options

    def __call__(
        self,
        *args: str,
        ending: Ending = "gave_up",
        stdin: str | bytes | None = None,
        env: Mapping[str, str] = {},
    ) -> str:
        """Its output. If it fails, the attempt has this `ending`."""
        answer = self.ask(*args, stdin=stdin, env=env)
        if answer.code:
            raise failure(args[0], answer, ending)
        return answer.out.removesuffix("\n")

    def ask(
        self, *args: str, stdin: str | bytes | None = None, env: Mapping[str, str] = {}
    ) -> GitAnswer:
        out = bytearray()
        exit = self.job.run(
            [*_GIT, *self._options, *args],
            cwd=self.folder,
            env={**_ENV, **env},
            stdin=stdin,
            idle=_SLOWEST_REMOTE if args[0] in ("ls-remote", "fetch", "push") else None,
            timed=False,
            on_output=out.extend,
            logged=False,
        )
        if exit.code < 0 and (ending := unsuccessful("git", exit)):
            raise Ended(ending)
        return GitAnswer(exit.code, os.fsdecode(bytes(out)), exit.stderr)

    def read(self, *args: str) -> str | None:
        """Its output, or None if it fails."""
        answer = self.ask(*args)
        return None if answer.code else answer.out

    def names(self, *args: str) -> list[str]:
        """From a command that was given -z."""
        return self(*args).split("\0")[:-1]

    def blob(self, name: str) -> bytes:
        """Empty if there is none."""
        return os.fsencode(self.ask("cat-file", "blob", name).out)

    def commit(self, tree: str, parents: Sequence[str], message: str) -> str:
        """A commit that no branch has yet."""
        return self("commit-tree", tree, *(w for p in parents for w in ("-p", p)), stdin=message)

    def commit_of(self, name: str) -> str | None:
        return self.ask("rev-parse", "--verify", "-q", f"{name}^{{commit}}").out.strip() or None

    def tree_of(self, commit: str) -> str:
        return self("rev-parse", f"{commit}^{{tree}}")

    def contains(self, tip: str, commit: str) -> bool:
        if tip == commit:
            return True
        answer = self.ask("merge-base", "--is-ancestor", commit, tip)
        if answer.code > 1 and self.commit_of(commit):
            raise failure("merge-base", answer)
        return answer.code == 0


def read_git(folder: str, *args: str, stdin: str = "", env: Mapping[str, str] = {}) -> str | None:
    """For a command that a person waits for, outside any run. None if it fails."""
    try:
        done = subprocess.run(
            [*_GIT, *args],
            cwd=folder,
            env={**os.environ, **_ENV, **env},
            input=os.fsencode(stdin),
            capture_output=True,
        )
    except OSError:
        return None
    return None if done.returncode else os.fsdecode(done.stdout)


def failure(command: str, answer: GitAnswer, ending: Ending = "gave_up") -> GitFailed:
    said = storable(answer.err or answer.out, 2000)
    return GitFailed(Outcome(ending, f"git {command} failed: {said}"))


def listed(names: Sequence[str], most: int = _MOST_LISTED) -> str:
    """Paths, for a sentence. Git allows any bytes in one."""
    return first_few(names, most, lambda name: name if name.isprintable() else ascii(name))


def break_lock(path: str, age: float = _STALE_LOCK) -> None:
    """Remove what a killed git left on a ref that only Outlive writes."""
    with suppress(*_ABSENT):
        if abs(time.time() - os.stat(f"{path}.lock").st_mtime) >= age:
            os.unlink(f"{path}.lock")


def sync_objects(git: Git, common: str, *revisions: str) -> None:
    """Git syncs no folder, nor an object that some other git, with other settings, wrote first."""
    names = git("rev-list", "--objects", "--no-object-names", *revisions).split()
    objects = os.path.join(common, "objects")
    files = [os.path.join(objects, name[:2], name[2:]) for name in names]
    sync_all([*files, *{os.path.dirname(file) for file in files}, f"{objects}/pack", objects])


def sync_ref(common: str, ref: str) -> None:
    parts = ref.split("/")
    paths = [os.path.join(common, *parts[:n]) for n in range(len(parts), 1, -1)]
    sync_all([*paths, os.path.join(common, "reftable")])


def sync_all(paths: Sequence[str]) -> None:
    """Those that exist. What is packed was synced when it was."""
    for path in paths:
        with suppress(*_ABSENT):
            disk.sync(path)
