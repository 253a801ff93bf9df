"""The component that wakes on changes, and requeues the tasks of dead holders."""

import threading
from contextlib import closing, suppress

from outlive.graph import Graph, leases
from outlive.graph.heartbeat import Heartbeat
from outlive.process import Site
from outlive.recovery import Recovery
from outlive.run.pool import Pool
from outlive.run.scheduler import STORE_TROUBLE
from outlive.store.session import Tx

LONGEST_WAIT = 0.8  # a listener only hints, so it looks this often regardless
_STOP_CHECK = 0.05


class Rescuer:
    def __init__(self, graph: Graph, site: Site, pool: Pool, heartbeat: Heartbeat) -> None:
        self._graph, self._site, self._pool, self._heartbeat = graph, site, pool, heartbeat
        self._recovery = Recovery(graph)
        self._stop = threading.Event()

    def run(self) -> None:
        session = self._graph.session
        with closing(session.store.listen(deaf_to="scheduler")) as listener:
            while not self._stop.is_set():
                wait = LONGEST_WAIT
                with suppress(*STORE_TROUBLE):  # the scheduler reports it
                    wait = session.run("write", self._patrol)
                self._pool.wake()
                while wait > 0 and not self._stop.is_set():
                    if listener.wait(min(wait, _STOP_CHECK)):
                        break
                    wait -= _STOP_CHECK

    def stop(self) -> None:
        self._stop.set()

    def _patrol(self, tx: Tx) -> float:
        """Returns the time until a lease could next need requeueing."""
        heartbeat = self._heartbeat
        wariness = heartbeat.wariness()
        if leases.overdue(tx, by_expiry=not wariness, spare=heartbeat):
            self._recovery.requeue_expired_leases(by_expiry=not wariness, spare=heartbeat)
            tx.after_commit.append(self._site.kill_leftovers)
        mine = [attempt.lease for attempt in self._pool.running]
        held = leases.still_held(tx, [lease.record for lease in mine]) if mine else {}
        kept = {(state.id, state.epoch) for state in held.values()}
        lost = [lease for lease in mine if (lease.record.spec.id, lease.epoch) not in kept]
        tx.after_commit.append(lambda: self._pool.abandon(lost))
        expiries = [due for holder, due in tx.ledger.holders("leased") if holder != tx.holders.mine]
        soonest = min(expiries) - tx.now() if expiries else LONGEST_WAIT
        return float(min(max(soonest, wariness, 0.01), LONGEST_WAIT))
