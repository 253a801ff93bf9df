"""Doing a task again. A status never moves back, so a new task takes over the key."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from outlive.graph import messages, steering
from outlive.graph.lookup import require
from outlive.graph.shape import Draft, reshape
from outlive.model import rules
from outlive.model.errors import TaskGraphError, TaskStateError
from outlive.model.state import Record
from outlive.model.task import Spec, id_for
from outlive.model.values import check_name, quoted
from outlive.store.records.plans import SETTLED_LOADS
from outlive.store.session import Tx


def redo(
    tx: Tx,
    tasks: Iterable[str],
    actor: str,
    *,
    downstream: bool = False,
    message: str | None = None,
    drafts: Sequence[Draft] = (),
) -> dict[str, Record]:
    """Make the next generation of completed tasks. Returns the new tasks, by the old ones' ids.

    `drafts` are stored in the same step, and name tasks by their old ids. The draft of a task that
    is done again defines the new task. It needs a `shape` transaction.
    """
    given = {draft.spec.id: draft for draft in drafts}
    named = _named(tx, list(tasks), given)
    again, waiting = _affected(tx, named, downstream)
    new_ids = {old: id_for(r.spec.key, r.spec.generation + 1) for old, r in again.items()}

    wanted = {old: Draft(record.spec) for old, record in (again | waiting).items()} | given
    latest = _latest(tx, {b for d in wanted.values() for b in d.spec.blocked_by}, new_ids)
    retired = [Draft(_retired(record.spec)) for record in again.values()]
    for taken in tx.ledger.with_keys(draft.spec.key for draft in retired if draft.spec.key):
        raise TaskGraphError(f"the old task would be {quoted(taken.spec.key)}, which is taken")
    changes = []
    for old, draft in wanted.items():
        blockers = dict.fromkeys(latest.get(each, each) for each in draft.spec.blocked_by)
        spec = replace(draft.spec, blocked_by=tuple(blockers))
        if old in again:
            generation = again[old].spec.generation + 1
            changes.append(Draft(replace(spec, id=new_ids[old], generation=generation, redoes=old)))
        else:
            changes.append(replace(draft, spec=spec))

    tx.ledger.save([replace(r.state, redone_by=new_ids[old]) for old, r in again.items()])
    # The next load may owe the new tasks some changes that `--keep-done` kept from the old.
    SETTLED_LOADS.drop(tx, *{record.spec.plan or "" for record in again.values()})
    stored = {record.spec.id: record for record in reshape(tx, retired + changes, actor)}
    if lacking := [old for old, record in waiting.items() if rules.lacks_work(record.state)]:
        steering.release(tx, list(tx.ledger.find(lacking).values()), actor)  # the work is coming
    if message is not None:
        told = [new for old in named if not (new := stored[new_ids[old]]).spec.milestone]
        states = messages.add(tx, [record.state for record in told], message, actor)
        tx.ledger.save(states)
        for record, state in zip(told, states, strict=True):
            stored[state.id] = Record(record.spec, state)
    return {old: stored[new] for old, new in new_ids.items()}


def _named(tx: Tx, tasks: list[str], given: dict[str, Draft]) -> dict[str, Record]:
    found, named = tx.ledger.find(tasks), {}
    for task in tasks:
        record = found.get(task) or require(tx, task)
        spec, state = record.spec, record.state
        if state.status != "completed":
            step = "`outlive retry` releases it" if state.hold else "there is nothing to redo yet"
            raise TaskStateError(f"task {spec.name} is not completed; {step}")
        if state.redone_by is not None:
            newer = tx.ledger.find([state.redone_by]).get(state.redone_by)
            if newer is not None:
                raise TaskStateError(f"task {spec.name} was already redone, as {newer.spec.name}")
        named[spec.id] = record
        if spec.is_sweep and spec.id not in given:  # its key names all of its items
            items = tx.ledger.find(_latest(tx, spec.blocked_by, {}).values()).items()
            named |= {
                i: r for i, r in items if r.spec.sweep == spec.sweep and r.state.stage == "done"
            }
        elif spec.milestone and spec.id not in given:
            raise TaskStateError(f"task {spec.name} is a milestone; redo one of its blockers")
    return named


def _affected(
    tx: Tx, named: dict[str, Record], downstream: bool
) -> tuple[dict[str, Record], dict[str, Record]]:
    """The tasks to do again, and the unfinished ones that wait for them."""
    again, waiting, level = dict(named), {}, list(named.values())
    while level:
        blockers = [r.state.seq for r in _with_earlier(tx, level) if r.state.awaited]
        sweeps = {record.spec.sweep for record in level if record.spec.item is not None}
        level = []
        for record in tx.ledger.records(set(tx.ledger.dependents(blockers))) if blockers else ():
            spec, state = record.spec, record.state
            if state.status != "completed":
                waiting[spec.id] = record
            # A sweep is not finished while one of its items is being done again.
            elif (downstream or spec.sweep in sweeps) and not (spec.id in again or state.redone_by):
                again[spec.id] = record
                level.append(record)
    return dict(sorted(again.items(), key=lambda each: each[1].state.seq)), waiting


def _with_earlier(tx: Tx, records: list[Record]) -> list[Record]:
    """These tasks and their earlier generations, which finished dependents may still name."""
    found = list(records)
    while earlier := [record.spec.redoes for record in records if record.spec.redoes]:
        records = list(tx.ledger.find(earlier).values())
        found += records
    return found


def _latest(tx: Tx, ids: Iterable[str], new_ids: dict[str, str]) -> dict[str, str]:
    """For each of these stored tasks, the id of its newest generation."""
    latest, sought = {}, {task_id: task_id for task_id in ids}
    while sought:
        found, later = tx.ledger.find(set(sought.values())), {}
        for first, task_id in sought.items():
            if (record := found.get(task_id)) is not None:
                latest[first] = new_ids.get(task_id, task_id)
                if record.state.redone_by is not None and task_id not in new_ids:
                    later[first] = record.state.redone_by
        sought = later
    return latest


def _retired(spec: Spec) -> Spec:
    if spec.key is None:
        return spec
    return replace(spec, key=check_name(f"{spec.key}@{spec.generation}", "the old task's key"))
