"""The recovery component: it wakes on changes, and requeues the tasks of dead holders."""

import os
import threading
from contextlib import closing, suppress

from outlive.attempt.attempt import Site
from outlive.graph import leases
from outlive.process.guardian.fence import SUFFIX, Fence
from outlive.run.scheduler import STORE_TROUBLE, Scheduler
from outlive.store import disk
from outlive.store.session import Tx

LONGEST_WAIT = 0.8  # a listener only hints, so it looks this often regardless
_STOP_CHECK = 0.05


class Watchman:
    def __init__(self, site: Site, scheduler: Scheduler) -> None:
        self._site = site
        self._scheduler = scheduler
        self._stop = threading.Event()

    def run(self) -> None:
        session = self._site.graph.session
        with closing(session.store.listen()) as listener:
            while not self._stop.is_set():
                wait = LONGEST_WAIT
                with suppress(*STORE_TROUBLE):  # the scheduler reports it
                    wait = session.run("write", self._patrol)
                self._scheduler.wake()
                while wait > 0 and not self._stop.is_set():
                    if listener.wait(min(wait, _STOP_CHECK)):
                        break
                    wait -= _STOP_CHECK

    def stop(self) -> None:
        self._stop.set()

    def _patrol(self, tx: Tx) -> float:
        """Returns the time until a lease could next need requeueing."""
        scheduler, heartbeat = self._scheduler, self._scheduler.heartbeat
        wariness = heartbeat.wariness()
        if leases.overdue(tx, by_expiry=not wariness, spare=heartbeat):
            scheduler.recovery.requeue_expired_leases(by_expiry=not wariness, spare=heartbeat)
            tx.after_commit.append(lambda: clear_leftovers(self._site.scratch))
        mine = [attempt.lease for attempt in scheduler.running.values()]
        held = leases.still_held(tx, [lease.record for lease in mine]) if mine else {}
        kept = {(state.id, state.epoch) for state in held.values()}
        lost = [lease for lease in mine if (lease.record.spec.id, lease.epoch) not in kept]
        tx.after_commit.append(lambda: scheduler.abandon(lost))
        expiries = [due for holder, due in tx.ledger.holders("leased") if holder != tx.holders.mine]
        soonest = min(expiries) - tx.now() if expiries else LONGEST_WAIT
        return float(min(max(soonest, wariness, 0.01), LONGEST_WAIT))


def clear_leftovers(scratch: str) -> None:
    """Kill the processes of attempts whose guardians were killed, even with no successor due."""
    with disk.storage_errors():
        for name in os.listdir(scratch):
            if name.endswith(SUFFIX):
                Fence(os.path.join(scratch, name)).clear()
