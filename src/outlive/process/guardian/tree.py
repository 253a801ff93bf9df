"""Signalling every process of a job."""

from __future__ import annotations

import os
import signal
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from psutil import Process

TAG_VARIABLE = "OUTLIVE_JOB"  # by which a process that has left the tree is still found
_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """On Linux, a descendant whose parent dies becomes this process's child, and cannot escape."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


class Tree:
    """A child, which leads a process group, and all that it starts."""

    def __init__(self, pid: int, tag: str, notice: float = 0.0) -> None:
        self.pid = pid
        self.code: int | None = None  # the child's exit status, negative for a signal
        self._tag = tag
        self.notice = notice  # seconds that it gets to tidy up, even before a kill

    @property
    def ended_well(self) -> bool:
        """By itself, whatever its status, and not by a signal or a shell's report of one."""
        return self.code is not None and 0 <= self.code <= 128

    def reap(self) -> bool:
        """Collect the dead, and say whether any descendant is left."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return sys.platform != "linux" and bool(marked(self._tag))
            if pid == 0:
                return True
            if pid == self.pid:
                self.code = os.waitstatus_to_exitcode(status)

    def send(self, number: int) -> None:
        """Signal each process once."""
        in_group = self._signal_group(number)
        seen: set[Process] = set()
        # A process can fork between the listing and the signal, which matters only to a freeze.
        while fresh := set(self._members()) - seen:
            seen |= fresh
            _signal_each([p for p in fresh if not (in_group and _group(p) == self.pid)], number)
            if number != signal.SIGSTOP:
                return

    def kill(self) -> None:
        """Return only when every process is gone."""
        if self.notice and self.code is None:
            self._signal_group(signal.SIGTERM)
            self._signal_group(signal.SIGCONT)
            deadline = time.monotonic() + self.notice
            while self.reap() and time.monotonic() < deadline:
                time.sleep(0.002)
        pause = 0.0005
        while self.reap():
            # The group is nearly always all of it, and costs no search.
            if not self._signal_group(signal.SIGKILL) or pause > 0.004:
                _signal_each(self._members(), signal.SIGKILL)
            time.sleep(pause)
            pause = min(pause * 2, 0.1)

    def _signal_group(self, number: int) -> bool:
        try:
            # Once the leader is reaped and its group is empty, the number can be someone else's.
            if self.code is not None:
                os.waitid(os.P_PGID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            os.killpg(self.pid, number)
        except (OSError, AttributeError):  # macOS has no waitid before Python 3.13
            return False
        return True

    def _members(self) -> list[Process]:
        import psutil

        strays = [] if sys.platform == "linux" else marked(self._tag)
        return psutil.Process().children(recursive=True) + strays


def marked(tag: str) -> list[Process]:
    """Processes that inherited a job's tag in their environment."""
    import psutil

    found = []
    for process in psutil.process_iter():
        try:
            if process.environ().get(TAG_VARIABLE) == tag:
                found.append(process)
        except (psutil.Error, OSError):
            continue
    return found


def kill_leftovers(tag: str, pid: int, born: float) -> None:
    """Kill what is left of a job whose guardian was killed too."""
    import psutil

    while True:
        found = set(marked(tag))
        try:
            leader = psutil.Process(pid)
            if pid and abs(leader.create_time() - born) < 2 and os.getsid(pid) == pid:
                found |= {p for p in psutil.process_iter() if _group(p) == pid}
        except (psutil.Error, OSError):
            pass
        living = []
        for process in found:
            try:
                if process.status() != psutil.STATUS_ZOMBIE:
                    living += [process, *process.children(recursive=True)]
            except psutil.Error:
                continue
        if not living:
            return
        _signal_each(living, signal.SIGKILL)
        time.sleep(0.005)


def _group(process: Process) -> int:
    try:
        return os.getpgid(process.pid)
    except OSError:
        return 0


def _signal_each(processes: list[Process], number: int) -> None:
    import psutil

    for process in processes:
        try:
            process.send_signal(number)  # psutil checks that the pid has not been reused
        except psutil.Error:
            continue
