"""Keeping `git clean -xfd` away from the state folder.

Git does not clean a folder that is a repository. So the folder gets a `.git` file, which names an
empty repository inside the user's own git folder, and `info/exclude` there hides the folder. Both
halves go together: with another git folder, the name leads nowhere, and the state folder is an
ordinary one again, which its own `.gitignore` hides.
"""

import os
from contextlib import suppress
lazy import subprocess

from outlive.model.errors import TaskStorageError
from outlive.store import disk
from outlive.store.finding import common_git_folder, top_of_checkout
from outlive.store.workspace import IGNORE_ALL, STATE_FOLDER, Workspace

_EXCLUDED = f"{STATE_FOLDER}/".encode()
_UNGUARDED = b"gitdir: none\n"
_GIT_PLACES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")


def guard_state_folder(workspace: Workspace) -> None:
    """This runs git only when the ignore rules have changed, and never fails a write."""
    with suppress(OSError, TaskStorageError):
        if top := top_of_checkout(workspace.root):
            _guard(workspace, top)


def _guard(workspace: Workspace, top: str) -> None:
    git, marker = common_git_folder(top), workspace.path(".git")
    empty, exclude = f"{git}/outlive-state", f"{git}/info/exclude"
    guarded = b"gitdir: %b\n" % os.fsencode(os.path.relpath(empty, workspace.path()))
    rules = [exclude, *_ignore_files(workspace.path(), top)]
    if _read(marker) in (guarded, _UNGUARDED) and max(map(_changed, rules)) <= _changed(marker):
        return
    hidden = False
    if _read(workspace.path(".gitignore")) == IGNORE_ALL:  # else the user wants git to see it
        _exclude_in(exclude)
        hidden = _git_ignores(workspace.root)  # a rule such as `!*/` outranks `info/exclude`
    if hidden:
        _make_empty_repository(empty)
    disk.replace(marker, guarded if hidden else _UNGUARDED)


def _ignore_files(folder: str, top: str) -> list[str]:
    names = os.path.relpath(folder, top).split(os.sep)
    return [os.path.join(top, *names[:depth], ".gitignore") for depth in range(len(names) + 1)]


def _exclude_in(exclude: str) -> None:
    rules = _read(exclude)
    if _EXCLUDED not in rules.splitlines():
        disk.make_folder(os.path.dirname(exclude))
        rules += b"\n# Outlive's state\n%b\n" % _EXCLUDED
        disk.replace(os.path.realpath(exclude), rules, private=False)


def _git_ignores(root: str) -> bool:
    command = ["git", "-c", "core.fsmonitor=false", "check-ignore", "--quiet", STATE_FOLDER]
    env = {name: value for name, value in os.environ.items() if name not in _GIT_PLACES}
    asked = subprocess.run(command, cwd=root, env=env, input=b"", capture_output=True)
    if asked.returncode not in (0, 1):
        raise TaskStorageError("git cannot read this repository")
    return asked.returncode == 0


def _make_empty_repository(path: str) -> None:
    if not os.path.exists(f"{path}/HEAD"):
        for folder in (path, f"{path}/objects", f"{path}/refs"):
            disk.make_folder(folder)
        # Bare, so that a git command typed inside the state folder cannot touch its files.
        disk.replace(f"{path}/config", b"[core]\nrepositoryformatversion = 0\nbare = true\n")
        disk.replace(f"{path}/HEAD", b"ref: refs/heads/main\n")


def _read(path: str) -> bytes:
    with suppress(FileNotFoundError), open(path, "rb") as file:
        return file.read()
    return b""


def _changed(path: str) -> int:
    with suppress(FileNotFoundError):
        return os.stat(path).st_ctime_ns
    return 0
