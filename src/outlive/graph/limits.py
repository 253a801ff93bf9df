"""Keeping to the limits that tasks use, across every process that shares the graph.

A slot is written on the lease that has it, so whatever ends the lease gives the slot back.
"""

import itertools
from collections.abc import Iterable, Mapping, Sequence

from outlive.model.errors import InvalidArguments, TaskStateError
from outlive.model.limits import Limit, started
from outlive.model.task import Spec
from outlive.model.values import quoted, suggest
from outlive.store.records.graph import LIMITS, STARTS
from outlive.store.session import Tx


class Allowance:
    """What is left of some limits for one machine. In a write, it keeps other takers out."""

    def __init__(self, tx: Tx, names: Iterable[str], host: str | None) -> None:
        if tx.mode != "read":
            LIMITS.lock(tx, "all")
        self._tx, self._host = tx, host
        self._limits = LIMITS.some(tx, names)
        self.now = now = tx.now()
        periods = {name: limit.period for name, limit in self._limits.items() if limit.period}
        stored = STARTS.some(tx, map(self._counter, periods)) if periods else {}
        self._starts = {
            name: [each for each in stored.get(self._counter(name), []) if each[0] + period > now]
            for name, period in periods.items()
        }
        self._slots: dict[str, set[int]] = {n: set() for n in self._limits if n not in periods}
        if self._slots:
            self._count_slots()

    def full(self, uses: Iterable[str]) -> list[str]:
        """Those of these limits that allow no more."""
        return [name for name in uses if name in self._limits and self._left(name) <= 0]

    def reopens(self, name: str) -> float | None:
        """Seconds until a full rate allows a start. A count has no time: it waits for a task."""
        period = self._limits[name].period
        return None if period is None else self._starts[name][0][0] + period - self.now

    def time_for(self, name: str, starts: int) -> float:
        """The fewest seconds in which a rate allows this many more starts. For a count, 0."""
        limit = self._limits.get(name)
        if limit is None or limit.period is None or starts <= self._left(name):
            return 0.0
        first = (self._starts[name] and self.reopens(name)) or limit.period
        return first + (starts - self._left(name) - 1) // limit.count * limit.period

    def take(self, uses: Iterable[str]) -> dict[str, int]:
        """Count one more task. Returns its slots."""
        slots = {}
        for name in uses:
            if (taken := self._slots.get(name)) is not None:
                slots[name] = next(n for n in itertools.count() if n not in taken)
                taken.add(slots[name])
            elif name in self._starts and (period := self._limits[name].period):
                self._starts[name] = started(self._starts[name], self.now, period)
        return slots

    def save(self) -> None:
        for name, starts in self._starts.items():
            STARTS.put(self._tx, self._counter(name), starts)

    def _left(self, name: str) -> int:
        if name in self._slots:
            return self._limits[name].count - len(self._slots[name])
        return self._limits[name].count - sum(count for _, count in self._starts[name])

    def _counter(self, name: str) -> str:
        return f"{name} {self._host}" if self._limits[name].each_machine else name

    def _count_slots(self) -> None:
        ledger = self._tx.ledger
        # Every lease, whatever its lane: a task's `uses` can be edited while it has the slot.
        for state in ledger.queued(ledger.queues("leased")):
            assert state.lease is not None
            here = state.lease.terms.host == self._host
            for name, slot in (state.lease.slots or {}).items():
                if name in self._slots and (here or not self._limits[name].each_machine):
                    self._slots[name].add(slot)


def define(tx: Tx, limits: Mapping[str, Limit]) -> None:
    """Set limits for the whole graph. A task that is running keeps its slot."""
    if not limits:
        return
    stored = LIMITS.some(tx, limits)
    for name, limit in limits.items():
        if stored.get(name) != limit:
            LIMITS.put(tx, name, limit)


def check_defined(tx: Tx, specs: Iterable[Spec]) -> None:
    users = {name: spec for spec in specs for name in spec.uses}
    known = LIMITS.all(tx) if users else {}
    for name, spec in users.items():
        if name not in known:
            raise InvalidArguments(
                f"task {quoted(spec.key or spec.subject)} uses {quoted(name)}, which is no "
                f"limit{suggest(name, known)}; define it under [limits] or in App(limits=)"
            )


def take(
    tx: Tx, users: Sequence[Spec], host: str | None
) -> tuple[float, dict[str, dict[str, int]]]:
    """Count these tasks against their limits, or refuse. Returns when, and their slots by id."""
    allowance = Allowance(tx, {name for spec in users for name in spec.uses}, host)
    slots = {}
    for spec in users:
        if full := allowance.full(spec.uses):
            raise TaskStateError(f"task {spec.name} waits for the limit {full[0]}; try again later")
        slots[spec.id] = allowance.take(spec.uses)
    allowance.save()
    return allowance.now, {task_id: each for task_id, each in slots.items() if each}


def full(tx: Tx, host: str | None) -> dict[str, Limit]:
    """The limits that allow no more. A ready or requeued task that uses one waits for it."""
    limits = LIMITS.all(tx)
    names = Allowance(tx, limits, host).full(limits) if limits else []
    return {name: limits[name] for name in names}
