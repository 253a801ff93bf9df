"""Files beside a worktree say what state it is in, and are synced before that state begins:

NAME.disposable   it holds no work: it is being made, or removed
NAME.merging      all of its work is committed, and git or a check is rewriting its files
NAME.conflicts    these files have conflicts for the next attempt to resolve
NAME.ignore       setup has run, and what it left behind is not to be committed
NAME.filled       setup put files in the folders of these submodules
NAME.used         a worker has been in it, since the time of this file
NAME.base         the last tip that it took in, and the one that it was about to
"""

import os
from pathlib import Path

from outlive.store import disk


class Marks:
    def __init__(self, worktree: str) -> None:
        self._worktree = worktree

    def path(self, state: str) -> Path:
        return Path(f"{self._worktree}.{state}")

    def has(self, state: str) -> bool:
        return self.path(state).exists()

    def names(self, state: str) -> list[str]:
        return os.fsdecode(self.path(state).read_bytes()).split("\0") if self.has(state) else []

    def put(self, state: str, data: bytes = b"") -> None:
        disk.replace(str(self.path(state)), data)

    def put_names(self, state: str, names: list[str]) -> None:
        self.put(state, os.fsencode("\0".join(names)))

    def drop(self, state: str) -> None:
        if self.has(state):
            self.path(state).unlink()
            disk.sync(os.path.dirname(self._worktree))
