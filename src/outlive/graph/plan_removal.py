"""Deleting a plan's tasks and their history, a batch at a time and dependents first."""

from collections.abc import Callable, Iterable
from graphlib import TopologicalSorter
from heapq import heappop, heappush

from outlive.graph import views
from outlive.graph.pruning import batches, paged
from outlive.model.errors import TaskNotFound, TaskStateError
from outlive.model.events import STARTS
from outlive.model.state import ENDINGS, Record
from outlive.model.task import Spec
from outlive.model.values import is_id, quoted
from outlive.store import pruning as queries
from outlive.store.pruning import Links
from outlive.store.records import declared
from outlive.store.records.graph import OUSTED
from outlive.store.records.plans import SETTLED_LOADS
from outlive.store.session import Session, Tx

_RESHAPING = ("created", "edited", "adopted")
_UNAWARE = ("lapsed", "revoked", "crashed", "timeout")  # endings that a holder may not have noticed


class PlanRemoval:
    """`tasks` are those that can go. The rest, `kept`, are needed by tasks that remain."""

    def __init__(self, session: Session, plan: str, *, force: bool) -> None:
        self._session, self._plan, self._force = session, plan, force
        self._cursor = session.run("read", lambda tx: tx.ledger.last_event())
        self._links: dict[str, Links] = {}
        self.tasks: dict[str, int] = {}  # their numbers, by id
        self.needed_by: str | None = None  # one of the remaining tasks that keep some
        self._read_graph()
        self.kept = len(self._links) - len(self.tasks)
        session.run("read", self._check_plan)

    def run(self, actor: str, before_each: Callable[[], object]) -> None:
        """`before_each` runs in each transaction, while the history is still there."""
        order = self._dependents_first()
        for some in batches(order):
            self._cursor = self._session.run(
                "shape", self._delete, some, some[-1] == order[-1], actor, before_each
            )

    def _dependents_first(self) -> list[str]:
        """Otherwise the newest first, so that a batch's rows lie on few of the store's pages."""
        blockers = {i: self.tasks.keys() & self._links[i].blocked_by for i in self.tasks}
        sorter, free, order = TopologicalSorter(blockers), list[tuple[int, str]](), list[str]()
        sorter.prepare()
        while sorter.is_active():
            for task_id in sorter.get_ready():
                heappush(free, (self.tasks[task_id], task_id))
            order.append(heappop(free)[1])
            sorter.done(order[-1])
        return order[::-1]

    def _read_graph(self) -> None:
        unfinished: set[str] = set()
        outside: list[Links] = []
        for seq, done, links in paged(self._session, queries.links):
            if not done:
                unfinished.add(links.id)
            if links.plan == self._plan:
                self.tasks[links.id], self._links[links.id] = seq, links
            elif _named(links):
                outside.append(links)
        if not self.tasks:
            raise TaskNotFound(
                f"there is no plan {quoted(self._plan)}; `outlive list` shows the keys"
            )
        # A task that stays needs those that it names, the one that took over its key and, until
        # it is done, its children.
        needs: dict[str, list[str]] = {}
        for links in self._links.values():
            if links.redoes:
                needs.setdefault(links.redoes, []).append(links.id)
            if links.parent in unfinished:
                needs.setdefault(links.parent, []).append(links.id)
        for links in outside:
            if needed := self.tasks.keys() & _named(links):
                self.needed_by = self.needed_by or links.key or links.id
                self._keep(needed, needs)
        self._keep((i for root in needs.keys() - self._links.keys() for i in needs[root]), needs)

    def _keep(self, ids: Iterable[str], needs: dict[str, list[str]]) -> None:
        waiting = list(ids)
        while waiting:
            if self.tasks.pop(task_id := waiting.pop(), None) is not None:
                waiting += [*_named(self._links[task_id]), *needs.get(task_id, ())]

    def _check_plan(self, tx: Tx) -> None:
        self._check_idle(tx, tx.ledger.page(["leased"], plan=self._plan))
        counts = tx.ledger.count(self._plan)
        if (left := sum(counts.values()) - counts.get("done", 0)) and not self._force:
            raise TaskStateError(
                f"the plan {quoted(self._plan)} is not finished: {left:,} of its tasks "
                f"{'is' if left == 1 else 'are'} not completed. If it is abandoned, add --force"
            )

    def _check_idle(self, tx: Tx, records: list[Record]) -> None:
        for entry in views.entries(tx, [each for each in records if each.state.lease]):
            if entry.phase == "running":
                raise TaskStateError(
                    f"task {entry.record.spec.name} is running; stop its run or worker first"
                )

    def _check_unchanged(self, tx: Tx) -> None:
        """Refuse if a task that was added or edited since the graph was read bears on the plan."""
        changed, cursor = set(), self._cursor
        while events := tx.ledger.events(cursor, 5000):
            changed |= {e.task_id for e in events if e.task_id and e.kind in _RESHAPING}
            cursor = events[-1].seq
        for record in tx.ledger.find(changed).values() if changed else ():
            if record.spec.plan == self._plan or self.tasks.keys() & _named(record.spec):
                raise TaskStateError(
                    f"task {record.spec.name} was added or changed while the plan "
                    f"{quoted(self._plan)} was being pruned; prune it again to delete the rest"
                )

    def _delete(
        self, tx: Tx, ids: list[str], last: bool, actor: str, before: Callable[[], object]
    ) -> int:
        ledger = tx.ledger
        self._check_unchanged(tx)
        records = list(ledger.find(ids).values())
        self._check_idle(tx, records)
        before()
        seqs = [record.state.seq for record in records]
        _remember_ousted(tx, records)
        # First, so that SQLite gives no new event a number that a follower has passed.
        tx.log("pruned", None, actor, {"plan": self._plan, "tasks": len(seqs)})
        queries.delete_history(ledger.db, seqs)
        ledger.unlink(seqs)
        ledger.delete(seqs)
        SETTLED_LOADS.drop(tx, self._plan)
        if last and not self.kept:
            kinds = [name for name, kind in declared().items() if kind.of_plan]
            ledger.drop_documents(kinds, [self._plan])
        return ledger.last_event()


def _named(task: Links | Spec) -> list[str]:
    return [*task.blocked_by, *filter(None, (task.parent, task.redoes))]


def _remember_ousted(tx: Tx, records: list[Record]) -> None:
    """A key's task can be made again under the same id. A worker that lost the old one, and may
    still be at work, must not pass for a new holder of the same name."""
    seqs = [record.state.seq for record in records if record.spec.key]
    holding: dict[str, str] = {}
    ousted: list[tuple[str, str]] = []
    for task_id, kind, actor in queries.attempt_events(tx.ledger.db, seqs, [*STARTS, *ENDINGS]):
        if (holder := holding.pop(task_id, None)) and kind in (*STARTS, *_UNAWARE):
            ousted.append((task_id, holder))
        if kind in STARTS and not is_id(actor):  # an agent's id is never used twice
            holding[task_id] = actor
    ousted += holding.items()
    names = OUSTED.some(tx, {task_id for task_id, _ in ousted}) if ousted else {}
    for task_id, holder in ousted:
        names[task_id] = sorted({holder, *names.get(task_id, ())})
    for task_id, holders in names.items():
        OUSTED.put(tx, task_id, holders)
