"""Graph: it checks the arguments, opens a transaction, and calls one operation."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Literal, Self

from msgspec.structs import replace

from outlive.agents import Agents
from outlive.graph import claims, leases, limits, shape
from outlive.graph.adoption import adopt
from outlive.graph.completion import Completion
from outlive.graph.controls import DEFAULT_IDENTITY, Controls
from outlive.graph.lease import Lease
from outlive.graph.leases import Ticket
from outlive.graph.lookup import check_task, require
from outlive.model.errors import InvalidArguments, OutliveError
from outlive.model.policy import DEFAULT_POLICY, RestartPolicy
from outlive.model.state import DEFAULT_TTL, Record, Terms, Want
from outlive.model.task import Spec, Task, id_for
from outlive.model.values import (
    check_function,
    check_integer,
    check_kind,
    check_name,
    check_names,
    check_seconds,
    is_id,
    to_json,
)
from outlive.store import open_store
from outlive.store.holders import Holders
from outlive.store.session import Clock, Session, Tx
from outlive.store.workspace import Workspace
lazy from outlive.graph import dispatch, measures, messages
lazy from outlive.graph.results import Results
lazy from outlive.graph.worker import HandlerWorker, check_handler
lazy from outlive.store.records.run import RUNS


def open_graph(
    path: str | os.PathLike[str] = ".",
    store: str | None = None,
    clock: Clock | None = None,
    policy: RestartPolicy = DEFAULT_POLICY,
) -> Graph:
    """Open the graph of the workspace at `path`. Nothing is created until the first write."""
    check_kind(policy, "policy", RestartPolicy)
    if clock is not None:
        check_function(clock, "clock")
    workspace = Workspace(path)
    session = Session(open_store(workspace, store), Holders(workspace), clock, adopt)
    return Graph(session, workspace, policy)


class Graph(Controls):
    """A workspace's tasks. Threads may share one."""

    def __init__(
        self,
        session: Session,
        workspace: Workspace,
        policy: RestartPolicy,
        ticket: Ticket | None = None,
    ) -> None:
        super().__init__(session, ticket)
        self.workspace = workspace
        self.policy = policy
        self.agents = Agents(session)
        self.picker: measures.Picker | None = None  # with one, `work` takes part in trials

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

    def under(self, claim: str) -> Graph:
        """This graph as an attempt sees it: once its lease has ended, every write is refused."""
        return Graph(self.session.patient(), self.workspace, self.policy, Ticket.parse(claim))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Any calls, one commit. Other writers wait, so keep it short."""
        with self.session.transaction("shape"):
            yield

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

    def results(self, key: str | None = None, *, plan: str | None = None) -> Results:
        """Each completed task's `key`, `item` and `result`, streamed. A sweep gives its items'."""
        return Results(self, key, plan)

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
        return HandlerWorker(self.session, owner, terms, want, batch, stop, self.picker).run(
            handler
        )

    # For the layers above, inside a transaction of their own

    def terms(self, tx: Tx, ttl: float, *, tied: bool = True) -> Terms:
        return Terms(ttl, self.policy, self._enrol(tx) if tied else None, os.uname().nodename)

    def grant(self, tx: Tx, record: Record, owner: str, terms: Terms) -> Lease:
        return Lease(self.session, *leases.grant(tx, [record], owner, terms)[0])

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

    def _as_holder(self, tx: Tx, task_id: str, owner: str) -> Record:
        if not is_id(task_id):
            task_id = require(tx, task_id).spec.id
        if self.ticket and self.ticket.task_id != task_id:
            claims.check_may_take(self._attempt(tx))
        return claims.as_holder(tx, task_id, owner, self.ticket)

    def _take(self, task_id: str, find: Callable[[Tx], Record], owner: str, tied: bool) -> Task:
        owner = check_name(owner, "owner")
        self._check_exists(task_id)

        def take(tx: Tx) -> Record:
            claims.check_may_take(self._attempt(tx))
            return claims.take(tx, find(tx), owner, self._enrol(tx) if tied else None)

        return self.session.run("write", take).task

    def _next[T](self, want: Want, take: Callable[[Tx, Record], T]) -> T | None:
        def first(tx: Tx) -> T | None:
            claims.check_may_take(self._attempt(tx))
            leases.requeue(tx)
            records = dispatch.choose(tx, want, 1)
            return take(tx, records[0]) if records else None

        return self.session.run("write", first) if self.exists() else None


def _want(capabilities: Sequence[str] | None) -> Want:
    able = None if capabilities is None else check_names(capabilities, "capabilities")
    return Want((("anyone", able),))


def _holders_in_use(tx: Tx) -> set[str]:
    """Those that a task or a run names. Their files are the only proof that they are dead."""
    stages = ("leased", "claimed", "held")
    of_tasks = {name for stage in stages for name, _ in tx.ledger.holders(stage)}  # type: ignore[arg-type]
    return of_tasks | RUNS.all(tx).keys()
