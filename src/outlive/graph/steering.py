"""What only people do to a task: hold it, release it, skip it."""

from collections.abc import Sequence

from msgspec.structs import replace

from outlive import agents
from outlive.graph import leases
from outlive.graph.completion import Completion, reach, unblock, wake_parents
from outlive.graph.lookup import require
from outlive.model import rules
from outlive.model.errors import TaskStateError
from outlive.model.state import HoldKind, Outcome, Record, State
from outlive.store.session import Tx, event


def hold(tx: Tx, task_id: str, reason: str, actor: str, kind: HoldKind = "person") -> Record:
    record = _unfinished(tx, task_id)
    state = revoke(tx, record, reason, actor)
    if kind == "source" and state.hold_kind == "manual":  # or its file could start it again
        return Record(record.spec, state)
    state = rules.hold(require(tx, task_id).state, kind, reason)
    tx.ledger.save([state])
    tx.log("held", state, actor, {"hold": reason, "hold_kind": kind})
    wake_parents(tx, [state])
    return Record(record.spec, state)


def retry(tx: Tx, task_id: str, actor: str) -> Record:
    record = _unfinished(tx, task_id)
    if record.state.hold is None:
        raise TaskStateError(f"task {record.spec.name} is not held, so there is nothing to retry")
    state = rules.retry(record.state)
    if (record.spec.runner != "anyone" or record.spec.milestone) and state.status == "in_progress":
        state = replace(state, requeued=True)  # a plain claim could never complete it
    tx.ledger.save([state])
    agents.forgive(tx, state.owner)
    tx.log("retried", state, actor)
    record = Record(record.spec, state)
    return require(tx, task_id) if reach(tx, [record]) else record


def skip(tx: Tx, task_id: str, reason: str, actor: str) -> Completion:
    record = _unfinished(tx, task_id)
    state = rules.close(revoke(tx, record, reason, actor), actor, skipped=True)
    tx.ledger.save([state])
    tx.log("skipped", state, actor, {"reason": reason})
    return Completion(Record(record.spec, state).task, tuple(r.task for r in unblock(tx, [state])))


def mark_rejected(tx: Tx, task_id: str, why: str, actor: str) -> None:
    """Record that a completed task's landed work has been reverted."""
    state = replace(require(tx, task_id).state, rejected=True)
    tx.ledger.save([state])
    tx.log("rejected", state, actor, {"reason": why})


def start_afresh(tx: Tx, states: Sequence[State], why: str, actor: str) -> None:
    """Drop the checkpoint, the conversation and the steps of these locked tasks."""
    tx.ledger.drop_progress(states)
    tx.ledger.drop_cognition([state.owner for state in states if state.owner])
    now = tx.now()
    tx.ledger.append([event(now, "afresh", state, actor, {"reason": why}) for state in states])


def revoke(tx: Tx, record: Record, reason: str, actor: str) -> State:
    """End the task's lease, if it has one, at no charge."""
    if record.state.lease is None:
        return record.state
    return leases.end(tx, [(record, Outcome("revoked", reason))], actor)[0][0]


def _unfinished(tx: Tx, task_id: str) -> Record:
    record = require(tx, task_id)
    if record.state.status == "completed":
        raise TaskStateError(f"task {record.spec.name} is already completed")
    return record
