"""Adding, redefining and removing tasks. All of it needs a `shape` transaction."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from outlive.graph import limits
from outlive.graph.completion import reach, wake_parents
from outlive.graph.lookup import newest, require
from outlive.model import rules
from outlive.model.cycles import find_cycle, spell_cycle
from outlive.model.errors import InvalidArguments, TaskGraphError, TaskStateError
from outlive.model.state import Record, State
from outlive.model.task import DEFINITION, Spec, Status
from outlive.model.values import quoted
from outlive.store.session import Tx, event
lazy from outlive.graph import steering
lazy from outlive.store.records.landing import UNLANDED
lazy from outlive.store.records.plans import SETTLED_LOADS


class Draft(Struct, frozen=True, gc=False):
    """A definition to store. The rest says how the task starts out, if it is new."""

    spec: Spec
    status: Status = "pending"
    owner: str | None = None
    hold: str | None = None
    skipped: bool = False
    caller: int | None = None


def create(tx: Tx, spec: Spec, actor: str) -> Record:
    if spec.key is not None and (first := newest(tx, [spec.key]).get(spec.key)):
        was = first.spec
        spec = replace(spec, id=was.id, generation=was.generation, redoes=was.redoes)
        # A task with no key on record was rebuilt from its file, and gets its definition back.
        if was.key is not None:
            if changed := _conflicts(tx, was, spec):
                raise TaskGraphError(
                    f"the key {quoted(spec.key)} already names task {spec.id}, which has another "
                    f"{' and '.join(sorted(changed))}; use that task, or another key"
                )
            return first
        spec = replace(spec, subject=was.subject, description=was.description)
    if spec.plan is None and spec.blocked_by:  # it needs their work, which is on their branch
        plans = {record.spec.plan for record in tx.ledger.find(spec.blocked_by).values()} - {None}
        spec = replace(spec, plan=plans.pop() if len(plans) == 1 else None)
    return reshape(tx, [Draft(spec)], actor)[0]


def edit(tx: Tx, task: str, changes: dict[str, Any], actor: str) -> Record:
    record = require(tx, task)
    spec, state = replace(record.spec, **changes).checked(stored=True), record.state
    if state.stage == "done":
        raise TaskStateError(f"task {spec.name} is completed; `outlive redo` it, then edit that")
    if state.stage == "claimed":  # nothing could stop whoever has it
        raise TaskStateError(f"task {spec.name} is running; `outlive hold` it first")
    return reshape(tx, [Draft(spec)], actor)[0]


def remove(tx: Tx, task: str, actor: str) -> Record:
    record = require(tx, task)
    spec = record.spec
    if record.state.status == "completed":
        raise TaskStateError(f"task {spec.name} is completed, so it stays")
    if record.state.status != "pending":
        raise TaskStateError(
            f"task {spec.name} has been started, so it stays; `outlive skip` finishes it"
        )
    earlier = list(tx.ledger.find([spec.redoes]).values()) if spec.redoes else []
    tx.ledger.save([replace(each.state, redone_by=None) for each in earlier])
    reshape(tx, [Draft(replace(each.spec, key=spec.key)) for each in earlier], actor, [record])
    return record


def _conflicts(tx: Tx, was: Spec, spec: Spec) -> set[str]:
    """The fields in which a task is not the one that its key already names."""
    changed = differences(was, spec).keys() - {"plan", "parent", "depth"}
    if "blocked_by" in changed:  # they may be other generations of the same keys
        found = tx.ledger.find({*was.blocked_by, *spec.blocked_by})
        keys = {i: r.spec.key for i, r in found.items()}
        for task_id, record in found.items():
            if record.state.redone_by and record.spec.key:
                keys[task_id] = record.spec.key.rpartition("@")[0]
        if [keys.get(b) or b for b in was.blocked_by] == [
            keys.get(b) or b for b in spec.blocked_by
        ]:
            changed.remove("blocked_by")
    return changed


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
    for draft in drafts:
        spec, waiting = draft.spec, 0
        for blocker in spec.blocked_by:
            if blocker not in states:
                raise missing_blocker(spec, blocker)
            waiting += states[blocker].status != "completed"
        state = states[spec.id]
        states[spec.id] = replace(state, waiting=waiting, caller=draft.caller or state.caller)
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
    ledger.redefine(edited)  # first, since a new task may take over the key of one
    ledger.insert(added)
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
    present = [_outdate(tx, old[record.spec.id].spec, record, actor) for record in edited]
    if reach(tx, [*added, *present]) or present != edited:
        states = {task_id: record.state for task_id, record in ledger.find(specs).items()}
    return [Record(spec, states[spec.id]) for spec in specs.values()]


def missing_blocker(spec: Spec, blocker: str) -> TaskGraphError:
    return TaskGraphError(
        f"the blocker {blocker} of {quoted(spec.key or spec.subject)} does not exist; "
        "create it first",
        [blocker, spec.id],
    )


def _outdate(tx: Tx, was: Spec, record: Record, actor: str) -> Record:
    """An attempt at the old definition must not complete the new one."""
    spec, state = record.spec, record.state
    changed = [name for name in DEFINITION if getattr(was, name) != getattr(spec, name)]
    has_new_blocker = not set(spec.blocked_by) <= set(was.blocked_by)
    if changed:
        why = f"its {' and '.join(changed)} changed"
    elif state.waiting:
        why = "it was given an unfinished blocker"
    elif has_new_blocker:
        why = "it was given a blocker, whose work it has not seen"
    elif (was.runner, was.milestone) != (spec.runner, spec.milestone):
        why = "it became another kind of task"
    else:
        return record
    state = steering.revoke(tx, Record(was, state), why, actor, "changed")
    if changed:
        state = rules.redefined(state, changed)
    if was.approve and state.hold_kind == "question" and (state.waiting or not spec.approve):
        state = rules.release(Record(spec, state))  # it is not, or not yet, for a person to decide
    if state is not record.state:
        tx.ledger.save([state])
    if state.attempts and (changed or has_new_blocker):
        return _stop_accepting(tx, Record(spec, state), why, actor)
    return Record(spec, state)


def _stop_accepting(tx: Tx, record: Record, why: str, actor: str) -> Record:
    """Work that is out of date is not offered to `land`, and an earlier `land` does not count."""
    task = record.spec.id
    if (unlanded := UNLANDED.get(tx, task)) and unlanded.accepted is not None:
        UNLANDED.put(tx, task, replace(unlanded, accepted=None))
    if not rules.awaits_acceptance(record.state):
        return record
    return steering.hold(tx, task, f"its work is out of date: {why}", actor, "question")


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
    SETTLED_LOADS.drop(tx, *{record.spec.plan or "" for record in removed})
    wake_parents(tx, [record.state for record in removed])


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
