"""Calls of Python functions: a parent's children, its answers, and how a call has turned out.

Each operation takes many callers' requests and answers each, so they share its statements.
"""

import shlex

from msgspec import Struct

from outlive.graph import messages, shape, steps
from outlive.graph.lookup import not_found
from outlive.model.errors import LeaseLost, TaskHeld, TaskNotFound
from outlive.model.state import Record, Stage, State
from outlive.model.task import Spec
from outlive.model.values import MAX_INTEGER
from outlive.store.session import Tx

Family = tuple[Record, list[Spec]]  # a parent as it was granted, and some of its children


class Child(Struct, frozen=True, gc=False):
    done: bool = False
    result: str | None = None  # as JSON
    hold: str | None = None  # why it is held, unless it only waits for an answer
    skipped: bool = False


class Look(Struct, frozen=True):
    """Some children, and the parent's `settled` from no later than they were read."""

    settled: int
    children: dict[str, Child]


class CallStatus(Struct, frozen=True):
    done: bool = False
    result: str | None = None
    asking: tuple[Record, ...] = ()  # it and those of its descendants that wait for an answer
    searched: bool = False  # its descendants had to be read


_NEW = Child()
_UNDER_WAY: tuple[Stage, ...] = ("ready", "requeued", "leased", "claimed")


def settled(tx: Tx, parents: list[Record]) -> list[int]:
    found = tx.ledger.peek([parent.spec.id for parent in parents])
    counts = {state.id: state.settled for state, _ in found}
    return [counts.get(parent.spec.id, 0) for parent in parents]


def look(tx: Tx, families: list[Family]) -> list[Look]:
    """Those of the children that exist. It locks nothing, as a child locks itself first."""
    counts = settled(tx, [parent for parent, _ in families])
    found = {
        state.id: Child(state.status == "completed", result, _failure(state), state.skipped)
        for state, result in tx.ledger.peek([spec.id for _, specs in families for spec in specs])
        if state.caller is not None  # a task that was rebuilt from its file has to be added again
    }
    return [
        Look(count, {spec.id: found[spec.id] for spec in specs if spec.id in found})
        for count, (_, specs) in zip(counts, families, strict=True)
    ]


def add_children(tx: Tx, families: list[Family]) -> list[Look | LeaseLost]:
    """Add those that do not exist yet. It needs a `shape` transaction."""
    held = steps.fence(tx, [parent for parent, _ in families])
    answers: list[Look | LeaseLost] = []
    drafts: dict[str, list[shape.Draft]] = {}  # by who adds them
    for (_, specs), state, seen in zip(families, held, look(tx, families), strict=True):
        if isinstance(state, State):
            new = [spec for spec in specs if spec.id not in seen.children]
            added = drafts.setdefault(state.owner or "", [])
            added += [shape.Draft(spec, caller=state.seq) for spec in new]
            seen.children.update((spec.id, _NEW) for spec in new)
        answers.append(seen if isinstance(state, State) else state)
    for actor, added in drafts.items():
        shape.reshape(tx, added, actor)
    return answers


def answers(tx: Tx, asked: list[tuple[Record, str]]) -> list[list[str]]:
    """For each task and question, the answers that it has had, oldest first."""
    return [messages.answers(tx, record.state, question) for record, question in asked]


def statuses(tx: Tx, ids: list[str]) -> list[CallStatus | TaskHeld | TaskNotFound]:
    """A task is given up on when a hold leaves nothing that could finish it."""
    found = {state.id: (state, result) for state, result in tx.ledger.peek(ids)}
    return [_status(tx, *found[each]) if each in found else not_found(each) for each in ids]


def _status(tx: Tx, state: State, result: str | None) -> CallStatus | TaskHeld:
    if state.status == "completed":
        return CallStatus(True, result)
    if state.hold is not None:
        held, under_way = tx.ledger.records([state.seq]), False
    elif state.wakes_at is not None and tx.ledger.queues("held"):
        held, under_way = _held_below(tx, state)
    else:
        return CallStatus()
    asking = tuple(record for record in held if _failure(record.state) is None)
    if under_way or asking or not held:
        return CallStatus(asking=asking, searched=state.hold is None)
    last = max(held, key=lambda record: record.state.seq)
    return task_held(last.spec, last.state.hold or "")


def _held_below(tx: Tx, root: State) -> tuple[list[Record], bool]:
    """Some held descendants of a waiting task, and whether it or any descendant can go on."""
    ledger, level = tx.ledger, [root.id]
    held: list[Record] = []
    under_way = root.stage != "blocked"
    while level:
        under_way = under_way or bool(ledger.children_at(level, _UNDER_WAY, 1))
        found = ledger.children_at(level, ("held", "blocked"), MAX_INTEGER)
        held += [record for record in found if record.state.stage == "held"]
        blocked = [record.state for record in found if record.state.stage == "blocked"]
        under_way = under_way or any(state.waiting for state in blocked)
        level = [state.id for state in blocked]
    return held, under_way


def task_held(spec: Spec, reason: str) -> TaskHeld:
    name = shlex.quote(spec.name)
    return TaskHeld(
        f"task {name}, {spec.subject}, is held: {reason}. See `outlive logs {name}`, "
        f"and release it with `outlive retry {name}`",
        spec.id,
    )


def _failure(state: State) -> str | None:
    return None if state.hold_kind == "question" else state.hold
