"""Finding a job's processes when they are not all below its guardian.

That is so once the guardian has been killed, and at any time on macOS, where an orphan goes to
`launchd`. A process is then the job's if it

- was seen to be so before;
- has the job's tag in its environment;
- has the job's mark open, a file that is inherited also where environments are hidden; or
- descends from such a process, or shares with one a session that no stranger leads.
"""

import os
import signal
import time
lazy from collections.abc import Iterable

lazy import psutil
lazy from psutil import Process

from .system import environment

TAG_VARIABLE = "OUTLIVE_JOB"
MARK_FD = 99  # a program that merely reads the folder does not have the mark under this number
_SAME_BIRTH = 2.0  # seconds. Within them, no pid is used twice
_LOOKS = 4


class Family:
    """Of a job that began at `born`. `strangers` are pids that are known to be older than it."""

    def __init__(
        self, tag: str, mark: str | None, born: float = 0.0, strangers: Iterable[int] = ()
    ) -> None:
        self._born = born - _SAME_BIRTH
        self._tag, self._mark = tag, mark and os.path.realpath(mark)
        self._strangers = {*strangers, os.getpid()}
        self._unmarked: set[Process] = set()  # so that the costly questions are asked once
        self._members: set[Process] = set()
        # A session's number can go to a stranger once it is empty, so it is kept for one look.
        self._sessions: set[int] = set()

    @classmethod
    def from_now(cls, tag: str, mark: str) -> Family:
        """For a process that is about to be started."""
        return cls(tag, mark, strangers=psutil.pids())

    def add_leader(self, pid: int) -> None:
        """A child that was just started, in a session of its own."""
        self._strangers.discard(pid)
        self._sessions.add(pid)

    def add_if_alive(self, pid: int, born: float) -> None:
        try:
            process = psutil.Process(pid)
            if abs(process.create_time() - born) < _SAME_BIRTH:
                self._members.add(process)
        except psutil.Error, ValueError:
            return

    def living(self) -> set[Process]:
        pids = set(psutil.pids())
        for _ in range(_LOOKS):
            self._look(pids)
            # Between the listing and the look, the last member may have forked and gone.
            if self._members or (latest := set(psutil.pids())) <= pids:
                break
            pids = latest
        return set(self._members)

    def kill(self) -> None:
        """Return only when every process is gone."""
        while living := self.living():
            signal_each(living, signal.SIGKILL)
            time.sleep(0.005)

    def _look(self, pids: set[int]) -> None:
        self._strangers &= pids
        others, zombies = _places(pids - self._strangers)
        self._unmarked &= others.keys()
        found: dict[int, Process] = {}
        sessions: set[int] = set()
        fresh = [
            process
            for process, (_, session) in others.items()
            if (session in self._sessions and self._is_new(process)) or self._is_marked(process)
        ]
        while fresh:
            for process in fresh:
                found[process.pid] = process
                session = others.pop(process)[1]
                # One that a stranger leads is not the job's: `open` starts programs in launchd's.
                if session in found or session in zombies or (session and session not in pids):
                    sessions.add(session)
            fresh = [
                process
                for process, (parent, session) in others.items()
                if parent in found or (session in sessions and self._is_new(process))
            ]
        self._members, self._sessions = set(found.values()), sessions

    def _is_new(self, process: Process) -> bool:
        return bool(process.create_time() > self._born)

    def _is_marked(self, process: Process) -> bool:
        if process in self._members:
            return True
        if process in self._unmarked:
            return False
        if environment(process).get(TAG_VARIABLE) == self._tag or self._has_mark_open(process):
            return True
        self._unmarked.add(process)
        return False

    def _has_mark_open(self, process: Process) -> bool:
        try:
            files = process.open_files() if self._mark else []
        except psutil.Error, OSError, RuntimeError:
            return False
        return any((file.fd, file.path) == (MARK_FD, self._mark) for file in files)


def _places(pids: set[int]) -> tuple[dict[Process, tuple[int, int]], set[int]]:
    """The parent and session of each that lives, outside this session; and the pids of zombies."""
    own_session, places, zombies = os.getsid(0), {}, set()
    for pid in pids:
        try:
            process = psutil.Process(pid)
            if process.status() == psutil.STATUS_ZOMBIE:
                zombies.add(pid)
            elif (session := os.getsid(pid)) != own_session:
                process.create_time()  # psutil keeps it, so it can be asked of the dead
                places[process] = (process.ppid(), session)
        except psutil.Error, OSError:
            continue
    return places, zombies


def signal_each(processes: Iterable[Process], number: int) -> None:
    for process in processes:
        try:
            process.send_signal(number)  # psutil checks that the pid has not been reused
        except psutil.Error:
            continue
