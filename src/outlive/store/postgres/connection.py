"""The ledger's SQL, spoken to PostgreSQL in as few round trips as possible.

BEGIN and the graph lock travel with the first read. Writes wait for the next read or for COMMIT,
and those to one table become one statement. A COMMIT with nothing to keep is not waited for.
"""

import os
import re
import time
from collections.abc import Callable, Sequence
from functools import lru_cache
from hashlib import blake2b
from itertools import count

from psycopg.pq.abc import PGresult

from outlive.model.errors import TaskStorageError
from outlive.store import lock
from outlive.store.contract import Mode, Row, check_format, outage_patience
from outlive.store.postgres.url import Address
from outlive.store.postgres.wire import Locked, Statement, Wire, array, literal, rows_of, statement

# Seconds for which a client may sit on its locks in silence. A large load computes between steps.
IDLE_WRITE, IDLE_SHAPE = 5.0, 60.0
_ROWS_A_STATEMENT = 5000
# A plan that was made for a small table must not outlive its growth. So plans are dropped after
# this many seconds, and after an insert of this many rows.
_PLANS_LAST, _GROWTH = 1.0, 400
_COMMITS_TAKE = 1.0  # how long a reader of the history waits for events that are being committed

_TYPES = dict.fromkeys(("due", "time"), "float8") | dict.fromkeys(
    ("seq", "priority", "blocker", "task", "epoch", "alive", "part"), "int8"
)
_BEGIN = statement("BEGIN ISOLATION LEVEL READ COMMITTED")
_BEGIN_SNAPSHOT = statement("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
_COMMIT = statement("COMMIT")
_REPLAN = statement("DISCARD PLANS")
_CLOCK = statement("SELECT date_part('epoch', clock_timestamp()), version FROM format")
_RECEIPT = (
    b"INSERT INTO receipts (client, commits) VALUES ($1, $2)"
    b" ON CONFLICT (client) DO UPDATE SET commits = excluded.commits, used = excluded.used"
)
_PRUNE_RECEIPTS = statement(
    "DELETE FROM receipts WHERE client IN (SELECT client FROM receipts"
    " WHERE used < now() - interval '1 day' FOR UPDATE SKIP LOCKED)"
)

# Event numbers commit out of order. So before it draws any, a writer announces the last one drawn,
# as the key of a shared lock: that blocks nobody, is seen at once, and ends with the transaction.
_DRAWN = "coalesce(pg_sequence_last_value('events_seq_seq'), 0)"
_ANNOUNCE = (
    " WHERE (SELECT pg_advisory_xact_lock_shared('events_seq_seq'::regclass::int,"
    f" ({_DRAWN} & 2147483647)::int)) IS NOT NULL"
)
_HORIZON = statement(
    f"SELECT drawn, drawn - (SELECT coalesce(max((drawn - objid::int8) & 2147483647), 0)"
    " FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 2 AND pid <> pg_backend_pid()"
    " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
    " AND classid = 'events_seq_seq'::regclass AND (drawn - objid::int8) & 2147483647 < 1073741824)"
    f" FROM (SELECT {_DRAWN} AS drawn OFFSET 0) before_the_locks"
)


class PostgresConnection:
    """One transaction at a time. Any error from the server spoils the whole of it."""

    def __init__(self, address: Address) -> None:
        self.wire = Wire(address)
        self.schema = address.schema
        self.client = int.from_bytes(os.urandom(7))
        self.commits = self.updated = 0
        self.mode: Mode = "read"
        self.wrote = self.logged = False
        key = _lock_key(self.schema)
        self._share = statement("SELECT pg_advisory_xact_lock_shared($1)", key)
        self.lock_graph = statement("SELECT pg_advisory_xact_lock($1)", key)
        settings = _settings(self.schema, local=self.wire.pooled)
        self.setup = [settings] if self.wire.pooled else []  # what follows each BEGIN
        if not self.wire.pooled:
            self.wire.trip([settings], prepare=False)
        self._planned = time.monotonic()
        self._held: list[Statement] = []
        self._batches: dict[str, tuple[bytes, dict[object, Row]]] = {}
        self._riders: list[tuple[Statement, list[list[Row]]]] = []  # reads for the next trip
        self._begun = False
        self._patient_until = 0.0
        self._spoiled: TaskStorageError | None = None
        self._offset = 0.0  # the server's clock, less our monotonic one
        self._horizon = 0  # of this snapshot: every event up to here had been committed or dropped

    def begin(self, mode: Mode) -> None:
        self.mode, self._spoiled, self._horizon = mode, None, 0
        self._begun = self.wrote = self.logged = False
        self._held, self._batches, self._riders = [], {}, []
        self._patient_until = time.monotonic() + outage_patience.get()
        if mode == "shape":
            self.flush()

    def commit(self, *last: Statement) -> None:
        """The caller has flushed, if nothing else has begun the transaction."""
        if self._spoiled:
            raise self._spoiled
        self._close_batches()
        if self.wrote:
            self.commits += 1
            self._held.append((_RECEIPT, [b"%d" % self.client, b"%d" % self.commits]))
            if self.commits == 1 and self.client % 64 == 0:
                self._held.append(_PRUNE_RECEIPTS)
        if self._begun and self.wrote:
            self.wire.trip([*self._held, *last, _COMMIT])
        elif self._begun and not self.wire.closed:
            self.wire.post(_COMMIT)
        self._begun, self._held = False, []

    def rollback(self) -> None:
        self._held, self._batches = [], {}
        if self._begun and not self.wire.closed:
            self.wire.ask("ROLLBACK")
        self._begun = False

    def committed(self, lost: PostgresConnection) -> bool:
        """Whether a lost connection's last commit took effect. If not, it now never will.

        pg_xact_status cannot say: after a crash, the id of a lost transaction is given out again.
        """
        fence = statement(
            "INSERT INTO receipts (client, commits, fence) VALUES ($1, 0, 0) ON CONFLICT (client)"
            " DO UPDATE SET fence = receipts.commits, used = excluded.used RETURNING commits",
            lost.client,
        )
        return self.alone(fence) == [(lost.commits,)]

    def alone(self, *statements: Statement) -> list[Row]:
        """Run these as a transaction of their own, and return the rows of the last."""
        steps = [_BEGIN, *self.setup, *statements, _COMMIT]
        try:
            return rows_of(self.wire.trip(steps, prepare=False)[-2])
        except TaskStorageError:
            self.wire.close()  # it is still inside the failed transaction
            raise

    def rows(self, sql: str, *params: object) -> list[Row]:
        return self._trip(self._query(sql, params))

    def later(self, sql: str, *params: object) -> Callable[[], list[Row]]:
        answer: list[list[Row]] = []
        self._riders.append((self._query(sql, params), answer))

        def rows() -> list[Row]:
            if not answer:
                self.flush()
            return answer[0]

        return rows

    def run(self, sql: str, *params: object) -> None:
        self._close_batches()
        self._held.append((_translate(sql, False), [literal(p) for p in params]))
        self.wrote = self.wrote or not sql.endswith(" step")

    def insert(self, table: str, columns: str, rows: Sequence[Row], tail: str = "") -> None:
        self._batch(table, _insert(table, columns) + tail.encode(), rows, by_seq=False)
        self.logged = self.logged or (table == "events" and bool(rows))

    def update(self, table: str, columns: str, rows: Sequence[Row]) -> None:
        self._batch(table, _update(table, columns), rows, by_seq=True)
        self.updated += len(rows)

    def start_writes(self) -> None:
        self._close_batches()
        if self._begun and self._held and not self._spoiled and self.wire.send_ahead(self._held):
            self._held = []

    def exclude(self, name: str) -> None:
        self._hold(statement("SELECT pg_advisory_xact_lock($1)", _lock_key(self.schema, name)))

    def exclude_writers(self) -> None:
        self._hold(_idle_limit(IDLE_SHAPE))
        self._trip(self.lock_graph)

    def undo_step(self) -> None:
        self.run("ROLLBACK TO step")
        self.run("RELEASE step")

    def now(self) -> float:
        self.ensure_begun()
        return self._offset + time.monotonic()

    def up_since(self) -> float:
        sql = (
            "SELECT coalesce(max(reached), date_part('epoch', pg_postmaster_start_time()))"
            " FROM uptime WHERE started = pg_postmaster_start_time()"
        )
        return float(self.rows(sql)[0][0])

    def settled_events(self) -> int:
        # A snapshot must use a horizon from before it was taken: what has committed since is no
        # longer announced, and not visible either.
        if self.mode != "read" or not self._begun:
            self._horizon = self._await_horizon()
        self.ensure_begun()
        sql = "SELECT coalesce(max(seq), 0) FROM events WHERE seq <= ?"
        return int(self.rows(sql, self._horizon)[0][0])

    def continue_events(self) -> None:
        self.run(
            f"SELECT setval('events_seq_seq', max(seq)) FROM events HAVING max(seq) > {_DRAWN}"
        )

    def ensure_begun(self) -> None:
        if not self._begun:
            self.flush()

    def flush(self) -> None:
        self._trip(None)

    def _await_horizon(self) -> int:
        """Wait a moment for commits in flight, so that a caller sees its own last events."""
        ask = self.alone if self.mode == "read" else self._trip
        wanted, horizon = ask(_HORIZON)[0]
        began = time.monotonic()
        patience = _COMMITS_TAKE if self.mode == "read" else 0  # they may wait for a writer's locks
        while horizon < wanted and (waited := time.monotonic() - began) < patience:
            time.sleep(0.001 + waited / 4)
            horizon = ask(_HORIZON)[0][1]
        return int(horizon)

    def _query(self, sql: str, params: Sequence[object]) -> Statement:
        return _translate(sql, self.mode == "read"), [literal(param) for param in params]

    def _trip(self, query: Statement | None) -> list[Row]:
        if self._spoiled:
            raise self._spoiled
        self._close_batches()
        steps, self._held = self._held, []
        if query is not None:
            steps.append(query)
        riders, self._riders = self._riders, []
        steps += [rider for rider, _ in riders]
        first, self._begun = not self._begun, True
        try:
            results = self._first_trip(steps) if first else self.wire.trip(steps)
            if first:
                ((now, version),) = rows_of(results.pop())
                self._offset = now - time.monotonic()
                check_format(self.wire.name, version)
                if self.mode == "read":
                    self._horizon = max(self._horizon, rows_of(results[1 + len(self.setup)])[0][1])
        except TaskStorageError as error:
            self._spoiled = error
            raise
        for _, answer in reversed(riders):
            answer.append(rows_of(results.pop()))
        return [] if query is None else rows_of(results[-1])

    def _first_trip(self, steps: list[Statement]) -> list[PGresult]:
        """Nothing has been read yet, so a patient caller can start again after a timeout."""
        while True:
            try:
                return self.wire.trip([*self._opening(), *steps, _CLOCK])
            except Locked:
                if time.monotonic() >= self._patient_until:
                    raise
            self.wire.ask("ROLLBACK")

    def _opening(self) -> list[Statement]:
        if self.mode == "read":
            steps = [_BEGIN, *self.setup, _HORIZON, _COMMIT]
            steps += [_BEGIN_SNAPSHOT, *self.setup, _idle_limit(0)]
        elif self.mode == "shape":
            steps = [_BEGIN, *self.setup, _idle_limit(IDLE_SHAPE), self.lock_graph]
        else:
            steps = [_BEGIN, *self.setup, self._share]
        if time.monotonic() > self._planned + _PLANS_LAST:
            self._planned = time.monotonic()
            steps.append(_REPLAN)
        return steps

    def _hold(self, step: Statement) -> None:
        self._close_batches()
        self._held.append(step)

    def _batch(self, table: str, sql: bytes, rows: Sequence[Row], *, by_seq: bool) -> None:
        for start in range(0, len(rows), _ROWS_A_STATEMENT):
            if table in self._batches and self._batches[table][0] != sql:
                self._close_batches()
            batch = self._batches.setdefault(table, (sql, {}))[1]
            some = rows[start : start + _ROWS_A_STATEMENT]
            # Of two updates to one row, a single statement would apply either.
            batch.update(
                [(row[-1], row) for row in some] if by_seq else enumerate(some, len(batch))
            )
            self.wrote = True
            if len(batch) >= _ROWS_A_STATEMENT:
                self.flush()
        if not by_seq and len(rows) >= _GROWTH:
            self._hold(_REPLAN)

    def _close_batches(self) -> None:
        if self._batches:
            for sql, batch in self._batches.values():
                columns = zip(*batch.values(), strict=True)
                self._held.append((sql, [array(column) for column in columns]))
            self._batches = {}


def _settings(schema: str, *, local: bool) -> Statement:
    settings = {
        "search_path": f'"{schema}"',
        "lock_timeout": f"{lock.LOCK_TIMEOUT * 1000:.0f}",
        "idle_in_transaction_session_timeout": f"{IDLE_WRITE * 1000:.0f}",
        # The server drops a client that was cut off, and so frees its locks.
        "tcp_keepalives_idle": "3",
        "tcp_keepalives_interval": "1",
        "tcp_keepalives_count": "5",
        "tcp_user_timeout": "8000",
        "extra_float_digits": "3",
        # Every query has an index made for it, whatever the statistics of a queue may suggest.
        "plan_cache_mode": "force_generic_plan",
        "enable_seqscan": "off",
        "enable_bitmapscan": "off",
        "enable_hashjoin": "off",
        "enable_mergejoin": "off",
        "jit": "off",
        "max_parallel_workers_per_gather": "0",
    }
    return statement(
        f"SELECT set_config(name, value, {local})"
        " FROM (SELECT * FROM unnest($1::text[], $2::text[])"
        " UNION ALL SELECT 'synchronous_commit', 'on'"
        " WHERE current_setting('synchronous_commit') <> 'remote_apply') wanted(name, value)",
        list(settings),
        list(settings.values()),
    )


def _idle_limit(seconds: float) -> Statement:
    return statement(f"SET LOCAL idle_in_transaction_session_timeout = {seconds * 1000:.0f}")


def _lock_key(*names: str) -> int:
    return int.from_bytes(blake2b(" ".join(names).encode(), digest_size=8).digest(), signed=True)


@lru_cache(maxsize=512)
def _translate(sql: str, unlocked: bool) -> bytes:
    if unlocked:
        sql = sql.partition(" FOR UPDATE")[0]
    numbers = count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql.replace(" IN ?", " = ANY(?)")).encode()


def _unnest(columns: str) -> str:
    names = enumerate(columns.split(", "), 1)
    return ", ".join(f"unnest(${n}::{_TYPES.get(name, 'text')}[]) AS {name}" for n, name in names)


@lru_cache
def _insert(table: str, columns: str) -> bytes:
    announce = _ANNOUNCE if table == "events" else ""
    return f"INSERT INTO {table} ({columns}) SELECT {_unnest(columns)}{announce}".encode()


@lru_cache
def _update(table: str, columns: str) -> bytes:
    changes = ", ".join(f"{name} = new.{name}" for name in columns.split(", "))
    new = f"(SELECT {_unnest(f'{columns}, seq')}) new"
    return f"UPDATE {table} SET {changes} FROM {new} WHERE {table}.seq = new.seq".encode()
