"""Streaming the results of completed tasks."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct, json

from outlive.graph import lookup
from outlive.model.errors import TaskNotFound
from outlive.model.values import check_name, quoted
from outlive.store import results as queries
from outlive.store.results import Completed, Selection
from outlive.store.session import Tx
lazy from outlive.graph.handle import Graph


class Result(Struct, frozen=True, omit_defaults=True):
    key: str  # or its id, if it has no key
    item: str | None
    result: Any
    skipped: bool = False


class Results(Iterator[Result]):
    """In creation order. Each page is a read of its own, so a slow reader holds nothing open."""

    def __init__(self, graph: Graph, key: str | None = None, plan: str | None = None) -> None:
        key = None if key is None else check_name(key, "the task")
        plan = None if plan is None else check_name(plan, "plan")
        self._run = graph.session.run
        own = graph.ticket.task_id if graph.ticket else None
        self._chosen = self._run("read", _select, key, plan, own)
        self._results = self._stream()

    def __next__(self) -> Result:
        return next(self._results)

    def unfinished(self) -> int:
        """How many of the tasks that were asked for are not completed yet."""
        return self._run("read", lambda tx: queries.count_unfinished(tx.ledger.db, self._chosen))

    def _stream(self) -> Iterator[Result]:
        rest = self._chosen
        while page := self._run("read", _page, rest):
            rest = rest._replace(first=page[-1].seq + 1)
            for task in page:
                if task.label.is_sweep:
                    continue
                if (doc := task.result or self._run("read", _long_result, task)) is not None:
                    name = task.label.key or task.label.id
                    yield Result(name, task.label.item, json.decode(doc), task.skipped)
            page.clear()  # or two would be in memory at once


def _select(tx: Tx, key: str | None, plan: str | None, own_task: str | None) -> Selection:
    if plan is not None and not tx.ledger.page(plan=plan, limit=1):
        raise TaskNotFound(f"there is no plan {quoted(plan)}; `outlive list` shows the keys")
    if key is None:
        return Selection(1, tx.ledger.last_seq(), plan)
    # A collector means the sweep of its own plan, though other plans have one of that name.
    near = plan or (own_task and lookup.require(tx, own_task).spec.plan)
    task_id = (near and tx.ledger.id_of_key(f"{near}/{key}")) or lookup.resolve(tx, key)
    if plan is not None and not queries.is_in_plan(tx.ledger.db, task_id, plan):
        raise TaskNotFound(f"the plan {quoted(plan)} has no task {quoted(key)}")
    return queries.task_or_items(tx.ledger.db, task_id)


def _page(tx: Tx, chosen: Selection) -> list[Completed]:
    return queries.completed(tx.ledger.db, chosen)


def _long_result(tx: Tx, task: Completed) -> str | None:
    """None if the task has just been pruned."""
    return tx.ledger.payloads("result", [task.seq]).get(task.seq)
