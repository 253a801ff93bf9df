"""A worktree's submodules. Git commits only a pointer to each, and a merge moves only that."""

from pathlib import Path

from outlive.landing.changes import SUBMODULE
from outlive.landing.git import Git


def follow(git: Git) -> None:
    """Check out what the pointers name, or the next commit would move them back."""
    if present := [name for name in _names(git) if Path(git.folder, name, ".git").exists()]:
        paths = [f":(literal){name}" for name in present]
        git("submodule", "update", "--checkout", "--recursive", "--", *paths, ending="failed")


def filled(git: Git) -> list[str]:
    """Those that are not checked out, but have files in their folder. Git does not see them."""
    return [
        name
        for name in _names(git)
        if any(Path(git.folder, name).glob("*")) and not Path(git.folder, name, ".git").exists()
    ]


def _names(git: Git) -> list[str]:
    if not Path(git.folder, ".gitmodules").exists():
        return []
    entries = git.names("ls-files", "-z", "--stage")
    return [entry.partition("\t")[2] for entry in entries if entry.startswith(SUBMODULE)]
