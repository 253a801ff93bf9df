"""What ends a plan's run before its tasks do: its cost, too many failures, a broken agent."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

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
        self._shares: list[float] = []  # of the cap, held by processes that are running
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
    def share(self, too_little: float, wait: Callable[[], object]) -> Iterator[float | None]:
        """What one process may spend, which no other is promised. Book its cost before leaving.

        The request that passes a share is paid for and may be thrown away. So after a share that
        was `too_little` comes one of twice that, or an agent could spend all and do nothing.
        """
        cap, workers = self._settings.max_cost, self._settings.workers
        if cap is None:
            yield None
            return
        while True:
            with self._mutex:
                free = cap - self._tab.cost - sum(self._shares)
                if self.is_spent or not self._shares or free > too_little + _LEAST_SHARE:
                    even = free / max(1, workers - len(self._shares))
                    enough = max(even, min(2 * too_little, free), _LEAST_SHARE)
                    dollars = 0.0 if self.is_spent else enough
                    self._shares.append(dollars)
                    break
            wait()  # the others may not need all of theirs
        try:
            yield dollars
        finally:
            with self._mutex:
                self._shares.remove(dollars)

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
            TABS.put(tx, self._name, Tab(tab.run_id, tab.cost if self._name else 0.0))

    def spend(self, tx: Tx, cost: float) -> None:
        TABS.lock(tx, self._name)
        tab = TABS.get(tx, self._name) or self._tab
        self._tab = Tab(tab.run_id, round(tab.cost + cost, 8))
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
