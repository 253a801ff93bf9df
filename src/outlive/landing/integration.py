"""The integration branch. It only moves forward, and only from where its mover last saw it."""

import os
import re
import shlex
import threading
from binascii import crc32
from contextlib import suppress
from pathlib import Path

from outlive.landing.git import Git, break_lock, failure, sync_objects, sync_ref
from outlive.model.errors import InvalidArguments
from outlive.model.values import quoted

_NOT_IN_A_REF = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|(?<![^/])[./]|\.lock(?![^/])|[./]$")
_FALLBACK_IDENTITY = ("-c", "user.name=Outlive", "-c", "user.email=outlive@localhost")
_PUSH = ("push", "--quiet", "--no-verify", "--no-follow-tags", "--recurse-submodules=no")


def branch_for(plan: str | None) -> str:
    name = plan or "main"
    if _NOT_IN_A_REF.search(name) or len(name.encode()) > 200:
        name = f"{slug(name)}-{crc32(name.encode()):08x}"
    return f"outlive/{name}"


def slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", text)[:40].strip("-") or "task"


class Integration:
    """With a `remote`, the branch there is the truth, and the one here follows it."""

    def __init__(self, git: Git, plan: str | None, remote: str | None) -> None:
        self.branch, self.remote = branch_for(plan), remote
        self._ref = f"refs/heads/{self.branch}"
        self.checkout = git.folder
        found = git.ask("rev-parse", "--git-common-dir")
        if found.code:
            raise InvalidArguments(f"worktrees need git and a repository: {found.err.strip()}")
        self.common = os.path.realpath(os.path.join(git.folder, found.out.removesuffix("\n")))
        self.prefix = git("rev-parse", "--show-prefix")  # where in the repository commands run
        known = git.ask("-c", "user.useConfigOnly=true", "var", "GIT_COMMITTER_IDENT").code == 0
        self.identity = () if known else _FALLBACK_IDENTITY
        self.turn = threading.Lock()  # one merge is verified at a time, or most would be twice
        self.registry = threading.RLock()  # git fails if it lists a worktree that is half made

    def begin(self, git: Git) -> bool:
        """Start the branch at HEAD, or move it there if that loses nothing. True if it has HEAD."""
        head = git.commit_of("HEAD")
        if head is None:
            raise InvalidArguments(
                "worktrees need a first commit; make one, or pass --no-worktrees"
            )
        if self.remote and self.remote not in git("remote").splitlines():
            raise InvalidArguments(f"there is no git remote {quoted(self.remote)}; add it")
        for name in git("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").splitlines():
            for wanted in (self.branch, "outlive-tasks/..."):
                if wanted.startswith(f"{name}/") or name.startswith(f"{wanted}/"):
                    rename = shlex.join(["git", "branch", "-m", name, f"my-{name}"])
                    raise InvalidArguments(
                        f"git can make no branch {wanted} while there is one named {name}; "
                        f"rename it: {rename}"
                    )
        if problem := self.in_use(git):
            raise InvalidArguments(problem)
        while True:
            tip, local = self._tip(git), git.commit_of(self._ref)
            newest = tip
            for candidate in (local, head):
                if candidate and (newest is None or git.contains(candidate, newest)):
                    newest = candidate
            assert newest is not None
            if local and not git.contains(newest, local):
                raise InvalidArguments(
                    f"{self.branch} here and on {self.remote} have diverged; "
                    "merge them, or rename the one here"
                )
            if newest != tip:
                sync_objects(git, self.common, "--since=10.minutes.ago", newest)
            if newest == tip or self.advance(git, tip, newest):
                return git.contains(self.tip(git), head)

    def tip(self, git: Git) -> str:
        tip = self._tip(git)
        if tip is None:
            raise failure("rev-parse", git.ask("rev-parse", "--verify", self._ref), "deferred")
        if self.remote:
            self._follow(git, tip)
        return tip

    def in_use(self, git: Git) -> str | None:
        """Moving a branch that is checked out would change that checkout under its user."""
        with self.registry:
            listing = git("worktree", "list", "--porcelain", ending="deferred")
        for entry in listing.split("\n\n"):
            if f"branch {self._ref}" in entry.splitlines():
                folder = entry.splitlines()[0].removeprefix("worktree ")
                return f"{self.branch} is checked out in {folder}; switch away from it there"
        # A rebase detaches HEAD, and at its end would put the branch back over what had landed.
        for admin in (Path(self.common), *Path(self.common).glob("worktrees/*")):
            for name in ("rebase-merge/head-name", "rebase-apply/head-name"):
                with suppress(OSError):
                    if os.fsdecode((admin / name).read_bytes()).strip() == self._ref:
                        return f"{self.branch} is being rebased; finish that, then switch away"
        return None

    def offer(self, git: Git, commit: str) -> None:
        """Put a commit where it is safe to land from: on the disk, and on any remote.

        On one machine, an attempt's processes are gone before its successor's start. Between
        machines nothing can promise that, so a push lands only while its offer stands.
        """
        sync_objects(git, self.common, commit, f"^{commit}^")
        if self.remote:
            git(*_PUSH, self.remote, f"{commit}:{_offer(commit)}", ending="deferred")

    def withdraw(self, git: Git, commit: str) -> None:
        """After this, the commit has either landed or never will."""
        if self.remote and self._on_remote(git, _offer(commit)):
            answer = git.ask(*_PUSH, self.remote, f":{_offer(commit)}")
            if answer.code and self._on_remote(git, _offer(commit)):
                raise failure("push", answer, "deferred")

    def advance(self, git: Git, old: str | None, new: str, *, offered: bool = False) -> bool:
        """False if the branch was no longer at `old`."""
        if not self.remote:
            return self._move(git, old, new)
        leases = [f"--force-with-lease={self._ref}:{old or ''}"]
        changes = [f"{new}:{self._ref}"]
        if offered:
            leases.append(f"--force-with-lease={_offer(new)}:{new}")
            changes.append(f":{_offer(new)}")
        answer = git.ask(*_PUSH, "--atomic", *leases, self.remote, *changes)
        if not answer.code:
            self._follow(git, new)
            return True
        if offered:
            self.withdraw(git, new)
        tip = self._tip(git)
        if tip == old:
            raise failure("push", answer, "deferred")
        return tip is not None and git.contains(tip, new)  # it may be the reply that was lost

    def has(self, git: Git, branch: str, commit: str) -> bool:
        """Whether a commit landed, on this branch or on that of the run that made it."""
        tips = {self.tip(git), git.commit_of(f"refs/heads/{branch}")}
        sync_ref(self.common, f"refs/heads/{branch}")  # whoever moved it may have died first
        return any(tip and git.contains(tip, commit) for tip in tips)

    def _tip(self, git: Git) -> str | None:
        if not self.remote:
            return git.commit_of(self._ref)
        tip = self._on_remote(git, self._ref)
        if tip and tip != git.commit_of(self._ref):
            quietly = ("--quiet", "--no-tags", "--no-write-fetch-head", "--refmap=")
            with self.registry:
                git("fetch", *quietly, self.remote, self._ref, ending="deferred")
        return tip

    def _on_remote(self, git: Git, ref: str) -> str | None:
        assert self.remote is not None
        listed = git("ls-remote", self.remote, ref, ending="deferred").splitlines()
        return next((line.split()[0] for line in listed if line.endswith(f"\t{ref}")), None)

    def _follow(self, git: Git, tip: str) -> None:
        local = git.commit_of(self._ref)
        if local != tip and (not local or git.contains(tip, local)) and not self.in_use(git):
            self._move(git, local, tip)

    def _move(self, git: Git, old: str | None, new: str) -> bool:
        for _ in range(2):  # the first try waits for a lock, which shows whether it is stale
            break_lock(os.path.join(self.common, self._ref))
            answer = git.ask("update-ref", "-m", "outlive", self._ref, new, old or "")
            if not answer.code:
                sync_ref(self.common, self._ref)
                return True
            if git.commit_of(self._ref) != old:
                return False
        raise failure("update-ref", answer, "deferred")


def _offer(commit: str) -> str:
    return f"refs/outlive/offers/{commit}"
