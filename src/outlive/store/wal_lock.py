"""Keeping a ledger's write-ahead log in place for as long as this process has it open.

SQLite shows that it is using a database with POSIX locks, and a process loses all of those when
it closes any descriptor of the file: a handler that copies or indexes the workspace is enough.
The next process to close the ledger would then delete the log, and this one would go on
committing to a file that nobody else can see. A pin is the same locks, of a kind that stays.
"""

import fcntl
import io
import os
import struct
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress

# The bytes that every connection keeps a read lock on, from SQLite's file format.
_IN_USE = {"": (0x4000_0002, 510), "-shm": (128, 1)}
_SET_LOCK: int | None = getattr(fcntl, "F_OFD_SETLK", None)  # Linux, and recent macOS


class Pin:
    """One for each ledger in a process, since closing it drops that process's POSIX locks too."""

    def __init__(self, path: str) -> None:
        self.users: weakref.WeakSet[object] = weakref.WeakSet()
        self._pid = os.getpid()
        self._files = {io.FileIO(path + end): span for end, span in _IN_USE.items()}
        self._lock(fcntl.F_RDLCK)

    def leave(self, user: object, close: Callable[[], None]) -> None:
        with _mutex:
            self.users.discard(user)
            # A forked child shares these locks with its parent, and must leave them as they are.
            if not self.users and self._pid == os.getpid():
                self._lock(fcntl.F_UNLCK)  # so that the last connection of all can tidy up
            close()
            if not self.users:
                for file in self._files:
                    file.close()

    def _lock(self, kind: int) -> None:
        assert _SET_LOCK is not None
        for file, (start, length) in self._files.items():
            with suppress(OSError):  # not every file system has them
                fcntl.fcntl(file, _SET_LOCK, _flock(kind, start, length))


def _flock(kind: int, start: int, length: int) -> bytes:
    """C's `struct flock`, whose fields each system orders in its own way."""
    if sys.platform == "darwin":
        return struct.pack("qqihh", start, length, 0, kind, os.SEEK_SET)
    return struct.pack("hhqqi0q", kind, os.SEEK_SET, start, length, 0)


_pins: weakref.WeakValueDictionary[tuple[int, int, int], Pin] = weakref.WeakValueDictionary()
_mutex = threading.Lock()


def pin(path: str, user: object) -> Pin | None:
    """Call with the ledger open and the graph lock held."""
    if _SET_LOCK is None or not os.path.exists(f"{path}-shm"):
        return None
    found = os.stat(f"{path}-shm")
    key = os.getpid(), found.st_dev, found.st_ino
    with _mutex:
        made = _pins.get(key)
        if made is None or not made.users:
            made = _pins[key] = Pin(path)
        made.users.add(user)
        return made
