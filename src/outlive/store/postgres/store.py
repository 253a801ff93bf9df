"""The PostgreSQL store: a pool of connections, and finding out the fate of each commit."""

import logging
import os
import threading
import time
import weakref
from contextlib import closing, suppress

from msgspec import MsgspecError

from outlive.model.errors import TaskStorageError
from outlive.store import disk, forks, lock
from outlive.store.contract import Adopt, Listener, Mode, Row, outage_patience
from outlive.store.git_clean import guard_state_folder
from outlive.store.ledger import Ledger
from outlive.store.postgres import schema
from outlive.store.postgres.connection import PostgresConnection
from outlive.store.postgres.listener import QUIET, PostgresListener
from outlive.store.postgres.url import Address
from outlive.store.postgres.wire import Away, Lost, Wire, statement
from outlive.store.workspace import Workspace
lazy from outlive.store.sqlite_connection import SqliteConnection

MOST_CONNECTIONS = 8  # for one process: further threads wait their turn
VACUUM_AFTER = 100_000  # rows updated
DOUBT = 120.0  # how long to try to learn the fate of a commit whose answer was lost
_TABLES = ("tasks", "states", "edges", "payloads", "events", "agents", "cognition", "documents")
_TRIES_TO_REWRITE = 50


class MissingGraph(TaskStorageError):
    pass


class _Open(threading.local):
    db: PostgresConnection | None = None
    empty = False


class PostgresTaskStore:
    def __init__(self, workspace: Workspace | None, address: Address) -> None:
        self.workspace = workspace
        self.address = address
        self.name = address.name
        self._notified = {"": -QUIET}  # when, by the sender that a notification names
        self._exists = self._remembered = False
        self._all: weakref.WeakSet[PostgresConnection] = weakref.WeakSet()
        self._start_pool()
        forks.watch(self)

    def exists(self) -> bool:
        if not self._exists and (db := self._connect(create=False)):
            self._put_back(db)
        return self._exists

    def begin(self, mode: Mode, adopt: Adopt) -> Ledger:
        if mode == "read" and not self.exists():
            empty = SqliteConnection(":memory:")  # reading must create nothing
            empty.prepare()
            self._open.empty = True
            return Ledger(empty)
        if not self._turns.acquire(timeout=lock.longest_wait()):
            raise TaskStorageError("other threads have kept transactions open for too long")
        try:
            db = self._open.db = self._take()
            if mode == "read" and self.workspace:
                self.workspace.check_not_moved(self.name)
            db.begin(mode)
        except BaseException:
            self.rollback()
            raise
        return Ledger(db)

    def commit(self) -> None:
        db = self._open.db
        if db is None:
            self._open.empty = False
            return
        try:
            if db.wrote:
                db.ensure_begun()  # a migration holds the graph lock until it has moved the graph
                if self.workspace:
                    self._check_workspace(self.workspace)
            self._commit(db)
        finally:
            self.rollback()

    def rollback(self) -> None:
        if self._open.empty:
            self._open.empty = False
            return
        db, self._open.db = self._open.db, None
        try:
            if db is not None:
                try:
                    db.rollback()
                except TaskStorageError:
                    db.wire.close()
                self._put_back(db)
        finally:
            self._turns.release()

    def abandon(self) -> None:
        if self._open.db is not None or self._open.empty:
            self.rollback()

    def listen(self, deaf_to: str | None = None) -> Listener:
        sender = None if deaf_to is None else self._sender(deaf_to)
        if sender is not None:
            self._notified.setdefault(sender, -QUIET)
        return PostgresListener(self.address, self.workspace, sender)

    def check(self, adopt: Adopt, *, repair: bool) -> list[str]:
        try:
            if db := self._connect(create=False):
                self._put_back(db)
        except MissingGraph as error:
            if not repair or self.workspace is None:
                return [str(error)]
            self.close()
            with disk.storage_errors():
                disk.remove(self.workspace.path("store"))
            self._put_back(self._take())
            self.workspace.remember_store(self.name)
            return ["started a new, empty graph"]
        ledger = self.begin("read", adopt)
        try:
            problems = _damage(ledger)
        finally:
            self.rollback()
        if problems and repair:
            raise TaskStorageError(f"{self.name}: {problems[0]}; restore it from a backup")
        return problems

    def size(self) -> int:
        with closing(Wire(self.address)) as wire:
            return sum(size for _, _, size in self._tables(wire))

    def compact(self) -> None:
        """A table that is in use is tried again: to queue for it would stop everyone else."""
        with closing(Wire(self.address)) as wire:
            for table, file, _ in self._tables(wire):
                for _ in range(_TRIES_TO_REWRITE):
                    wire.ask(f'VACUUM (FULL, SKIP_LOCKED) "{self.address.schema}".{table}')
                    if (table, file) not in (each[:2] for each in self._tables(wire)):
                        break
                    time.sleep(0.01)

    def close(self) -> None:
        with self.mutex:
            while self._idle:
                self._idle.pop().wire.close()

    def drop(self) -> None:
        """Delete the graph from the server, for good."""
        if db := self._connect(create=False):
            try:
                db.alone(statement(f'DROP SCHEMA "{self.address.schema}" CASCADE'))
            finally:
                db.wire.close()

    def forked(self) -> None:
        for db in self._all:
            db.wire.abandon()
        self._start_pool()

    def _tables(self, wire: Wire) -> list[Row]:
        """The graph's own: (name, the number of its file, bytes with its indexes)."""
        return wire.ask(
            "SELECT relname, relfilenode, pg_total_relation_size(c.oid) FROM pg_class c"
            " JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = $1 AND relname = ANY($2)",
            self.address.schema,
            _TABLES,
        )

    def _start_pool(self) -> None:
        self.mutex = threading.RLock()
        self._turns = threading.Semaphore(MOST_CONNECTIONS)
        self._idle: list[PostgresConnection] = []
        self._token = os.urandom(8).hex()  # tells this process's notifications from others'
        self._open = _Open()

    def _take(self) -> PostgresConnection:
        with self.mutex:
            while self._idle:
                db = self._idle.pop()
                if not db.wire.has_ended():
                    return db
                db.wire.close()
        made = self._connect(create=True)
        assert made is not None
        return made

    def _put_back(self, db: PostgresConnection) -> None:
        if not db.wire.closed:
            with self.mutex:
                self._idle.append(db)

    def _connect(self, *, create: bool) -> PostgresConnection | None:
        deadline, warned = time.monotonic() + outage_patience.get(), False
        while True:
            try:
                return self._connect_once(create=create)
            except (Away, Lost) as error:
                if time.monotonic() >= deadline:
                    raise
                if not warned:
                    _warn_of_waiting(error)
                warned = True
            time.sleep(0.1)

    def _connect_once(self, *, create: bool) -> PostgresConnection | None:
        established = self.workspace is not None and self.workspace.remembers(self.name)
        db = PostgresConnection(self.address)
        with self.mutex:
            self._all.add(db)
        found = False
        try:
            found = schema.prepare(db, create=create and not established)
        finally:
            if not found:
                db.wire.close()
        if not found and established:
            raise MissingGraph(
                f"{self.name} no longer holds this workspace's graph; restore it from a backup, "
                "or start afresh with `outlive check --repair`"
            )
        self._exists = found
        return db if found else None

    def _check_workspace(self, workspace: Workspace) -> None:
        workspace.check_not_moved(self.name)
        if not self._remembered:
            if workspace.remembered_store() is None:
                workspace.remember_store(self.name)
            guard_state_folder(workspace)
            self._remembered = True

    def _commit(self, db: PostgresConnection) -> None:
        news = db.logged or (db.wrote and db.mode != "lease")
        sender = self._sender(threading.current_thread().name)
        sender = sender if sender in self._notified else ""
        notify = news and time.monotonic() > self._notified[sender] + QUIET
        last = [statement("SELECT pg_notify($1, $2)", db.schema, sender)] if notify else []
        commits = db.commits
        try:
            db.commit(*last)
        except Lost:
            if db.wrote and (db.commits == commits or not self._took_effect(db)):
                raise
        if notify:
            self._notified[sender] = time.monotonic()
        if db.updated >= VACUUM_AFTER:
            db.updated = 0
            threading.Thread(target=self._vacuum, name="outlive-vacuum", daemon=True).start()

    def _sender(self, thread: str) -> str:
        return f"{self._token} {thread}"

    def _vacuum(self) -> None:
        """Claims step over the queue's dead entries, and autovacuum comes only once a minute."""
        with suppress(TaskStorageError), closing(Wire(self.address)) as wire:
            wire.ask(f'VACUUM (SKIP_LOCKED) "{self.address.schema}".states')

    def _took_effect(self, lost: PostgresConnection) -> bool:
        deadline, warned = time.monotonic() + DOUBT, False
        while not warned or time.monotonic() < deadline:
            try:
                db = self._take()
                try:
                    return db.committed(lost)
                finally:
                    db.wire.close()
            except TaskStorageError as error:
                if not warned:
                    _warn_of_waiting(error)
                warned = True
            time.sleep(0.1)
        raise TaskStorageError(
            f"lost the connection to {self.name} during a commit, which may or may not have taken "
            "effect; look at the graph when the server is back"
        )


def _warn_of_waiting(error: TaskStorageError) -> None:
    logging.getLogger("outlive").warning("waiting for the store: %s", error)


def _damage(ledger: Ledger) -> list[str]:
    """The server looks after its own files. This finds what a stray statement did to the rows."""
    halves = ledger.db.rows(
        "SELECT seq FROM (SELECT seq FROM tasks UNION ALL SELECT seq FROM states) halves"
        " GROUP BY seq HAVING count(*) = 1 ORDER BY seq LIMIT 20"
    )
    problems = [f"task number {seq} lacks its row in `tasks` or `states`" for (seq,) in halves]
    after = 0
    try:
        while page := ledger.page(after=after, limit=1000):
            after = page[-1].state.seq
    except MsgspecError as error:
        problems.append(f"a task after number {after} cannot be read: {error}")
    return problems
