"""One attempt at a task, as its runner sees it."""

import errno
import os
import signal
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

from msgspec import Struct, json
from msgspec.structs import replace

from outlive.attempt.brief import Brief, brief_for
from outlive.graph import Graph, Lease, leases
from outlive.model.errors import InvalidArguments, TaskStorageError
from outlive.model.state import Outcome, Record, Terms
from outlive.model.values import storable
from outlive.process.guardian import fence
from outlive.process.link import GuardianGone, Slot
from outlive.run import logs
from outlive.settings import RunSettings
from outlive.store import disk
from outlive.store.session import Tx

T = TypeVar("T")

TRY_LATER = 75  # EX_TEMPFAIL
_NO_SPACE = (errno.ENOSPC, errno.EDQUOT)
_OUT_OF_RESOURCES = (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE, *_NO_SPACE)


class Runner(Protocol):
    """One way of doing a task. Several attempts use it at once, each from its own thread."""

    def terms(self, usual: Terms) -> Terms: ...

    def run(self, attempt: "Attempt") -> Outcome: ...


class Exit(Struct, frozen=True):
    """How a process ended by itself."""

    code: int  # negative for a signal
    stdout: str  # the end of it
    started: bool = True  # False if the program could not be run at all

    @property
    def signal(self) -> int | None:
        """The signal that killed it, or that killed the command of the shell that it was."""
        number = -self.code if self.code < 0 else self.code - 128
        return number if 0 < number < signal.NSIG else None


class Interrupted(Exception):
    """The attempt was ended from outside, and this is its outcome."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.reason)
        self.outcome = outcome


class Site(Struct, frozen=True):
    """What all the attempts of a run share."""

    graph: Graph
    scratch: str  # the folder for fences and briefs
    logs: str
    log_bytes: int
    grace: float
    cwd: str

    @classmethod
    def of(cls, graph: Graph, settings: RunSettings) -> "Site":
        workspace = graph.workspace
        cwd = os.path.normpath(os.path.join(workspace.root, settings.cwd))
        if not os.path.isdir(cwd):
            raise InvalidArguments(f"[run] cwd names {cwd}, which is not a folder")
        folders = workspace.folder("attempts"), workspace.folder("logs")
        return cls(graph, *folders, settings.log_bytes, settings.grace, cwd)


class Attempt:
    def __init__(self, site: Site, lease: Lease, runner: Runner, freeze_at: float) -> None:
        self.graph, self.lease, self.runner = site.graph, lease, runner
        self.spec = lease.record.spec
        self.started = time.monotonic()
        self.timeout = self.spec.timeout  # for all of its processes together
        self.idle: float | None = None  # the longest that one of them may print nothing
        self.cwd = site.cwd
        self.facts: dict[str, Any] = {}  # for the history, however it ends
        self.log_tail = ""
        self._site = site
        self._brief: Brief | None = None
        self._env: dict[str, str] = {}
        # Other threads send orders at any time. Those that come early wait here for the slot,
        # and those that come late must not reach the slot's next attempt.
        self._mutex = threading.Lock()
        self._slot: Slot | None = None
        self._waiting: list[tuple[Any, ...]] = [
            (
                "begin",
                self._fence,
                lease.epoch,
                lease.claim,
                logs.log_path(site.logs, self.spec.id, lease.epoch),
                site.log_bytes,
                site.grace,
                freeze_at,
            )
        ]

    # For the runner

    # Not `cached_property`: before Python 3.12, all attempts would share its one lock.

    @property
    def brief(self) -> Brief:
        self._brief = self._brief or brief_for(self.graph, self.lease)
        return self._brief

    @property
    def env(self) -> dict[str, str]:
        """What its processes get on top of the supervisor's environment."""
        self._env = self._env or {
            "OUTLIVE_TASK_ID": self.spec.id,
            "OUTLIVE_EPOCH": str(self.lease.epoch),
            "OUTLIVE_ATTEMPT": str(self.lease.attempt),
            "OUTLIVE_CLAIM": self.lease.claim,
            "OUTLIVE_IDENTITY": self.lease.owner,
            "OUTLIVE_CONTEXT": self.file("json", json.encode(self.brief)),
        }
        return self._env

    def file(self, suffix: str, data: bytes) -> str:
        """A private file. The guardian removes it at the end, even if the supervisor is killed."""
        path = f"{self._site.scratch}/{self.spec.id}.{self.lease.epoch}.{os.getpid()}.{suffix}"
        with self._mutex:
            self._waiting.append(("own", path))
        disk.write(path, data)
        return path

    def note(self, text: str) -> None:
        """Add a line to the log."""
        self.write(f"outlive: {text}\n")

    def write(self, text: str) -> None:
        self.tell("note", text.encode(errors="replace"))

    def as_holder(self, op: Callable[[Tx, Record], T]) -> T:
        """Run `op` in a transaction, or raise LeaseLost. It waits out an outage of the store."""
        claim = leases.Claim.parse(self.lease.claim)
        while True:
            try:
                return self.graph.session.run(
                    "lease", lambda tx: op(tx, leases.require_held(tx, claim))
                )
            except TaskStorageError:
                self.shell("sleep 1", timed=False)  # the guardian knows of a stop or a lost lease

    def run(
        self,
        argv: Sequence[str],
        *,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        stdin: str | None = None,
        idle: float | None = None,
        timed: bool = True,
        on_output: Callable[[bytes], None] | None = None,
    ) -> Exit:
        """Run a process under the guardian. When this returns, all that it started is gone.

        Raises Interrupted after a timeout, a stop, or the loss of the lease. A chore of the
        supervisor's own is not `timed`. With `on_output`, logging standard output is up to it.
        """
        timeout, idle = (self.timeout, idle or self.idle) if timed else (None, idle)
        request = {
            "argv": list(argv),
            "cwd": cwd or self.cwd,
            "env": self.env | {"PWD": cwd or self.cwd} | dict(env or {}),
            "stdin": os.devnull if stdin is None else self.file("txt", stdin.encode()),
            "forward": on_output is not None,
            "timeout": timeout,
            "idle": idle,
            "chore": not timed,
        }
        assert self._slot is not None
        self.tell("run", request)
        try:
            while (message := self._slot.receive())[0] == "out":
                assert on_output is not None
                on_output(message[1])
        except GuardianGone:
            fence.Fence(self._fence).clear()
            raise Interrupted(Outcome("crashed", "its guardian was killed")) from None
        _, code, cause, stdout, tail = message
        self.log_tail = storable(tail.decode(errors="replace"))
        if cause == "unstarted":
            if code in _OUT_OF_RESOURCES:
                raise OSError(code, os.strerror(code))
            return Exit(127, "", started=False)
        if cause:
            raise Interrupted(self._ending(cause, idle))
        return Exit(code, storable(stdout.decode(errors="replace"), len(stdout)))

    def shell(self, command: str, **options: Any) -> Exit:
        return self.run(["/bin/sh", "-c", command], **options)

    # For the supervisor

    def tell(self, *message: Any) -> None:
        with self._mutex:
            self._waiting.append(message)
            if self._slot is not None:
                self._slot.send(*self._waiting)
                self._waiting.clear()

    def remind(self, *message: Any) -> None:
        """For an order that will be repeated. One stuck guardian must not hold up its sender."""
        slot = self._slot
        if slot is None or not slot.is_behind():
            self.tell(*message)

    def enter(self, slot: Slot) -> None:
        """What has been waiting goes with the next message, which spares the guardian a wake-up."""
        with self._mutex:
            self._slot = slot

    def leave(self) -> None:
        """The guardian ends it when it is given another, told to `end`, or closed."""
        with self._mutex:
            if self._slot is not None and self._waiting:
                self._slot.send(*self._waiting)
            self._slot = None

    @property
    def _fence(self) -> str:
        return f"{self._site.scratch}/{self.spec.id}{fence.SUFFIX}"

    def _ending(self, cause: str, idle: float | None) -> Outcome:
        if cause == "timeout":
            return Outcome("timeout", f"it ran for longer than {self.timeout:g} s")
        if cause == "idle":
            return Outcome("timeout", f"it gave no output for {idle:g} s")
        return Outcome("stopped", "the run was stopped")


def check(attempt: Attempt, step: str, command: str, folder: str) -> Outcome | None:
    """Run `setup` or `verify`. An agent's next attempt needs to see what it printed."""
    attempt.note(f"{step}: {command}")
    ending = unsuccessful(f"its {step} step", attempt.shell(command, cwd=folder))
    output = attempt.log_tail.rpartition(f"outlive: {step}: {command}")[2].strip()
    if ending is None or attempt.spec.command or not output:
        return ending
    return replace(ending, reason=f"{ending.reason}\n\n{output}")


def unsuccessful(what: str, exit: Exit) -> Outcome | None:
    """What a process's ending means for its task, unless it succeeded."""
    if not exit.started:
        return Outcome("failed", f"{what} could not be started")
    if exit.code == 0:
        return None
    facts = {"exit": exit.code}
    if number := exit.signal:
        name = next((known.name for known in signal.Signals if known == number), f"signal {number}")
        maybe = f", or exited with status {exit.code}" if exit.code > 0 else ""
        return Outcome("crashed", f"{what} was killed by {name}{maybe}", facts=facts)
    if exit.code == TRY_LATER:
        return Outcome("deferred", f"{what} asked to be run later", facts=facts)
    return Outcome("failed", f"{what} exited with status {exit.code}", facts=facts)
