"""What other processes can learn of a run: that it lives, what it waits for, and its logs' ends."""

import os
from collections.abc import Iterable

from outlive.attempt import Attempt, logs
from outlive.graph import Graph
from outlive.model.values import storable
from outlive.store.records.run import LOG_TAILS, RUNS, LiveRun, SharedTail
from outlive.store.session import Tx
from outlive.store.workspace import is_url

REFRESH = 15.0
_SHARED_TAIL = 4000


class Presence:
    def __init__(self, graph: Graph, plan: str | None, workers: int) -> None:
        self._graph, self._plan, self._workers = graph, plan, workers
        self._shared: dict[str, SharedTail] = {}  # by task id

    def announce(self, running: Iterable[Attempt], waiting_for: str | None) -> None:
        tails = {}
        if is_url(self._graph.session.store.name):  # other machines cannot read the files
            for attempt in running:
                task_id, epoch = attempt.spec.id, attempt.lease.epoch
                data = logs.reader(self._graph, task_id, epoch).read(_SHARED_TAIL)
                if text := storable(data.decode(errors="replace")):
                    tails[task_id] = SharedTail(epoch, text)
        self._graph.session.run("lease", self._announce, waiting_for, tails)
        self._shared = tails

    def withdraw(self) -> None:
        def withdraw(tx: Tx) -> None:
            RUNS.drop(tx, tx.holders.enrol())
            self._share(tx, {})

        self._graph.session.run("lease", withdraw)

    def _announce(self, tx: Tx, waiting_for: str | None, tails: dict[str, SharedTail]) -> None:
        holder, living = tx.holders.enrol(), _living(tx)
        last, now = living.get(holder), tx.now()
        if last is None or last.waiting_for != waiting_for or now - last.seen > REFRESH:
            host, pid = os.uname().nodename, os.getpid()
            RUNS.put(tx, holder, LiveRun(host, pid, self._plan, self._workers, waiting_for, now))
            for name in RUNS.all(tx).keys() - {holder, *living}:
                RUNS.drop(tx, name)
        self._share(tx, tails)

    def _share(self, tx: Tx, tails: dict[str, SharedTail]) -> None:
        for task_id in self._shared.keys() - tails.keys():
            LOG_TAILS.drop(tx, task_id)  # its ending has the tail now
        for task_id, tail in tails.items():
            if tail != self._shared.get(task_id):
                LOG_TAILS.put(tx, task_id, tail)


def live_runs(graph: Graph) -> list[LiveRun]:
    return list(graph.session.run("read", _living).values())


def _living(tx: Tx) -> dict[str, LiveRun]:
    now = tx.now()
    return {
        holder: run
        for holder, run in RUNS.all(tx).items()
        if now - run.seen < 2 * REFRESH and not tx.holders.is_dead(holder)
    }
