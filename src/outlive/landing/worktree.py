"""One task's worktree and branch. Only a holder of the task's fence touches them."""

import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from itertools import chain
from pathlib import Path

import psutil

from outlive.attempt.endings import outcome_of
from outlive.landing import ignored, submodules
from outlive.landing.checks import Checks
from outlive.landing.git import Git, break_lock, failure, sync_all
from outlive.landing.integration import Integration
from outlive.landing.state_files import Marks
from outlive.model.state import Outcome
from outlive.process import Cancelled, Job
from outlive.store import disk
from outlive.store.finding import git_folder_of
from outlive.store.workspace import Workspace

_MARKER = re.compile(rb"^(<{7,} HEAD|>{7,} [0-9a-f]{40,})", re.M)
_ADD_ALL = ("add", "--all", "--sparse")  # even what is outside the user's sparse checkout
_MOST_IGNORED = 1000


class Worktree:
    def __init__(self, job: Job, workspace: Workspace, integration: Integration, name: str) -> None:
        self._job, self._integration, self._name = job, integration, name
        self._shelf = workspace.path("ignored", name)
        self.path = os.path.join(workspace.folder("worktrees"), name)
        self.folder = os.path.normpath(os.path.join(self.path, integration.prefix))
        self._marks = Marks(self.path)
        self._branch = f"outlive-tasks/{name}"
        self._ref = f"refs/heads/{self._branch}"
        self._repository = Git(job, integration.checkout)
        # Named outright: if the folder lost its .git, git would find the user's checkout above it.
        self._options = [f"--git-dir={self.path}/.git", f"--work-tree={self.path}"]
        self._options += integration.identity

    @property
    def git(self) -> Git:
        ignore = self._marks.path("ignore")
        excludes = ["-c", f"core.excludesFile={ignore}"] if ignore.exists() else []
        return Git(self._job, self.path, [*self._options, *excludes])

    def exists(self) -> bool:
        return os.path.isdir(self.path) and not self._marks.has("disposable")

    def has_conflicts(self) -> bool:
        return self._marks.has("conflicts")

    def open(self, tip: str) -> None:
        """Make it, or else mend what a crash left. Call `Integration.tip` first, for the fence."""
        break_lock(os.path.join(self._integration.common, self._ref), age=0)
        if not self.exists():
            self._create(tip)
            return
        self._relink()
        for admin in self._admin_folders():
            for lock in chain(admin.glob("*.lock"), admin.glob("reftable/*.lock")):
                lock.unlink()
        if self._marks.has("merging"):
            self.git.ask(*_ADD_ALL)  # a person may have been here since
            if saved := self.git.ask("stash", "create").out.strip():
                self._job.note(f"dropped what a merge or a check left: git show {saved}")
            self.reset()
            self._marks.drop("conflicts")
            self._marks.drop("merging")
        if psutil.boot_time() > os.stat(self.path).st_mtime:
            self._refill()

    def catch_up(self, tip: str, *, always: bool) -> None:
        """Bring in what has landed since. Unless `always`, only if it has no work of its own."""
        git = self._repository
        if self.has_conflicts() or git.contains(self._ref, tip):
            return
        if self._marks.has("used"):  # else all that is here is what a failed setup left
            if not (always or (git.contains(tip, self._ref) and self._is_clean())):
                return
            self.commit("What earlier attempts left")
        if self.merge(tip):
            self.reset()  # the conflict comes back when there is something to land
            self._marks.drop("conflicts")

    def set_up(self, checks: Checks) -> Outcome | None:
        if checks.setup is None or self._marks.has("ignore"):
            return None
        untracked = ("ls-files", "-z", "--others", "--exclude-standard")
        # Before the first setup there is nothing, so whatever a failed one left is setup's too.
        used, changed = self._marks.has("used"), ("diff", "--name-only", "-z")
        earlier = set(self.git.names(*untracked)) if used else set()
        edited = set(self.git.names(*changed)) if used else set()
        if ending := checks.run(self._job, "setup", checks.setup, self.folder):
            return ending
        # As a lock file that an installer rewrites. Each task would land it, and they conflict.
        if churn := sorted(set(self.git.names(*changed, "--ignore-submodules")) - edited):
            self._job.note(f"undoing what setup did to tracked files, such as {churn[0]!r}")
            self.git("checkout-index", "--force", "--", *churn)
        made = set(self.git.names(*untracked)) - earlier
        if len(made) > _MOST_IGNORED and not earlier:
            made = set(self.git.names(*untracked, "--directory"))
        lines = ("/" + re.sub(r"([\\*?\[ ])", r"\\\1", name).replace("\n", "?") for name in made)
        patterns = os.fsencode("".join(f"\n{line}" for line in sorted(lines)))
        if filled := submodules.filled(self.git, self.path):
            self._marks.put_names("filled", filled)
        self._marks.put("ignore", self._users_excludes() + patterns + b"\n")
        return None

    def begin_work(self) -> None:
        if not self._marks.has("used"):
            self._marks.path("used").touch()

    def commit(self, subject: str) -> Outcome | None:
        """Commit all that is here, unless that would commit a conflict or miss some of it."""
        git, names = self.git, self._marks.names("conflicts")
        if unresolved := [name for name in names if _has_markers(Path(self.path, name))]:
            return _conflict("it left conflict markers in", unresolved)
        self._own_head()
        if stray := set(submodules.filled(git, self.path)) - set(self._marks.names("filled")):
            where = f"{min(stray)!r}, which is a submodule"
            return Outcome("failed", f"it wrote files in {where}, so they cannot land; move them")
        git(*_ADD_ALL, ending="failed")
        message = ("--cleanup=verbatim", "--file=-")
        git("commit", "--quiet", "--no-verify", "--allow-empty", *message, stdin=subject)
        self._marks.drop("conflicts")
        return None

    def merge(self, tip: str) -> Outcome | None:
        """Into a clean tree. A conflict stays in it, for the next attempt."""
        git, target = self.git, self._to_merge(tip)
        self._marks.put("merging")
        flags = ("--ff", "--commit", "--no-squash", "--no-edit", "--no-verify", "--no-autostash")
        answer = git.ask("merge", "--quiet", *flags, target)
        names = git.names("diff", "--name-only", "-z", "--diff-filter=U") if answer.code else []
        if names:
            self._marks.put_names("conflicts", names)
        submodules.follow(git, self.path)
        self._marks.drop("merging")
        if answer.code and not names:
            raise failure("merge", answer)
        what = f"its work conflicts with what has landed on {self._integration.branch}, in"
        return _conflict(what, names) if names else None

    def put_to_test(self, checks: Callable[[], Outcome | None]) -> Outcome | None:
        """In a clean tree. What the checks write is dropped, by a successor if need be."""
        self._marks.put("merging")
        try:
            ending = checks()
        except Cancelled as cancelled:
            if (ending := outcome_of(cancelled)).kind != "timeout":
                raise
        self.reset()
        self._marks.drop("merging")
        return ending

    def nested_repository(self, tip: str) -> Outcome | None:
        """Git would commit a bare pointer to one, and none of its files."""
        changes = self._changes(tip)
        nested = [name for name, (old, new) in changes.items() if old != new == submodules.MODE]
        if not nested or ".gitmodules" in changes:
            return None
        self.git("update-index", "--force-remove", "--", *nested)
        return Outcome("failed", f"{nested[0]!r} is a git repository; remove its .git folder")

    def reset(self) -> None:
        """Drop what is not committed, which the caller knows to be nobody's work."""
        self.git("reset", "--quiet", "--hard")
        self.git("clean", "--quiet", "--force", "-d")
        submodules.follow(self.git, self.path)

    def remove_if_landed(self, commit: str, *, empty: bool, of_command: bool) -> None:
        """Only if the commit has all that is here."""
        if self.exists():
            trees = self.git("rev-parse", "HEAD^{tree}", f"{commit}^{{tree}}").split()
            # A submodule's new commits are in this worktree alone.
            changes = {} if empty else self._changes(f"{commit}~")
            moved = any(submodules.MODE in modes for modes in changes.values())
            if trees[0] != trees[1] or not self._is_clean() or moved:
                self._job.note(f"{self.path} is kept: not all that is in it has landed")
                return
            if self._is_needed_for_ignored_files(of_command):
                return
        elif not self._marks.has("disposable"):
            return
        self.remove()

    def remove(self) -> None:
        self._discard()
        break_lock(os.path.join(self._integration.common, self._ref), age=0)
        self._repository.ask("update-ref", "-d", self._ref)
        self._marks.path("base").unlink(missing_ok=True)
        self._marks.drop("disposable")

    def _create(self, tip: str) -> None:
        self._discard()
        git = self._repository
        start = [self._branch]
        if not git.commit_of(self._ref):
            start = ["-b", self._branch, tip]
            self._marks.put_names("base", [tip])
        with self._integration.registry:
            git("worktree", "add", "--quiet", "--no-checkout", self.path, *start, ending="failed")
        # An empty `commondir` would break git's every use of worktrees, the user's too.
        admin = [str(path) for each in self._admin_folders() for path in (*each.iterdir(), each)]
        sync_all([*admin, f"{self._integration.common}/worktrees", f"{self.path}/.git", self.path])
        self.git("reset", "--quiet", "--hard")
        os.makedirs(self.folder, exist_ok=True)
        self._marks.drop("disposable")

    def _discard(self) -> None:
        self._marks.put("disposable")
        with self._integration.registry:
            for admin in self._admin_folders():
                shutil.rmtree(admin, ignore_errors=True)
        shutil.rmtree(self.path, ignore_errors=True)
        for name in ("merging", "conflicts", "ignore", "filled", "used"):
            self._marks.path(name).unlink(missing_ok=True)

    def _to_merge(self, tip: str) -> str:
        """The tip. If the user has rewritten the branch, a commit that also undoes what they
        dropped, which would otherwise land again as this task's work."""
        git, known = self.git, self._marks.names("base")
        if known == [tip]:
            return tip
        base = next((each for each in reversed(known) if git.contains("HEAD", each)), tip)
        self._marks.put_names("base", [base, tip])
        if git.contains(tip, base):
            return tip
        return git("commit-tree", f"{tip}^{{tree}}", "-p", tip, "-p", base, stdin="A new base")

    def _relink(self) -> None:
        """After the repository was moved or copied. `git worktree repair` would, for a copy,
        take the original's worktree from it."""
        link = Path(self.path, ".git")
        if link.is_file():
            named = git_folder_of(self.path)
            admin = Path(self._integration.common, "worktrees", os.path.basename(named))
            if admin.is_dir() and os.path.realpath(named) != str(admin):
                disk.replace(str(admin / "gitdir"), os.fsencode(f"{link}\n"))
                disk.replace(str(link), os.fsencode(f"gitdir: {admin}\n"))

    def _admin_folders(self) -> list[Path]:
        """Git's records of it. `worktree prune` would also drop the user's unmounted ones."""
        found = []
        for admin in Path(self._integration.common, "worktrees").glob(f"{self._name}*"):
            link = admin / "gitdir"
            points = os.fsdecode(link.read_bytes()).strip() if link.exists() else ""
            if not points or os.path.realpath(admin / points) == f"{self.path}/.git":
                found.append(admin)
        return found

    def _own_head(self) -> None:
        """If the agent switched branches, its work must not be committed to one of the user's."""
        git = self.git
        if git.ask("symbolic-ref", "-q", "HEAD").out.strip() != self._ref:
            git("update-ref", self._ref, "HEAD")
            git("symbolic-ref", "HEAD", self._ref)

    def _refill(self) -> None:
        """Git never syncs the files that it checks out, so a power cut can leave them empty."""
        changed = self.git.names("diff", "--name-only", "-z", "--diff-filter=M")
        empty = [name for name in changed if not os.lstat(os.path.join(self.path, name)).st_size]
        for name in empty:
            self.git("checkout-index", "--force", "--", name)
        os.utime(self.path)

    def _changes(self, since: str) -> dict[str, list[str]]:
        """The old and new mode of each path."""
        raw = self.git.names("diff-tree", "-r", "-z", "--no-renames", since, "HEAD")
        return {name: at[1:].split()[:2] for at, name in zip(raw[::2], raw[1::2], strict=True)}

    def _is_needed_for_ignored_files(self, of_command: bool) -> bool:
        """All of a command's may be its product. An agent's are mostly caches, but not all."""
        job, since = self._job, self._marks.path("used").stat().st_ctime_ns
        groups = ignored.written_since(self.git, self.path, since)
        if of_command:
            if output := next(chain.from_iterable(groups), None):
                job.note(f"{self.path} is kept for what git ignores, such as {output!r}")
            return output is not None
        shelf = self._shelf
        if saved := ignored.rescue(groups, self.path, shelf):
            job.note(f"files that git ignores, such as {saved[0]!r}, are now in {shelf}")
        return False

    def _is_clean(self) -> bool:
        everything = ("--untracked-files=normal", "--ignore-submodules=none")
        return not self.git("status", "--porcelain", *everything)

    def _users_excludes(self) -> bytes:
        """Git reads one such file, so the worktree's has to begin with the user's."""
        home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
        named = self._repository.ask("config", "--path", "core.excludesFile").out.strip()
        with suppress(OSError):
            return Path(self.path, named or f"{home}/git/ignore").read_bytes()
        return b""


def _has_markers(file: Path) -> bool:
    return file.is_file() and _MARKER.search(file.read_bytes()) is not None


def _conflict(what: str, names: list[str]) -> Outcome:
    shown = [ascii(name) if not name.isprintable() else name for name in names[:20]]
    more = f" and {len(names) - len(shown)} more" if len(names) > len(shown) else ""
    advice = "Edit those files to keep what both sides meant, and remove the conflict markers."
    reason = f"{what} {', '.join(shown)}{more}\n\n{advice}"
    return Outcome("failed", reason, facts={"conflicts": shown})
