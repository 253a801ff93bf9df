"""`graph.work`: run a Python function on every task that it can take."""

import inspect
import logging
import os
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import closing, suppress
from contextvars import ContextVar, copy_context
from itertools import dropwhile
from typing import Any

from outlive.graph import dispatch, leases
from outlive.graph.heartbeat import Heartbeat
from outlive.graph.lease import Lease
from outlive.model.errors import InvalidArguments, LeaseLost, TaskGraphError, TaskStorageError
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
_working: ContextVar[Session | None] = ContextVar("working", default=None)
_log = logging.getLogger("outlive")


class Worker:
    def __init__(self, session: Session, owner: str, terms: Terms, want: Want, batch: int) -> None:
        self._session = session
        self._owner, self._terms, self._want, self._batch = owner, terms, want, batch
        self._heartbeat = Heartbeat(session, terms.ttl)
        self._taken: list[Lease] = []
        self._outcomes: list[Outcome] = []  # one for each lease taken, as the handler gets to it
        self._granted: list[tuple[Record, str | None]] = []  # in the last turn, committed or not
        self._dispatcher = dispatch.Dispatcher(self._grant, self._heartbeat, SURVEY_EVERY)
        self._completed = 0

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
            self._turn()  # a store that is broken from the start is the caller's to see
            with closing(self._session.store.listen()) as listener:
                while True:
                    for lease in self._taken:
                        held = self._heartbeat.still_keeps(lease)
                        self._outcomes.append(_call(handler, lease) if held else _NOT_STARTED)
                        if pid != os.getpid():
                            raise SystemExit  # a handler's forked child has returned
                    if not self._taken:
                        wait = _patiently(self._idle_time)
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

    def _turn(self) -> None:
        """Report the last batch and take the next, in one commit."""
        turn = self._session.run(
            "write", self._dispatcher.turn, self._reports(), self._want, self._batch
        )
        self._completed += sum(state.status == "completed" for state in turn.ended.values())
        self._heartbeat.drop(self._taken)
        self._outcomes = []  # first, or an interrupt could report them for the new leases
        self._taken = [
            Lease(self._session, record, checkpoint) for record, checkpoint in turn.granted
        ]
        self._heartbeat.keep(self._taken)

    def _grant(self, tx: Tx, records: list[Record]) -> list[tuple[Record, str | None]]:
        # A task that has been in a crash runs alone, so that it cannot spend others' budgets.
        for n, record in enumerate(records):
            if record.state.restarts:
                records = records[: n or 1]
                break
        self._granted = leases.grant(tx, records, self._owner, self._terms)
        return self._granted

    def _reports(self) -> list[dispatch.Report]:
        return [(lease.record, end) for lease, end in zip(self._taken, self._outcomes, strict=True)]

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
        if unfinished := len(self._taken) - len(self._outcomes):
            self._outcomes.append(Outcome("stopped", "its worker was stopped"))
            self._outcomes += [_NOT_STARTED] * (unfinished - 1)

        def give_back(tx: Tx) -> None:
            leases.finish(tx, self._reports())
            # An interrupt most often comes during a commit, before its leases have been taken up.
            leases.finish(tx, [(record, _NOT_STARTED) for record, _ in self._granted])

        if self._taken or self._granted:
            self._session.run("write", give_back)


def check_handler(handler: object) -> None:
    check_function(handler, "the handler")
    if inspect.iscoroutinefunction(handler):
        raise InvalidArguments("the handler must not be async; call asyncio.run inside a plain one")


def _call(handler: Handler, lease: Lease) -> Outcome:
    usual = outage_patience.set(PATIENCE)
    try:
        result = handler(lease)
        if result is None:
            return _COMPLETED
        return Outcome("completed", result=to_json(result, "the result"))
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # asyncio's CancelledError, for one, is no Exception
        if not isinstance(error, LeaseLost):
            _log.exception("task %r failed", lease.record.spec.name)
        lines = traceback.format_exception_only(error)  # a SyntaxError's start with its source
        reason = storable("".join(dropwhile(lambda line: line.startswith(" "), lines)))
        return Outcome("failed", reason, facts={"log": storable(traceback.format_exc())})
    finally:
        outage_patience.reset(usual)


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
