"""Reject, Land and Sync go through the landing queue, so they outlast the request for them."""

import itertools
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from outlive.board.actions import Deciding
from outlive.graph import Graph
from outlive.model.errors import OutliveError, TaskStateError
from outlive.model.values import storable
from outlive.run.assembly import Run
from outlive.run.decisions import Caller


class Decision(Struct, frozen=True):
    """How one stands. Every open page shows it, until a person dismisses it."""

    title: str
    phase: str = "running"  # then "done", or "held" if it needs a person
    text: str = "It is going through the plan's checks."


class Decisions:
    def __init__(
        self, open_graph: Callable[[], Graph], caller: Caller, on_change: Callable[[], None]
    ) -> None:
        self._open_graph, self.caller, self._on_change = open_graph, caller, on_change
        self._numbers = itertools.count(1)
        self._lock = threading.Lock()  # guards all below
        self._shown: dict[int, Decision] = {}
        self._runs: dict[threading.Thread, Run] = {}
        self._closing = False

    def shown(self) -> dict[int, Decision]:
        with self._lock:
            return dict(self._shown)

    def begin(self, action: Deciding, title: str) -> None:
        """Return once it is under way. If it is refused before then, raise that."""
        accepted = Future[None]()
        arguments = action, title, next(self._numbers), accepted
        threading.Thread(target=self._carry_out, args=arguments, name="decision").start()
        accepted.result()

    def dismiss(self, number: int) -> None:
        with self._lock:
            self._shown.pop(number, None)
        self._on_change()

    def close(self) -> None:
        """Stop those that are under way. The same button or command carries one on."""
        with self._lock:
            self._closing, runs = True, dict(self._runs)
        for run in runs.values():
            run.stop(now=True)
        for thread in runs:
            thread.join()

    def _carry_out(self, action: Deciding, title: str, number: int, accepted: Future[None]) -> None:
        def started(run: Run | None) -> None:
            self._admit(number, title, run)
            accepted.set_result(None)

        caller = replace(self.caller, notice=partial(self._update, number), started=started)
        try:
            # A run is a holder, with a graph of its own.
            with closing(self._open_graph()) as graph:
                text, settled = action.decide(graph, caller)
            if not accepted.done():  # there was nothing to run
                started(None)
            self._update(number, text, "done" if settled else "held")
        except Exception as error:
            if not accepted.done():
                return accepted.set_exception(error)
            self._update(number, str(error), "held")
            if not isinstance(error, OutliveError):
                raise
        finally:
            with self._lock:
                self._runs.pop(threading.current_thread(), None)

    def _admit(self, number: int, title: str, run: Run | None) -> None:
        with self._lock:
            if self._closing:
                raise TaskStateError("the board is stopping")
            if any((d.title, d.phase) == (title, "running") for d in self._shown.values()):
                raise TaskStateError("that is under way already")
            unread = self._shown.items()
            self._shown = {n: d for n, d in unread if d.phase != "done" and d.title != title}
            self._shown[number] = Decision(title)
            if run:
                self._runs[threading.current_thread()] = run
        self._on_change()

    def _update(self, number: int, text: str, phase: str = "running") -> None:
        with self._lock:
            if number in self._shown:
                self._shown[number] = Decision(self._shown[number].title, phase, storable(text))
        self._on_change()
