"""A worktree's submodules. Git commits only a pointer to each, and a merge moves only that."""

from pathlib import Path

from outlive.landing.git import Git

MODE = "160000"


def follow(git: Git, folder: str) -> None:
    """Check out what the pointers name, or the next commit would move them back."""
    if present := [name for name in _names(git, folder) if Path(folder, name, ".git").exists()]:
        paths = [f":(literal){name}" for name in present]
        git("submodule", "update", "--checkout", "--recursive", "--", *paths, ending="failed")


def filled(git: Git, folder: str) -> list[str]:
    """Those that are not checked out, but have files in their folder. Git does not see them."""
    return [
        name
        for name in _names(git, folder)
        if any(Path(folder, name).glob("*")) and not Path(folder, name, ".git").exists()
    ]


def _names(git: Git, folder: str) -> list[str]:
    if not Path(folder, ".gitmodules").exists():
        return []
    entries = git.names("ls-files", "-z", "--stage")
    return [entry.partition("\t")[2] for entry in entries if entry.startswith(MODE)]
