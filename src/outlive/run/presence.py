"""What other processes can learn of a run: that it is alive, and what it is waiting for."""

import os

from outlive.graph import Graph
from outlive.store.records.run import RUNS, LiveRun
from outlive.store.session import Tx

REFRESH = 15.0


def announce(tx: Tx, plan: str | None, workers: int, waiting_for: str | None) -> None:
    holder = tx.holders.enrol()
    living = _living(tx)
    last, now = living.get(holder), tx.now()
    if last is None or last.waiting_for != waiting_for or now - last.seen > REFRESH:
        run = LiveRun(os.uname().nodename, os.getpid(), plan, workers, waiting_for, now)
        RUNS.put(tx, holder, run)
        for name in RUNS.all(tx).keys() - {holder, *living}:
            RUNS.drop(tx, name)


def withdraw(tx: Tx) -> None:
    RUNS.drop(tx, tx.holders.enrol())


def live_runs(graph: Graph) -> list[LiveRun]:
    return list(graph.session.run("read", _living).values())


def _living(tx: Tx) -> dict[str, LiveRun]:
    now = tx.now()
    return {
        holder: run
        for holder, run in RUNS.all(tx).items()
        if now - run.seen < 2 * REFRESH and not tx.holders.is_dead(holder)
    }
