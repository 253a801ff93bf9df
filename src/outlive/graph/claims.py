"""Taking one named task, and writing to a task as its holder."""

from msgspec.structs import replace

from outlive.graph import leases
from outlive.graph.completion import Completion, unblock
from outlive.graph.leases import Ticket
from outlive.graph.lookup import require
from outlive.model import rules
from outlive.model.errors import (
    InvalidArguments,
    LeaseLost,
    TaskBlocked,
    TaskStateError,
)
from outlive.model.events import STARTS
from outlive.model.state import Outcome, Record
from outlive.model.task import Spec
from outlive.model.values import quoted
from outlive.model.wording import first_few
from outlive.store.records.graph import OUSTED, TASKS_ADDED
from outlive.store.session import Tx

_MOST_NAMED = 10


def claimable(tx: Tx, task_id: str) -> Record:
    record = require(tx, task_id)
    rules.check_pending(record)
    if not record.spec.milestone:
        rules.check_takeable(record)
    check_unblocked(tx, record)
    rules.check_takeable(record)
    return record


def resumable(tx: Tx, task_id: str, *, force: bool) -> Record:
    record = require(tx, task_id)
    name, state = record.spec.name, record.state
    if state.status != "in_progress":
        step = "claim it instead" if state.status == "pending" else "pick a ready task"
        raise TaskStateError(f"task {name} is {state.status}, with nothing to resume; {step}")
    rules.check_takeable(record)
    if state.lease is not None:
        raise TaskStateError(f"task {name} is under a live lease of {quoted(state.owner)}; wait")
    if not state.requeued and not force and not tx.holders.is_dead(state.claim_holder):
        raise TaskStateError(
            f"task {name} is claimed by {quoted(state.owner)}, who is not known to be gone; "
            "a person can take it over with `outlive resume --force`"
        )
    check_unblocked(tx, record)
    check_due(tx, record)
    return record


def check_due(tx: Tx, record: Record) -> None:
    if (wait := record.state.not_before - tx.now()) > 0:
        raise TaskStateError(f"task {record.spec.name} is backing off; try again in {wait:.1f} s")


def check_unblocked(tx: Tx, record: Record) -> None:
    if not record.state.waiting:
        return
    found = tx.ledger.find(record.spec.blocked_by)
    unfinished = [b for b in record.spec.blocked_by if found[b].state.status != "completed"]
    names = [f"{b} ({found[b].spec.key})" if found[b].spec.key else b for b in unfinished]
    raise TaskBlocked(
        f"task {record.spec.name} waits for {first_few(names, _MOST_NAMED)}; complete those first",
        unfinished,
    )


def take(tx: Tx, record: Record, owner: str, holder: str | None) -> Record:
    """Give a task that may be taken to `owner`, under a plain claim."""
    if record.spec.uses:
        raise TaskStateError(
            f"task {record.spec.name} uses a limit, and only a lease gives a slot back; "
            "leave it to `outlive run`, or take it with `outlive claim --lease SECONDS`"
        )
    state = rules.claim(record.state, owner, holder)
    tx.ledger.save([state])
    tx.log("claimed", state, owner, {"from": record.state.owner} if record.state.owner else None)
    return Record(record.spec, state)


def as_holder(tx: Tx, task_id: str, owner: str, ticket: Ticket | None) -> Record:
    """The task, if the caller holds it: by a lease's ticket where it has one, else by name."""
    if ticket is not None and ticket.task_id == task_id:
        return leases.require_held(tx, ticket)
    record = require(tx, task_id)
    rules.check_owner(record, owner)
    if record.state.lease is not None:
        # A name stands for an epoch only if no earlier holder of this task had the same name.
        again = record.state.epoch > 1
        history = tx.ledger.history(record.state, checkpoints=False) if again else []
        starts = sum(event.kind in STARTS and event.actor == owner for event in history)
        if starts > 1 or (record.spec.key and owner in (OUSTED.get(tx, task_id) or ())):
            raise LeaseLost(
                f"{quoted(owner)} has held task {record.spec.name} more than once, so the name "
                "does not show which lease this is; write through the lease or its claim"
            )
    return record


def complete(tx: Tx, record: Record, result: str | None) -> Completion:
    """Complete a task for its holder. A supervised agent only records that it is done."""
    spec, state = record.spec, record.state
    owner = state.owner or rules.ENGINE
    if state.lease is not None and not state.lease.terms.supervised:
        (state,), unblocked = leases.end(tx, [(record, Outcome("completed", result=result))])
        return Completion(Record(spec, state).task, tuple(r.task for r in unblocked))
    if state.lease is None:
        rules.check_takeable(record)
    if result is not None:
        tx.ledger.put_payload("result", state.seq, result)
    state = rules.report(state) if state.lease else rules.complete(state)
    tx.ledger.save([state])
    tx.log("reported" if state.lease else "completed", state, owner)
    unblocked = [] if state.lease else unblock(tx, [state])
    return Completion(Record(spec, state).task, tuple(r.task for r in unblocked))


def as_child(tx: Tx, spec: Spec, parent: Record) -> Spec:
    """A task that an attempt adds joins its parent's run, within the rails of a coding agent."""
    assert parent.state.lease is not None
    spec = replace(spec, plan=parent.spec.plan, parent=parent.spec.id, depth=parent.spec.depth + 1)
    guard = parent.state.lease.terms.guard
    if guard is None or tx.ledger.find([spec.id]):
        return spec
    if spec.runner != "anyone":
        raise InvalidArguments("a coding agent cannot give a task a command or a verify step")
    if spec.agent or spec.model:
        raise InvalidArguments("a coding agent cannot choose a task's agent or model")
    made = TASKS_ADDED.get(tx, guard.run) or 0
    if spec.depth > guard.max_depth or made >= guard.max_tasks:
        raise InvalidArguments(
            f"agents may add {guard.max_tasks} tasks to a run, {guard.max_depth} levels deep; "
            "do this work in the current task, or describe it in the result"
        )
    TASKS_ADDED.put(tx, guard.run, made + 1)
    return spec


def check_may_take(attempt: Record | None) -> None:
    if attempt and attempt.state.lease and attempt.state.lease.terms.guard:
        raise TaskStateError(
            f"you already hold task {attempt.spec.id}, and can take no other; finish that one, "
            "and the run will hand out the rest"
        )
