"""The part of a Graph with which people steer it."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from outlive.graph import leases, limits, shape
from outlive.graph.completion import Completion
from outlive.graph.leases import Ticket
from outlive.graph.lookup import check_task, not_found, require
from outlive.graph.reader import Reader
from outlive.model.errors import InvalidArguments, TaskGraphError, TaskNotFound
from outlive.model.limits import parse_limits
from outlive.model.state import Record
from outlive.model.task import Spec, Task, id_for
from outlive.model.values import (
    MAX_REASON,
    check_kind,
    check_name,
    is_id,
    quoted,
    suggest,
)
from outlive.store.contract import Mode
from outlive.store.session import Session, Tx
lazy from outlive.graph import measures, messages, redo, steering

DEFAULT_IDENTITY = "user"
EDITABLE = (
    *("subject", "description", "blocked_by", "priority", "capability", "command", "verify"),
    *("timeout", "retries", "resume", "milestone", "agent", "model", "approve", "uses"),
)


class Controls(Reader):
    def __init__(self, session: Session, ticket: Ticket | None) -> None:
        super().__init__(session)
        self.ticket = ticket  # of the attempt that this view of the graph is for

    def hold(
        self, task_id: str, reason: str = "put on hold", *, by: str = DEFAULT_IDENTITY
    ) -> Task:
        """Park a task, and end its attempt if it has one."""
        reason = check_name(reason, "reason", MAX_REASON)
        return self._steer("write", steering.hold, task_id, reason, check_name(by, "by")).task

    def retry(
        self,
        task_id: str,
        message: str | None = None,
        *,
        fresh: bool = False,
        by: str = DEFAULT_IDENTITY,
    ) -> Task:
        """End a task's hold or wait, with a new budget. With `fresh`, it keeps no progress."""
        check_kind(fresh, "fresh", bool)
        retry = partial(steering.retry, message=_message(message), fresh=fresh)
        return self._steer("write", retry, task_id, check_name(by, "by")).task

    def retry_all(self, *, fresh: bool = False, by: str = DEFAULT_IDENTITY) -> Sequence[str]:
        """Release every task that is held because it failed. Returns their ids."""
        check_kind(fresh, "fresh", bool)
        retry = partial(steering.retry_failed, actor=check_name(by, "by"), fresh=fresh)
        return self._as_person("shape", retry) if self.exists() else []

    def answer(self, task_id: str, text: str, *, by: str = DEFAULT_IDENTITY) -> Task:
        """Answer a task's question, which releases it. An approval takes yes or no."""
        text = messages.check_message(text, "the answer")
        return self._steer("write", messages.answer, task_id, text, check_name(by, "by")).task

    def skip(
        self, task_id: str, reason: str = "skipped", *, by: str = DEFAULT_IDENTITY
    ) -> Completion:
        """Complete a task without doing it, which unblocks its dependents."""
        reason = check_name(reason, "reason", MAX_REASON)
        return self._steer("write", steering.skip, task_id, reason, check_name(by, "by"))

    def edit(self, task_id: str, *, by: str = DEFAULT_IDENTITY, **changes: Any) -> Task:
        """Change the definition of an unfinished task. A change to its work stops its attempt."""
        for name in changes.keys() - set(EDITABLE):
            raise InvalidArguments(f"{quoted(name)} cannot be edited{suggest(name, EDITABLE)}")
        if "blocked_by" in changes:
            changes["blocked_by"] = self._blocker_ids(changes["blocked_by"])
        replace(Spec(id_for(None), "any subject"), **changes).checked()  # arguments come first
        return self._steer("shape", shape.edit, task_id, changes, check_name(by, "by")).task

    def remove(self, task_id: str, *, by: str = DEFAULT_IDENTITY) -> Task:
        """Delete a pending task that nothing waits for."""
        return self._steer("shape", shape.remove, task_id, check_name(by, "by")).task

    def redo(
        self,
        task_id: str,
        message: str | None = None,
        *,
        downstream: bool = False,
        by: str = DEFAULT_IDENTITY,
    ) -> Sequence[Task]:
        """Do a completed task again, as a new task under its key. Returns all the new tasks."""
        check_kind(downstream, "downstream", bool)
        text, actor = _message(message), check_name(by, "by")

        def again(tx: Tx, task: str) -> dict[str, Record]:
            old = require(tx, task)
            made = redo.redo(tx, [old.spec.id], actor, downstream=downstream, message=text)
            measures.mark_down(tx, old, actor, "redone")
            return made

        return [record.task for record in self._steer("shape", again, task_id).values()]

    def measure(
        self,
        task_id: str,
        quality: float | None = None,
        cost: float | None = None,
        *,
        by: str = DEFAULT_IDENTITY,
    ) -> None:
        """Say how good a task's result is, from 0 to 1, and what it cost in dollars."""
        actor = check_name(by, "by")
        measures.check(quality, cost)
        self._check_exists(task_id)

        def measure(tx: Tx) -> None:
            caller = self._attempt(tx)
            measures.measure(tx, require(tx, task_id), actor, quality, cost, caller=caller)

        self.session.run("write", measure)

    def set_limits(self, table: Mapping[str, Any]) -> None:
        """Define limits for tasks to use, as in `{"gpu": 2, "api": "20/s"}`."""
        parsed = parse_limits(table)

        def define(tx: Tx) -> None:
            self.check_person(tx)
            limits.define(tx, parsed)

        self.session.run("shape", define)

    def check(self, *, repair: bool = False) -> Sequence[str]:
        """What is damaged in the store. With `repair`, what was done about it."""
        check_kind(repair, "repair", bool)
        if self.session.in_transaction:
            raise InvalidArguments("a check reads only what is committed; end the transaction")
        return self.session.store.check(self.session.adopt, repair=repair)

    def check_person(self, tx: Tx) -> None:
        """Refuse what only people may do, if this is a coding agent's view of the graph."""
        attempt = self._attempt(tx)
        if attempt and attempt.state.lease and attempt.state.lease.terms.guard:
            raise InvalidArguments("only a person may do this; say what is needed in your result")

    def _attempt(self, tx: Tx) -> Record | None:
        return leases.require_held(tx, self.ticket) if self.ticket else None

    def _blocker_ids(self, blockers: Any) -> Any:
        """With ids in place of keys. Anything else is left for `Spec.checked` to refuse."""
        if not isinstance(blockers, list | tuple) or all(map(_is_no_key, blockers)):
            return blockers

        def ids(tx: Tx) -> list[object]:
            return [b if _is_no_key(b) else require(tx, check_task(b)).spec.id for b in blockers]

        try:
            return self.session.run("read", ids)
        except TaskNotFound as error:
            raise TaskGraphError(f"a blocker is missing: {error}") from None

    def _check_exists(self, task_id: str) -> None:
        """A refusal must not create a workspace."""
        check_task(task_id)
        if not self.exists():
            raise not_found(task_id)

    def _steer[T](self, mode: Mode, op: Callable[..., T], task_id: str, *args: object) -> T:
        self._check_exists(task_id)
        return self._as_person(mode, lambda tx: op(tx, task_id, *args))

    def _as_person[T](self, mode: Mode, op: Callable[[Tx], T]) -> T:
        def steer(tx: Tx) -> T:
            self.check_person(tx)
            leases.requeue(tx)  # so that a task is as `show` says it is
            return op(tx)

        return self.session.run(mode, steer)


def _is_no_key(value: object) -> bool:
    return not isinstance(value, str) or bool(is_id(value))


def _message(text: str | None) -> str | None:
    return None if text is None else messages.check_message(text)
