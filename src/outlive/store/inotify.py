"""Linux's notices of changes in folders."""

import io
import os
import select
import struct
lazy import ctypes

from outlive.store.system import ON_LINUX

MODIFY, ATTRIB, CLOSE_WRITE = 0x2, 0x4, 0x8
ENTRIES = 0x40 | 0x80 | 0x100 | 0x200  # moved from, moved to, created, deleted
_LOST_TRACK = 0x2000 | 0x4000 | 0x8000  # unmounted, queue overflowed, watch removed
_HEADER = struct.Struct("iIII")


class Inotify:
    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._file = io.FileIO(fd)  # closes it, even for a graph that is never closed

    @classmethod
    def open(cls, masks: dict[str, int]) -> Inotify | None:
        """Watch each folder for its events. None off Linux, or past the user's limits."""
        if not ON_LINUX:
            return None
        libc = ctypes.CDLL(None)
        fd = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if fd < 0:
            return None
        if any(libc.inotify_add_watch(fd, os.fsencode(at), mask) < 0 for at, mask in masks.items()):
            os.close(fd)
            return None
        return cls(fd)

    def fileno(self) -> int:
        return self._fd

    def wait(self, timeout: float) -> bool:
        poll = select.poll()
        poll.register(self._fd, select.POLLIN)
        return bool(poll.poll(timeout * 1000))

    def drain(self) -> set[str] | None:
        """The names that changed since the last call, or None if some may have been missed."""
        names: set[str] = set()
        complete = True
        while True:
            try:
                data = os.read(self._fd, 1 << 16)
            except BlockingIOError:
                return names if complete else None
            offset = 0
            while offset < len(data):
                _, mask, _, length = _HEADER.unpack_from(data, offset)
                offset += _HEADER.size + length
                complete = complete and not mask & _LOST_TRACK
                names.add(os.fsdecode(data[offset - length : offset].rstrip(b"\0")))

    def close(self) -> None:
        self._file.close()
