"""What follows from a completed task: its dependents wait for one blocker fewer."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from outlive.model import rules
from outlive.model.state import Record, State
from outlive.model.task import Task
from outlive.store.session import Tx


class Completion(Struct, frozen=True):
    task: Task
    unblocked: tuple[Task, ...] = ()


def unblock(tx: Tx, completed: Sequence[State]) -> list[Record]:
    """Count these off their dependents, and return the tasks that now wait for nothing.

    The count lives on the dependent's own row, so two blockers that finish together meet at its
    lock and exactly one of them sees zero. Milestones complete on the way.
    """
    ledger, unblocked = tx.ledger, wake_parents(tx, completed)
    blockers = [state.seq for state in completed if state.awaited]
    while blockers:
        states = [replace(s, waiting=s.waiting - n) for s, n in ledger.waiting_for(blockers)]
        ledger.save(states)
        free = [s.seq for s in states if not s.waiting and (s.status == "pending" or s.requeued)]
        records = ledger.records(free) if free else []
        unblocked += [record for record in records if not record.spec.milestone]
        _ask_approval(tx, records)
        blockers = [state.seq for state in _close_milestones(tx, records) if state.awaited]
    return unblocked


def wake_parents(tx: Tx, children: Sequence[State]) -> list[Record]:
    """Tell their parents of tasks that completed, went or were held. Returns those that it woke.

    A child that only waits for an answer is still under way.
    """
    callers = [s.caller for s in children if s.caller and s.hold_kind != "question"]
    if not callers:
        return []
    ledger, counts = tx.ledger, Counter(callers)
    waiting = ledger.states(counts)
    parents = [rules.settle(state, counts[state.seq]) for state in waiting]
    ledger.save(parents)
    woken = [
        state.seq
        for was, state in zip(waiting, parents, strict=True)
        if was.wakes_at != state.wakes_at and state.stage == "requeued"
    ]
    return ledger.records(woken) if woken else []


def reach(tx: Tx, records: Sequence[Record]) -> bool:
    """Of these tasks, complete the milestones and hold the approvals that wait for nothing."""
    reached = _close_milestones(tx, records)
    unblock(tx, reached)
    return bool(_ask_approval(tx, records) or reached)


def _ask_approval(tx: Tx, records: Sequence[Record]) -> list[State]:
    asking = [
        rules.hold(record.state, "question", "it needs your approval")
        for record in records
        if record.spec.approve and record.state.stage in ("ready", "requeued")
    ]
    for state in asking:
        tx.ledger.save([state])
        tx.log("held", state, rules.ENGINE, {"hold": state.hold, "hold_kind": state.hold_kind})
    return asking


def _close_milestones(tx: Tx, records: Sequence[Record]) -> list[State]:
    reached = [
        rules.close(record.state, rules.ENGINE)
        for record in records
        if record.spec.milestone and record.state.stage in ("ready", "requeued")
    ]
    if reached:
        tx.ledger.save(reached)
    for state in reached:
        tx.log("completed", state, rules.ENGINE, {"milestone": True})
    return reached
