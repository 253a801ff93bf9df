"""The `files` store: one JSON file a task, with the SQLite ledger as their index.

The files are the truth for the six fields, so each transaction first catches up with them.
"""

import os
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress

from outlive.model.errors import TaskGraphError, TaskStorageError
from outlive.model.state import Record, State
from outlive.model.task import Task
from outlive.model.values import is_id
from outlive.store import disk, staging, taskfile
from outlive.store.changes import UNTRUSTED, Changes
from outlive.store.contract import Adopt, BadTasks, Connection, Mode
from outlive.store.ledger import Ledger
from outlive.store.sqlite import SqliteTaskStore
from outlive.store.workspace import LOST_MARKER, Workspace

EDITOR_GRACE = 0.05  # some editors save by moving the file away and then writing a new one

_REPAIR = "Fix it, or run `outlive check --repair`"
_STAMP = (
    "INSERT INTO stamps VALUES (?, ?)"
    " ON CONFLICT (name) DO UPDATE SET stamp = excluded.stamp WHERE stamp <> excluded.stamp"
)


class FileLedger(Ledger):
    """A ledger that remembers what each task's file held before this transaction touched it."""

    def __init__(self, db: Connection) -> None:
        super().__init__(db)
        self.on_disk: dict[str, Task | None] = {}

    def insert(self, records: Sequence[Record]) -> None:
        for record in records:
            self.on_disk.setdefault(record.spec.id, None)
        super().insert(records)

    def redefine(self, records: Sequence[Record]) -> None:
        self._remember([record.state.seq for record in records])
        super().redefine(records)

    def save(self, states: Sequence[State]) -> None:
        if new := {s.seq: (s.status, s.owner) for s in states if s.id not in self.on_disk}:
            self._remember([s.seq for s in self.states(new) if (s.status, s.owner) != new[s.seq]])
        super().save(states)

    def delete(self, seqs: list[int]) -> None:
        self._remember(seqs)
        super().delete(seqs)

    def tasks(self, ids: Iterable[str]) -> dict[str, Task]:
        return {id_: record.task for id_, record in self.find(ids).items()}

    def _remember(self, seqs: list[int]) -> None:
        for record in self.records(seqs) if seqs else ():
            self.on_disk.setdefault(record.spec.id, record.task)


class JsonTaskStore(SqliteTaskStore):
    name = "files"

    def __init__(self, workspace: Workspace) -> None:
        self._folder = workspace.path(".tasks")
        self._changes: Changes | None = None
        self._ledger: FileLedger | None = None
        super().__init__(workspace)

    def _begin(self, mode: Mode, adopt: Adopt) -> Ledger:
        self._take_lock()
        self._ensure_connected()
        if mode != "lease":
            self._catch_up(adopt)
        ledger = self._start(write=mode != "read")
        if mode == "read":
            self._drop_lock()
        return ledger

    def _start(self, *, write: bool = True) -> FileLedger:
        self.db.begin(write=write)
        self._ledger = FileLedger(self.db)
        return self._ledger

    def _commit(self) -> None:
        ledger, self._ledger = self._ledger, None
        if ledger is None or not ledger.on_disk:
            self.db.run("COMMIT")
            return
        if not self.db.in_transaction:
            raise TaskStorageError("an earlier error rolled this transaction back; start again")
        after = ledger.tasks(ledger.on_disk)
        changes = {
            id_: (before, after.get(id_))
            for id_, before in ledger.on_disk.items()
            if before != after.get(id_)
        }
        self.db.many(_STAMP, [(f"{id_}.json", UNTRUSTED) for id_ in after])
        if gone := [f"{id_}.json" for id_ in ledger.on_disk if id_ not in after]:
            self.db.run("DELETE FROM stamps WHERE name IN ?", gone)
        staged = staging.stage(self._folder, changes) if changes else []
        self.db.run("COMMIT")
        # The call has succeeded. What cannot be renamed now, the next catch-up renames.
        with suppress(OSError):
            staging.publish(self._folder, staged, changes.keys() - after.keys())

    def _catch_up(self, adopt: Adopt) -> None:
        changes = self._watch_folder()
        names = changes.suspects(self.db)
        if not names:
            return
        if self._settle(names):
            names = changes.suspects(self.db)
        edited, deleted = self._compare(names)
        if deleted:  # it would take the task's command, checkpoint and result with it
            time.sleep(EDITOR_GRACE)
            edited, deleted = self._compare(names)
        if edited or deleted:
            self._adopt(adopt, edited, deleted)
        changed = {f"{id_}.json" for id_ in (*deleted, *(task.id for task in edited))}
        if stamps := [pair for pair in changes.stamps().items() if pair[0] not in changed]:
            self._keep_stamps(stamps)
        changes.clear()

    def _keep_stamps(self, stamps: list[tuple[str, int]]) -> None:
        """They only save time, so a full disk must not fail a read for their sake."""
        self._start()
        try:
            self.db.many(_STAMP, stamps)
            self._commit()
        except TaskStorageError:
            self._connect()

    def _watch_folder(self) -> Changes:
        with suppress(FileNotFoundError):
            if self._changes and os.lstat(self._folder).st_ino == self._changes.inode:
                return self._changes
        self._forget_folder()
        self._folder = self.workspace.path(".tasks")
        if not os.path.isdir(self._folder):
            if Ledger(self.db).last_seq():
                raise TaskStorageError(f"{self._folder} is missing. {_REPAIR}")
            self._make_folders()
        self._changes = Changes(self._folder)
        return self._changes

    def _settle(self, names: Iterable[str]) -> bool:
        """Finish or undo what a dead writer staged, and say whether there was any."""
        found = {
            each: data
            for each in staging.staged_among(names)
            if (data := self._read_staged(each.name)) is not None
        }
        if not found:
            return False
        self._bury_unsynced_commit()
        committed = FileLedger(self.db).tasks(each.task_id for each in found)
        for each, data in list(found.items()):
            if data != staging.contents(committed.get(each.task_id)):
                disk.remove(f"{self._folder}/{each.name}")
                del found[each]
        staging.publish(self._folder, found, {each.task_id for each in found if not found[each]})
        disk.sync(self._folder)
        return True

    def _read_staged(self, name: str) -> bytes | None:
        try:
            return taskfile.read(f"{self._folder}/{name}")
        except taskfile.BadFile:
            return b"not ours"

    def _compare(self, names: Iterable[str]) -> tuple[list[Task], list[str]]:
        """The tasks whose files differ from the ledger, and the ids of those with no file."""
        ids = sorted(name.removesuffix(".json") for name in names if taskfile.is_task_file(name))
        edited, deleted, causes = [], [], {}
        for start in range(0, len(ids), 1000):
            some = ids[start : start + 1000]
            known = FileLedger(self.db).tasks(filter(is_id, some))
            for id_ in some:
                try:
                    data = taskfile.read(self._file(id_))
                    if data is None:
                        if id_ in known:
                            deleted.append(id_)
                    elif id_ not in known or data != taskfile.encode(known[id_]):
                        task = taskfile.parse(f"{id_}.json", data)
                        if task != known.get(id_):
                            edited.append(task)
                except taskfile.BadFile as error:
                    causes[id_] = str(error)
                except TaskGraphError as error:
                    raise self._misshapen(error, [id_]) from None
        if causes:
            raise self._damaged(causes)
        return edited, deleted

    def _adopt(self, adopt: Adopt, edited: list[Task], deleted: list[str]) -> None:
        edited.sort(key=lambda task: os.lstat(self._file(task.id)).st_mtime_ns)
        ledger = self._start()
        ledger.on_disk = {**dict.fromkeys(deleted), **{task.id: task for task in edited}}
        touched = set(ledger.on_disk)
        try:
            adopt(ledger, edited, deleted)
        except BadTasks as error:
            raise self._damaged(error.causes) from None
        except TaskGraphError as error:
            raise self._misshapen(error, [i for i in error.task_ids if i in touched]) from None
        # Editors do not sync, and from here on acknowledged writes build on what they wrote.
        for task in edited:
            disk.sync(self._file(task.id))
        disk.sync(self._folder)
        self._commit()

    def _damaged(self, causes: dict[str, str]) -> BadTasks:
        id_, cause = next(iter(causes.items()))
        others = f" ({len(causes) - 1} more files are damaged)" if len(causes) > 1 else ""
        return BadTasks(f"{self._file(id_)}: {cause}{others}. {_REPAIR}", causes)

    def _misshapen(self, error: TaskGraphError, ids: list[str]) -> TaskGraphError:
        return TaskGraphError(f"{self._file(ids[0])}: {error}. {_REPAIR}", ids)

    def _file(self, task_id: str) -> str:
        return f"{self._folder}/{task_id}.json"

    def _check(self, adopt: Adopt, *, repair: bool) -> list[str]:
        notes = super()._check(adopt, repair=repair)
        if notes and not repair:
            return notes
        if repair and not os.path.isdir(self._folder):
            notes.append(self._restore_folder())
        if not os.path.isdir(self._folder):
            return [f"{self._folder} is missing"]
        self.db.run("UPDATE stamps SET stamp = ?", UNTRUSTED)  # read every file, whatever its stat
        self._forget_folder()
        while causes := self._faults(adopt):
            if not repair:
                notes += [f"{self._file(id_)}: {cause}" for id_, cause in causes.items()]
                break
            notes += [self._restore(id_, cause) for id_, cause in causes.items()]
        if self.workspace.ledger_was_lost():
            notes.append(
                "the ledger was lost, and with it keys, commands, leases, checkpoints, results and "
                "history. Every task is intact: load your plans again to restore their commands"
            )
            if repair:
                disk.remove(self.workspace.path(LOST_MARKER))
                disk.sync(self.workspace.path())
        return notes

    def _faults(self, adopt: Adopt) -> dict[str, str]:
        try:
            self._catch_up(adopt)
        except BadTasks as error:
            return error.causes
        except TaskGraphError as error:
            return {error.task_ids[0]: str(error.__context__)}
        finally:
            if self.db.in_transaction:
                self.db.run("ROLLBACK")
        return {}

    def _restore(self, task_id: str, cause: str) -> str:
        """Set a bad file aside, and put back what the ledger last knew of its task."""
        path, done = self._file(task_id), []
        known = FileLedger(self.db).tasks(filter(is_id, [task_id])).get(task_id)
        # Staged first: after a crash, a missing file would be taken for a deletion.
        staged = staging.stage(self._folder, {task_id: (None, known)}) if known else []
        if os.path.lexists(path):
            done.append(f"kept the bad copy as {self._set_aside(path)}")
        if staged:
            staging.publish(self._folder, staged)
            done.insert(0, "restored it from the ledger")
        return f"{path}: {cause}; {' and '.join(done)}"

    def _restore_folder(self) -> str:
        """All at once: after a crash, files not yet written would be taken for deletions."""
        draft = self.workspace.folder(".tasks.restored")
        for name in os.listdir(draft):
            disk.remove(f"{draft}/{name}")
        tasks = {record.spec.id: record.task for record in Ledger(self.db).page()}
        staged = staging.stage(draft, {id_: (None, task) for id_, task in tasks.items()})
        staging.publish(draft, staged)
        if os.path.lexists(self._folder):
            self._set_aside(self._folder)
        disk.rename(draft, self._folder)
        disk.sync(self.workspace.path())
        return f"{self._folder} was missing; restored its {len(tasks):,} files from the ledger"

    def _make_folders(self) -> None:
        self._folder = self.workspace.folder(".tasks")

    def _ledger_missing(self) -> None:
        disk.replace(self.workspace.path(LOST_MARKER), b"")

    def _start_afresh(self) -> None:
        self._ledger_missing()

    def _forget_folder(self) -> None:
        if self._changes is not None:
            self._changes.close()
        self._changes = None

    def _disconnect(self) -> None:
        self._forget_folder()
        self._ledger = None
        super()._disconnect()
