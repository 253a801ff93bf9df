"""The one thread through which an App reaches its store. Whatever waits shares the next commit."""

import asyncio
import logging
import queue
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from outlive.model.errors import TaskGraphError, TaskStorageError
from outlive.store.contract import PATIENCE, BadTasks, Mode
from outlive.store.session import Session, Tx
from outlive.store.workspace import GraphMoved

# An operation takes many callers' items at once, so that they share its statements too. It gives
# one answer for each. An answer that is an exception is raised in its caller.
type Operation[Item, Answer] = Callable[[Tx, list[Item]], Sequence[Answer | Exception]]

_MODES: tuple[Mode, ...] = ("read", "lease", "write", "shape")  # each allows all before it
_MOST_REQUESTS = 2000  # in one commit, so that other writers and the leases get their turn
_RETRY_AFTER = 0.2
_WARN_EVERY = 60.0
_IDLE_EXIT = 1.0
_log = logging.getLogger("outlive")


class _Request:
    __slots__ = ("answer", "future", "item", "mode", "operation", "patient", "refused")

    def __init__(
        self, mode: Mode, operation: Operation[Any, Any], item: object, patient: bool
    ) -> None:
        self.mode, self.operation, self.item, self.patient = mode, operation, item, patient
        self.future: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self.answer: object = None
        self.refused: float | None = None  # when the store first failed it


class Writer:
    """The thread starts when it is needed, and ends when it has been idle for a moment."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._requests: queue.SimpleQueue[_Request] = queue.SimpleQueue()
        self._mutex = threading.Lock()
        self._thread: threading.Thread | None = None
        self._next_warning = 0.0
        self.saves = 0  # commits that only wrote under leases, as steps do
        # Called between commits, whatever the event loop is doing. Each says when to call again.
        self.chores: list[Callable[[], float]] = []

    def request[Item, Answer](
        self, mode: Mode, operation: Operation[Item, Answer], item: Item, *, patient: bool = True
    ) -> asyncio.Future[Answer]:
        """The answer comes after the commit. A `patient` request waits out an outage.

        A request is carried out even if its future is cancelled.
        """
        request = _Request(mode, operation, item, patient)
        with self._mutex:
            self._requests.put(request)
            if self._thread is None or not self._thread.is_alive():  # or this is a forked child
                self._thread = threading.Thread(target=self._run, name="outlive-store", daemon=True)
                self._thread.start()
        return request.future

    def _run(self) -> None:
        batch: list[_Request] = []
        while True:
            pause = min([chore() for chore in self.chores.copy()], default=_IDLE_EXIT)
            if batch := self._waiting(batch, pause):
                # Reads keep to themselves, as only a read sees one moment of the graph.
                reads = [request for request in batch if request.mode == "read"]
                writes = [request for request in batch if request.mode != "read"]
                batch = [again for part in (writes, reads) if part for again in self._commit(part)]
                if batch:
                    time.sleep(_RETRY_AFTER)
                continue
            with self._mutex:
                if self._requests.empty() and not self.chores:
                    self._thread = None
                    return

    def _waiting(self, again: list[_Request], pause: float) -> list[_Request]:
        try:
            batch = again or [self._requests.get(timeout=pause)]
        except queue.Empty:
            return []
        while len(batch) < _MOST_REQUESTS and not self._requests.empty():
            batch.append(self._requests.get())
        return batch

    def _commit(self, batch: list[_Request]) -> list[_Request]:
        """Returns the requests that are to be tried again."""
        mode = max({request.mode for request in batch}, key=_MODES.index)
        try:
            self._session.run(mode, _carry_out, batch)
        except Exception as error:
            # One request's refusal must not fail the others. Nor must a damaged task file, which
            # does not stop a step from being saved.
            shared = isinstance(error, TaskStorageError) and not isinstance(error, BadTasks)
            if len(batch) > 1 and not shared:
                half = len(batch) // 2
                return self._commit(batch[:half]) + self._commit(batch[half:])
            again, failed = list[_Request](), list[_Request]()
            for request in batch:
                request.answer = error
                (again if self._outwaits(request, error) else failed).append(request)
            _reply(failed)
            return again
        self.saves += mode == "lease"
        _reply(batch)
        return []

    def _outwaits(self, request: _Request, error: Exception) -> bool:
        may_pass = isinstance(error, TaskStorageError | TaskGraphError)
        if not (request.patient and may_pass) or isinstance(error, GraphMoved):
            return False
        now = time.monotonic()
        if now >= self._next_warning:
            self._next_warning = now + _WARN_EVERY
            _log.warning("waiting for the store: %s", error)
        request.refused = request.refused or now
        return now - request.refused < PATIENCE


def _carry_out(tx: Tx, batch: list[_Request]) -> None:
    groups: dict[Operation[Any, Any], list[_Request]] = {}
    for request in batch:
        groups.setdefault(request.operation, []).append(request)
    for operation, requests in groups.items():
        answers = operation(tx, [request.item for request in requests])
        for request, answer in zip(requests, answers, strict=True):
            request.answer = answer


def _reply(batch: list[_Request]) -> None:
    by_loop: dict[asyncio.AbstractEventLoop, list[_Request]] = {}
    for request in batch:
        by_loop.setdefault(request.future.get_loop(), []).append(request)
    for loop, requests in by_loop.items():
        with suppress(RuntimeError):  # the loop has been closed, so nobody waits
            loop.call_soon_threadsafe(_resolve, requests)


def _resolve(batch: list[_Request]) -> None:
    for request in batch:
        if request.future.cancelled():
            continue
        if isinstance(request.answer, Exception):
            request.future.set_exception(request.answer)
        else:
            request.future.set_result(request.answer)
