"""Taking in what was done to task files from outside."""

from msgspec.structs import replace

from outlive.graph.completion import unblock
from outlive.graph.lookup import require
from outlive.graph.shape import Draft, reshape
from outlive.model import rules
from outlive.model.state import Record
from outlive.model.task import STATUSES, Spec, Task
from outlive.store.contract import BadTasks
from outlive.store.session import Tx
lazy from outlive.graph.steering import revoke

OUTSIDE = "outside edit"


def adopt(tx: Tx, edited: list[Task], deleted: list[str]) -> None:
    old = tx.ledger.find([*deleted, *(task.id for task in edited)])
    backward = {
        task.id: f"its status went back from {old[task.id].state.status} to {task.status}"
        for task in edited
        if task.id in old
        and STATUSES.index(task.status) < STATUSES.index(old[task.id].state.status)
    }
    if backward:
        raise BadTasks("a status never moves backward", backward)

    for task_id in deleted:
        revoke(tx, old[task_id], "its file was deleted", OUTSIDE)
    # A milestone that its file has just completed must not also be reached by the new shape.
    for task in edited:
        if task.id in old:
            _adopt_status(tx, task, old[task.id].task)
    drafts = [_draft(task, old.get(task.id)) for task in edited]
    reshape(tx, drafts, OUTSIDE, removed=[old[task_id] for task_id in deleted])


def _draft(task: Task, old: Record | None) -> Draft:
    spec = replace(
        old.spec if old else Spec(task.id, task.subject),
        subject=task.subject,
        description=task.description,
        blocked_by=task.blocked_by,
    )
    return Draft(spec, task.status, task.owner)


def _adopt_status(tx: Tx, task: Task, was: Task) -> None:
    record = require(tx, task.id)
    state = held = record.state
    if task.owner is not None and (task.status, task.owner) != (was.status, was.owner):
        state = revoke(tx, record, "its file named another status or owner", OUTSIDE)
        if task.status == "completed":
            state = rules.close(state, task.owner, skipped=state.skipped)
        else:
            state = replace(
                state, hold=held.hold, hold_kind=held.hold_kind, hold_cause=held.hold_cause
            )
            state = rules.claim(state, task.owner, None)
        tx.ledger.save([state])
    tx.log("adopted", state, OUTSIDE, {"was": was, "status": task.status, "owner": task.owner})
    if state.status == "completed" and record.state.status != "completed":
        unblock(tx, [state])
