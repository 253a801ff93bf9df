"""Reading what a job printed."""

import os
from contextlib import ExitStack, suppress
from typing import BinaryIO

from outlive.process.guardian.log import OLDER

_READ = os.O_RDONLY | os.O_NOFOLLOW


def log_path(folder: str, job: str, rank: int) -> str:
    return f"{folder}/{job}.{rank}.log"


class LogReader:
    """Reads one log, and goes on from where it stopped."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._position: tuple[int, int] | None = None  # inode and offset

    def exists(self) -> bool:
        return os.path.exists(self.path) or os.path.exists(self.path + OLDER)

    def read(self, most: int | None = None) -> bytes:
        """What is new since the last call, or only the last `most` bytes of that."""
        with ExitStack() as stack:
            files: dict[int, BinaryIO] = {}  # by inode
            # The newer first: if the log turns over in between, both names give the same file.
            for path in (self.path, self.path + OLDER):
                with suppress(FileNotFoundError):
                    file = stack.enter_context(open(os.open(path, _READ), "rb"))
                    files[os.fstat(file.fileno()).st_ino] = file
            seen, data = self._position, b""
            for age, (inode, each) in enumerate(files.items()):
                size = os.fstat(each.fileno()).st_size
                offset = seen[1] if seen and seen[0] == inode and seen[1] <= size else None
                each.seek(max(offset or 0, size - (most or size)))
                data = each.read() + data
                if age == 0:
                    self._position = (inode, each.tell())
                if offset is not None:
                    break
        return data[-most:] if most else data
