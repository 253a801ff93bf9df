"""Running an operation in a transaction: its own, or the one that this thread already has open."""

import copy
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any, Concatenate

from msgspec import DecodeError

from outlive.model.errors import InvalidArguments, TaskGraphError, TaskStorageError
from outlive.model.state import State
from outlive.model.task import Task
from outlive.store.contract import (
    PATIENCE,
    BadTasks,
    Conflict,
    Mode,
    Row,
    TaskStore,
    outage_patience,
)
from outlive.store.holders import Holders
from outlive.store.ledger import Ledger, encode

Clock = Callable[[], float]

CONFLICT_TRIES = 8

# A signal's handler raises these between any two steps, even just after a lock was taken.
_INTERRUPTS = (KeyboardInterrupt, SystemExit)


class Tx:
    """What an operation works with."""

    __slots__ = ("after_commit", "coroutine", "holders", "ledger", "mode", "now", "pid")

    def __init__(self, ledger: Ledger, mode: Mode, clock: Clock | None, holders: Holders) -> None:
        self.ledger = ledger
        self.mode = mode
        self.now = clock or ledger.db.now
        self.holders = holders
        self.after_commit: list[Callable[[], object]] = []
        self.pid = os.getpid()
        self.coroutine: object = None  # the asyncio task whose `with` block this is

    def log(
        self, kind: str, state: State | None, actor: str, data: dict[str, Any] | None = None
    ) -> None:
        self.ledger.append([event(self.now(), kind, state, actor, data)])


def event(
    now: float, kind: str, state: State | None, actor: str, data: dict[str, Any] | None = None
) -> Row:
    """A row for `Ledger.append`."""
    doc = encode(data) if data else "{}"
    if state is None:
        return now, kind, None, None, 0, actor, doc
    return now, kind, state.seq, state.id, state.epoch, actor, doc


class _Open(threading.local):
    tx: Tx | None = None


class Session:
    def __init__(
        self,
        store: TaskStore,
        holders: Holders,
        clock: Clock | None,
        adopt: Callable[[Tx, list[Task], list[str]], None],
    ) -> None:
        self.store = store
        self.holders = holders
        self.clock = clock or time.time
        # Machines that share a store must share its time, so only an injected clock overrides it.
        self._injected = None if self.clock is time.time else self.clock
        self._adopt_edits = adopt
        self._open = _Open()
        self._patient = False

    def patient(self) -> Session:
        """This session as the work of an attempt uses it: it waits out a busy or absent store."""
        same = copy.copy(self)
        same._patient = True
        return same

    @property
    def in_transaction(self) -> bool:
        return self._current() is not None

    def run[**P, T](
        self, mode: Mode, op: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `op(tx, ...)`. A conflict runs it again, so it must change only the ledger."""
        if (outer := self._current()) is not None:
            with _nested(outer, mode):
                try:
                    return op(outer, *args, **kwargs)
                except DecodeError as error:
                    raise _unreadable(error) from error
        tries = 0
        while True:
            try:
                tx = self._begin(mode)
                try:
                    value = op(tx, *args, **kwargs)
                except BaseException:
                    self._rollback(tx)
                    raise
                self._commit(tx)
                break
            except DecodeError as error:
                raise _unreadable(error) from error
            except Conflict:
                tries += 1
                if tries == CONFLICT_TRIES:
                    raise
            except _INTERRUPTS:
                self._abandon()
                raise
        for action in tx.after_commit:
            action()
        return value

    def run_despite_damage[T](self, op: Callable[[Tx], T]) -> T:
        """Write after catching up with the task files or, while one is damaged, without."""
        try:
            return self.run("write", op)
        except BadTasks, TaskGraphError:
            return self.run("lease", op)

    @contextmanager
    def transaction(self, mode: Mode) -> Iterator[Tx]:
        if (outer := self._current()) is not None:
            with _nested(outer, mode):
                yield outer
            return
        try:
            tx = self._begin(mode)
            try:
                tx.coroutine = _running_coroutine()
                yield tx
            except BaseException:
                self._rollback(tx)
                raise
            self._commit(tx)
        except _INTERRUPTS:
            self._abandon()
            raise
        for action in tx.after_commit:
            action()

    def adopt(self, ledger: Ledger, edited: list[Task], deleted: list[str]) -> None:
        self._adopt_edits(Tx(ledger, "shape", self._injected, self.holders), edited, deleted)

    def _current(self) -> Tx | None:
        tx = self._open.tx
        return tx if tx is not None and tx.pid == os.getpid() else None

    def _begin(self, mode: Mode) -> Tx:
        if self._patient:
            ledger = copy_context().run(self._begin_patiently, mode)
        else:
            ledger = self.store.begin(mode, self.adopt)
        self._open.tx = Tx(ledger, mode, self._injected, self.holders)
        return self._open.tx

    def _begin_patiently(self, mode: Mode) -> Ledger:
        outage_patience.set(PATIENCE)
        return self.store.begin(mode, self.adopt)

    def _commit(self, tx: Tx) -> None:
        self._open.tx = None
        if tx.pid != os.getpid():
            raise TaskStorageError("a forked child cannot commit its parent's transaction")
        self.store.commit()

    def _rollback(self, tx: Tx) -> None:
        self._open.tx = None
        if tx.pid == os.getpid():  # a forked child has no part in its parent's transaction
            self.store.rollback()

    def _abandon(self) -> None:
        self._open.tx = None
        self.store.abandon()


def _unreadable(error: DecodeError) -> TaskStorageError:
    return TaskStorageError(f"a record in the ledger is damaged ({error}); run `outlive check`")


def _running_coroutine() -> object:
    if (asyncio := sys.modules.get("asyncio")) is None:
        return None
    try:
        return asyncio.current_task()
    except RuntimeError:
        return None


@contextmanager
def _nested(tx: Tx, mode: Mode) -> Iterator[None]:
    """A refusal inside a transaction changes nothing, even if the caller catches it and goes on."""
    # Joining would tie this call to another's rollback, and waiting would stop the event loop.
    if tx.coroutine is not None and tx.coroutine is not _running_coroutine():
        raise InvalidArguments(
            "another coroutine has a transaction or snapshot open on this graph; "
            "do not await inside one"
        )
    if mode == "read":
        yield
        return
    if tx.mode == "read":
        raise InvalidArguments("a snapshot only reads; write in graph.transaction()")
    db, pending = tx.ledger.db, len(tx.after_commit)
    db.run("SAVEPOINT step")
    try:
        if mode == "shape" and tx.mode != "shape":
            db.exclude_writers()
        yield
    except BaseException:
        del tx.after_commit[pending:]
        if tx.pid == os.getpid():
            db.undo_step()
        raise
    db.run("RELEASE step")
