"""The part of a Graph that only reads."""

import builtins
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from outlive.graph import lookup, views
from outlive.graph.lookup import check_task
from outlive.graph.views import BlockerResult, Detail, Entry, TaskView
from outlive.model.events import AttemptRecord, Event, attempts_in
from outlive.model.state import PHASES, Phase
from outlive.model.task import STATUSES, Status, Task
from outlive.model.values import (
    check_choice,
    check_cursor,
    check_integer,
    check_kind,
    check_name,
)
from outlive.store.session import Session, Tx


class Reader:
    def __init__(self, session: Session) -> None:
        self.session = session

    def exists(self) -> bool:
        """False until something has been written to this workspace."""
        return self.session.store.exists()

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Reads inside this block see one moment of the graph, and delay no other process."""
        with self.session.transaction("read"):
            yield

    def get(self, task_id: str) -> Task:
        return self.session.run("read", lookup.require, check_task(task_id)).task

    def list(
        self, status: Status | None = None, *, phase: Phase | None = None
    ) -> builtins.list[Task]:
        """Tasks, in creation order."""
        return [entry.record.task for entry in self.entries(status, phase=phase)]

    def resolve(self, reference: str) -> str:
        """The id of the task meant by an id, a key, or a unique start of an id."""
        return self.session.run("read", lookup.resolve, check_task(reference))

    def show(self, task_id: str) -> Detail:
        """A task with its phase, checkpoint, result and the rest of its ledger record."""
        return self.session.run("read", views.detail, check_task(task_id))

    def counts(self, plan: str | None = None) -> dict[Phase, int]:
        return self.session.run("read", views.counts, _plan(plan))

    def entry(self, task_id: str) -> Entry:
        return self.session.run("read", views.entry, check_task(task_id))

    def views(self, task_ids: Iterable[str]) -> builtins.list[TaskView]:
        """These tasks with their phases, in the order given, in one read."""
        check_kind(task_ids, "task_ids", Iterable)
        ids = [check_task(task_id) for task_id in task_ids]

        def read(tx: Tx) -> list[Entry]:
            found = tx.ledger.find(ids)
            return views.entries(tx, (found.get(i) or lookup.require(tx, i) for i in ids))

        return [entry.view for entry in self.session.run("read", read)]

    def entries(
        self,
        status: Status | None = None,
        *,
        phase: Phase | None = None,
        plan: str | None = None,
        after: int = 0,
        limit: int | None = None,
    ) -> builtins.list[Entry]:
        """Records with their phases, in creation order. `after` is the `seq` of the last one."""
        if status is not None:
            check_choice(status, "status", STATUSES)
        if phase is not None:
            check_choice(phase, "phase", PHASES)
        plan, after, limit = _plan(plan), check_cursor(after, "after"), _limit(limit)
        return self.session.run("read", views.select, status, phase, plan, after, limit)

    def ready(self, limit: int | None = None) -> builtins.list[Entry]:
        """Ready tasks, in the order that they would be taken."""
        limit = _limit(limit)
        records = self.session.run("read", lambda tx: tx.ledger.ready(limit))
        return [Entry(record, "ready") for record in records]

    def blocker_results(self, task_id: str) -> builtins.list[BlockerResult]:
        task_id = check_task(task_id)
        return self.session.run(
            "read", lambda tx: views.blocker_results(tx, lookup.require(tx, task_id))
        )

    def events(self, after: int = 0, limit: int | None = None) -> builtins.list[Event]:
        """The history that follows the event numbered `after`. A follower misses none."""
        after, limit = check_cursor(after, "after"), _limit(limit)
        return self.session.run("read", lambda tx: tx.ledger.events(after, limit))

    def history(self, task_id: str, *, checkpoints: bool = True) -> builtins.list[Event]:
        """One task's events."""
        task_id = check_task(task_id)

        def read(tx: Tx) -> list[Event]:
            return tx.ledger.history(lookup.require(tx, task_id).state, checkpoints=checkpoints)

        return self.session.run("read", read)

    def attempts(self, task_id: str) -> builtins.list[AttemptRecord]:
        return attempts_in(self.history(task_id, checkpoints=False))


def _plan(plan: str | None) -> str | None:
    return None if plan is None else check_name(plan, "plan")


def _limit(limit: int | None) -> int | None:
    return None if limit is None else check_integer(limit, "limit", 1)
