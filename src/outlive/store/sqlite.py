"""The `sqlite` store: the ledger in one file, written only under the graph lock.

SQLite's own locks would do, but before 3.51.3 a checkpoint that races a write can corrupt a
write-ahead log. Commits and closes are what checkpoint, so both happen under the lock.
"""

import os
import threading
import time
from contextlib import suppress

from msgspec import DecodeError

from outlive.model.errors import TaskStorageError
from outlive.store import disk, forks
from outlive.store.contract import Adopt, Listener, Mode
from outlive.store.git_clean import guard_state_folder
from outlive.store.ledger import Ledger
from outlive.store.lock import GraphLock, ThreadQueue
from outlive.store.sqlite_connection import CorruptLedger, SqliteConnection, UnsyncedCommit
from outlive.store.workspace import Workspace
lazy from outlive.store.listener import FolderListener


class SqliteTaskStore:
    name = "sqlite"

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._make_mutex()
        self._path = workspace.path("ledger.db")
        self._lock: GraphLock | None = None
        self._locked = False
        self._db: SqliteConnection | None = None
        self._inode = 0
        forks.watch(self)

    def exists(self) -> bool:
        return self._inode != 0 or self.workspace.present_store() is not None

    def begin(self, mode: Mode, adopt: Adopt) -> Ledger:
        self._waited = self._threads.acquire()
        try:
            if mode == "read" and not self.exists():
                return self._begin_empty()
            return self._begin(mode, adopt)
        except BaseException as error:
            self.rollback()
            if isinstance(error, OSError):
                raise disk.failure(error) from error
            raise

    def commit(self) -> None:
        try:
            self._commit()
        except BaseException as error:
            # After a failed sync, nothing that this connection has cached can be trusted.
            self._disconnect()
            if isinstance(error, UnsyncedCommit):
                with suppress(TaskStorageError, OSError):
                    self._connect()
                    self._bury_unsynced_commit()
                self._disconnect()
            if isinstance(error, OSError):
                raise disk.failure(error) from error
            raise
        finally:
            self._release()

    def rollback(self) -> None:
        try:
            if self._db is not None and self._db.in_transaction:
                self._db.run("ROLLBACK")
        except TaskStorageError:
            self._disconnect()
        finally:
            self._release()

    def abandon(self) -> None:
        if self.mutex.acquire(blocking=False):  # else it is another thread's turn
            self._locked = self._lock is not None  # unlocking what is not locked does no harm
            self.rollback()
            with suppress(RuntimeError):
                self.mutex.release()

    def listen(self, deaf_to: str | None = None) -> Listener:
        """A folder's notices do not say who wrote, so this hears every commit."""
        return FolderListener(self.workspace)

    def check(self, adopt: Adopt, *, repair: bool) -> list[str]:
        with self.mutex, disk.storage_errors():
            notes = self._check_lock(repair=repair)
            if not self.exists() or (notes and not repair):
                return notes
            try:
                self._take_lock()
                return notes + self._check(adopt, repair=repair)
            except BaseException:
                self._disconnect()
                raise
            finally:
                self._drop_lock()

    def size(self) -> int:
        paths = [self.workspace.path(f"ledger.db{end}") for end in ("", "-wal")]
        with disk.storage_errors():
            return sum(os.path.getsize(path) for path in paths if os.path.exists(path))

    def compact(self) -> None:
        with self.mutex, disk.storage_errors():
            try:
                self._take_lock()
                self._ensure_connected()
                # Through a file, or the copy of the whole ledger would be made in memory.
                for statement in ("PRAGMA temp_store = FILE", "PRAGMA cache_spill = ON", "VACUUM"):
                    self.db.run(statement)
                self.db.run("PRAGMA busy_timeout = 500")  # for readers, while writers wait
                self.db.run("PRAGMA wal_checkpoint(TRUNCATE)")
            finally:
                self._disconnect()  # which forgets those settings
                self._drop_lock()

    def close(self) -> None:
        with self.mutex:
            if self._lock is not None and not self._locked:
                # Closing checkpoints only when no other connection is open, and so cannot race.
                with suppress(TaskStorageError):
                    self._lock.acquire(timeout=0.05)
            self._let_go()

    def forked(self) -> None:
        self._let_go()
        self._make_mutex()

    @property
    def db(self) -> SqliteConnection:
        if self._db is None:
            raise TaskStorageError("the graph was closed, or forked, inside this transaction")
        return self._db

    def _make_mutex(self) -> None:
        self.mutex = threading.RLock()  # threads take turns here, and processes at the flock
        self._threads = ThreadQueue(self.mutex)
        self._waited = 0.0  # by the thread that has the mutex

    def _begin(self, mode: Mode, adopt: Adopt) -> Ledger:
        if mode != "read":
            self._take_lock()
        self._ensure_connected()
        if mode == "read":
            self._drop_lock()
        self.db.begin(write=mode != "read")
        return Ledger(self.db)

    def _begin_empty(self) -> Ledger:
        """Reading a workspace that has no graph must create nothing."""
        if self._db is None:
            self._db = SqliteConnection(":memory:")
            self._db.prepare()
        self._db.run("BEGIN")
        return Ledger(self._db)

    def _commit(self) -> None:
        self.db.run("COMMIT")

    def _bury_unsynced_commit(self) -> None:
        """A commit whose sync never ended is invisible now, but comes back when the log is next
        recovered. Another commit overwrites it for good."""
        self.db.begin(write=True)
        Ledger(self.db).put_document("store", "settled", os.urandom(8).hex())
        self.db.run("COMMIT")

    def _ensure_connected(self) -> None:
        # A write through a connection to a deleted ledger would be acknowledged and lost.
        with suppress(FileNotFoundError):
            if os.stat(self._path).st_ino == self._inode:
                self.workspace.check_not_moved(self.name)
                return
        if self._inode:
            self._let_go()  # the lock file may have gone with it
        self._take_lock()
        self._connect()

    def _connect(self) -> None:
        self._disconnect()
        workspace = self.workspace
        workspace.choose_store(self.name)
        self._path = workspace.path("ledger.db")
        journals = [workspace.path(f"ledger.db-{name}") for name in ("wal", "shm", "journal")]
        established = workspace.remembered_store() is not None
        if not os.path.exists(self._path) or os.path.getsize(self._path) == 0:
            if established:
                self._ledger_missing()
            self._make_folders()
            for path in journals:
                disk.remove(path)
            disk.write(self._path, b"")  # SQLite would make it readable by all
            # Before the store is remembered, or a power cut could pass for a lost ledger.
            for folder in (workspace.path(), workspace.root):
                disk.sync(folder)
        self._db = SqliteConnection(self._path)
        self._db.prepare()
        if not established:
            workspace.remember_store(self.name)
        self._inode = os.stat(self._path).st_ino

    def _make_folders(self) -> None:
        self.workspace.folder()

    def _ledger_missing(self) -> None:
        raise CorruptLedger(
            f"{self._path} is missing, and it held the whole graph; restore it from a backup, "
            "or start afresh with `outlive check --repair`"
        )

    def _check_lock(self, *, repair: bool) -> list[str]:
        path = self.workspace.path(".tasks.lock")
        if not os.path.isdir(path):
            return []
        problem = f"{path} is a folder, which another program left as its lock"
        if not repair:
            return [problem]
        # With the slash only a folder moves, and not the lock that another repair has just made.
        return [f"{problem}; moved it to {self._set_aside(f'{path}/')}"]

    def _check(self, adopt: Adopt, *, repair: bool) -> list[str]:
        try:
            self._ensure_connected()
            self.db.readable_version()
            verdict = self.db.rows("PRAGMA integrity_check(1)")[0][0]
            if verdict == "ok":
                after = 0
                while page := Ledger(self.db).page(after=after, limit=1000):
                    after = page[-1].state.seq  # SQLite checks its pages, not the records in them
                return []
            problem = f"{self._path} is corrupt: {verdict}"
        except DecodeError as error:
            problem = f"{self._path} holds a damaged record: {error}"
        except CorruptLedger as error:
            problem = str(error)
        if not repair:
            return [problem]
        self._disconnect()
        names = [f"ledger.db{end}" for end in ("", "-wal")]
        kept = [self._set_aside(p) for p in map(self.workspace.path, names) if os.path.exists(p)]
        self._start_afresh()
        self._connect()
        return [f"started a new ledger{f'; the damaged one is kept as {kept[0]}' if kept else ''}"]

    def _start_afresh(self) -> None:
        disk.remove(self.workspace.path("store"))

    def _set_aside(self, path: str) -> str:
        stamp = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
        folder = self.workspace.folder("damaged")
        parent, name = os.path.split(path.rstrip("/"))
        kept = os.path.join(folder, f"{stamp}-{name[:200]}")
        disk.rename(path, kept)
        disk.sync(folder)
        disk.sync(parent)
        return kept

    def _take_lock(self) -> None:
        if self._locked:
            return
        if self._lock is None:
            path = self.workspace.path(".tasks.lock")
            self.workspace.folder()
            guard_state_folder(self.workspace)
            self._lock = GraphLock(path)
        self._lock.acquire(waited=self._waited)
        self._locked = True

    def _drop_lock(self) -> None:
        if self._locked and self._lock is not None:
            self._lock.release()
        self._locked = False

    def _release(self) -> None:
        self._drop_lock()
        self.mutex.release()

    def _disconnect(self) -> None:
        if self._db is not None:
            self._db.close()
        self._db, self._inode = None, 0

    def _let_go(self) -> None:
        self._disconnect()
        if self._lock is not None:
            self._lock.close()
        self._lock, self._locked = None, False
