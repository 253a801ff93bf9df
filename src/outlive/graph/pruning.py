"""Deleting what the ledger keeps for finished work. Each transaction is short, and leaves the
graph whole, so that a run goes on beside it and a kill only leaves the rest for next time."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from outlive.model.state import Stage
from outlive.store import pruning as queries
from outlive.store.contract import Connection
from outlive.store.records.coding import SOLOS
from outlive.store.records.graph import LINEAGES
from outlive.store.records.run import LOG_TAILS
from outlive.store.session import Session, Tx

_STARTED: tuple[Stage, ...] = ("blocked", "claimed", "leased", "requeued", "held")


class PruneScope:
    """The tasks whose leftovers may go. Given the ids of all `known` tasks, so may strays.

    A stray belongs to no task, and was last used `before` the tasks were read.
    """

    def __init__(
        self, tasks: dict[str, int], before: float, known: Collection[str] | None = None
    ) -> None:
        self.tasks = tasks  # their numbers, by id
        self._before, self._known = before, known

    def covers(self, task_id: str | None, last_used: float) -> bool:
        if task_id in self.tasks:
            return True
        return self._known is not None and task_id not in self._known and last_used <= self._before


def finished_before(session: Session, before: float) -> PruneScope:
    """Completed tasks to which nothing has happened since then, and strays as old."""
    finished, known = {}, set()
    for seq, task_id, stage, active in paged(session, queries.last_active):
        known.add(task_id)
        if stage == "done" and active <= before:
            finished[task_id] = seq
    return PruneScope(finished, before, known)


def active_since(session: Session, task_ids: Collection[str], moment: float) -> bool:
    rows = paged(session, queries.last_active)
    return any(task_id in task_ids and active > moment for _, task_id, _, active in rows)


def spent_agents(session: Session, scope: PruneScope) -> list[str]:
    """The dead agents that no successor will need, and that no person can resume."""
    spent = [
        agent.id
        for _, agent in paged(session, queries.agents)
        if not agent.alive and scope.covers(agent.task_id, agent.died or 0)
    ]
    if not spent:
        return []
    needed = set(session.run("read", SOLOS.all))
    after = 0
    while page := session.run("read", _started, after):
        after = page[-1][0]
        needed.update(owner for _, task_id, owner in page if task_id not in scope.tasks)
    return [agent for agent in spent if agent not in needed]


def delete_agents(session: Session, ids: list[str]) -> None:
    for some in batches(ids):
        session.run("shape", _in_ledger(queries.delete_dead_agents), some)
    if ids:
        session.run("shape", _forget_ended_lineages, session)


def count_steps(session: Session, scope: PruneScope) -> int:
    count = _in_ledger(queries.count_steps)
    return sum(session.run("read", count, some) for some in batches(list(scope.tasks.values())))


def delete_traces(session: Session, scope: PruneScope) -> None:
    """Delete completed tasks' steps, and the ends of their logs that the ledger has."""

    def delete(tx: Tx, ids: Sequence[str]) -> None:
        # Another prune may have deleted a task, and a load have made it again.
        states = tx.ledger.states(scope.tasks[task_id] for task_id in ids)
        if done := {s.id: s.seq for s in states if s.stage == "done" and s.id in scope.tasks}:
            queries.delete_steps(tx.ledger.db, list(done.values()))
            queries.delete_log_tails(tx.ledger.db, list(done.values()))
            LOG_TAILS.drop(tx, *done)

    for some in batches(list(scope.tasks)):
        session.run("write", delete, some)


def paged[Numbered: tuple[Any, ...]](
    session: Session, query: Callable[[Connection, int], list[Numbered]]
) -> Iterator[Numbered]:
    """Every row of a query that takes the number of the last row seen."""
    after = 0
    while page := session.run("read", _in_ledger(query), after):
        yield from page
        after = page[-1][0]


def batches[T](items: list[T]) -> Iterator[list[T]]:
    return (items[start : start + queries.PAGE] for start in range(0, len(items), queries.PAGE))


def _in_ledger[T](query: Callable[[Connection, Any], T]) -> Callable[[Tx, Any], T]:
    return lambda tx, argument: query(tx.ledger.db, argument)


def _started(tx: Tx, after: int) -> list[tuple[int, str, str]]:
    page = tx.ledger.page(_STARTED, after=after, limit=queries.PAGE)
    return [(each.state.seq, each.spec.id, each.state.owner or "") for each in page]


def _forget_ended_lineages(tx: Tx, session: Session) -> None:
    """A lineage's restart budget stays for as long as any of its agents does."""
    if charged := LINEAGES.all(tx).keys():
        LINEAGES.drop(tx, *charged - {agent.lineage for _, agent in paged(session, queries.agents)})
