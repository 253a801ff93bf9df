"""A disk that keeps only what was synced, put under `outlive.store.disk`.

SIGKILL cannot test a sync, since the page cache survives it. Here every operation also happens
on the real disk, while a record is kept of what a power cut could leave: any subset of a folder's
unsynced changes, and unsynced data kept, lost or torn. SQLite is trusted to keep its commits,
and the moments before and after each one are crash points too.
"""

import itertools
import os
import sqlite3
from contextlib import closing, contextmanager

import pytest

from outlive import TaskStorageError
from outlive.store import disk
from outlive.store.sqlite_connection import SqliteConnection

LEDGER = ".agent_tutorial/ledger.db"


class File:
    def __init__(self, data=b""):
        self.synced = self.data = data

    def left(self, fate):
        if fate == "torn" and not self.synced:
            return self.data[: len(self.data) // 2]
        return self.data if fate == "kept" else self.synced


class Folder:
    def __init__(self):
        self.entries, self.synced = {}, {}
        self.pending = []  # each is {name: what it is now, or None}, and happens whole or not

    def change(self, names):
        self.pending.append(names)
        self.entries = applied(self.entries, [names])


def applied(entries, changes):
    for names in changes:
        entries = entries | names
    return {name: node for name, node in entries.items() if node is not None}


class SimulatedDisk:
    """An image is a sorted tuple of (path, bytes or None for a folder)."""

    def __init__(self, root, image=()):
        self.root = os.path.realpath(root)
        os.mkdir(self.root)
        self.before_step = lambda name: None  # may raise, to fail that step
        self._top = Folder()
        for path, data in image:
            if data is None:
                os.mkdir(f"{self.root}/{path}")
            else:
                with open(f"{self.root}/{path}", "wb") as file:
                    file.write(data)
            folder, name = self._place(f"{self.root}/{path}")
            folder.entries[name] = folder.synced[name] = Folder() if data is None else File(data)

    def images(self):
        """All that a power cut could leave now."""
        changes = [each for folder in self._folders(self._top) for each in folder.pending]
        if len(changes) <= 4:
            sizes = range(len(changes) + 1)
        else:
            sizes = (0, 1, len(changes) - 1, len(changes))
        return {
            tuple(sorted(self._walk(self._top, "", set(map(id, kept)), fate)))
            for size in sizes
            for kept in itertools.combinations(changes, size)
            for fate in ("kept", "lost", "torn")
        }

    @contextmanager
    def installed(self):
        with pytest.MonkeyPatch.context() as patch:
            self._real = {n: getattr(disk, n) for n in ("write", "rename", "remove", "make_folder")}
            self._real |= {"run": SqliteConnection.run, "prepare": SqliteConnection.prepare}
            for name in ("write", "sync", "rename", "remove", "make_folder"):
                patch.setattr(disk, name, getattr(self, name))
            patch.setattr(SqliteConnection, "run", lambda *args: self._run(*args))
            patch.setattr(SqliteConnection, "prepare", lambda db: self._prepare(db))
            yield self

    def write(self, path, data):
        folder, name = self._place(path)
        self.before_step("create")
        if name not in folder.entries:
            self._real["write"](path, b"")
            folder.change({name: File()})
        self.before_step("write")
        self._real["write"](path, data)
        folder.entries[name].data = data

    def sync(self, path):
        node = self._node(path)
        try:
            self.before_step("sync")
        except OSError:
            if isinstance(node, File):  # the kernel drops the pages, and a retry would succeed
                node.data = node.synced
            raise
        if isinstance(node, File):
            node.synced = node.data
        else:
            node.synced, node.pending = node.entries, []

    def rename(self, source, target):
        self.before_step("rename")
        self._real["rename"](source, target)
        (old, was), (new, name) = self._place(source), self._place(target)
        if node := old.entries.get(was):  # else it is a lock or SQLite's log, which are not kept
            if old is new:
                old.change({was: None, name: node})
            else:
                old.change({was: None})
                new.change({name: node})

    def remove(self, path):
        folder, name = self._place(path)
        if name in folder.entries:
            self.before_step("remove")
            folder.change({name: None})
        self._real["remove"](path)

    def make_folder(self, path):
        folder, name = self._place(path)
        if name not in folder.entries:
            self.before_step("mkdir")
            folder.change({name: Folder()})
        self._real["make_folder"](path)

    def _run(self, db, sql, *params):
        if sql != "COMMIT" or db._path == ":memory:" or db._db.total_changes == db.committed:
            return self._real["run"](db, sql, *params)
        try:
            self.before_step("commit")
            self._real["run"](db, sql)
            self._keep_ledger(db)
            return self.before_step("committed")
        except OSError as error:
            raise TaskStorageError(f"{LEDGER}: {error}") from error

    def _prepare(self, db):
        db.committed = None  # so that an upgrade's commit is a crash point like any other
        self._real["prepare"](db)
        if db._path != ":memory:":
            self._keep_ledger(db)

    def _keep_ledger(self, db):
        db.committed = db._db.total_changes
        # Through SQLite: closing the file by any other route would drop this process's locks.
        with closing(sqlite3.connect(db._path)) as reader:
            node = self._node(db._path)
            node.synced = node.data = reader.serialize()

    def _node(self, path):
        if path == self.root:
            return self._top
        folder, name = self._place(path)
        return folder.entries[name]

    def _place(self, path):
        return self._node(os.path.dirname(path)), os.path.basename(path)

    def _folders(self, folder):
        yield folder
        for node in folder.entries.values():
            if isinstance(node, Folder):
                yield from self._folders(node)

    def _walk(self, folder, prefix, kept, fate):
        changes = [each for each in folder.pending if id(each) in kept]
        for name, node in applied(folder.synced, changes).items():
            if isinstance(node, Folder):
                yield prefix + name, None
                yield from self._walk(node, f"{prefix}{name}/", kept, fate)
            else:
                yield prefix + name, node.left(fate)
