"""In a large repository, a finished worktree's files serve the next task.

To write and delete them all takes seconds, and to bring them up to date takes a moment. A spare
is a folder of those files. Its `.git` is the index that git wrote as it checked them out, so git
sees every change since, whatever an agent did to its own index.
"""

import os
from contextlib import suppress
from pathlib import Path

lazy import psutil

_LARGE_INDEX = 400_000  # bytes, which is about 5,000 files
_PREFIX = ".spare-"


def note_checkout(worktree: str, admin: Path, index: Path) -> None:
    """Keep the index of a new worktree, if its files will be worth keeping."""
    partial = Path(worktree, ".gitmodules").exists() or (admin / "info/sparse-checkout").exists()
    if not partial and (admin / "index").stat().st_size >= _LARGE_INDEX:
        with suppress(OSError):
            os.link(admin / "index", index)  # git replaces its index, and never writes in it


def keep(worktree: str, index: Path) -> None:
    """For a worktree that holds no work any more."""
    with suppress(OSError):
        os.replace(index, f"{worktree}/.git")
        os.rename(worktree, Path(worktree).with_name(_PREFIX + os.urandom(6).hex()))


def take(folder: str, to: Path) -> bool:
    """Move one there, if there is one. Runs share them, and a rename gives each to one taker."""
    for spare in Path(folder).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if (spare / ".git").stat().st_mtime > psutil.boot_time():  # nothing synced its files
                spare.rename(to)
                return True
    return False


def retire_all(folder: str) -> list[Path]:
    """Put them out of every taker's reach. Returns what is to be deleted."""
    for spare in Path(folder).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            spare.rename(spare.with_name(f".retired{spare.name}"))
    return list(Path(folder).glob(f".retired{_PREFIX}*"))
