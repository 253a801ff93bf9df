"""One thread follows the graph, however many pages are open, and only when one asks."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from msgspec import Struct, field
from msgspec.structs import asdict, replace

from outlive.board.mirror import Mirror
from outlive.graph import Graph, limits
from outlive.landing.review import queue_states
from outlive.model.errors import OutliveError
from outlive.model.values import storable
from outlive.run.presence import live_runs
from outlive.store.records.landing import QueueState
from outlive.store.records.run import LiveRun
from outlive.store.session import Tx

PATIENCE = 2.0  # how long a request waits for a change. A page takes longer silence for trouble
LOOK = 0.25  # a lease lapses silently, so the graph is read this often even if nothing is heard
REST = 0.08  # between two reads, however busy the writers are


class Traffic(Struct, frozen=True):
    """What moves tasks on or keeps them waiting. No event tells of a change in it."""

    runs: list[LiveRun] = field(default_factory=list)
    queues: dict[str, QueueState] = field(default_factory=dict)  # by plan
    full: dict[str, str] = field(default_factory=dict)  # the limits that allow no more


class Feed:
    def __init__(self, open_graph: Callable[[], Graph]) -> None:
        self._open_graph = open_graph
        self.graph = open_graph()
        self._existed = self.graph.exists()
        self._listener = self.graph.session.store.listen()
        self._mirror = Mirror()
        self._changed = threading.Condition()  # guards the mirror and all below
        self._problem: str | None = None
        self._traffic = Traffic()
        self._skew = 0.0  # the store's clock, less this machine's
        self._waiting = 0  # requests
        self._asked = False  # since the last read, if only by a request that did not wait
        self._stopping = threading.Event()
        self._refresh()
        self._thread = threading.Thread(target=self._follow, name="board", daemon=True)
        self._thread.start()

    def changes(self, since: int, patience: float = PATIENCE) -> dict[str, Any]:
        """What changed after a version, as soon as anything has."""
        with self._changed:
            self._asked = True
            self._waiting += 1
            self._changed.notify_all()
            self._changed.wait_for(
                lambda: since != self._mirror.version or self._stopping.is_set(), patience
            )
            self._waiting -= 1
            return asdict(self._mirror.since(since)) | {
                "now": time.time() + self._skew,
                "problem": self._problem,
                "traffic": self._traffic,
            }

    def wake_pages(self) -> None:
        """Something has changed that is not in the graph."""
        with self._changed:
            self._mirror.version += 1
            self._changed.notify_all()

    def stop(self) -> None:
        """Answer the requests that are waiting."""
        self._stopping.set()
        with self._changed:
            self._changed.notify_all()

    def close(self) -> None:
        self.stop()
        self._thread.join()
        self._listener.close()
        self.graph.close()

    def _follow(self) -> None:
        costs = deque([0.0], maxlen=3)
        while not self._stopping.is_set():
            with self._changed:
                self._changed.wait_for(
                    lambda: self._waiting or self._asked or self._stopping.is_set()
                )
                self._asked = False
            try:
                self._listener.wait(LOOK)
            except OutliveError, OSError:
                self._stopping.wait(LOOK)  # the read below names the cause
            # Where every read scans the task files under the lock, it is made that much rarer.
            costs.append(self._refresh())
            self._stopping.wait(max(REST, 10 * min(costs)))

    def _refresh(self) -> float:
        """Returns the processor time that it took to get a snapshot, which may delay a writer."""
        started = time.thread_time()
        cost = None

        def read(tx: Tx) -> None:
            nonlocal cost
            cost = time.thread_time() - started
            with self._changed:
                self._mirror.refresh(tx)
                self._skew = tx.now() - time.time()
                traffic = self._read_traffic(tx)
                self._mirror.version += traffic != self._traffic
                self._traffic = traffic

        problem = None
        try:
            if not self._existed and self.graph.exists():
                self._reopen()
            self.graph.session.run("read", read)
        except (OutliveError, OSError) as error:
            problem = storable(str(error))
        with self._changed:
            self._mirror.version += problem != self._problem
            self._problem = problem
            self._changed.notify_all()
        return time.thread_time() - started if cost is None else cost

    def _read_traffic(self, tx: Tx) -> Traffic:
        runs = [replace(run, seen=0) for run in live_runs(self.graph)]
        full = limits.full(tx, os.uname().nodename)
        return Traffic(runs, queue_states(tx), {name: str(each) for name, each in full.items()})

    def _reopen(self) -> None:
        """The first writer of a workspace chooses its store, which may not be the default."""
        old, self.graph = self.graph, self._open_graph()
        self._listener.close()
        old.close()
        self._listener, self._existed = self.graph.session.store.listen(), True
