"""Committing task files together with the ledger.

A writer stages its files, syncs them and their folder, commits the ledger, and renames. The
ledger's commit is the moment of truth: whoever next finds staged files asks it what to do.
A staged file is named `.<id>.<digest of the task that it replaces>.staged`. An empty one stands
for a removal.
"""

import os
import re
from binascii import crc32
from collections.abc import Container, Iterable
from contextlib import suppress
from typing import NamedTuple

from outlive.model.errors import OutliveError
from outlive.model.task import Task
from outlive.store import disk, taskfile

_NAME = re.compile(r"\.([0-9a-f-]{36})\.([0-9a-f]+)\.staged").fullmatch


class Staged(NamedTuple):
    task_id: str
    replaces: str

    @property
    def name(self) -> str:
        return f".{self.task_id}.{self.replaces}.staged"


def staged_among(names: Iterable[str]) -> list[Staged]:
    return [Staged(*found.groups()) for name in names if (found := _NAME(name))]


def contents(task: Task | None) -> bytes:
    return b"" if task is None else taskfile.encode(task)


def stage(folder: str, changes: dict[str, tuple[Task | None, Task | None]]) -> list[Staged]:
    """Durably stage each task's (before, after)."""
    staged = [Staged(id_, _digest(contents(before))) for id_, (before, _) in changes.items()]
    try:
        for each in staged:
            disk.write(f"{folder}/{each.name}", contents(changes[each.task_id][1]))
        for each in staged:  # after all the writes, so that the file system can batch them
            disk.sync(f"{folder}/{each.name}")
        disk.sync(folder)
    except OSError:
        # No commit was tried, so these can go. Settling them would take room on a full disk.
        with suppress(OSError):
            for each in staged:
                disk.remove(f"{folder}/{each.name}")
        raise
    return staged


def publish(folder: str, staged: Iterable[Staged], removals: Container[str] = ()) -> None:
    """Put committed files in place, unless someone has edited one that they replace.

    A rename needs no sync: if it is lost, the staged file is back, and is published again.
    """
    markers = []
    for each in staged:
        source, target = f"{folder}/{each.name}", f"{folder}/{each.task_id}.json"
        if not _unchanged(target, each.replaces):
            disk.remove(source)
        elif each.task_id in removals:
            disk.remove(target)
            markers.append(source)
        else:
            disk.rename(source, target)
    if markers:
        disk.sync(folder)  # or a marker could go and its task come back
    for marker in markers:
        disk.remove(marker)


def _unchanged(path: str, digest: str) -> bool:
    try:
        data = taskfile.read(path)
        if data is None or _digest(data) == digest:
            return _digest(data or b"") == digest
        return _digest(contents(taskfile.parse(os.path.basename(path), data))) == digest
    except taskfile.BadFile, OutliveError:
        return False


def _digest(data: bytes) -> str:
    return f"{len(data):x}{crc32(data):08x}"
