"""What other processes can learn of a run: that it lives, what it waits for, and its logs' ends."""

import os
from collections.abc import Iterable
from contextlib import suppress

from msgspec.structs import replace

from outlive.graph import Graph
from outlive.model.values import storable
from outlive.store.records.run import LOG_TAILS, RUNS, STOP_ORDERS, LiveRun, SharedTail
from outlive.store.session import Tx
from outlive.store.system import is_suspended
from outlive.store.workspace import is_url
lazy from outlive.attempt import Attempt, logs

REFRESH = 15.0
_SHARED_TAIL = 4000


class Presence:
    def __init__(self, graph: Graph, plan: str | None, workers: int) -> None:
        self._graph, self._plan, self._workers = graph, plan, workers
        self._shared: dict[str, SharedTail] = {}  # by task id

    def announce(self, running: Iterable[Attempt], waiting_for: str | None) -> bool:
        """Returns whether `outlive stop` has asked this run to end."""
        tails = {}
        if is_url(self._graph.session.store.name):  # other machines cannot read the files
            for attempt in running:
                if (tail := self._tail(attempt.spec.id, attempt.lease.epoch)).text:
                    tails[attempt.spec.id] = tail
        asked_to_stop = self._graph.session.run("lease", self._announce, waiting_for, tails)
        self._shared = tails
        return asked_to_stop

    def withdraw(self) -> None:
        def withdraw(tx: Tx) -> None:
            _forget(tx, tx.holders.enrol())
            self._share(tx, {})

        self._graph.session.run("lease", withdraw)

    def _announce(self, tx: Tx, waiting_for: str | None, tails: dict[str, SharedTail]) -> bool:
        holder, runs = tx.holders.enrol(), RUNS.all(tx)
        last, now = runs.get(holder), tx.now()
        if last is None or last.waiting_for != waiting_for or now - last.seen > REFRESH:
            host, pid = os.uname().nodename, os.getpid()
            started = last.started if last else now
            RUNS.put(
                tx, holder, LiveRun(host, pid, self._plan, self._workers, waiting_for, now, started)
            )
            for name in runs.keys() - {holder, *_living(tx, self._graph)}:
                _forget(tx, name)
        self._share(tx, tails)
        return bool(STOP_ORDERS.get(tx, holder))

    def _tail(self, task_id: str, epoch: int) -> SharedTail:
        data = logs.reader(self._graph, task_id, epoch).read(_SHARED_TAIL)
        return SharedTail(epoch, storable(data.decode(errors="replace")))

    def _share(self, tx: Tx, tails: dict[str, SharedTail]) -> None:
        ended = self._shared.keys() - tails.keys()
        for task_id, record in (tx.ledger.find(ended) if ended else {}).items():
            state, epoch = record.state, self._shared[task_id].epoch
            if state.status == "completed" and not state.skipped:
                LOG_TAILS.drop(tx, task_id)  # its ending has the tail now
            elif state.epoch == epoch:  # an ending that someone else wrote has none
                LOG_TAILS.put(tx, task_id, self._tail(task_id, epoch))
        for task_id, tail in tails.items():
            if tail != self._shared.get(task_id):
                LOG_TAILS.put(tx, task_id, tail)


def live_runs(graph: Graph, *, here: bool = False) -> list[LiveRun]:
    """With `here`, only those of this workspace, and not of others that share its graph."""
    runs = graph.session.run("read", _living, graph)
    return [
        replace(run, suspended=_is_here(graph, holder) and is_suspended(run.pid))
        for holder, run in runs.items()
        if not here or _is_here(graph, holder)
    ]


def ask_to_stop(graph: Graph) -> None:
    """Through the ledger, since a process id may mean another process in another container."""

    def ask(tx: Tx) -> None:
        for holder in _living(tx, graph):
            if _is_here(graph, holder):
                STOP_ORDERS.put(tx, holder, True)

    graph.session.run("lease", ask)


def _living(tx: Tx, graph: Graph) -> dict[str, LiveRun]:
    """A run on this machine lives until its holder dies. Any other, for as long as it speaks."""
    now = tx.now()
    return {
        holder: run
        for holder, run in RUNS.all(tx).items()
        if now - run.seen < 2 * REFRESH or _is_here(graph, holder)
        if not tx.holders.is_dead(holder)
    }


def _is_here(graph: Graph, holder: str) -> bool:
    """The inode in a holder's name tells its own file from a copy."""
    with suppress(OSError):
        return holder.endswith(f"-{os.stat(graph.workspace.path('holders', holder)).st_ino}")
    return False


def _forget(tx: Tx, holder: str) -> None:
    RUNS.drop(tx, holder)
    STOP_ORDERS.drop(tx, holder)
