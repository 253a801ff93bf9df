"""Adding, redefining and removing tasks. All of it needs a `shape` transaction."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from outlive.graph import limits
from outlive.graph.completion import reach
from outlive.graph.lookup import require
from outlive.model.cycles import find_cycle, spell_cycle
from outlive.model.errors import InvalidArguments, TaskGraphError, TaskStateError
from outlive.model.state import Record, State
from outlive.model.task import Spec, Status
from outlive.model.values import quoted
from outlive.store.session import Tx, event


class Draft(Struct, frozen=True, gc=False):
    """A definition to store. The rest says how the task starts out, if it is new."""

    spec: Spec
    status: Status = "pending"
    owner: str | None = None
    hold: str | None = None
    skipped: bool = False


def create(tx: Tx, spec: Spec, actor: str) -> Record:
    if spec.key is not None and (first := tx.ledger.find([spec.id]).get(spec.id)):
        # A task with no key on record was rebuilt from its file, and gets its definition back.
        if first.spec.key is not None:
            if changed := differences(first.spec, spec).keys() - {"plan", "parent", "depth"}:
                raise TaskGraphError(
                    f"the key {quoted(spec.key)} already names task {spec.id}, which has another "
                    f"{' and '.join(sorted(changed))}; use that task, or another key"
                )
            return first
        spec = replace(spec, subject=first.spec.subject, description=first.spec.description)
    return reshape(tx, [Draft(spec)], actor)[0]


def edit(tx: Tx, task_id: str, changes: dict[str, Any], actor: str) -> Record:
    record = require(tx, task_id)
    spec, state = replace(record.spec, **changes).checked(), record.state
    if state.stage == "done":
        raise TaskStateError(f"task {spec.name} is completed; add a new task instead")
    if state.stage in ("claimed", "leased"):
        raise TaskStateError(f"task {spec.name} is running; `outlive hold` it first")
    return reshape(tx, [Draft(spec)], actor)[0]


def remove(tx: Tx, task_id: str, actor: str) -> Record:
    record = require(tx, task_id)
    if record.state.status == "completed":
        raise TaskStateError(f"task {record.spec.name} is completed, so it stays")
    if record.state.status != "pending":
        raise TaskStateError(
            f"task {record.spec.name} has been started, so it stays; `outlive skip` finishes it"
        )
    reshape(tx, [], actor, removed=[record])
    return record


def differences(old: Spec, new: Spec) -> dict[str, Any]:
    """The old value of each field that differs."""
    if old == new:
        return {}
    return {name: value for name, value in asdict(old).items() if getattr(new, name) != value}


def reshape(
    tx: Tx, drafts: Sequence[Draft], actor: str, removed: Sequence[Record] = ()
) -> list[Record]:
    """Store checked definitions and delete tasks, all or nothing. No status changes here.

    Drafts may wait for each other in any order. Returns their records, in the same order.
    """
    ledger = tx.ledger
    specs = {draft.spec.id: draft.spec for draft in drafts}
    if len(specs) < len(drafts):
        raise InvalidArguments("one task is defined twice")
    limits.check_defined(tx, specs.values())
    awaited = {blocker for spec in specs.values() for blocker in spec.blocked_by}
    old = ledger.find(specs.keys() | awaited)
    for record in removed:
        old.pop(record.spec.id, None)

    states = {task_id: record.state for task_id, record in old.items()}
    new = [draft for draft in drafts if draft.spec.id not in old]
    for seq, draft in enumerate(new, ledger.last_seq() + 1):
        states[draft.spec.id] = State(
            seq,
            draft.spec.id,
            draft.status,
            draft.owner,
            hold=draft.hold,
            hold_kind=None if draft.hold is None else "source",
            skipped=draft.skipped,
        )
    for spec in specs.values():
        waiting = 0
        for blocker in spec.blocked_by:
            if blocker not in states:
                raise missing_blocker(spec, blocker)
            waiting += states[blocker].status != "completed"
        states[spec.id] = replace(states[spec.id], waiting=waiting)
    for blocker in awaited:
        states[blocker] = replace(states[blocker], awaited=True)

    added = [Record(draft.spec, states[draft.spec.id]) for draft in new]
    edited = [
        Record(s, states[s.id]) for s in specs.values() if s.id in old and s != old[s.id].spec
    ]
    rewired = [r for r in edited if r.spec.blocked_by != old[r.spec.id].spec.blocked_by]
    if rewired or removed:
        ledger.unlink([record.state.seq for record in (*rewired, *removed)])
    if removed:
        _delete(tx, removed, actor)
    ledger.insert(added)
    ledger.redefine(edited)
    ledger.save([states[b] for b in awaited if b in old and not old[b].state.awaited])
    edges = {r.state.seq: [states[b].seq for b in r.spec.blocked_by] for r in (*added, *rewired)}
    ledger.link([(blocker, task) for task, blockers in edges.items() for blocker in blockers])
    _refuse_cycles(tx, edges, rewired)

    now = tx.now()
    ledger.append(
        [event(now, "created", r.state, actor, _first_facts(r.state)) for r in added]
        + [
            event(now, "edited", r.state, actor, {"was": differences(old[r.spec.id].spec, r.spec)})
            for r in edited
        ]
    )
    if reach(tx, [*added, *edited]):
        states = {task_id: record.state for task_id, record in ledger.find(specs).items()}
    return [Record(spec, states[spec.id]) for spec in specs.values()]


def missing_blocker(spec: Spec, blocker: str) -> TaskGraphError:
    return TaskGraphError(
        f"the blocker {blocker} of {quoted(spec.key or spec.subject)} does not exist; "
        "create it first",
        [blocker, spec.id],
    )


def _first_facts(state: State) -> dict[str, Any] | None:
    if state.status == "pending" and state.hold is None:
        return None
    return {"status": state.status, "owner": state.owner, "hold": state.hold}


def _delete(tx: Tx, removed: Sequence[Record], actor: str) -> None:
    for record in removed:
        if record.state.awaited and (waiting := tx.ledger.dependents([record.state.seq])):
            dependent = tx.ledger.records(waiting[:1])[0].spec
            raise TaskGraphError(
                f"task {dependent.name} waits for {record.spec.name}, so it cannot go; "
                "change that task's blockers first",
                [record.spec.id, dependent.id],
            )
        tx.log("removed", record.state, actor, {"was": record.task, "key": record.spec.key})
    tx.ledger.delete([record.state.seq for record in removed])


def _refuse_cycles(tx: Tx, edges: dict[int, list[int]], rewired: list[Record]) -> None:
    # No stored task waits for a new one unless it was rewired, so only then are stored edges read.
    if rewired:
        stored: dict[int, list[int]] = {}
        for blocker, task in tx.ledger.upstream([record.state.seq for record in rewired]):
            stored.setdefault(task, []).append(blocker)
        edges = edges | stored
    if cycle := find_cycle(edges):
        specs = {record.state.seq: record.spec for record in tx.ledger.records(cycle)}
        path = spell_cycle([specs[seq].name for seq in cycle])
        raise TaskGraphError(
            f"these tasks would wait for each other: {path}; drop one of those blockers",
            [specs[seq].id for seq in cycle],
        )
