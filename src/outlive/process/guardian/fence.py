"""One lock for each running job, so that jobs of one name never overlap on this machine.

The file's first line is the rank and tag of the job that holds it, and its own inode. Each
later line is a process group that it started, a process that was seen to be the job's, or a
successor's request that it go. A file that can be locked and is not empty was left by a guardian
that was killed, or is a copy of a live one.
"""

import fcntl
import os
import time

from .family import Family
from .system import ADOPTS_ORPHANS

SUFFIX = ".fence"
SLOT_SUFFIX = ".slot"  # of a fence for something that jobs of different names take in turn


class Fence:
    def __init__(self, path: str) -> None:
        self._path = path
        self._fd = -1
        self._inode = 0
        self._asked = b""
        self._seen: set[tuple[int, float]] = set()
        self.mark = None if ADOPTS_ORPHANS else path.removesuffix(SUFFIX) + ".mark"

    def take(self, rank: int, tag: str) -> bool:
        """Try once. An earlier job that is in the way is asked to go."""
        if self._lock():
            try:
                os.write(self._fd, f"{rank} {tag} {self._inode}\n".encode())
            except OSError:
                self.release()  # or every later job would wait for this one
                raise
            return True
        holder = _lines(self._text())[:1]
        in_the_way = holder and int(holder[0][0]) < rank and holder[0][1] != self._asked
        if in_the_way and self._append("superseded by a successor"):
            self._asked = holder[0][1]
        self.close()
        return False

    def record(self, pid: int) -> None:
        self._append(f"group {pid} {time.time()}")  # without it, the tag still finds the group

    def record_family(self, family: Family) -> None:
        """So that a successor finds them even if nothing else shows whose they are by then."""
        living = {(process.pid, process.create_time()) for process in family.living()}
        for pid, born in living - self._seen:
            self._append(f"seen {pid} {born}")
        self._seen = living

    def is_superseded(self) -> bool:
        return b"\nsuperseded " in self._text()

    def release(self) -> None:
        """Only when no process of the job is left."""
        try:
            if self.mark and os.path.lexists(self.mark):
                os.unlink(self.mark)
            os.unlink(self._path)
        except FileNotFoundError:
            return
        finally:
            self.close()

    def clear(self) -> bool:
        """If no guardian holds the fence, kill what the last one left, and remove it."""
        if not self._lock():
            self.close()
            return False
        self.release()
        return True

    def close(self) -> None:
        os.close(self._fd)
        self._fd = -1

    def _lock(self) -> bool:
        while True:
            flags = os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW
            self._fd = os.open(self._path, flags, 0o600)
            try:
                fcntl.flock(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            found = os.fstat(self._fd)
            if found.st_nlink:
                break
            self.close()  # it was released and removed between the open and the lock
        self._inode = found.st_ino
        if found.st_size:
            self._kill_leftovers()
            os.ftruncate(self._fd, 0)
        return True

    def _kill_leftovers(self) -> None:
        lines = _lines(self._text())
        if lines and lines[0][2:] == [b"%d" % self._inode]:
            known = _processes(lines, b"group", b"seen")
            family = Family(lines[0][1].decode(), self.mark, known[0][1] if known else 0.0)
            for pid, born in known:
                family.add_if_alive(pid, born)
            family.kill()

    def _append(self, line: str) -> bool:
        try:
            os.write(self._fd, f"{line}\n".encode())
        except OSError:  # a full disk
            return False
        return True

    def _text(self) -> bytes:
        return os.pread(self._fd, os.lseek(self._fd, 0, os.SEEK_END), 0)


def running(path: str) -> tuple[int, int] | None:
    """The rank of the job that a fence is for, and the pid of the last process that it started."""
    try:
        with open(path, "rb") as file:
            lines = _lines(file.read())
    except FileNotFoundError:
        return None
    groups = _processes(lines, b"group")
    return (int(lines[0][0]), groups[-1][0]) if groups else None


def _lines(text: bytes) -> list[list[bytes]]:
    # Whole lines only: the file is never synced, so a power cut can leave anything in it.
    lines = [line.split() for line in text.split(b"\n")[:-1]]
    return [line for line in lines if len(line) >= 2]


def _processes(lines: list[list[bytes]], *kinds: bytes) -> list[tuple[int, float]]:
    """Each one's pid, and when it was started."""
    return [(int(line[1]), float(line[2])) for line in lines if line[0] in kinds and len(line) == 3]
