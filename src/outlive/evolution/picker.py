"""Which strategy each attempt is made under."""

import threading
from collections.abc import Callable

from outlive.evolution import catalog, trials
from outlive.evolution.odds import Belief
from outlive.graph import Graph
from outlive.model.state import Record
from outlive.recovery import SpawnPolicy
from outlive.store.records.evolution import STRATEGIES, Pointers, Strategy, StrategyTrial
from outlive.store.session import Tx


class _Seen(threading.local):
    """What a thread read in its latest transaction."""

    tx: Tx | None = None
    ahead: tuple[Tx, Callable[[], Pointers]] | None = None
    pointers = Pointers()
    active: Strategy | None = None
    settled = False
    trial: tuple[StrategyTrial, list[list[Belief]]] | None = None


class StrategyPicker:
    """For whoever grants leases, and a `SpawnPolicySource`.

    With no trial on, it costs one read in a transaction, however many tasks that grants.
    """

    def __init__(self, graph: Graph) -> None:
        self._run = graph.session.run
        self._seen = _Seen()

    def pick(self, tx: Tx, record: Record) -> Strategy | None:
        """The strategy that a trial draws for the task, or else the active one, if there is one."""
        seen = self._look(tx)
        if seen.pointers.trial and not seen.settled:
            seen.trial, seen.settled = trials.settle(tx), True
            if seen.trial is None:
                self._read(tx)  # it has ended, perhaps by activating another strategy
        drawn = trials.draw(tx, *seen.trial, record) if seen.trial else None
        return drawn or seen.active

    def read_ahead(self, tx: Tx) -> None:
        """Let that one read travel with the transaction's next."""
        self._seen.ahead = tx, catalog.pointers_later(tx)

    def in_trial(self, tx: Tx) -> bool:
        return bool(self._look(tx).pointers.trial)

    def active_spawn_policy(self) -> SpawnPolicy:
        return catalog.spawn_policy(self._run("read", self._look).active)

    def _look(self, tx: Tx) -> _Seen:
        seen = self._seen
        if seen.tx is not tx:
            self._read(tx)
            seen.tx, seen.settled, seen.trial = tx, False, None
        return seen

    def _read(self, tx: Tx) -> None:
        seen = self._seen
        ahead, seen.ahead = seen.ahead, None
        now = ahead[1]() if ahead and ahead[0] is tx else catalog.pointers(tx)
        if (now.active, now.revision) != (seen.pointers.active, seen.pointers.revision):
            seen.active = STRATEGIES.get(tx, now.active) if now.active else None
        seen.pointers = now
