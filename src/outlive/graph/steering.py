"""What only people do to a task: hold it, release it, skip it."""

from collections.abc import Sequence

from msgspec.structs import replace

from outlive import agents
from outlive.graph import leases, messages
from outlive.graph.completion import Completion, reach, unblock, wake_parents
from outlive.graph.lookup import require
from outlive.model import rules
from outlive.model.errors import TaskStateError
from outlive.model.state import HoldCause, HoldKind, Outcome, Record, State
from outlive.store.records.coding import lift_pauses
from outlive.store.session import Tx, event

_WITH_PARENT = "it was held with its parent"


def hold(
    tx: Tx,
    task: str,
    reason: str,
    actor: str,
    kind: HoldKind = "person",
    cause: HoldCause | None = None,
) -> Record:
    record = _unfinished(tx, task)
    state = revoke(tx, record, reason, actor, "held")
    if kind == "source" and state.hold_kind == "manual":  # or its file could start it again
        return Record(record.spec, state)
    _hold(tx, tx.ledger.states([state.seq]), kind, reason, actor, cause)
    _hold_children(tx, [record], _WITH_PARENT, actor)
    if kind == "person":
        _hold_too(tx, _unfinished_items(tx, record), reason, actor)
    return require(tx, record.spec.id)


def retry(
    tx: Tx, task: str, actor: str, *, message: str | None = None, fresh: bool = False
) -> Record:
    record = _unfinished(tx, task)
    spec, state = record.spec, record.state
    if rules.released_by(record) == "answer":
        raise TaskStateError(f"task {spec.name} is held: {state.hold}. Use `outlive answer`")
    chosen = [r for r in _unfinished_items(tx, record) if r.state.hold_kind in ("failed", "person")]
    if state.hold is not None or state.requeued:
        chosen.append(record)
    if not chosen:
        raise TaskStateError(f"task {spec.name} is not held, so there is nothing to retry")
    if message is not None:
        told = messages.add(tx, [each.state for each in chosen], message, actor)
        chosen = [Record(each.spec, state) for each, state in zip(chosen, told, strict=True)]
    release(tx, chosen, actor, fresh=fresh)
    return require(tx, spec.id)


def retry_failed(tx: Tx, actor: str, *, fresh: bool = False) -> list[str]:
    """Release every task that is held as `failed`. Returns their ids."""
    seqs = [r.state.seq for r in tx.ledger.page(["held"]) if r.state.hold_kind == "failed"]
    failed = [record for record in tx.ledger.records(seqs) if record.state.hold_kind == "failed"]
    release(tx, failed, actor, fresh=fresh)
    return [record.spec.id for record in failed]


def release(tx: Tx, records: Sequence[Record], actor: str, *, fresh: bool = False) -> None:
    """End the holds and waits of locked tasks, with fresh budgets, in a fixed number of steps."""
    if not records:
        return
    released = [Record(record.spec, rules.retry(record)) for record in records]
    states, now = [record.state for record in released], tx.now()
    if fresh:
        states = [replace(state, fresh=state.fresh + 1) for state in states]
        start_afresh(tx, states, "it was retried afresh", actor)
    tx.ledger.save(states)
    tx.ledger.append([event(now, "retried", state, actor) for state in states])
    agents.forgive(tx, {state.owner for state in states if state.owner})
    lasts = [state.last for state in states if state.last and state.last.kind == "deferred"]
    for profile in {last.profile for last in lasts if last.profile}:
        lift_pauses(tx, profile)
    reach(tx, released)
    if fresh:
        _hold_children(tx, released, "its parent started afresh, with new children", actor)
        return
    children = _unfinished_children(tx, released)
    release(tx, [child for child in children if child.state.hold == _WITH_PARENT], actor)


def skip(tx: Tx, task: str, reason: str, actor: str) -> Completion:
    record = _unfinished(tx, task)
    stopped = _stop(tx, [record, *_unfinished_items(tx, record)], reason, actor, "skipped")
    states, now = [rules.close(state, actor, skipped=True) for state in stopped], tx.now()
    tx.ledger.save(states)
    tx.ledger.append([event(now, "skipped", state, actor, {"reason": reason}) for state in states])
    _hold_children(tx, [record], "its parent was skipped", actor)
    unblocked = tuple(each.task for each in unblock(tx, states))
    return Completion(require(tx, record.spec.id).task, unblocked)


def mark_rejected(tx: Tx, task_id: str, why: str, actor: str) -> None:
    """Record that a completed task's landed work has been reverted."""
    state = replace(require(tx, task_id).state, rejected=True)
    tx.ledger.save([state])
    tx.log("rejected", state, actor, {"reason": why})


def start_afresh(tx: Tx, states: Sequence[State], why: str, actor: str) -> None:
    """Drop the checkpoint, the conversation and the steps of these locked tasks."""
    tx.ledger.drop_progress(states)
    tx.ledger.agents.drop_parts([state.owner for state in states if state.owner])
    now = tx.now()
    tx.ledger.append([event(now, "afresh", state, actor, {"reason": why}) for state in states])


def revoke(tx: Tx, record: Record, reason: str, actor: str, action: str = "stopped") -> State:
    """End the task's lease, if it has one, at no charge. `action` is what the actor did to it."""
    if record.state.lease is None:
        return record.state
    outcome = Outcome("revoked", reason, facts={"action": action, "by": actor})
    return leases.end(tx, [(record, outcome)], actor)[0][0]


def _hold(
    tx: Tx,
    states: Sequence[State],
    kind: HoldKind,
    reason: str,
    actor: str,
    cause: HoldCause | None = None,
) -> None:
    held, now = [rules.hold(state, kind, reason, cause) for state in states], tx.now()
    tx.ledger.save(held)
    facts = {"hold": reason, "hold_kind": kind}
    tx.ledger.append([event(now, "held", state, actor, facts) for state in held])
    wake_parents(tx, held)


def _stop(tx: Tx, records: Sequence[Record], reason: str, actor: str, action: str) -> list[State]:
    """End their leases, and return their states as that leaves them."""
    for record in records:
        revoke(tx, record, reason, actor, action)
    return tx.ledger.states(record.state.seq for record in records) if records else []


def _hold_too(tx: Tx, records: Sequence[Record], reason: str, actor: str) -> None:
    """Hold tasks along with another. One that has a reason of its own to be held keeps it."""
    states = _stop(tx, records, reason, actor, "held")
    _hold(tx, [state for state in states if state.hold is None], "person", reason, actor)


def _hold_children(tx: Tx, parents: Sequence[Record], reason: str, actor: str) -> None:
    while parents := _unfinished_children(tx, parents):
        _hold_too(tx, parents, reason, actor)
        reason = _WITH_PARENT


def _unfinished_items(tx: Tx, record: Record) -> list[Record]:
    """Of a sweep, whose key names them all."""
    found = tx.ledger.find(record.spec.blocked_by) if record.spec.is_sweep else {}
    items = (each for each in found.values() if each.spec.sweep == record.spec.sweep)
    return [item for item in items if item.state.status != "completed"]


def _unfinished_children(tx: Tx, parents: Sequence[Record]) -> list[Record]:
    """Of Python functions. What a command or an agent adds is work in its own right."""
    ids = [parent.spec.id for parent in parents if parent.spec.function]
    return [r for r in tx.ledger.children(ids) if r.state.status != "completed"] if ids else []


def _unfinished(tx: Tx, task: str) -> Record:
    record = require(tx, task)
    if record.state.status == "completed":
        raise TaskStateError(f"task {record.spec.name} is already completed")
    return record
