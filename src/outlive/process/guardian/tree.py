"""Signalling every process of a job."""

import os
import signal
import time

lazy import psutil
lazy from psutil import Process

from .family import Family, signal_each
from .system import has_ended_input


class Tree:
    """A child, which leads a process group, and all that it starts.

    Where this process cannot adopt orphans, `family` is what finds them.
    """

    def __init__(self, pid: int, family: Family | None, notice: float = 0.0) -> None:
        self.pid = pid
        self.code: int | None = None  # the child's exit status, negative for a signal
        self.family = family
        self.notice = notice  # seconds that it gets to tidy up, even before a kill
        if family:
            family.add_leader(pid)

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
                return bool(self.family and self.family.living())
            if pid == 0:
                return True
            if pid == self.pid:
                self.code = os.waitstatus_to_exitcode(status)

    def is_draining(self) -> bool:
        """Whether a process is still at work on input that has ended, as in `tee >(xz > file)`."""
        return any(has_ended_input(process.pid) for process in self._members())

    def send(self, number: int) -> None:
        """Signal each process once."""
        self._note_family()
        in_group = self._signal_group(number)
        seen: set[Process] = set()
        # A process can fork between the listing and the signal, which matters only to a freeze.
        while fresh := self._members() - seen:
            seen |= fresh
            signal_each([p for p in fresh if not (in_group and _group(p) == self.pid)], number)
            if number != signal.SIGSTOP:
                return

    def kill(self) -> None:
        """Return only when every process is gone."""
        self._note_family()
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
                signal_each(self._members(), signal.SIGKILL)
            time.sleep(pause)
            pause = min(pause * 2, 0.1)

    def _signal_group(self, number: int) -> bool:
        try:
            # Once the leader is reaped and its group is empty, the number can be someone else's.
            if self.code is not None:
                os.waitid(os.P_PGID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            os.killpg(self.pid, number)
        except OSError:
            return False
        return True

    def _note_family(self) -> None:
        """A signal can kill a parent, which may be all that ties its children to the job."""
        if self.family and self.code is None:
            self.family.living()

    def _members(self) -> set[Process]:
        below = set(psutil.Process().children(recursive=True))
        return below | self.family.living() if self.family else below


def _group(process: Process) -> int:
    try:
        return os.getpgid(process.pid)
    except OSError:
        return 0
