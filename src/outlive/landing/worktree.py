"""A worktree's folder: finding it, making it, mending it after a crash, and removing it."""

import os
import re
import shutil
from contextlib import suppress
from itertools import chain, count
from pathlib import Path

import psutil

from outlive.attempt import Halt
from outlive.landing import spares
from outlive.landing.branch import TASK_BRANCHES
from outlive.landing.folders import copy, remove_tree, size_of
from outlive.landing.git import Git, GitFailed, break_lock, sync_all
from outlive.landing.repository import Repository, registry, slug
from outlive.landing.state_files import StateFiles
from outlive.model.task import Spec
from outlive.model.values import MIB
from outlive.process import Job
from outlive.store import disk
from outlive.store.finding import git_folder_of, mark_task_worktree
from outlive.store.workspace import Workspace

_CHECK_OUT = ("read-tree", "--reset", "-u", "HEAD")
# What git itself keeps in its folder. Anything else there is some other tool's.
_GITS_OWN = re.compile(
    r"[A-Z_]+|.*\.(lock|pid|log)|(shared)?index.*|config.*|rebase-.*|description|packed-refs|shallow"
    r"|gitdir|commondir|locked|branches|hooks|info|logs|objects|refs|reftable|remotes|modules"
    r"|rr-cache|sequencer|worktrees|lfs|annex|svn|fsmonitor.*|outlive.*"
)


def name_for(spec: Spec) -> str:
    """It follows from the id alone for as long as the task is unfinished."""
    return f"{slug(spec.key or '')}-{spec.id[:13]}"


def find_worktree(workspace: Workspace, common: str, name: str) -> str | None:
    """Where it already is. Earlier versions kept them in the workspace, and settings change."""
    inside = os.path.join(workspace.path(), "worktrees", name)
    if os.path.isdir(inside):
        return inside
    with suppress(OSError):
        admin = Path(common, "worktrees", name)
        path = os.path.dirname(admin / os.fsdecode((admin / "gitdir").read_bytes().strip()))
        if os.path.basename(path) == name and os.path.isdir(path):
            return os.path.realpath(path)
    return None


class Worktree:
    """Only one job touches it: the holder of its task's fence, or of the queue's."""

    def __init__(self, job: Job, repository: Repository, name: str) -> None:
        self.job, self.repository, self.name = job, repository, name
        self._branch = f"{TASK_BRANCHES}/{name}"
        self.ref = f"refs/heads/{self._branch}"
        usual = os.path.join(repository.worktrees, name)
        found = find_worktree(repository.workspace, repository.common, name)
        # A copy of a repository still names the original's worktrees, and must leave them be.
        self._original = found if found and self._is_anothers(found) else None
        self.path = found if found and not self._original else usual
        self.folder = os.path.normpath(os.path.join(self.path, repository.prefix))
        self.state = StateFiles(self.path)

    @property
    def git(self) -> Git:
        ignore = self.state.path("ignore")
        excludes = ignore if ignore.exists() else self.repository.own("excludes")
        # Named outright: if the folder lost its .git, git would look for a repository above it.
        options = [f"--git-dir={self.path}/.git", f"--work-tree={self.path}"]
        options += ["-c", f"core.excludesFile={excludes}", *self.repository.options]
        return Git(self.job, self.path, options)

    @property
    def admin(self) -> Path:
        """Git's own record of it."""
        return Path(self.repository.common, "worktrees", os.path.basename(git_folder_of(self.path)))

    def exists(self) -> bool:
        """A plain folder in its place does not count."""
        linked = os.path.isfile(f"{self.path}/.git") and not self.state.has("disposable")
        return linked and (self.admin / "HEAD").exists()

    def reopen(self) -> bool:
        """Mend what a crash or a move left, if it exists. Run git first, to take the fence."""
        break_lock(os.path.join(self.repository.common, self.ref), age=0)
        if self._original and not os.path.lexists(self.path):
            self._copy(self._original)
        if not self.exists():
            return False
        self._relink()
        for lock in chain(self.admin.glob("*.lock"), self.admin.glob("reftable/*.lock")):
            lock.unlink()
        if psutil.boot_time() > os.stat(self.path).st_mtime:
            self._refill()
        return True

    def create(self, commit: str, *, detached: bool = False) -> None:
        """Whatever keeps one worktree from being made would do so for all, so it halts the run."""
        try:
            self._make_parent()
            self._discard()
            self.state.put("base", [commit])
            self._register(["--detach"] if detached else ["-B", self._branch], commit)
            if not self._fill_from_a_spare():
                self.git(*_CHECK_OUT)
            if not detached:
                spares.note_checkout(self.path, self.admin, self.state.path("index"))
        except (GitFailed, PermissionError, NotADirectoryError) as error:
            raise Halt(
                f"no worktree can be made in {self.repository.worktrees}: {error}\n"
                "Mend that, choose another worktrees_dir in outlive.toml, or pass --no-worktrees."
            ) from None
        os.makedirs(self.folder, exist_ok=True)
        self.state.drop("disposable")

    def set_aside(self) -> str | None:
        """Move files that are in its place and may be someone's work. Returns where they went."""
        if self.state.has("disposable") or not any(Path(self.path).glob("*")):
            return None
        aside = next(p for n in count(1) if not os.path.lexists(p := f"{self.path}-aside-{n}"))
        os.rename(self.path, aside)
        if os.path.isfile(f"{aside}/.git"):
            os.unlink(f"{aside}/.git")
        return aside

    def remove(self, *, detached: bool = False) -> None:
        self._make_parent()
        self._discard(spare=True)
        if not detached:
            break_lock(os.path.join(self.repository.common, self.ref), age=0)
            self.repository.git(self.job).ask("update-ref", "-d", self.ref)
        self.state.path("disposable").unlink()

    def _make_parent(self) -> None:
        parent = os.path.dirname(self.path)
        if not os.path.isdir(parent):
            os.makedirs(parent, 0o700, exist_ok=True)
            sync_all([str(folder) for folder in Path(parent).parents[:4]])

    def _register(self, how: list[str], commit: str) -> None:
        git = self.repository.git(self.job)
        for wait in (0.05, 0.2, 1, None):  # another process may have a worktree half made
            try:
                with registry:
                    git("worktree", "add", "--quiet", "--no-checkout", *how, self.path, commit)
                break
            except GitFailed:
                if wait is None:
                    raise
                self.job.wait(wait)
                self._discard_folders()
        mark_task_worktree(self.path, self.repository.workspace.root)
        if self.repository.has_filters:
            self._copy_keys()
        # An empty `commondir` would break git's every use of worktrees, the user's too.
        records = map(str, (*self.admin.iterdir(), self.admin, self.admin.parent))
        sync_all([*records, f"{self.path}/.git", self.path])

    def _copy_keys(self) -> None:
        """A filter such as git-crypt looks for its key in the worktree's own git folder."""
        for entry in Path(self.repository.git_folder).iterdir():
            if not _GITS_OWN.fullmatch(entry.name) and size_of(entry) <= MIB:
                with suppress(OSError):
                    copy(entry, self.admin / entry.name)

    def _fill_from_a_spare(self) -> bool:
        spare, folder = self.state.path("spare"), Path(self.path)
        if not spares.take(self.repository.worktrees, spare):
            return False
        try:
            (spare / ".git").rename(self.admin / "index")
            for entry in list(spare.iterdir()):
                entry.rename(folder / entry.name)
            self.git(*_CHECK_OUT)
            self.git("clean", "--quiet", "-ffdx")
        except GitFailed, OSError:  # a folder was made read-only, say
            (self.admin / "index").unlink(missing_ok=True)
            for entry in {*folder.iterdir()} - {folder / ".git"}:
                remove_tree(entry)
            return False
        finally:
            remove_tree(spare)
        return True

    def _discard(self, *, spare: bool = False) -> None:
        self.state.put("disposable")
        if spare:
            spares.keep(self.path, self.state.path("index"))
        self._discard_folders()
        for file in self.state.present():
            file.unlink()

    def _discard_folders(self) -> None:
        """`git worktree prune` would also drop the user's unmounted ones."""
        with registry:
            for admin in Path(self.repository.common, "worktrees").glob(f"{self.name}*"):
                if re.fullmatch(r"\d*", admin.name.removeprefix(self.name)):
                    remove_tree(admin)
        remove_tree(Path(self.path))
        remove_tree(self.state.path("spare"))

    def _is_anothers(self, path: str) -> bool:
        with suppress(OSError):
            named = os.path.realpath(git_folder_of(path))
            ours = os.path.dirname(named) == f"{self.repository.common}/worktrees"
            copied_too = path.startswith(self.repository.workspace.path() + os.sep)
            return os.path.isdir(named) and not ours and not copied_too
        return False

    def _copy(self, original: str) -> None:
        self._make_parent()
        self.state.put("disposable")
        copy(Path(original), Path(self.path))
        for file in StateFiles(original).present():
            shutil.copy2(file, self.path + file.suffix)
        self.state.drop("disposable")

    def _relink(self) -> None:
        """After the repository was moved or copied. `git worktree repair` would, for a copy,
        take the original's worktree from it."""
        admin, link = self.admin, f"{self.path}/.git"
        if os.path.realpath(git_folder_of(self.path)) != str(admin):
            disk.replace(str(admin / "gitdir"), os.fsencode(f"{link}\n"))
            disk.replace(link, os.fsencode(f"gitdir: {admin}\n"))

    def _refill(self) -> None:
        """Git never syncs the files that it checks out, so a power cut can leave them empty."""
        changed = self.git.names("diff", "--name-only", "-z", "--diff-filter=M")
        if empty := [name for name in changed if not Path(self.path, name).lstat().st_size]:
            self.git("checkout-index", "--force", "-z", "--stdin", stdin="\0".join(empty))
        os.utime(self.path)


def drop_half_made(repository: Repository) -> None:
    """Git cannot list any worktree while one has an empty `commondir`."""
    for folder in (repository.worktrees, repository.workspace.path("worktrees")):
        for mark in Path(folder).glob("*.disposable"):
            link = Path(repository.common, "worktrees", mark.stem, "commondir")
            with suppress(OSError):
                if not link.stat().st_size:
                    remove_tree(link.parent)


def remove_spares(repository: Repository) -> None:
    for folder in spares.retire_all(repository.worktrees):
        with suppress(OSError):  # another run is at it too
            remove_tree(folder)
