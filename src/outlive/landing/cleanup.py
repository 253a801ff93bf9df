"""Removing a task's worktree once its work has landed, without losing what did not land."""

import os
import shutil
from pathlib import Path

from outlive.landing import changes, untracked
from outlive.landing.work import is_untouched
from outlive.landing.worktree import Worktree
from outlive.store import disk
from outlive.store.records.landing import Finished

SAVED = "ignored"  # the workspace's folder for ignored files that agents wrote


def remove_if_landed(worktree: Worktree, finished: Finished, *, keep_products: bool) -> None:
    """Files that git ignores never land. With `keep_products` they keep the worktree too, and
    otherwise they are saved."""
    if not worktree.exists():
        if worktree.state.has("disposable"):
            worktree.remove()
        return
    head, changed = _status(worktree)
    if changed or not _has_landed(worktree, head, finished):
        worktree.job.note(f"{worktree.path} is kept: not all that is in it has landed")
        return
    own = untracked.workers_own(worktree)
    if own and keep_products:
        worktree.job.note(f"{worktree.path} is kept for what git ignores, such as {own[0]!r}")
        return
    if own:
        _save(worktree, own)
    worktree.remove()


def _status(worktree: Worktree) -> tuple[str, bool]:
    """HEAD, and whether anything is uncommitted."""
    how = ("--porcelain=v2", "-z", "--branch", "--no-renames", "--ignore-submodules=none")
    lines = worktree.git.names("status", *how, "--untracked-files=normal")

    def is_change(line: str) -> bool:
        if not line.startswith("1 .M "):
            return line[0] != "#"
        *_, blob, path = line.split(" ", 8)
        return not is_untouched(Path(worktree.path, path), blob)

    return lines[0].split()[-1], any(map(is_change, lines))


def _has_landed(worktree: Worktree, head: str, finished: Finished) -> bool:
    git = worktree.git
    if head != finished.work and git.tree_of(head) != git.tree_of(f"{finished.commit}"):
        return False
    if finished.empty or not Path(worktree.path, ".gitmodules").exists():
        return True
    # A submodule's new commits are in this worktree alone.
    landed = changes.edits(git, f"{finished.commit}~", f"{finished.commit}")
    return all(changes.SUBMODULE not in (edit.old_mode, edit.new_mode) for edit in landed)


def _save(worktree: Worktree, names: list[str]) -> None:
    shelf = Path(worktree.repository.workspace.path(SAVED, worktree.name))
    for name in names:
        (shelf / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(os.path.join(worktree.path, name), shelf / name)
    disk.sync_file_system(str(shelf))  # to another file system, a move is a copy
    worktree.job.note(f"files that git ignores, such as {names[0]!r}, are now in {shelf}")
