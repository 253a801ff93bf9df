"""Finding the workspace from a subfolder, a linked git worktree or a task's worktree."""

import os
import stat
from collections.abc import Callable

from outlive.model.errors import TaskStorageError
from outlive.store import disk
from outlive.store.workspace import SETTINGS_FILE, STATE_FOLDER, is_within

_WAY_BACK = "outlive-workspace"  # in the git folder of a task's worktree
_SHARED = stat.S_ISVTX | stat.S_IWOTH  # the mode of /tmp


def find_workspace(start: str) -> str:
    """The workspace that a folder belongs to, or else the place for a new one."""
    start = os.path.realpath(start)
    top = _nearest(start, _is_checkout, _has_own_graph)
    if top and not _has_own_graph(top) and (link := _link_of(top)):
        main = link[0]
        # A linked worktree shares the graph of the same place in the main checkout.
        same = os.path.normpath(os.path.join(main, os.path.relpath(start, top)))
        root = _served_by(top) or _nearest(same, _is_checkout, _has_state, _has_settings) or main
    else:
        root = _nearest(start, _is_checkout, _has_state, _has_settings) or start
    _check_trusted(root, STATE_FOLDER, SETTINGS_FILE)
    return root


def find_checkout(start: str, root: str) -> str:
    """The workspace as someone in this folder has it: in a linked git worktree, the copy there."""
    start = os.path.realpath(start)
    if not (found := _borrower(start, root)):
        return root
    linked, main, _ = found
    inside = os.path.relpath(root, main) if is_within(root, main) else "."
    same = os.path.normpath(os.path.join(linked, inside))
    checkout = max(same, _nearest(start, _has_settings, _is_checkout) or linked, key=len)
    _check_trusted(checkout, SETTINGS_FILE)
    return checkout


def name_of_place(path: str, root: str) -> str:
    """A path from the workspace, or from a linked worktree's name, which a move keeps."""
    if found := _borrower(os.path.dirname(path), root):
        linked, _, name = found
        return os.path.join(name, os.path.relpath(path, linked))
    return path.removeprefix(root.rstrip("/") + "/").lstrip("/")


def top_of_checkout(folder: str) -> str | None:
    """The git checkout that a folder is in, unless that is a shared or home folder above it."""
    return _nearest(folder, _is_checkout)


def git_folder_of(worktree: str) -> str:
    """The folder that its `.git` file names."""
    return _path_in(os.path.join(worktree, ".git"), b"gitdir:")


def common_git_folder(top: str) -> str:
    """The git folder that this checkout shares with its linked worktrees."""
    git = os.path.join(top, ".git")
    if not os.path.isdir(git):
        git = git_folder_of(top)
    if os.path.exists(pointer := os.path.join(git, "commondir")):
        git = _path_in(pointer)
    return os.path.realpath(git)


def mark_task_worktree(worktree: str, root: str) -> None:
    """Make a command that is typed in this worktree, wherever it lies, find the workspace."""
    git = os.path.realpath(git_folder_of(worktree))
    disk.write(os.path.join(git, _WAY_BACK), os.fsencode(os.path.relpath(root, git)) + b"\n")


def _served_by(worktree: str) -> str | None:
    """The workspace that made this linked worktree for its own use, if one did."""
    try:
        root = os.path.realpath(_path_in(os.path.join(git_folder_of(worktree), _WAY_BACK)))
    except OSError:
        return None
    return root if _has_state(root) else None


def _borrower(folder: str, root: str) -> tuple[str, str, str] | None:
    """The person's linked worktree that this folder is in, its main checkout, and its name."""
    linked = top_of_checkout(folder)
    # One with a graph of its own borrows nothing, and a task's worktree is only visited.
    if not linked or is_within(root, linked):
        return None
    if STATE_FOLDER in linked.split(os.sep) or _served_by(linked):
        return None
    link = _link_of(linked)
    return (linked, *link) if link else None


def _check_trusted(folder: str, *names: str) -> None:
    """Tasks and settings hold commands, so a stranger's could run anything as this user."""
    for path in (os.path.join(folder, name) for name in names):
        if os.path.lexists(path) and os.lstat(path).st_uid != os.geteuid():
            raise TaskStorageError(
                f"{path} belongs to another user, so it is not trusted; "
                "run as that user, or name a workspace with --workspace"
            )


def _nearest(folder: str, *signs: Callable[[str], bool]) -> str | None:
    """The closest folder, this one or above, that shows one of the signs."""
    while not any(sign(folder) for sign in signs):
        below, folder = folder, os.path.dirname(folder)
        if folder == below or _is_ceiling(folder):
            return None
    return folder


def _is_ceiling(folder: str) -> bool:
    """Whether a folder holds unrelated things, so that what lies below it is no part of it."""
    listed = os.environ.get("GIT_CEILING_DIRECTORIES", "").split(os.pathsep)
    if folder in (os.path.realpath(each) for each in listed if os.path.isabs(each)):
        return True
    if folder == os.path.realpath(os.path.expanduser("~")):
        return not _has_settings(folder)
    try:
        return os.stat(folder).st_mode & _SHARED == _SHARED
    except OSError:
        return False


def _is_checkout(folder: str) -> bool:
    """An empty `.git` makes no repository, and the state folder's only keeps `git clean` away."""
    git = os.path.join(folder, ".git")
    if os.path.basename(folder) == STATE_FOLDER:
        return False
    return os.path.lexists(f"{git}/HEAD") or (os.path.isfile(git) and os.path.getsize(git) > 0)


def _has_state(folder: str) -> bool:
    return os.path.lexists(os.path.join(folder, STATE_FOLDER))


def _has_settings(folder: str) -> bool:
    return os.path.lexists(os.path.join(folder, SETTINGS_FILE))


def _has_own_graph(folder: str) -> bool:
    return os.path.exists(os.path.join(folder, STATE_FOLDER, "store"))  # git never copies this


def _link_of(folder: str) -> tuple[str, str] | None:
    """If this is the top of a linked git worktree: its main checkout, and git's name for it."""
    try:
        git, common = git_folder_of(folder), common_git_folder(folder)
    except OSError:
        return None
    if os.path.realpath(git) == common:  # a submodule
        return None
    main = os.path.dirname(common) if os.path.basename(common) == ".git" else common
    return main, os.path.basename(git)


def _path_in(file: str, label: bytes = b"") -> str:
    """The path that a one-line file holds, which may be relative to the file's folder."""
    with open(file, "rb") as opened:
        named = os.fsdecode(opened.read().removeprefix(label).strip())
    return os.path.join(os.path.dirname(file), named)
