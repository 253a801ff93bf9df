"""A job: processes that run one after another under a guardian, with one log and one timeout."""

import errno
import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal

from msgspec import Struct

from outlive.model.values import storable
from outlive.process.guardian import fence
from outlive.process.guardian.family import TAG_VARIABLE
from outlive.process.link import GuardianGone, GuardianLink
from outlive.store import disk

# stop: SIGTERM, then SIGKILL after the grace. revoke: the same, with only a moment. kill: at once.
Order = Literal["stop", "revoke", "kill"]

_NO_SPACE = (errno.ENOSPC, errno.EDQUOT)
_OUT_OF_RESOURCES = (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE, *_NO_SPACE)


class Exit(Struct, frozen=True):
    """How a process ended by itself. Each text is the end of what it printed."""

    code: int  # negative for a signal
    stdout: str = ""
    stderr: str = ""  # if it was not started, why not
    output: str = ""  # both, as they came
    started: bool = True
    stdout_cut: bool = False  # it printed more than `stdout` has

    @property
    def signal(self) -> int | None:
        """The signal that killed it, or that killed the command of the shell that it was."""
        number = -self.code if self.code < 0 else self.code - 128
        return number if 0 < number < signal.NSIG else None


class Cancelled(Exception):
    """The job was ended from outside. None of its processes is left."""

    def __init__(self, cause: Literal["stopped", "timeout", "crashed"], reason: str) -> None:
        super().__init__(reason)
        self.cause, self.reason = cause, reason


class Job:
    """One thread runs its processes. Any thread may send it orders."""

    def __init__(
        self, stem: str, rank: int, log: str, log_bytes: int, grace: float, freeze_at: float
    ) -> None:
        self.env: dict[str, str] = {}  # on top of the site's
        self.timeout: float | None = None  # for all of its timed processes together
        self.idle: float | None = None  # the longest that one of them may print nothing
        self.log_tail = ""
        self._stem, self._rank, self._tag = stem, rank, os.urandom(12).hex()
        self._cancelled = threading.Event()
        # Orders that come early wait here for a guardian, and late ones never reach its next job.
        self._mutex = threading.Lock()
        self._guardian: GuardianLink | None = None
        self._unsent: list[tuple[Any, ...]] = [
            ("begin", stem + fence.SUFFIX, rank, self._tag, log, log_bytes, grace, freeze_at)
        ]

    @contextmanager
    def under(self, guardian: GuardianLink) -> Iterator[None]:
        """The guardian ends the job when it is given another, told to `end`, or closed."""
        with self._mutex:
            self._guardian = guardian  # what is unsent goes with the next message: one wake-up
        try:
            yield
        finally:
            with self._mutex:
                if self._unsent:
                    guardian.send(*self._unsent)
                self._guardian = None

    def run(
        self,
        argv: Sequence[str],
        *,
        cwd: str,
        env: Mapping[str, str] | None = None,
        stdin: str | bytes | None = None,
        idle: float | None = None,
        timed: bool = True,
        on_output: Callable[[bytes], object] | None = None,
        logged: bool = True,
        drains: bool = False,
    ) -> Exit:
        """Run a process. When this returns or raises Cancelled, all that it started is gone.

        A chore of Outlive's own is not `timed`. `on_output` gets all of standard output, in place
        of the log. The output of a process that is not `logged` is not masked either. One that
        `drains` has succeeded only when the filters that it wrote to have ended too.
        """
        timeout, idle = (self.timeout, idle or self.idle) if timed else (None, idle)
        data = stdin.encode(errors="surrogateescape") if isinstance(stdin, str) else stdin
        request = {
            "argv": list(argv),
            "cwd": cwd,
            "env": {**self.env, "PWD": cwd, TAG_VARIABLE: self._tag, **(env or {})},
            "stdin": os.devnull if data is None else self.file("txt", data),
            "forward": on_output is not None,
            "logged": logged,
            "timeout": timeout,
            "idle": idle,
            "chore": not timed,
            "drains": drains,
        }
        self._send("run", request)
        code, cause, cut, *texts = self._await_exit(on_output)
        stdout, stderr, output, self.log_tail = (
            storable(text.decode(errors="replace"), len(text)) for text in texts
        )
        if cause == "unstarted":
            if code in _OUT_OF_RESOURCES:
                raise OSError(code, os.strerror(code))
            return Exit(127, "", stderr, stderr, started=False)
        if cause == "timeout":
            raise Cancelled("timeout", f"it ran for longer than {timeout:g} s")
        if cause == "idle":
            raise Cancelled("timeout", f"it gave no output for {idle:g} s")
        if cause:
            raise _stopped()
        return Exit(code, stdout, stderr, output, stdout_cut=cut)

    def take_slot(self, name: str, rank: int) -> None:
        """Start nothing while another job's processes have this slot. A higher rank ends those.

        Jobs must ask for their slots in one order.
        """
        path = os.path.join(os.path.dirname(self._stem), name + fence.SLOT_SUFFIX)
        with self._mutex:
            self._unsent.append(("take_slot", path, rank))

    def free_slots(self) -> None:
        self._send("free_slots")

    def restart_timeout(self) -> None:
        """Give the processes that follow the whole of `timeout`."""
        self._send("restart_timeout")

    def wait(self, seconds: float) -> None:
        """Sleep, or raise Cancelled as soon as the job is told to end."""
        if self._cancelled.wait(seconds):
            raise _stopped()

    def check(self) -> None:
        """Raise Cancelled if the job has been told to end."""
        self.wait(0)

    def file(self, suffix: str, data: bytes) -> str:
        """A private file. The guardian removes it at the end, even if this process is killed."""
        path = f"{self._stem}.{self._rank}.{os.getpid()}.{suffix}"
        with self._mutex:
            self._unsent.append(("own", path))
        disk.write(path, data)
        return path

    def note(self, text: str) -> None:
        """Add a line of Outlive's own to the log."""
        self.write(f"outlive: {text}\n")

    def write(self, text: str) -> None:
        self._send("note", text.encode(errors="replace"))

    # From other threads

    def cancel(self, order: Order = "stop") -> None:
        self._cancelled.set()
        self._send_unless_behind(order)

    def postpone_freeze(self, until: float) -> None:
        """Its processes are frozen at this time of `shared_clock`, unless it is put off again."""
        self._send_unless_behind("postpone_freeze", until)

    def _await_exit(self, on_output: Callable[[bytes], object] | None) -> tuple[Any, ...]:
        assert self._guardian is not None
        try:
            while (message := self._guardian.receive())[0] == "out":
                assert on_output is not None
                on_output(message[1])
        except GuardianGone:
            fence.Fence(self._stem + fence.SUFFIX).clear()
            raise Cancelled("crashed", "its guardian was killed") from None
        return message[1:]

    def _send(self, *message: Any) -> None:
        with self._mutex:
            self._unsent.append(message)
            if self._guardian is not None:
                self._guardian.send(*self._unsent)
                self._unsent.clear()

    def _send_unless_behind(self, *message: Any) -> None:
        """Orders are repeated, so one stuck guardian need not hold up their sender."""
        guardian = self._guardian
        if guardian is None or not guardian.is_behind():
            self._send(*message)


def _stopped() -> Cancelled:
    return Cancelled("stopped", "the run was stopped")
