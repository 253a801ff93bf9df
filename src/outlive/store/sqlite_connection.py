"""The ledger's SQL, spoken to SQLite."""

import os
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache

from outlive.model.errors import TaskStorageError
from outlive.store import wal_lock
from outlive.store.contract import FORMAT_VERSION, Row, check_format
from outlive.store.ledger import encode
lazy from outlive.store.upgrade import holds_with_kinds


class CorruptLedger(TaskStorageError):
    pass


class UnsyncedCommit(TaskStorageError):
    pass


class SqliteConnection:
    def __init__(self, path: str) -> None:
        self._path = path
        self._pin: wal_lock.Pin | None = None
        try:
            self._db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        except sqlite3.Error as error:
            raise self._failure(error) from error
        self._cursor = self._db.cursor()

    def begin(self, *, write: bool) -> None:
        self.rows("BEGIN IMMEDIATE" if write else "BEGIN")
        # This read fixes the snapshot, and a newer Outlive may have migrated the file meanwhile.
        self.readable_version()

    def readable_version(self) -> int:
        version: int = self.rows("PRAGMA user_version")[0][0]
        check_format(self._path, version)
        return version

    def prepare(self) -> None:
        """Bring the file to the current format. The caller holds the graph lock."""
        version = self.readable_version()
        self.run("PRAGMA synchronous = EXTRA")  # FULL, but also durable where there can be no log
        self.run("PRAGMA fullfsync = ON")
        self.run("PRAGMA journal_mode = WAL")
        # A forked child rolls back its copy of an open transaction. Had that spilled into the
        # log, the rollback would erase the parent's pages from the index that they share.
        self.run("PRAGMA cache_spill = OFF")
        self.run("PRAGMA temp_store = MEMORY")
        self.run(f"PRAGMA journal_size_limit = {16 << 20}")
        if version < FORMAT_VERSION:
            self._upgrade(version)
        self._pin = wal_lock.pin(self._path, self)

    def _upgrade(self, version: int) -> None:
        """In one transaction, so that a kill leaves the old format or the new."""
        script = "BEGIN;"
        for step in range(version + 1, FORMAT_VERSION + 1):
            path = os.path.join(os.path.dirname(__file__), "schema", f"sqlite-{step}.sql")
            with open(path, encoding="utf-8") as file:
                script += file.read()
        try:
            self._db.executescript(script)
        except sqlite3.Error as error:
            raise self._failure(error) from error
        if version == 1:
            self.update("states", "doc", holds_with_kinds(self.rows))
        self.run(f"PRAGMA user_version = {FORMAT_VERSION}")
        self.run("COMMIT")

    @property
    def in_transaction(self) -> bool:
        return self._db.in_transaction

    def rows(self, sql: str, *params: object) -> list[Row]:
        try:
            return self._cursor.execute(*_query(sql, params)).fetchall()
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def later(self, sql: str, *params: object) -> Callable[[], list[Row]]:
        return lambda: self.rows(sql, *params)

    def run(self, sql: str, *params: object) -> None:
        # After some errors SQLite rolls back by itself, and a savepoint would start afresh.
        if sql.startswith("SAVEPOINT") and not self._db.in_transaction:
            raise TaskStorageError("an earlier error rolled this transaction back; start again")
        self.rows(sql, *params)

    def insert(self, table: str, columns: str, rows: Sequence[Row], tail: str = "") -> None:
        self.many(_insert(table, columns) + tail, rows)

    def update(self, table: str, columns: str, rows: Sequence[Row]) -> None:
        self.many(_update(table, columns), rows)

    def many(self, sql: str, rows: Sequence[Row]) -> None:
        try:
            self._cursor.executemany(sql, rows)
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def start_writes(self) -> None:
        """None are held back."""

    def exclude(self, name: str) -> None:
        """The graph lock already excludes every other writer."""

    def exclude_writers(self) -> None:
        """As above."""

    def undo_step(self) -> None:
        if self._db.in_transaction:
            self.run("ROLLBACK TO step")
            self.run("RELEASE step")

    now = staticmethod(time.time)

    def up_since(self) -> float:
        return 0.0

    def settled_events(self) -> None:
        return None

    def continue_events(self) -> None:
        """SQLite always takes the next number after the highest."""

    def close(self) -> None:
        # Or its last statement would keep the transaction open for as long as a traceback lives.
        with suppress(sqlite3.ProgrammingError):
            self._cursor.close()
        if self._pin is None:
            self._db.close()
        else:
            self._pin.leave(self, self._db.close)
        self._pin = None

    def _failure(self, error: sqlite3.Error) -> TaskStorageError:
        code = getattr(error, "sqlite_errorcode", 0)
        if code == sqlite3.SQLITE_IOERR_FSYNC:
            return UnsyncedCommit(f"{self._path}: {error}; check the disk, then try again")
        if code & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return CorruptLedger(f"{self._path}: {error}; run `outlive check --repair`")
        return TaskStorageError(f"{self._path}: {error}")


def _query(sql: str, params: Row) -> tuple[str, Sequence[object]]:
    if " IN ?" not in sql:
        return _translate(sql), params
    # Most lists hold one item, and the table that SQLite builds for a list would triple the cost.
    if all(len(each) == 1 for each in params if type(each) is list):
        return _translate(sql, "?"), [each[0] if type(each) is list else each for each in params]
    values = [encode(each) if type(each) is list else each for each in params]
    return _translate(sql, "SELECT value FROM json_each(?)"), values


@lru_cache(maxsize=512)
def _translate(sql: str, items: str = "") -> str:
    return sql.partition(" FOR UPDATE")[0].replace(" IN ?", f" IN ({items})")


@lru_cache
def _insert(table: str, columns: str) -> str:
    return f"INSERT INTO {table} ({columns}) VALUES (?{', ?' * columns.count(',')})"


@lru_cache
def _update(table: str, columns: str) -> str:
    return f"UPDATE {table} SET {columns.replace(',', ' = ?,')} = ? WHERE seq = ?"
