"""What the graph tells evolution, and is told by it: how good a result is, and a task's params."""

from typing import Any, Literal, Protocol

from msgspec.structs import replace

from outlive.model.errors import InvalidArguments, TaskStateError
from outlive.model.state import Record, State
from outlive.model.task import id_for
from outlive.model.values import quoted
from outlive.store.records.coding import TABS, Tab
from outlive.store.records.evolution import POINTERS, STRATEGIES, Strategy
from outlive.store.session import Tx

MAX_COST = 1e9

Verdict = Literal["rejected", "redone"]


class Picker(Protocol):
    """Says which strategy an attempt is made under. Call it in the granting transaction."""

    def in_trial(self, tx: Tx) -> bool: ...

    def pick(self, tx: Tx, record: Record) -> Strategy | None: ...


def params_of(tx: Tx, state: State) -> dict[str, Any]:
    """The params of a lease's strategy. A lease that names none is under the active one."""
    name = (state.lease and state.lease.terms.strategy) or POINTERS.get(tx, "active")
    strategy = STRATEGIES.get(tx, str(name)) if name else None
    return strategy.params if strategy else {}


def check(quality: object, cost: object) -> dict[str, Any]:
    """The figures that were given, by name."""
    figures = {}
    for name, value, most in (("quality", quality, 1), ("cost", cost, MAX_COST)):
        if value is None:
            continue
        if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= most:
            raise InvalidArguments(
                f"{name} must be a number from 0 to {most:,.0f}, not {quoted(value)}"
            )
        figures[name] = float(value)
    if not figures:
        raise InvalidArguments("give a quality, a cost, or both")
    return figures


def measure(
    tx: Tx,
    record: Record,
    actor: str,
    quality: float | None,
    cost: float | None,
    *,
    caller: Record | None = None,
) -> None:
    """A quality replaces the task's last one, and a cost adds to the task's and its plan's.

    `caller` is the attempt that speaks, if one does. A task's holder speaks as its owner.
    """
    figures, state = check(quality, cost), record.state
    own = caller.state.seq == state.seq if caller else bool(state.lease and state.owner == actor)
    speaker = caller or (record if own else None)
    if speaker and speaker.state.lease and speaker.state.lease.terms.guard:
        raise InvalidArguments("a coding agent may not measure work; a check or a person does")
    if not own and state.status != "completed":
        raise TaskStateError(
            f"task {record.spec.name} is not completed; until then, only its own attempt "
            "may measure it"
        )
    tx.log("measured", state, actor, figures | _maker(tx, record))
    if cost:
        plan = record.spec.plan or ""
        TABS.lock(tx, plan)
        tab = TABS.get(tx, plan) or Tab(id_for(None))
        TABS.put(tx, plan, replace(tab, cost=round(tab.cost + cost, 8)))


def mark_down(tx: Tx, record: Record, actor: str, verdict: Verdict) -> None:
    """Count what a person did with a completed task against the strategy that made it."""
    tx.log("measured", record.state, actor, {"verdict": verdict} | _maker(tx, record))


def _maker(tx: Tx, record: Record) -> dict[str, Any]:
    """The labels of the attempt that is measured, so that scoring never has to look back."""
    facts: dict[str, Any]
    if lease := record.state.lease:
        facts = {"strategy": lease.terms.strategy, "profile": lease.terms.profile}
    else:
        history = tx.ledger.history(record.state, checkpoints=False)
        ends = [each for each in history if each.kind == "completed" and "started" in each.data]
        if not ends:
            return {}  # it was skipped, imported or done under a plain claim
        facts = ends[-1].data | {"completed": ends[-1].seq}
    facts["capability"] = record.spec.capability
    labels = ("strategy", "profile", "capability", "completed")
    return {name: facts[name] for name in labels if facts.get(name)}
