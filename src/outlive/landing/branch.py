"""A plan's branch. It only moves forward, and only from where its mover last saw it."""

import os
import re
import shlex
from binascii import crc32
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from outlive.landing import changes
from outlive.landing.changes import Change
from outlive.landing.git import Git, break_lock, failure, read_git, sync_objects, sync_ref
from outlive.landing.repository import Repository, registry, slug
from outlive.model.errors import InvalidArguments
from outlive.model.values import quoted

TASK_BRANCHES = "outlive-tasks"

_NOT_IN_A_REF = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|(?<![^/])[./]|\.lock(?![^/])|[./]$")
_RESTART = "Start again from the base"  # the message of the commit that follows a squash
_PUSH = ("push", "--quiet", "--no-verify", "--no-follow-tags", "--recurse-submodules=no")
_LOCAL_OFFER = "refs/outlive/offer"  # one is enough: a machine lands one batch at a time
_MOST_SQUASH_CANDIDATES = 100  # each costs a merge, and a squash comes soon after its branch


def branch_for(plan: str | None) -> str:
    name = plan or "main"
    if _NOT_IN_A_REF.search(name) or len(name.encode()) > 200:
        name = f"{slug(name)}-{crc32(name.encode()):08x}"
    return f"outlive/{name}"


class Branch:
    """With a `remote`, the branch there is the truth, and the one here follows it.

    `base` is the user's branch that it started from.
    """

    def __init__(
        self, repository: Repository, name: str, base: str | None, remote: str | None
    ) -> None:
        self.name, self.base, self.remote = name, base, remote
        self._ref, self._common = f"refs/heads/{name}", repository.common

    def base_tip(self, git: Git) -> str:
        """HEAD stands in for a base that is gone."""
        found = (self.base and git.commit_of(f"refs/heads/{self.base}")) or git.commit_of("HEAD")
        if not found:
            raise InvalidArguments(
                "worktrees need a first commit; make one, or pass --no-worktrees"
            )
        return found

    def begin(self, git: Git, base: str) -> str:
        """Start the branch at `base`, or move it there if that loses nothing. Returns its tip."""
        self._check_can_exist(git)
        while True:
            tip, local = self.find_tip(git), git.commit_of(self._ref)
            newest = tip or local or base
            if local and git.contains(local, newest):
                newest = local
            elif local and not git.contains(newest, local):
                raise InvalidArguments(
                    f"{self.name} here and on {self.remote} have diverged; "
                    "merge them, or rename the one here"
                )
            if not (local and self.in_use(git)):
                newest = _moved_up(git, newest, base)
            if newest != tip:
                sync_objects(git, self._common, "--since=10.minutes.ago", newest)
            if newest == tip or self._advance(git, tip, newest):
                return self.tip(git)

    def tip(self, git: Git) -> str:
        """One that was deleted, as after a merge, begins again just as it would in the next run."""
        tip = self.find_tip(git)
        if tip is None:
            return self.begin(git, self.base_tip(git))
        if self.remote:
            self._follow(git, tip)
        return tip

    def find_tip(self, git: Git) -> str | None:
        if not self.remote:
            return git.commit_of(self._ref)
        tip = self._on_remote(git, self._ref)
        if tip and tip != git.commit_of(self._ref):
            quietly = ("--quiet", "--no-tags", "--no-write-fetch-head", "--refmap=")
            with registry:
                git("fetch", *quietly, self.remote, self._ref, ending="deferred")
        return tip

    def in_use(self, git: Git) -> str | None:
        """Moving a branch that is checked out would change that checkout under its user."""
        with registry:
            listing = git("worktree", "list", "--porcelain", ending="deferred")
        for entry in listing.split("\n\n"):
            if f"branch {self._ref}" in entry.splitlines():
                folder = entry.splitlines()[0].removeprefix("worktree ")
                return f"{self.name} is checked out in {folder}; switch away from it there"
        # A rebase detaches HEAD, and at its end would put the branch back over what had landed.
        for admin in (Path(self._common), *Path(self._common).glob("worktrees/*")):
            for name in ("rebase-merge/head-name", "rebase-apply/head-name"):
                with suppress(OSError):
                    if os.fsdecode((admin / name).read_bytes()).strip() == self._ref:
                        return f"{self.name} is being rebased; finish that, then switch away"
        return None

    def offer(self, git: Git, tip: str, commit: str) -> None:
        """Put a commit where it is safe to land from: on the disk, and on any remote.

        It lands only while its offer stands. So whoever takes over one of its tasks can make sure
        that it never will, even if the run that made it is only suspended or far away.
        """
        sync_objects(git, self._common, commit, f"^{tip}")
        if self.remote:
            git(*_PUSH, self.remote, f"{commit}:{_offer(commit)}", ending="deferred")
        else:
            self._update(git, f"update {_LOCAL_OFFER} {commit}")

    def withdraw(self, git: Git, commit: str | None) -> None:
        """After this, the commit has either landed or never will. None is any, on this machine."""
        if not self.remote:
            if (offered := git.commit_of(_LOCAL_OFFER)) and commit in (None, offered):
                self._update(git, f"delete {_LOCAL_OFFER} {offered}", {_LOCAL_OFFER: offered})
        elif commit and self._on_remote(git, _offer(commit)):
            answer = git.ask(*_PUSH, self.remote, f":{_offer(commit)}")
            if answer.code and self._on_remote(git, _offer(commit)):
                raise failure("push", answer, "deferred")

    def land(self, git: Git, tip: str, commit: str) -> bool:
        """False if the branch was no longer at `tip`, or the offer had been withdrawn."""
        return self._advance(git, tip, commit, offered=True)

    def sync(self) -> None:
        """Whoever moved it may have died before doing this."""
        sync_ref(self._common, self._ref)

    def _check_can_exist(self, git: Git) -> None:
        if self.remote and self.remote not in git("remote").splitlines():
            raise InvalidArguments(f"there is no git remote {quoted(self.remote)}; add it")
        for name in git("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").splitlines():
            for wanted in (self.name, f"{TASK_BRANCHES}/..."):
                if wanted.startswith(f"{name}/") or name.startswith(f"{wanted}/"):
                    rename = shlex.join(["git", "branch", "-m", name, f"my-{name}"])
                    raise InvalidArguments(
                        f"git can make no branch {wanted} while there is one named {name}; "
                        f"rename it: {rename}"
                    )

    def _advance(self, git: Git, old: str | None, new: str, *, offered: bool = False) -> bool:
        if not self.remote:
            return self._move(git, old, new, offered=offered)
        leases = [f"--force-with-lease={self._ref}:{old or ''}"]
        updates = [f"{new}:{self._ref}"]
        if offered:
            leases.append(f"--force-with-lease={_offer(new)}:{new}")
            updates.append(f":{_offer(new)}")
        answer = git.ask(*_PUSH, "--atomic", *leases, self.remote, *updates)
        if not answer.code:
            self._follow(git, new)
            return True
        if offered:
            self.withdraw(git, new)
        tip = self.find_tip(git)
        if tip == old:
            raise failure("push", answer, "deferred")
        return tip is not None and git.contains(tip, new)  # it may be the reply that was lost

    def _on_remote(self, git: Git, ref: str) -> str | None:
        assert self.remote is not None
        lines = git("ls-remote", self.remote, ref, ending="deferred").splitlines()
        return next((line.split()[0] for line in lines if line.endswith(f"\t{ref}")), None)

    def _follow(self, git: Git, tip: str) -> None:
        local = git.commit_of(self._ref)
        if local != tip and (not local or git.contains(tip, local)) and not self.in_use(git):
            self._move(git, local, tip)

    def _move(self, git: Git, old: str | None, new: str, *, offered: bool = False) -> bool:
        orders = f"update {self._ref} {new} {old}" if old else f"create {self._ref} {new}"
        expected = {self._ref: old}
        if offered:
            orders += f"\nverify {_LOCAL_OFFER} {new}"
            expected[_LOCAL_OFFER] = new
        moved = self._update(git, orders, expected)
        self.sync()
        return moved or git.commit_of(self._ref) == new

    def _update(self, git: Git, orders: str, expected: dict[str, str | None] | None = None) -> bool:
        """One transaction. False if a ref was not where it was `expected`."""
        for _ in range(2):  # the first try waits for a lock, which shows whether it is stale
            for ref in (self._ref, _LOCAL_OFFER):
                break_lock(os.path.join(self._common, ref))
            answer = git.ask("update-ref", "-m", "outlive", "--stdin", stdin=f"{orders}\n")
            if not answer.code:
                return True
            if any(git.commit_of(ref) != commit for ref, commit in (expected or {}).items()):
                return False
        raise failure("update-ref", answer, "deferred")


def is_merged(git: Git, commit: str, into: str) -> bool:
    """Whether `into` has taken all of it: by a merge, a squash, or commit by commit."""
    if git.contains(into, commit):
        return True
    if git.ask("merge-base", commit, into).code:
        return False
    if changes.merge(git, Change(commit), into) == changes.Merged(git.tree_of(into)):
        return True
    return was_squashed(git.read, commit, into)


def commits_to_merge(folder: str, ref: str, into: str) -> int:
    """None are left of a branch that is gone, or that was squashed or picked whole."""
    taken = [into, *restarts_in(folder, f"{into}..{ref}")]
    count = int(read_git(folder, "rev-list", "--count", ref, "--not", *taken, "--") or 0)
    merged = count and read_git(folder, "merge-tree", "--write-tree", into, ref)
    return 0 if merged and merged == read_git(folder, "rev-parse", f"{into}^{{tree}}") else count


def restarts_in(folder: str, revisions: str) -> list[str]:
    """The base had taken all that came before one of these, though not as the same commits."""
    found = read_git(folder, "rev-list", "--merges", f"--grep=^{_RESTART}$", revisions, "--")
    return (found or "").split()


def was_squashed(read: Callable[..., str | None], ref: str, into: str) -> bool:
    """Whether some commit of `into` had the branch's whole change, whatever came after it.

    `read` runs git, and gives None if that fails.
    """
    fork = (read("merge-base", into, ref) or "").strip()
    if not (names := read("diff-tree", "-r", "-z", "--name-only", fork, ref, "--")):
        return False
    # A squash touches each of the branch's files, so one of them narrows the search.
    path = f":(top,literal){names.partition('\0')[0]}"
    listing = ("rev-list", "--reverse", "--no-merges", "--no-commit-header", "--format=%H %T")
    since = (read(*listing, f"{ref}..{into}", "--", path) or "").splitlines()
    return any(
        read("merge-tree", "--write-tree", commit, ref) == f"{tree}\n"
        for commit, tree in map(str.split, since[:_MOST_SQUASH_CANDIDATES])
    )


def _moved_up(git: Git, tip: str, base: str) -> str:
    """Once the base has all of the branch, the branch starts again from there."""
    if git.contains(tip, base):
        return tip
    if git.contains(base, tip):
        return base
    if not is_merged(git, tip, base):
        return tip
    return git.commit(f"{base}^{{tree}}", [tip, base], _RESTART)


def _offer(commit: str) -> str:
    return f"refs/outlive/offers/{commit}"
