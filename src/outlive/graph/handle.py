"""Graph: it checks the arguments, opens a transaction, and calls one operation."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

from msgspec.structs import replace

from outlive.agents import Agents
from outlive.graph import (
    claims,
    dispatch,
    leases,
    limits,
    measures,
    messages,
    redo,
    shape,
    steering,
)
from outlive.graph.adoption import adopt
from outlive.graph.completion import Completion
from outlive.graph.lease import Lease
from outlive.graph.leases import Ticket
from outlive.graph.lookup import check_task, not_found, require
from outlive.graph.reader import Reader
from outlive.model.errors import InvalidArguments, OutliveError, TaskGraphError, TaskNotFound
from outlive.model.limits import parse_limits
from outlive.model.policy import DEFAULT_POLICY, RestartPolicy
from outlive.model.state import DEFAULT_TTL, Record, Terms, Want
from outlive.model.task import Spec, Task, id_for
from outlive.model.values import (
    MAX_REASON,
    check_function,
    check_integer,
    check_kind,
    check_name,
    check_names,
    check_seconds,
    is_id,
    quoted,
    suggest,
    to_json,
)
from outlive.store import open_store
from outlive.store.contract import Mode
from outlive.store.holders import Holders
from outlive.store.session import Clock, Session, Tx
from outlive.store.workspace import Workspace

if TYPE_CHECKING:
    from outlive.graph.results import Results

T = TypeVar("T")

DEFAULT_IDENTITY = "user"
EDITABLE = (
    *("subject", "description", "blocked_by", "priority", "capability", "command", "verify"),
    *("timeout", "retries", "resume", "milestone", "agent", "model", "approve", "uses"),
)


def open_graph(
    path: str | os.PathLike[str] = ".",
    store: str | None = None,
    clock: Clock | None = None,
    policy: RestartPolicy = DEFAULT_POLICY,
) -> "Graph":
    """Open the graph of the workspace at `path`. Nothing is created until the first write."""
    check_kind(policy, "policy", RestartPolicy)
    if clock is not None:
        check_function(clock, "clock")
    workspace = Workspace(path)
    session = Session(open_store(workspace, store), Holders(workspace), clock, adopt)
    return Graph(session, workspace, policy)


class Graph(Reader):
    """A workspace's tasks. Threads may share one."""

    def __init__(
        self,
        session: Session,
        workspace: Workspace,
        policy: RestartPolicy,
        ticket: Ticket | None = None,
    ) -> None:
        super().__init__(session)
        self.workspace = workspace
        self.policy = policy
        self.agents = Agents(session)
        self.ticket = ticket
        self.picker: measures.Picker | None = None  # with one, `work` takes part in trials

    @property
    def own_claim(self) -> Ticket | None:
        return self.ticket

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Leases and claims stay as they are."""
        holders = self.session.holders
        if holders.mine:
            with suppress(OutliveError):
                if holders.mine not in self.session.run("read", _holders_in_use):
                    holders.leave()
        self.session.store.close()

    def under(self, claim: str) -> "Graph":
        """This graph as an attempt sees it: once its lease has ended, every write is refused."""
        return Graph(self.session.patient(), self.workspace, self.policy, Ticket.parse(claim))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Any calls, one commit. Other writers wait, so keep it short."""
        with self.session.transaction("shape"):
            yield

    # Shape

    def create(
        self,
        subject: str,
        description: str = "",
        *,
        blocked_by: Sequence[str] = (),
        key: str | None = None,
        priority: int = 0,
        capability: str | None = None,
        command: str | None = None,
        verify: str | None = None,
        timeout: float | None = None,
        retries: int | None = None,
        resume: Literal["auto", "manual"] = "auto",
        milestone: bool = False,
        agent: str | None = None,
        model: str | None = None,
        approve: bool = False,
        uses: Sequence[str] = (),
        by: str = DEFAULT_IDENTITY,
    ) -> Task:
        """Add a task. Creating the same task under the same `key` again returns the first."""
        spec = Spec(
            id_for(key),
            subject,
            description,
            self._blocker_ids(blocked_by),
            key,
            priority,
            capability,
            command,
            verify,
            timeout,
            retries,
            resume,
            milestone,
            agent=agent,
            model=model,
            approve=approve,
            uses=check_names(uses, "uses"),
        ).checked()
        actor = check_name(by, "by")
        if spec.blocked_by and not self.exists():  # a refusal must not create a workspace
            raise shape.missing_blocker(spec, spec.blocked_by[0])
        if spec.uses and not self.exists():
            self.session.run("read", limits.check_defined, [spec])

        def create(tx: Tx) -> Record:
            parent = self._attempt(tx)
            return shape.create(tx, claims.as_child(tx, spec, parent) if parent else spec, actor)

        return self.session.run("shape", create).task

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

    def results(self, key: str | None = None, *, plan: str | None = None) -> "Results":
        """Each completed task's `key`, `item` and `result`, streamed. A sweep gives its items'."""
        from outlive.graph.results import Results

        return Results(self, key, plan)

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

    # Plain claims

    def claim(self, task_id: str, owner: str, *, tied: bool = False) -> Task:
        """Take a ready task for good. A `tied` claim is orphaned when this process ends."""
        task_id = check_task(task_id)
        return self._take(task_id, lambda tx: claims.claimable(tx, task_id), owner, tied)

    def resume(self, task_id: str, owner: str, *, force: bool = False, tied: bool = False) -> Task:
        """Take over an orphaned or requeued task, or with `force` any plain claim."""
        task_id = check_task(task_id)
        check_name(owner, "owner")
        check_kind(force, "force", bool)
        self.requeue()
        return self._take(
            task_id, lambda tx: claims.resumable(tx, task_id, force=force), owner, tied
        )

    def claim_next(self, owner: str, *, capabilities: Sequence[str] | None = None) -> Task | None:
        """Take the first ready or requeued task, under a plain claim."""
        owner = check_name(owner, "owner")
        want = replace(_want(capabilities), accepts=lambda lane: not lane.uses)
        taken = self._next(want, lambda tx, record: claims.take(tx, record, owner, None))
        return taken.task if taken else None

    def complete(self, task_id: str, owner: str, result: Any = None) -> Completion:
        owner = check_name(owner, "owner")
        doc = None if result is None else to_json(result, "the result")
        self._check_exists(task_id)
        return self.session.run(
            "write", lambda tx: claims.complete(tx, self._as_holder(tx, task_id, owner), doc)
        )

    def save_checkpoint(self, task_id: str, owner: str, state: Any) -> None:
        owner, doc = check_name(owner, "owner"), to_json(state, "the checkpoint")
        self._check_exists(task_id)
        leases.sync_attempt_files()

        def save(tx: Tx) -> None:
            record = self._as_holder(tx, task_id, owner)
            leases.save_checkpoint(tx, record.state, doc)
            # No process renews an untied lease, so a sign of progress does.
            if record.state.lease and record.state.lease.terms.holder is None:
                leases.renew(tx, [record])

        if self.ticket is not None and self.ticket.task_id == task_id:
            self.session.run("lease", save)
        else:  # a name rests on the task's file, so it is read if it can be
            self.session.run_despite_damage(save)

    def ask(self, task_id: str, owner: str, question: str) -> str | None:
        """The answer to a holder's question. If there is none yet, the task is held for one."""
        owner = check_name(owner, "owner")
        self._check_exists(task_id)
        return self.session.run(
            "write", lambda tx: messages.ask(tx, self._as_holder(tx, task_id, owner), question)
        )

    # Leases

    def acquire(
        self,
        owner: str,
        ttl: float = DEFAULT_TTL,
        *,
        task_id: str | None = None,
        capabilities: Sequence[str] | None = None,
        tied: bool = True,
    ) -> Lease | None:
        """Lease the next ready or requeued task, or the ready one named. None if there is none.

        A `tied` lease is recovered as soon as this process ends. Any other, when it lapses.
        """
        owner, ttl = check_name(owner, "owner"), check_seconds(ttl, "ttl")

        def grant(tx: Tx, record: Record) -> Lease:
            return self.grant(tx, record, owner, self.terms(tx, ttl, tied=tied))

        if task_id is None:
            return self._next(_want(capabilities), grant)
        self._check_exists(task_id)

        def named(tx: Tx) -> Lease:
            claims.check_may_take(self._attempt(tx))
            return grant(tx, claims.claimable(tx, task_id))

        return self.session.run("write", named)

    def lease(self, claim: str) -> Lease:
        """The lease that a claim stands for, such as an attempt's `OUTLIVE_CLAIM`."""
        parsed = Ticket.parse(claim)
        self._check_exists(parsed.task_id)

        def find(tx: Tx) -> Lease:
            record = leases.require_held(tx, parsed)
            seq = record.state.seq
            return Lease(self.session, record, tx.ledger.payloads("checkpoint", [seq]).get(seq))

        return self.session.run("lease", find)

    def requeue(self) -> Sequence[str]:
        """Requeue or hold every task whose lease is overdue. Returns the requeued ids."""
        if not self.exists():
            return []
        return [s.id for s in self.session.run("write", leases.requeue) if s.hold is None]

    def work(
        self,
        handler: Callable[[Lease], Any],
        batch: int = 1,
        *,
        owner: str | None = None,
        ttl: float = DEFAULT_TTL,
        capabilities: Sequence[str] | None = None,
        stop: threading.Event | None = None,
    ) -> int:
        """Call `handler(lease)` on every task, until nothing more can run or `stop` is set.

        What it returns is the task's result, and an exception is a failure. Leases are renewed in
        the background. A crash may repeat up to `batch` tasks. Returns how many it completed.
        """
        from outlive.graph.worker import Worker, check_handler

        check_handler(handler)
        if stop is not None:
            check_function(getattr(stop, "is_set", None), "stop.is_set")
        batch, ttl = check_integer(batch, "batch", 1), check_seconds(ttl, "ttl")
        owner = check_name(f"worker-{os.getpid()}" if owner is None else owner, "owner")
        want = _want(capabilities)
        if self.session.in_transaction:
            raise InvalidArguments("work commits each lease before it runs; end the transaction")
        if not self.exists():
            return 0

        def enrol(tx: Tx) -> Terms:
            claims.check_may_take(self._attempt(tx))
            return self.terms(tx, ttl)

        terms = self.session.run("write", enrol)
        return Worker(self.session, owner, terms, want, batch, stop, self.picker).run(handler)

    # For people only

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

    def check(self, *, repair: bool = False) -> Sequence[str]:
        """What is damaged in the store. With `repair`, what was done about it."""
        check_kind(repair, "repair", bool)
        if self.session.in_transaction:
            raise InvalidArguments("a check reads only what is committed; end the transaction")
        return self.session.store.check(self.session.adopt, repair=repair)

    # For the layers above, inside a transaction of their own

    def terms(self, tx: Tx, ttl: float, *, tied: bool = True) -> Terms:
        return Terms(ttl, self.policy, self._enrol(tx) if tied else None, os.uname().nodename)

    def grant(self, tx: Tx, record: Record, owner: str, terms: Terms) -> Lease:
        return Lease(self.session, *leases.grant(tx, [record], owner, terms)[0])

    def check_person(self, tx: Tx) -> None:
        """Refuse what only people may do, if this is a coding agent's view of the graph."""
        attempt = self._attempt(tx)
        if attempt and attempt.state.lease and attempt.state.lease.terms.guard:
            raise InvalidArguments("only a person may do this; say what is needed in your result")

    def _enrol(self, tx: Tx) -> str:
        holders = self.session.holders
        if holders.mine is None:
            holders.enrol()
            # Listed first: a holder that is already dead can take nothing more.
            dead = holders.dead()
            in_use = _holders_in_use(tx)
            # After the commit: a rollback would bring back leases that name them.
            tx.after_commit.append(lambda: holders.forget(dead, in_use))
        return holders.enrol()

    def _attempt(self, tx: Tx) -> Record | None:
        return leases.require_held(tx, self.ticket) if self.ticket else None

    def _as_holder(self, tx: Tx, task_id: str, owner: str) -> Record:
        if not is_id(task_id):
            task_id = require(tx, task_id).spec.id
        if self.ticket and self.ticket.task_id != task_id:
            claims.check_may_take(self._attempt(tx))
        return claims.as_holder(tx, task_id, owner, self.ticket)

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

    def _take(self, task_id: str, find: Callable[[Tx], Record], owner: str, tied: bool) -> Task:
        owner = check_name(owner, "owner")
        self._check_exists(task_id)

        def take(tx: Tx) -> Record:
            claims.check_may_take(self._attempt(tx))
            return claims.take(tx, find(tx), owner, self._enrol(tx) if tied else None)

        return self.session.run("write", take).task

    def _next(self, want: Want, take: Callable[[Tx, Record], T]) -> T | None:
        def first(tx: Tx) -> T | None:
            claims.check_may_take(self._attempt(tx))
            leases.requeue(tx)
            records = dispatch.choose(tx, want, 1)
            return take(tx, records[0]) if records else None

        return self.session.run("write", first) if self.exists() else None

    def _steer(self, mode: Mode, op: Callable[..., T], task_id: str, *args: object) -> T:
        self._check_exists(task_id)
        return self._as_person(mode, lambda tx: op(tx, task_id, *args))

    def _as_person(self, mode: Mode, op: Callable[[Tx], T]) -> T:
        def steer(tx: Tx) -> T:
            self.check_person(tx)
            leases.requeue(tx)  # so that a task is as `show` says it is
            return op(tx)

        return self.session.run(mode, steer)


def _is_no_key(value: object) -> bool:
    return not isinstance(value, str) or bool(is_id(value))


def _message(text: str | None) -> str | None:
    return None if text is None else messages.check_message(text)


def _want(capabilities: Sequence[str] | None) -> Want:
    able = None if capabilities is None else check_names(capabilities, "capabilities")
    return Want((("anyone", able),))


def _holders_in_use(tx: Tx) -> set[str]:
    stages = ("leased", "claimed", "held")
    return {name for stage in stages for name, _ in tx.ledger.holders(stage)}  # type: ignore[arg-type]
