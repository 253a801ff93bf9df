"""What attempts cost.

It is stored as soon as it is known, and shown in the attempt's ending. An attempt that died with
its supervisor has nobody to write that, so its successor shows its cost for it.
"""

from outlive.attempt import Attempt
from outlive.model.events import attempts_in
from outlive.model.state import Record
from outlive.store.records.coding import SPENT, Usage
from outlive.store.session import Tx


def record(tx: Tx, task_id: str, usage: Usage) -> None:
    SPENT.put(tx, task_id, _spent(tx, task_id) + usage)


def show(attempt: Attempt, usage: Usage) -> None:
    total = Usage.shown_in([attempt.facts]) + usage
    facts = {"tokens": total.tokens, "cost": total.cost}
    attempt.facts |= {name: amount for name, amount in facts.items() if amount}


def unshown(tx: Tx, task: Record) -> Usage:
    spent = _spent(tx, task.spec.id)
    if spent == Usage():
        return spent
    past = attempts_in(tx.ledger.history(task.state, checkpoints=False))
    shown = Usage.shown_in(attempt.facts for attempt in past)
    return Usage(max(0, spent.tokens - shown.tokens), max(0.0, round(spent.cost - shown.cost, 8)))


def _spent(tx: Tx, task_id: str) -> Usage:
    return SPENT.get(tx, task_id) or Usage()
