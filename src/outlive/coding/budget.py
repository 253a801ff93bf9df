"""What ends a plan's run before its tasks do: its cost, too many failures, a broken agent."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from msgspec.structs import replace

from outlive.attempt import Attempt
from outlive.graph.leases import Ticket, require_held
from outlive.model.errors import LeaseLost, TaskStorageError
from outlive.model.state import Outcome
from outlive.model.task import id_for
from outlive.settings import RunSettings
from outlive.store.records.coding import TABS, Tab
from outlive.store.records.graph import TASKS_ADDED
from outlive.store.session import Tx

_LEAST_SHARE = 0.0001  # dollars


class Budget:
    """Any thread may use it. Once it has a `reason`, the plan starts nothing more."""

    def __init__(self, settings: RunSettings, plan: str | None) -> None:
        self._settings = settings
        self._name = plan or ""
        self._tab = Tab(id_for(None))
        self._mutex = threading.Lock()
        self._failing: set[str] = set()
        self.reason: str | None = None
        self.halted = False  # running attempts are to be stopped too

    @property
    def run_id(self) -> str:
        return self._tab.run_id

    @property
    def is_spent(self) -> bool:
        cap = self._settings.max_cost
        return cap is not None and self._tab.cost >= cap

    @contextmanager
    def share(self, attempt: Attempt, too_little: float) -> Iterator[float | None]:
        """What one process may spend, which no other is promised. Book its cost before leaving.

        The request that passes a share is paid for and may be thrown away. So after a share that
        was `too_little` comes one of twice that, or an agent could spend all and do nothing.
        """
        if (cap := self._settings.max_cost) is None:
            yield None
            return
        claim = attempt.lease.claim
        take = partial(self._take, claim=claim, cap=cap, too_little=too_little)
        while (dollars := attempt.as_holder(lambda tx, _: take(tx))) is None:
            attempt.job.wait(0.2)  # the others may not need all of theirs
        try:
            yield dollars
        finally:
            with suppress(TaskStorageError):  # then it ends with the lease
                attempt.graph.session.run("lease", self._give_back, claim)

    def _take(self, tx: Tx, claim: str, cap: float, too_little: float) -> float | None:
        """Shares are in the ledger, so that several runs of a plan keep to one cap."""
        tab = self._tab = self._locked_tab(tx)
        if tab.cost >= cap:
            return 0.0
        shares = {
            other: tab.shares[other] for other in _still_held(tx, tab.shares.keys() - {claim})
        }
        free = cap - tab.cost - sum(shares.values())
        if shares and free <= too_little + _LEAST_SHARE:
            return None
        even = free / max(1, self._settings.workers - len(shares))
        dollars = max(even, min(2 * too_little, free), _LEAST_SHARE)
        TABS.put(tx, self._name, replace(tab, shares=shares | {claim: dollars}))
        return dollars

    def _give_back(self, tx: Tx, claim: str) -> None:
        tab = self._locked_tab(tx)
        shares = {other: dollars for other, dollars in tab.shares.items() if other != claim}
        TABS.put(tx, self._name, replace(tab, shares=shares))

    def _locked_tab(self, tx: Tx) -> Tab:
        TABS.lock(tx, self._name)
        return TABS.get(tx, self._name) or self._tab

    def open_tab(self, tx: Tx) -> None:
        self.spend(tx, 0.0)

    def catch_up(self, tx: Tx) -> None:
        """Other runs, and tasks that report a cost, add to the tab too."""
        if self._settings.max_cost and not self.reason:
            self._tab = TABS.get(tx, self._name) or self._tab
            if self.is_spent:
                self.stop_for_cost()

    def close_tab(self, tx: Tx) -> None:
        """A plan's cost counts over all its runs. That of tasks with no plan, over one run."""
        TABS.lock(tx, self._name)
        if tab := TABS.get(tx, self._name):
            TASKS_ADDED.drop(tx, tab.run_id)
            TABS.put(tx, self._name, replace(tab, cost=tab.cost if self._name else 0.0))

    def spend(self, tx: Tx, cost: float) -> None:
        tab = self._locked_tab(tx)
        self._tab = replace(tab, cost=round(tab.cost + cost, 8))
        TABS.put(tx, self._name, self._tab)
        if self.is_spent:
            self.stop_for_cost()

    def stop_for_cost(self) -> None:
        cap = self._settings.max_cost or 0
        self._stop(f"it has spent ${self._tab.cost:.2f}, and --max-cost is ${cap:.2f}")

    def halt(self, reason: str) -> None:
        self._stop(reason)
        self.halted = True

    def count(self, task_id: str, outcome: Outcome) -> None:
        """A conflict means that another task got through, so it is no sign of trouble."""
        with self._mutex:
            if outcome.kind == "completed":
                self._failing.clear()
            elif outcome.kind in ("failed", "gave_up", "crashed", "timeout") and (
                "conflicts" not in (outcome.facts or {})
            ):
                self._failing.add(task_id)
            failing = len(self._failing)
        if failing >= self._settings.max_failures:
            last = outcome.reason.partition("\n")[0]
            self._stop(f"{failing} tasks failed in a row. The last: {last}")

    def _stop(self, reason: str) -> None:
        self.reason = self.reason or reason


def _still_held(tx: Tx, claims: Iterable[str]) -> Iterator[str]:
    """An attempt that died with its run has not given its share back."""
    for claim in claims:
        with suppress(LeaseLost):
            require_held(tx, Ticket.parse(claim))
            yield claim
