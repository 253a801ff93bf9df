"""Removing a task's worktree once its work has landed, without losing what did not land."""

import os
import re
import shutil
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from outlive.landing import changes
from outlive.landing.git import listed
from outlive.landing.work import is_untouched
from outlive.landing.worktree import Worktree
from outlive.store.records.landing import Finished

SAVED = "ignored"  # the workspace's folder for ignored files that agents wrote

_MOST_FILES = 200  # past this, a folder is a tool's output, and every task's would fill the disk
_CACHE = re.compile(
    r"__pycache__|.*\.py[co]|\.?.*_cache|\..*cache|.*\.egg-info|.*\.tsbuildinfo|node_modules"
    r"|\.(hypothesis|tox|nox|venv|gradle|turbo|DS_Store)"
)


def remove_if_landed(worktree: Worktree, finished: Finished, *, keep_products: bool) -> None:
    """Files that git ignores never land. With `keep_products` they keep the worktree too, and
    otherwise they are saved."""
    if not worktree.exists():
        if worktree.state.has("disposable"):
            worktree.remove()
        return
    head, changed, ignored = _status(worktree)
    if changed or not _has_landed(worktree, head, finished):
        worktree.job.note(f"{worktree.path} is kept: not all that is in it has landed")
        return
    since = worktree.state.path("used").stat().st_ctime_ns if worktree.state.has("used") else 0
    written = {entry: _written_since(worktree.path, entry, since) for entry in ignored}
    if not keep_products:
        _save(worktree, written)
    elif product := next(chain.from_iterable(written.values()), None):
        worktree.job.note(f"{worktree.path} is kept for what git ignores, such as {product!r}")
        return
    worktree.remove()


def _status(worktree: Worktree) -> tuple[str, bool, list[str]]:
    """HEAD, whether anything is uncommitted, and the ignored files and folders."""
    how = ("--porcelain=v2", "-z", "--branch", "--no-renames", "--ignore-submodules=none")
    lines = worktree.git.names("status", *how, "--untracked-files=normal", "--ignored=matching")

    def is_change(line: str) -> bool:
        if not line.startswith("1 .M "):
            return line[0] not in "#!"
        *_, blob, path = line.split(" ", 8)
        return not is_untouched(Path(worktree.path, path), blob)

    ignored = [line[2:] for line in lines if line[0] == "!"]
    return lines[0].split()[-1], any(map(is_change, lines)), ignored


def _has_landed(worktree: Worktree, head: str, finished: Finished) -> bool:
    git = worktree.git
    if head != finished.work and git.tree_of(head) != git.tree_of(f"{finished.commit}"):
        return False
    if finished.empty or not Path(worktree.path, ".gitmodules").exists():
        return True
    # A submodule's new commits are in this worktree alone.
    landed = changes.edits(git, f"{finished.commit}~", f"{finished.commit}")
    return all(changes.SUBMODULE not in (edit.old_mode, edit.new_mode) for edit in landed)


def _written_since(root: str, entry: str, since_ns: int) -> Iterator[str]:
    """The files of an ignored entry that are that new, and are in no cache."""

    def walk(path: Path) -> Iterator[str]:
        if _CACHE.fullmatch(path.name):
            return
        if path.is_dir() and not path.is_symlink():
            for inner in path.iterdir():
                yield from walk(inner)
        elif path.lstat().st_ctime_ns >= since_ns:
            yield str(path.relative_to(root))

    return walk(Path(root, entry))


def _save(worktree: Worktree, written: dict[str, Iterator[str]]) -> None:
    shelf = Path(worktree.repository.workspace.path(SAVED, worktree.name))
    found = {entry: list(islice(files, _MOST_FILES + 1)) for entry, files in written.items()}
    if bulk := [entry for entry, names in found.items() if len(names) > _MOST_FILES]:
        worktree.job.note(f"git ignores {listed(bulk)}, with too many new files to save")
    saved = [name for entry, names in found.items() if entry not in bulk for name in names]
    for name in saved:
        (shelf / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(os.path.join(worktree.path, name), shelf / name)
    if saved:
        worktree.job.note(f"files that git ignores, such as {saved[0]!r}, are now in {shelf}")
