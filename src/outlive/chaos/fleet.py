"""A trial's supervisors, their guardians and their agents. No other process is ever signalled.

For Python functions, a worker stands where a supervisor does.
Each is held as a psutil.Process, which refuses to signal a pid that has been used again.
"""

import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import suppress

import psutil
from msgspec import Struct

from outlive.chaos.scratch import Scratch
from outlive.process.guardian import fence
from outlive.process.guardian.system import environment

# It leads the supervisors' process group, and reads a pipe that closes when the trial dies.
_DEAD_MANS_SWITCH = "trap '' HUP; read _; kill -KILL 0"
_AN_ATTEMPTS = ("OUTLIVE_CLAIM", "OUTLIVE_IDENTITY")  # if the trial itself runs inside one
_WORKER = "from outlive.chaos.calls import work; work()"
_LAST_WORDS = 2000


class RunningAgent(Struct, frozen=True):
    process: psutil.Process  # the root of its tree
    guardian: psutil.Process
    supervisor: psutil.Process
    task_id: str
    epoch: int
    at_gate: bool


class Fleet:
    def __init__(self, scratch: Scratch) -> None:
        self._root, self._gates = scratch.graph.workspace.root, scratch.gates
        self._fences = scratch.graph.workspace.folder("attempts")
        program = ["-c", _WORKER] if scratch.call else ["-m", "outlive", "run", "--json"]
        self._argv = [sys.executable, "-P", *program]
        self._env = {k: v for k, v in os.environ.items() if k not in _AN_ATTEMPTS}
        self._env |= {"OUTLIVE_WORKSPACE": self._root, "OUTLIVE_STORE": scratch.store}
        self._switch = subprocess.Popen(
            ["/bin/sh", "-c", _DEAD_MANS_SWITCH], stdin=subprocess.PIPE, process_group=0
        )
        self._supervisors: dict[psutil.Process, subprocess.Popen[bytes]] = {}
        self._suspended: dict[psutil.Process, threading.Timer] = {}
        self._descendants: set[psutil.Process] = set()
        self.failures: list[str] = []  # the last words of supervisors that died by themselves

    def start_supervisor(self) -> None:
        log = os.path.join(self._root, "starting.log")
        with open(log, "wb") as output:
            started = subprocess.Popen(
                self._argv,
                cwd=self._root,
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                process_group=self._switch.pid,
            )
        self._supervisors[psutil.Process(started.pid)] = started
        os.rename(log, self._log(started.pid))

    def is_running(self) -> bool:
        for process, supervisor in list(self._supervisors.items()):
            if (status := supervisor.poll()) is not None:
                del self._supervisors[process]
                with open(self._log(process.pid), errors="replace") as log:
                    words = log.read()
                if status not in (0, 1) or '"finished":' not in words:
                    self.failures.append(f"exit status {status}: {words[-_LAST_WORDS:].strip()}")
        return bool(self._supervisors)

    def agents(self) -> list[RunningAgent]:
        """The agent of each guardian of each supervisor."""
        children: dict[int, list[psutil.Process]] = {}
        found = psutil.Process().children(recursive=True)
        for process in found:
            with suppress(psutil.Error):
                children.setdefault(process.ppid(), []).append(process)
        ours = list(self._supervisors)
        for process in ours:  # which grows
            ours += children.get(process.pid, ())
        self._descendants = {*ours, *_living(self._descendants.difference(ours))}
        jobs = self._jobs()
        return [
            RunningAgent(root, guardian, supervisor, *job, self._is_at_gate(root, job[0]))
            for supervisor in self._supervisors
            for guardian in children.get(supervisor.pid, ())
            for root in children.get(guardian.pid, ())
            if (job := jobs.get(root.pid))
        ]

    def is_alive(self, agent: RunningAgent) -> bool:
        return agent.supervisor in self._supervisors and bool(_living([agent.process]))

    def supervisor(self, pid: int) -> psutil.Process | None:
        return next((process for process in self._supervisors if process.pid == pid), None)

    def is_suspended(self, *processes: psutil.Process) -> bool:
        return any(timer and timer.is_alive() for timer in map(self._suspended.get, processes))

    def kill(self, process: psutil.Process) -> bool:
        """False if it had already ended. A supervisor is replaced."""
        if not _send(signal.SIGKILL, [process]):
            return False
        if supervisor := self._supervisors.pop(process, None):
            supervisor.wait()
            self.start_supervisor()
        return True

    def suspend(self, process: psutil.Process, seconds: float) -> bool:
        """A supervisor alone, or an agent's whole tree. False if it had already ended."""
        if not _send(signal.SIGSTOP, [process]):
            return False
        below: list[psutil.Process] = []
        if process not in self._supervisors:
            with suppress(psutil.Error):
                below = process.children(recursive=True)
            _send(signal.SIGSTOP, below)
        # From a thread, because the trial itself may be waiting for a lock that the victim holds.
        timer = threading.Timer(seconds, _send, (signal.SIGCONT, [*below, process]))
        self._suspended = {p: t for p, t in self._suspended.items() if t.is_alive()}
        self._suspended[process] = timer
        timer.start()
        return True

    def close(self, patience: float = 10.0) -> list[str]:
        """End everything. Returns what the supervisors and guardians failed to clear away."""
        for timer in self._suspended.values():
            timer.cancel()
        self._switch.communicate()
        for supervisor in self._supervisors.values():
            supervisor.kill()
            supervisor.wait()
        deadline = time.monotonic() + patience
        while (left := self._left()) and time.monotonic() < deadline:
            time.sleep(0.02)
        names = [_describe(process) for process in left]
        while _send(signal.SIGKILL, self._left()) and time.monotonic() < deadline + patience:
            time.sleep(0.02)
        return names

    def _jobs(self) -> dict[int, tuple[str, int]]:
        """Each job's name and rank, by the pid of its process. An attempt's are task and epoch."""
        jobs = {}
        for name in os.listdir(self._fences):
            if name.endswith(fence.SUFFIX) and (job := fence.running(f"{self._fences}/{name}")):
                jobs[job[1]] = name.removesuffix(fence.SUFFIX), job[0]
        return jobs

    def _is_at_gate(self, root: psutil.Process, task_id: str) -> bool:
        gate = shlex.quote(os.path.join(self._gates, task_id))
        try:
            return any(gate in word for word in root.cmdline())
        except psutil.Error, OSError, SystemError:
            return False

    def _left(self) -> list[psutil.Process]:
        """Descendants that were seen, and any others: they inherited the scratch folder's name."""
        for process in psutil.process_iter():
            if environment(process).get("OUTLIVE_WORKSPACE") == self._root:
                self._descendants.add(process)
        return _living(self._descendants)

    def _log(self, pid: int) -> str:
        return os.path.join(self._root, f"supervisor-{pid}.log")


def _living(processes: Iterable[psutil.Process]) -> list[psutil.Process]:
    living = []
    for process in processes:
        with suppress(psutil.Error):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                living.append(process)
    return living


def _send(number: int, processes: list[psutil.Process]) -> int:
    """Returns how many were there to get it."""
    sent = 0
    for process in _living(processes):
        with suppress(psutil.Error):
            process.send_signal(number)
            sent += 1
    return sent


def _describe(process: psutil.Process) -> str:
    with suppress(psutil.Error):
        return f"{process.pid} ({process.name()})"
    return str(process.pid)
