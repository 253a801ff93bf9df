"""What is unfinished, why, and what to type next. `status` and the end of a run both ask here."""

import re
import shlex
from collections.abc import Callable

from msgspec import Struct

from outlive.attempt import logs
from outlive.graph import Graph, views
from outlive.graph.views import Entry, TaskView
from outlive.model.state import Phase
from outlive.model.task import Spec
from outlive.model.values import quoted
from outlive.store.session import Tx

_WORTH_NAMING: tuple[Phase, ...] = ("held", "orphaned", "requeued", "running", "ready")
_LOG_BYTES = 2000


class Unfinished(Struct, frozen=True):
    task: TaskView
    reason: str
    next: str | None = None  # a command that moves it on
    log: str = ""  # the end of its last attempt's output, if it is held


class Standing(Struct, frozen=True):
    counts: dict[Phase, int]
    unfinished: list[Unfinished]  # the first few of each phase; blocked tasks follow from them

    @property
    def left(self) -> int:
        return sum(self.counts.values()) - self.counts["done"]


def standing(
    graph: Graph, plan: str | None, most: int, why_not: Callable[[Spec], str | None] | None = None
) -> Standing:
    """`why_not` says why a run could not take a task."""

    def read(tx: Tx) -> Standing:
        counts = graph.counts(plan)
        found = [
            entry
            for phase in _WORTH_NAMING
            if counts[phase]
            for entry in graph.entries(phase=phase, plan=plan, limit=most)
        ]
        if plan is not None and counts["blocked"]:
            outside = views.entries(tx, tx.ledger.records(tx.ledger.awaited_by(plan)))
            found += [entry for entry in outside if entry.phase != "blocked"][:most]
        return Standing(counts, [_explain(graph, entry, tx.now(), why_not) for entry in found])

    return graph.session.run("read", read)


def to_type(task: TaskView) -> str:
    """The task's name in a command that is offered for pasting into a shell."""
    plain = task.key and re.fullmatch(r"[\w.][\w./:@+-]*", task.key, re.ASCII)
    return task.key if task.key and plain else task.id[:8]


def _explain(
    graph: Graph, entry: Entry, now: float, why_not: Callable[[Spec], str | None] | None
) -> Unfinished:
    task, spec, state = entry.view, entry.record.spec, entry.record.state
    name, owner = to_type(task), quoted(state.owner)
    if entry.phase == "held":
        attempts = graph.attempts(task.id)
        log = logs.tail(graph, attempts[-1], _LOG_BYTES) if attempts else ""
        return Unfinished(task, state.hold or "", f"outlive retry {name}", log)
    if entry.phase == "orphaned":
        return Unfinished(task, f"{owner} claimed it and is gone", f"outlive resume {name}")
    if state.lease is not None:
        since = f"{now - state.lease.started:.0f} s"
        where = f"attempt {state.attempts}, on {state.lease.terms.host} for {since}"
        return Unfinished(
            task, where, f"outlive logs {name} -f" if state.lease.terms.supervised else None
        )
    if entry.phase == "running":
        return Unfinished(
            task, f"{owner} has claimed it, with no expiry", f"outlive resume {name} --force"
        )
    if why_not and (reason := why_not(spec)):
        flag = f" --capability {shlex.quote(spec.capability)}" if spec.capability else ""
        agent = "" if spec.command else " --agent NAME  # or, for a program: -- COMMAND"
        return Unfinished(task, reason, f"outlive run{flag}{agent}")
    if entry.phase == "requeued":
        wait = state.not_before - now
        when = f"it can go on in {wait:.0f} s" if wait >= 1 else "it can go on now"
        return Unfinished(task, f"{state.last.reason}; {when}" if state.last else when)
    return Unfinished(task, "it has not been started")
