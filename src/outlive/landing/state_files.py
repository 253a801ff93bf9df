"""Files beside a worktree say what state it is in, and are synced before that state begins:

NAME.disposable   it holds no work: it is being made, or removed
NAME.base         the commit of the plan's branch that its work is on top of
NAME.merging      git or a check is rewriting its files: the commit, base and conflicts to end with
NAME.conflicts    these files have conflicts for the next attempt to resolve
NAME.left         the commit in which they were left
NAME.setup        the commit that setup last ran on, and a checksum of its command
NAME.ignore       what setup left behind, which is not to be committed
NAME.made         in the queue's worktree: what setup left behind, which is not to be cleaned away
NAME.by_tools     the untracked files that setup or a check wrote, each with its time and size
NAME.filled       setup put files in the folders of these submodules
NAME.used         a worker has been in it, since the time of this file
NAME.stash        the user's stash as an agent found it
NAME.trace        the git commands that the agent has run since
NAME.index        git's index as it was checked out, if its files are to become a spare
NAME.spare        the spare that it is being filled from
"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, get_args

from outlive.store import disk

Name = Literal[
    "base",
    "merging",
    "conflicts",
    "left",
    "setup",
    "ignore",
    "made",
    "by_tools",
    "filled",
    "used",
    "stash",
    "trace",
    "index",
    "spare",
]


class StateFiles:
    def __init__(self, worktree: str) -> None:
        self._worktree = worktree

    def path(self, name: Name | Literal["disposable"]) -> Path:
        return Path(f"{self._worktree}.{name}")

    def has(self, name: Name | Literal["disposable"]) -> bool:
        return self.path(name).exists()

    def get(self, name: Name) -> list[str]:
        data = self.path(name).read_bytes() if self.has(name) else b""
        return os.fsdecode(data).split("\0") if data else []

    def put(self, name: Name | Literal["disposable"], words: Iterable[str] = ()) -> None:
        if data := os.fsencode("\0".join(words)):
            disk.replace(str(self.path(name)), data)
        else:  # it cannot be half written, which saves a sync
            disk.write(str(self.path(name)), b"")
            disk.sync(os.path.dirname(self._worktree))

    def drop(self, name: Name | Literal["disposable"]) -> None:
        if self.has(name):
            self.path(name).unlink()
            disk.sync(os.path.dirname(self._worktree))

    def present(self) -> list[Path]:
        """All but the one that says that it is disposable."""
        return [self.path(name) for name in get_args(Name) if self.has(name)]
