"""The one lock for the whole graph, and taking it in turn.

Whoever finds the lock free takes it, which is fastest, until someone has waited for OVERDUE
seconds. From then on the longest waiter goes first. The order is only a courtesy: an flock keeps
processes apart and a mutex keeps threads apart, whatever becomes of a waiter.
"""

import fcntl
import io
import os
import threading
import time
from contextlib import suppress

lazy import psutil

from outlive.model.errors import TaskStorageError
from outlive.store.contract import outage_patience
from outlive.store.system import ON_LINUX

LOCK_TIMEOUT = 15.0
OVERDUE = 0.2  # each turn in order leaves the lock idle until its taker wakes
_NOTICE_LASTS = 50_000_000  # ns. A waiter that is stopped or killed delays others by this, once


def longest_wait() -> float:
    """How long this call may wait for a lock. The work of an attempt waits longer than a person."""
    return max(LOCK_TIMEOUT, outage_patience.get())


class ThreadQueue:
    """Gives a mutex to threads in the order that they came."""

    def __init__(self, mutex: threading.RLock) -> None:
        self._mutex = mutex
        self._waiting: list[threading.Event] = []

    def acquire(self) -> float:
        """Returns the seconds that it waited."""
        if not self._waiting and self._mutex.acquire(blocking=False):
            return 0.0
        started = time.monotonic()
        if self._waiting or not self._mutex.acquire(timeout=min(OVERDUE, longest_wait())):
            self._wait_in_line(started + longest_wait())
        return time.monotonic() - started

    def _wait_in_line(self, deadline: float) -> None:
        called = threading.Event()
        try:
            self._waiting.append(called)
            while self._waiting[0] is not called and time.monotonic() < deadline:
                called.wait(OVERDUE)  # not for ever: an interrupt can keep the call from coming
            if not self._mutex.acquire(timeout=max(0.0, deadline - time.monotonic())):
                raise TaskStorageError("another thread has kept a transaction open for too long")
        finally:
            self._waiting.remove(called)
            for first in self._waiting[:1]:
                first.set()


class GraphLock:
    """An flock, which the kernel releases when its holder dies. One thread uses it at a time.

    The longest waiter keeps a notice in the file's two timestamps: when it began to wait, and when
    it last looked. Those need no room on the disk, wake no listener, and come with the `fstat`
    that is needed anyway.
    """

    def __init__(self, path: str) -> None:
        self._path = path
        self._open()

    def acquire(self, timeout: float | None = None, *, waited: float = 0.0) -> None:
        """`waited` is time already spent behind other threads, which counts towards its place."""
        since = time.time_ns() - int(waited * 1e9)
        if not self._try(since):
            self._wait(since, longest_wait() if timeout is None else timeout)

    def release(self) -> None:
        fcntl.flock(self._fd, fcntl.LOCK_UN)

    def close(self) -> None:
        """This does not unlock, so a forked child can drop its copy and leave the parent's be."""
        self._file.close()

    def _wait(self, since: int, timeout: float) -> None:
        # flock has no timeout, so this polls: quickly at first, and again on reaching the front.
        started = eager = time.monotonic()
        first = False
        while True:
            now = time.monotonic()
            if now - started >= timeout:
                raise TaskStorageError(
                    f"{self._path} has been locked for {now - started:.0f} s by {self._holder()}; "
                    "let it finish, continue it or end it, then try again"
                )
            was_first, first = first, self._post_notice(since)
            if first and not was_first:
                eager = now
            time.sleep(min(0.0001 + (now - eager) / 50, 0.01))
            if self._try(since):
                return

    def _try(self, since: int) -> bool:
        found = os.fstat(self._fd)
        if not found.st_nlink and os.path.isdir(os.path.dirname(self._path)):
            deleted = self._file  # and newcomers lock its successor
            self._open()
            deleted.close()
            found = os.fstat(self._fd)
        notice = _notice_in(found)
        if notice is not None and notice < since:
            return False
        try:
            fcntl.flock(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        if notice == since:
            self._stamp(since, since)
        return True

    def _post_notice(self, since: int) -> bool:
        """Ask for the next turn, unless that is too soon or another has waited longer."""
        now = time.time_ns()
        if now - since < OVERDUE * 1e9 or (_notice_in(os.fstat(self._fd)) or since) < since:
            return False
        self._stamp(since, now)
        return True

    def _stamp(self, since: int, seen: int) -> None:
        with suppress(OSError):  # only the file's owner may
            os.utime(self._fd, ns=(since, seen))

    def _open(self) -> None:
        try:
            self._fd = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
        except IsADirectoryError:
            raise TaskStorageError(
                f"{self._path} is a folder, which another program left as its lock; "
                "once that program has ended, run `outlive check --repair`"
            ) from None
        self._file = io.FileIO(self._fd)  # closes it, even for a graph that is never closed

    def _holder(self) -> str:
        if not ON_LINUX:
            return "another process"
        inode = f":{os.fstat(self._fd).st_ino}"
        try:
            with open("/proc/locks") as locks:
                rows = [line.split() for line in locks]
            pid = next(int(r[4]) for r in rows if r[1] == "FLOCK" and r[5].endswith(inode))
            process = psutil.Process(pid)
            return f"process {pid} ({process.name()}, {process.status()})"
        except OSError, StopIteration, psutil.Error:
            return "another process"


def _notice_in(found: os.stat_result) -> int | None:
    """Since when the longest waiter has waited, if there is one and it is still looking."""
    since, seen = found.st_atime_ns, found.st_mtime_ns
    return since if since < seen and 0 <= time.time_ns() - seen < _NOTICE_LASTS else None
