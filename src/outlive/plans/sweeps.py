"""How far each `for_each` has got, and how long it has left."""

import os
from collections import Counter, defaultdict
from itertools import pairwise

from msgspec import Struct

from outlive.graph import Graph
from outlive.graph.limits import Allowance
from outlive.model.events import STARTS
from outlive.store import sweeps
from outlive.store.records.plans import SWEEPS
from outlive.store.session import Tx

# A longer pause before a start means that nothing was running. A rate may wait an hour.
_IDLE, _IDLE_UNDER_A_LIMIT = 60.0, 3660.0


class Sweep(Struct, frozen=True):
    key: str
    total: int
    done: int
    running: int
    held: int
    waiting: int  # for blockers, a worker, a limit or another try
    uses: tuple[str, ...]  # the limits that its items use
    seconds_left: float | None  # at its recent pace, if it has one


def progress(graph: Graph, plan: str | None = None) -> list[Sweep]:
    """The sweeps of one plan or of all, finished ones too."""
    return graph.session.run("read", read_progress, plan)


def read_progress(tx: Tx, plan: str | None = None) -> list[Sweep]:
    by_plan = SWEEPS.all(tx) if plan is None else SWEEPS.some(tx, [plan])
    sizes = {key: size for each in by_plan.values() for key, size in each.items()}
    states = sweeps.states(tx.ledger, list(sizes)) if sizes else {}
    counts = Counter[tuple[int, str]]()
    events: dict[int, list[tuple[str, float]]] = defaultdict(list)
    if unfinished := [state.seq for state in states.values() if state.waiting]:
        for seq, stage, count in sweeps.running_and_held(tx.ledger, unfinished):
            counts[seq, "held" if stage == "held" else "running"] += count
        for seq, kind, time in sweeps.recent_work(tx.ledger, unfinished, [*STARTS, "completed"]):
            events[seq].append((kind, time))
    found = []
    for key, size in sizes.items():
        if (state := states.get(key)) is None:
            continue
        running, held = counts[state.seq, "running"], counts[state.seq, "held"]
        left = state.waiting - held
        idle = _IDLE_UNDER_A_LIMIT if size.uses else _IDLE
        if not running:  # the pause up to now counts as one before a start
            events[state.seq].append((STARTS[0], tx.now()))
        pace = _pace(events[state.seq], idle)
        seconds = pace * left if pace is not None and left else None
        if seconds is not None and size.uses:  # a rate lets the first ones through in a burst
            allowance = Allowance(tx, size.uses, os.uname().nodename)
            seconds = max(seconds, *(allowance.time_for(n, left - running) for n in size.uses))
        done = size.items - state.waiting
        found.append(
            Sweep(key, size.items, done, running, held, left - running, size.uses, seconds)
        )
    return found


def _pace(events: list[tuple[str, float]], idle: float) -> float | None:
    """Seconds for each completion, since the sweep last stood idle."""
    began = last = events[0][1] if events else 0.0
    completed = 0
    for (_, before), (kind, time) in pairwise(events):
        if kind not in STARTS:
            completed, last = completed + 1, time
        elif time - before > idle:
            began, completed = time, 0
    return (last - began) / completed if completed else None
