"""`graph.work`: run a Python function on every task that it can take."""

import inspect
import logging
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from contextvars import ContextVar, copy_context
from itertools import dropwhile
from types import FrameType
from typing import Any

from msgspec.structs import replace

from outlive.graph import dispatch, leases, signals
from outlive.graph.heartbeat import Heartbeat
from outlive.graph.lease import Lease
from outlive.graph.measures import Picker
from outlive.model.errors import (
    InvalidArguments,
    Later,
    LeaseLost,
    TaskGraphError,
    TaskStorageError,
)
from outlive.model.state import Outcome, Record, Terms, Want
from outlive.model.values import check_function, storable, to_json
from outlive.store.contract import PATIENCE, outage_patience
from outlive.store.session import Session, Tx
from outlive.store.workspace import GraphMoved

Handler = Callable[[Lease], Any]

SURVEY_EVERY = 0.05  # how often a busy worker looks for dead holders and other queues
LONGEST_WAIT = 0.5  # listeners only hint, so an idle worker looks this often regardless

_COMPLETED = Outcome("completed")
_NOT_STARTED = Outcome("released", "its worker never started it")
_STOPPED = Outcome("stopped", "its worker was stopped")
_working: ContextVar[Session | None] = ContextVar("working", default=None)
_log = logging.getLogger("outlive")


class _TimedOut(SystemExit):
    """Raised inside a handler. As a SystemExit, it leaves no transaction open behind it."""


class HandlerWorker:
    def __init__(
        self,
        session: Session,
        owner: str,
        terms: Terms,
        want: Want,
        batch: int,
        stop: threading.Event | None = None,
        picker: Picker | None = None,
    ) -> None:
        self._session = session
        self._owner, self._terms, self._want, self._batch = owner, terms, want, batch
        self._heartbeat = Heartbeat(session, terms.ttl)
        self._taken: list[Lease] = []
        self._outcomes: list[Outcome] = []  # one for each lease taken, as the handler gets to it
        self._granted: list[tuple[Record, str | None]] = []  # in the last turn, committed or not
        self._dispatcher = dispatch.Dispatcher(self._grant, self._heartbeat, SURVEY_EVERY)
        self._completed = 0
        self._picker, self._in_trial, self._trial_stale_at = picker, False, 0.0
        self._stop, self._signalled = stop, False
        self._turning = threading.Lock()  # a signal gives the leases back from another thread

    def run(self, handler: Handler) -> int:
        if _working.get() is self._session:
            raise InvalidArguments(
                "work inside a handler would wait for that handler's own task; "
                "the outer call takes any tasks that the handler creates"
            )
        # An interrupt can skip any `finally`, and the caller must not inherit a handler's patience.
        return copy_context().run(self._run, handler)

    def _run(self, handler: Handler) -> int:
        _working.set(self._session)
        renewing = threading.Thread(target=self._heartbeat.run, name="outlive-renew", daemon=True)
        renewing.start()
        pid = os.getpid()
        try:
            with ExitStack() as stack:
                stack.enter_context(signals.on_terminate.first(self._abandon))
                if threading.current_thread() is not threading.main_thread():
                    stack.enter_context(signals.on_interrupt.first(self._wind_down))
                self._turn()  # a store that is broken from the start is the caller's to see
                listener = stack.enter_context(closing(self._session.store.listen()))
                while True:
                    for lease in self._taken:
                        start = not self._stopping() and self._heartbeat.still_keeps(lease)
                        self._outcomes.append(self._call(handler, lease) if start else _NOT_STARTED)
                        if pid != os.getpid():
                            raise SystemExit  # a handler's forked child has returned
                    if not self._taken:
                        wait = None if self._stopping() else _patiently(self._idle_time)
                        if wait is None:
                            return self._completed
                        listener.wait(wait)
                    _patiently(self._turn)
        except BaseException:
            if pid == os.getpid():  # a handler's forked child leaves the leases to its parent
                with suppress(TaskStorageError, TaskGraphError):
                    self._give_back()
            raise
        finally:
            self._heartbeat.stop()
            renewing.join()

    def _stopping(self) -> bool:
        return self._signalled or (self._stop is not None and self._stop.is_set())

    def _wind_down(self) -> None:
        self._signalled = True

    def _abandon(self) -> None:
        """The process is about to end, so the lock is kept, and no turn follows."""
        self._wind_down()
        if self._turning.acquire(timeout=self._terms.ttl):
            with suppress(TaskStorageError, TaskGraphError):
                self._give_back()

    def _turn(self) -> None:
        """Report the last batch and take the next, in one commit."""
        with self._turning:
            room = 0 if self._stopping() else self._batch
            reports = self._reports(self._outcomes)
            turn = self._session.run("write", self._dispatcher.turn, reports, self._want, room)
            self._completed += sum(state.status == "completed" for state in turn.ended.values())
            self._heartbeat.drop(self._taken)
            self._outcomes = []  # first, or an interrupt could report them for the new leases
            self._taken = [Lease(self._session, record, saved) for record, saved in turn.granted]
            self._heartbeat.keep(self._taken)

    def _call(self, handler: Handler, lease: Lease) -> Outcome:
        if (timeout := lease.record.spec.timeout) is None:
            return self._outcome(handler, lease)
        late = Outcome("timeout", f"it ran for longer than {timeout:g} s")
        with suppress(_TimedOut), _deadline(timeout, lambda: self._end_now(lease, late)) as passed:
            outcome = self._outcome(handler, lease)
            if not passed.is_set():
                return outcome
        return late

    def _end_now(self, lease: Lease, outcome: Outcome) -> None:
        with suppress(TaskStorageError, TaskGraphError):  # then the next turn reports it
            self._session.run("write", leases.finish, [(lease.record, outcome)])

    def _outcome(self, handler: Handler, lease: Lease) -> Outcome:
        usual = outage_patience.set(PATIENCE)
        try:
            result = handler(lease)
            if result is None:
                return _COMPLETED
            return Outcome("completed", result=to_json(result, "the result"))
        except KeyboardInterrupt, SystemExit:
            raise
        except Later as later:
            return put_off(later, self._session.clock())
        except BaseException as error:  # asyncio's CancelledError, for one, is no Exception
            if not isinstance(error, LeaseLost):
                _log.exception("task %r failed", lease.record.spec.name)
            return failure(error)
        finally:
            outage_patience.reset(usual)

    def _grant(self, tx: Tx, records: list[Record]) -> list[tuple[Record, str | None]]:
        # A task that has been in a crash runs alone, so that it cannot spend others' budgets.
        for n, record in enumerate(records):
            if record.state.restarts:
                records = records[: n or 1]
                break
        if (picker := self._trial_picker(tx)) is None:
            self._granted = leases.grant(tx, records, self._owner, self._terms)
            return self._granted
        self._granted = []
        for record in records:
            strategy = picker.pick(tx, record)
            terms = replace(self._terms, strategy=strategy.id if strategy else None)
            self._granted += leases.grant(tx, [record], self._owner, terms)
        return self._granted

    def _trial_picker(self, tx: Tx) -> Picker | None:
        """The picker, if a trial was on at the last look."""
        if self._picker is not None and time.monotonic() >= self._trial_stale_at:
            self._in_trial = self._picker.in_trial(tx)
            self._trial_stale_at = time.monotonic() + SURVEY_EVERY
        return self._picker if self._in_trial else None

    def _reports(self, outcomes: list[Outcome]) -> list[dispatch.Report]:
        return [(lease.record, end) for lease, end in zip(self._taken, outcomes, strict=True)]

    def _idle_time(self) -> float | None:
        outlook = self._session.run("read", dispatch.outlook, self._want)
        if outlook.wait is None and outlook.expiry is None:
            return None
        waits = [LONGEST_WAIT if outlook.wait is None else outlook.wait, LONGEST_WAIT]
        if outlook.expiry is not None:
            waits.append(max(outlook.expiry, self._heartbeat.wariness(), 0.01))
        return min(waits)

    def _give_back(self) -> None:
        """Keep what was finished, and free the rest at no charge."""
        outcomes = [*self._outcomes, _STOPPED, *[_NOT_STARTED] * len(self._taken)]

        def give_back(tx: Tx) -> None:
            leases.finish(tx, self._reports(outcomes[: len(self._taken)]))
            # An interrupt most often comes during a commit, before its leases have been taken up.
            leases.finish(tx, [(record, _NOT_STARTED) for record, _ in self._granted])

        if self._taken or self._granted:
            self._session.run("write", give_back)


def check_handler(handler: object) -> None:
    check_function(handler, "the handler")
    if inspect.iscoroutinefunction(handler):
        raise InvalidArguments("the handler must not be async; for async code, use outlive.App")


def put_off(later: Later, now: float) -> Outcome:
    return Outcome("waiting", f"it asked to wait {later.seconds:g} s", until=now + later.seconds)


def failure(error: BaseException) -> Outcome:
    """How an attempt ends when its Python code raises."""
    lines = traceback.format_exception_only(error)  # a SyntaxError's start with its source
    reason = storable("".join(dropwhile(lambda line: line.startswith(" "), lines)))
    log = storable("".join(traceback.format_exception(error)))
    return Outcome("failed", reason, facts={"log": log})


@contextmanager
def _deadline(seconds: float, end_lease: Callable[[], None]) -> Iterator[threading.Event]:
    """Interrupt a block that runs too long. Python can do that only to the main thread, so the
    lease is ended as well, and any other thread learns of it at its next write."""
    passed, pid, running = threading.Event(), os.getpid(), True
    main = threading.current_thread() is threading.main_thread()
    usual = signal.getsignal(signal.SIGALRM)

    def expire() -> None:
        passed.set()
        if main:
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGALRM)
        end_lease()

    def interrupt(number: int, frame: FrameType | None) -> None:
        if not passed.is_set():
            if callable(usual):  # the program's own alarm
                usual(number, frame)
        elif running:
            raise _TimedOut

    timer = threading.Timer(seconds, expire)
    timer.daemon = True
    if main:
        signal.signal(signal.SIGALRM, interrupt)
    try:
        try:
            timer.start()
            yield passed
        finally:
            running = False
    finally:
        timer.cancel()
        if pid == os.getpid():
            timer.join()
        if main:
            signal.signal(signal.SIGALRM, usual or signal.SIG_DFL)


def _patiently(step: Callable[[], Any]) -> Any:
    deadline = None
    while True:
        try:
            return step()
        except GraphMoved:
            raise
        except (TaskStorageError, TaskGraphError) as error:
            if deadline is None:
                deadline = time.monotonic() + PATIENCE
                _log.warning("waiting for the store: %s", error)
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)
