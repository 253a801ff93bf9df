"""Queries on tasks, edges, payloads and records, written once for all stores.

In a writing transaction, whatever reads a State locks it. Several are locked in `seq` order.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal

from msgspec import Struct, json

from outlive.model.state import Record, Stage, State
from outlive.model.task import Lane, Spec
from outlive.store.agent_rows import AgentRows
from outlive.store.contract import Row
from outlive.store.history import NO_LIMIT, History
from outlive.store.records import declared

Payload = Literal["checkpoint", "result"]

_encode = json.Encoder().encode
_spec = json.Decoder(Spec).decode
_state = json.Decoder(State).decode
_CHORE_LANES = '["chore"%'
_lane = json.Decoder(Lane).decode

_RECORDS = "SELECT t.doc, s.doc FROM states s JOIN tasks t ON t.seq = s.seq"
_REPLACING = " ON CONFLICT (task, name) DO UPDATE SET doc = excluded.doc"
_REWRITING = " ON CONFLICT (kind, name) DO UPDATE SET doc = excluded.doc"
STEP = "step "  # how the name of a payload starts, if it is a step of a Python function
IS_STEP = "name >= 'step ' AND name < 'step!'"


class LaneQueue(Struct, frozen=True, gc=False):
    """The tasks of one lane at one stage, and the first of them."""

    stage: Stage
    lane: Lane
    stored: str  # the lane, as its rows spell it
    due: float
    priority: int
    seq: int


def encode(value: object) -> str:
    return _encode(value).decode()


class Ledger(History):
    @property
    def agents(self) -> AgentRows:
        return AgentRows(self.db)

    # Tasks

    def find(self, ids: Iterable[str]) -> dict[str, Record]:
        sql = f"{_RECORDS} WHERE t.id IN ? ORDER BY s.seq FOR UPDATE OF s"
        return {record.spec.id: record for record in self._records(sql, list(ids))}

    def records(self, seqs: Iterable[int]) -> list[Record]:
        sql = f"{_RECORDS} WHERE s.seq IN ? ORDER BY s.seq FOR UPDATE OF s"
        return self._records(sql, list(seqs))

    def states(self, seqs: Iterable[int]) -> list[State]:
        sql = "SELECT doc FROM states WHERE seq IN ? ORDER BY seq FOR UPDATE"
        return [_state(doc) for (doc,) in self.db.rows(sql, list(seqs))]

    def page(
        self,
        stages: Iterable[Stage] | None = None,
        *,
        plan: str | None = None,
        after: int = 0,
        limit: int | None = None,
    ) -> list[Record]:
        """Tasks in creation order. This locks nothing."""
        where = "seq > ?"
        params: list[object] = [after]
        if stages is not None:
            where += " AND stage IN ?"
            params.append(list(stages))
        if plan is not None:
            where += " AND plan = ?"
            params.append(plan)
        # The inner query sorts bare row numbers, so that only one page of tasks is ever read.
        chosen = f"SELECT seq FROM states WHERE {where} ORDER BY seq LIMIT ?"
        sql = f"{_RECORDS} WHERE s.seq IN ({chosen}) ORDER BY s.seq"
        return self._records(sql, *params, limit or NO_LIMIT)

    def ready(self, limit: int | None) -> list[Record]:
        """Ready tasks in the order that they would be taken. This locks nothing."""
        found = [
            record
            for queue in sorted(self.queues("ready"), key=lambda q: (-q.priority, q.seq))[:limit]
            for record in self._records(*_front(queue, None, limit or NO_LIMIT, lock=False))
        ]
        return sorted(found, key=lambda r: (-r.spec.priority, r.state.seq))[:limit]

    def count(self, plan: str | None = None) -> dict[Stage, int]:
        """A `reject` or a `sync` that is over was none of the plan's work, and is left out."""
        sql = "SELECT stage, count(*) FROM states WHERE (stage <> 'done' OR lane NOT LIKE ?)"
        if plan is None:
            return dict(self.db.rows(f"{sql} GROUP BY stage", _CHORE_LANES))
        return dict(self.db.rows(f"{sql} AND plan = ? GROUP BY stage", _CHORE_LANES, plan))

    def id_of_key(self, key: str) -> str | None:
        rows = self.db.rows("SELECT id FROM tasks WHERE key = ?", key)
        return rows[0][0] if rows else None

    def with_keys(self, keys: Iterable[str]) -> list[Record]:
        sql = f"{_RECORDS} WHERE t.key IN ? ORDER BY s.seq FOR UPDATE OF s"
        return self._records(sql, list(keys))

    def children(self, parents: Iterable[str]) -> list[Record]:
        sql = f"{_RECORDS} WHERE t.parent IN ? ORDER BY s.seq FOR UPDATE OF s"
        return self._records(sql, list(parents))

    def children_at(self, parents: list[str], stages: Sequence[Stage], limit: int) -> list[Record]:
        """In no order. This locks nothing."""
        sql = (
            "SELECT t.doc, s.doc FROM tasks t CROSS JOIN states s"
            " WHERE t.parent IN ? AND s.seq = t.seq AND s.stage IN ? LIMIT ?"
        )
        return self._records(sql, parents, list(stages), limit)

    def peek(self, ids: list[str]) -> list[tuple[State, str | None]]:
        """States, each with its result. This locks nothing."""
        sql = (
            "SELECT s.doc, p.doc FROM tasks t JOIN states s ON s.seq = t.seq"
            " LEFT JOIN payloads p ON p.task = t.seq AND p.name = 'result' WHERE t.id IN ?"
        )
        return [(_state(doc), result) for doc, result in self.db.rows(sql, ids)]

    def child_ids(self, parent: str) -> list[str]:
        sql = "SELECT id FROM tasks WHERE parent = ? ORDER BY seq"
        return [task_id for (task_id,) in self.db.rows(sql, parent)]

    def keys_ending(self, suffix: str, limit: int) -> list[Row]:
        """(id, key) pairs."""
        sql = (
            "SELECT id, key FROM tasks WHERE key IS NOT NULL"
            " AND substr(key, length(key) + 1 - ?) = ? LIMIT ?"
        )
        return self.db.rows(sql, len(suffix), suffix, limit)

    def ids_starting(self, prefix: str, limit: int) -> list[Row]:
        """(id, key) pairs."""
        sql = "SELECT id, key FROM tasks WHERE id >= ? AND id < ? LIMIT ?"
        return self.db.rows(sql, prefix, prefix + "g", limit)

    def keys(self, limit: int) -> list[str]:
        sql = "SELECT key FROM tasks WHERE key IS NOT NULL LIMIT ?"
        return [key for (key,) in self.db.rows(sql, limit)]

    def last_seq(self) -> int:
        return int(self.db.rows("SELECT coalesce(max(seq), 0) FROM tasks")[0][0])

    def insert(self, records: Sequence[Record]) -> None:
        self.db.insert(
            "tasks",
            "seq, id, key, parent, doc",
            [(r.state.seq, r.spec.id, r.spec.key, r.spec.parent, encode(r.spec)) for r in records],
        )
        self.db.insert(
            "states",
            "priority, lane, plan, stage, due, holder, doc, seq",
            [_queue_columns(r.spec) + _state_columns(r.state) for r in records],
        )

    def redefine(self, records: Sequence[Record]) -> None:
        self.db.update(
            "tasks",
            "key, parent, doc",
            [(r.spec.key, r.spec.parent, encode(r.spec), r.state.seq) for r in records],
        )
        self.db.update(
            "states",
            "priority, lane, plan",
            [(*_queue_columns(r.spec), r.state.seq) for r in records],
        )
        self.save([record.state for record in records])

    def save(self, states: Sequence[State]) -> None:
        self.db.update(
            "states", "stage, due, holder, doc", [_state_columns(state) for state in states]
        )

    def delete(self, seqs: list[int]) -> None:
        kinds = [name for name, kind in declared().items() if kind.of_task]
        ids = "SELECT id FROM tasks WHERE seq IN ?"
        self.db.run(f"DELETE FROM documents WHERE kind IN ? AND name IN ({ids})", kinds, seqs)
        self.db.run("DELETE FROM tasks WHERE seq IN ?", seqs)
        self.db.run("DELETE FROM states WHERE seq IN ?", seqs)
        self.db.run("DELETE FROM payloads WHERE task IN ?", seqs)

    # The queue

    def queues(self, *stages: Stage) -> list[LaneQueue]:
        """Each queue at these stages. It costs one step in the index for each, however long."""
        firsts = " UNION ALL ".join(
            f"SELECT '{stage}', (SELECT min(lane) FROM states WHERE stage = '{stage}')"
            for stage in stages
        )
        rows = self.db.rows(
            f"WITH RECURSIVE q(stage, lane) AS ({firsts} UNION ALL SELECT q.stage,"
            " (SELECT min(lane) FROM states n WHERE n.stage = q.stage AND n.lane > q.lane)"
            " FROM q WHERE q.lane IS NOT NULL)"
            " SELECT s.stage, s.lane, s.due, s.priority, s.seq FROM q CROSS JOIN states s"
            " WHERE s.seq = (SELECT seq FROM states f WHERE f.stage = q.stage AND f.lane = q.lane"
            " ORDER BY due, priority DESC, seq LIMIT 1)"
        )
        return [LaneQueue(stage, _lane(lane), lane, *first) for stage, lane, *first in rows]

    def front(
        self, queue: LaneQueue, among: tuple[int, ...] | None, limit: int
    ) -> Callable[[], list[Record]]:
        """The next tasks of a queue, passing over any that another transaction is taking.

        They are read when asked for, or earlier if that saves a round trip.
        """
        rows = self.db.later(*_front(queue, among, limit, lock=True))
        return lambda: _decoded(rows())

    def waits_over(self, queues: Sequence[LaneQueue], now: float) -> list[State]:
        """Requeued tasks whose time has come. Once that is saved, they are at a queue's front."""
        rows = self.db.rows(
            "SELECT doc FROM states WHERE stage = 'requeued' AND lane IN ? AND due > 0 AND due <= ?"
            " FOR UPDATE SKIP LOCKED",
            [queue.stored for queue in queues],
            now,
        )
        return [_state(doc) for (doc,) in rows]

    def first_due(self, queue: LaneQueue, among: tuple[int, ...]) -> float | None:
        sql = "SELECT min(due) FROM states WHERE stage = ? AND lane = ? AND seq IN ?"
        due: float | None = self.db.rows(sql, queue.stage, queue.stored, list(among))[0][0]
        return due

    def queued(self, queues: Sequence[LaneQueue], due: float = NO_LIMIT) -> list[State]:
        """All that are due in these queues, which are at one stage. This locks nothing."""
        if not queues:
            return []
        sql = "SELECT doc FROM states WHERE stage = ? AND lane IN ? AND due <= ?"
        rows = self.db.rows(sql, queues[0].stage, [queue.stored for queue in queues], float(due))
        return [_state(doc) for (doc,) in rows]

    def holders(self, stage: Stage) -> list[Row]:
        """(holder, its first `due`) pairs. The holder is empty where no process is recorded."""
        sql = f"SELECT holder, min(due) FROM states WHERE stage = '{stage}' GROUP BY holder"
        return self.db.rows(sql)

    def held_by(self, stage: Stage, holders: list[str], due: float, *, lock: bool) -> list[Record]:
        """Tasks at a stage that one of these holders has, or that are due."""
        sql = f"{_RECORDS} WHERE s.stage = '{stage}' AND (s.holder IN ? OR s.due <= ?)"
        tail = " ORDER BY s.seq FOR UPDATE OF s SKIP LOCKED" if lock else " ORDER BY s.seq"
        return self._records(sql + tail, holders, due)

    # Edges

    def link(self, edges: Sequence[tuple[int, int]]) -> None:
        """Add (blocker, task) pairs."""
        self.db.insert("edges", "blocker, task", edges)

    def unlink(self, tasks: list[int]) -> None:
        self.db.run("DELETE FROM edges WHERE task IN ?", tasks)

    def dependents(self, blockers: list[int]) -> list[int]:
        """The tasks that wait for these, once for each edge."""
        sql = "SELECT task FROM edges WHERE blocker IN ?"
        return [task for (task,) in self.db.rows(sql, blockers)]

    def waiting_for(self, blockers: list[int]) -> list[tuple[State, int]]:
        """The tasks that wait for these, each with how many of them it waits for."""
        rows = self.db.rows(
            "SELECT s.doc FROM edges e CROSS JOIN states s WHERE e.blocker IN ? AND s.seq = e.task"
            " ORDER BY e.task + 0 FOR UPDATE OF s",  # no index gives this order, so none is scanned
            blockers,
        )
        return [(_state(doc), count) for (doc,), count in Counter(rows).items()]

    def upstream(self, tasks: list[int]) -> list[Row]:
        """Every (blocker, task) edge that can be reached from these tasks."""
        return self.db.rows(
            "WITH RECURSIVE reached(seq) AS (SELECT seq FROM states WHERE seq IN ?"
            " UNION SELECT e.blocker FROM edges e JOIN reached r ON e.task = r.seq)"
            " SELECT e.blocker, e.task FROM reached r JOIN edges e ON e.task = r.seq",
            tasks,
        )

    def awaited_by(self, plan: str) -> list[int]:
        """Unfinished tasks outside a plan that it waits for, however indirectly."""
        step = "JOIN states b ON b.seq = e.blocker WHERE b.plan <> ? AND b.stage <> 'done'"
        rows = self.db.rows(
            "WITH RECURSIVE reached(seq) AS ("
            f"SELECT e.blocker FROM states s JOIN edges e ON e.task = s.seq {step}"
            " AND s.plan = ? AND s.stage = 'blocked'"
            f" UNION SELECT e.blocker FROM reached r JOIN edges e ON e.task = r.seq {step}"
            ") SELECT seq FROM reached",
            *[plan] * 3,
        )
        return [seq for (seq,) in rows]

    # Checkpoints, results and steps, as JSON

    def payloads(self, name: Payload, tasks: list[int]) -> dict[int, str]:
        sql = "SELECT task, doc FROM payloads WHERE task IN ? AND name = ?"
        return dict(self.db.rows(sql, tasks, name)) if tasks else {}

    def results_of(self, ids: Sequence[str]) -> Callable[[], dict[str, str]]:
        """By id. They are read when asked for, or earlier if that saves a round trip."""
        sql = (
            "SELECT t.id, p.doc FROM tasks t CROSS JOIN payloads p"
            " WHERE t.id IN ? AND p.task = t.seq AND p.name = 'result'"
        )
        rows = self.db.later(sql, list(ids))
        return lambda: dict(rows())

    def put_payload(self, name: Payload, task: int, doc: str) -> None:
        sql = f"INSERT INTO payloads (task, name, doc) VALUES (?, ?, ?){_REPLACING}"
        self.db.run(sql, task, name, doc)

    def put_results(self, results: dict[int, str]) -> None:
        """Of tasks that are being completed, in one statement."""
        rows = [(task, "result", doc) for task, doc in results.items()]
        self.db.insert("payloads", "task, name, doc", rows, _REPLACING)

    def drop_payload(self, name: Payload, task: int) -> None:
        self.db.run("DELETE FROM payloads WHERE task = ? AND name = ?", task, name)

    def steps(self, tasks: list[int]) -> dict[int, dict[str, str]]:
        """Each task's stored steps, by name."""
        found: dict[int, dict[str, str]] = {}
        sql = f"SELECT task, name, doc FROM payloads WHERE task IN ? AND {IS_STEP}"
        for task, name, doc in self.db.rows(sql, tasks) if tasks else ():
            found.setdefault(task, {})[name.removeprefix(STEP)] = doc
        return found

    def put_steps(self, steps: dict[tuple[int, str], str]) -> None:
        """By task and name, in one statement."""
        rows = [(task, STEP + name, doc) for (task, name), doc in steps.items()]
        self.db.insert("payloads", "task, name, doc", rows, _REPLACING)

    def drop_progress(self, states: Sequence[State]) -> None:
        """Checkpoints, steps, and every record that is declared as progress."""
        self.db.run("DELETE FROM payloads WHERE task IN ?", [state.seq for state in states])
        kinds = [name for name, kind in declared().items() if kind.progress]
        self.drop_documents(kinds, [state.id for state in states])

    # Documents. Call `db.exclude` first when a write depends on a read.

    def document[T](self, kind: str, name: str, shape: type[T]) -> T | None:
        rows = self.db.rows("SELECT doc FROM documents WHERE kind = ? AND name = ?", kind, name)
        return json.decode(rows[0][0], type=shape) if rows else None

    def documents[T](
        self, kind: str, shape: type[T], names: list[str] | None = None
    ) -> dict[str, T]:
        named, params = ("", []) if names is None else ("AND name IN ?", [names])
        sql = f"SELECT name, doc FROM documents WHERE kind = ? {named} ORDER BY name"
        rows = self.db.rows(sql, kind, *params)
        return {name: json.decode(doc, type=shape) for name, doc in rows}

    def documents_later[T](self, kind: str, shape: type[T]) -> Callable[[], dict[str, T]]:
        """They are read when asked for, or earlier if that saves a round trip."""
        rows = self.db.later("SELECT name, doc FROM documents WHERE kind = ?", kind)
        return lambda: {name: json.decode(doc, type=shape) for name, doc in rows()}

    def put_document(self, kind: str, name: str, value: object) -> None:
        self.db.run(
            f"INSERT INTO documents VALUES (?, ?, ?){_REWRITING}", kind, name, encode(value)
        )

    def put_documents(self, kind: str, values: Mapping[str, object]) -> None:
        rows = [(kind, name, encode(value)) for name, value in values.items()]
        self.db.insert("documents", "kind, name, doc", rows, _REWRITING)

    def drop_documents(self, kinds: list[str], names: list[str]) -> None:
        self.db.run("DELETE FROM documents WHERE kind IN ? AND name IN ?", kinds, names)

    def _records(self, sql: str, *params: object) -> list[Record]:
        return _decoded(self.db.rows(sql, *params))


def _decoded(rows: list[Row]) -> list[Record]:
    return [Record(_spec(spec), _state(state)) for spec, state in rows]


def _front(queue: LaneQueue, among: tuple[int, ...] | None, limit: int, *, lock: bool) -> Row:
    """The query and its parameters."""
    chosen, params = ("", []) if among is None else ("AND s.seq IN ?", [list(among)])
    sql = (
        f"{_RECORDS} WHERE s.stage = '{queue.stage}' AND s.lane = ? AND s.due = 0 {chosen}"
        f" ORDER BY s.priority DESC, s.seq LIMIT ?{' FOR UPDATE OF s SKIP LOCKED' if lock else ''}"
    )
    return sql, queue.stored, *params, limit


def _queue_columns(spec: Spec) -> Row:
    return spec.priority, encode(spec.lane), spec.plan or ""


def _state_columns(state: State) -> Row:
    if (lease := state.lease) is not None:
        due, holder = lease.expires, lease.terms.holder
    else:
        due, holder = max(state.not_before, 0.0) if state.requeued else 0.0, state.claim_holder
    return state.stage, due, holder or "", _encode(state).decode(), state.seq
