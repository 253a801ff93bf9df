"""Reading what an attempt printed."""

import os
from contextlib import ExitStack, suppress
from typing import BinaryIO

from outlive.graph import Graph
from outlive.model.events import AttemptRecord
from outlive.process.guardian.log import OLDER
from outlive.store.records.run import LOG_TAILS
from outlive.store.workspace import is_url

_READ = os.O_RDONLY | os.O_NOFOLLOW


def log_path(folder: str, task_id: str, epoch: int) -> str:
    return f"{folder}/{task_id}.{epoch}.log"


class LogReader:
    """Reads one attempt's log on this machine, and goes on from where it stopped."""

    def __init__(self, graph: Graph, task_id: str, epoch: int) -> None:
        self.path = log_path(graph.workspace.path("logs"), task_id, epoch)
        self._position: tuple[int, int] | None = None  # inode and offset

    def exists(self) -> bool:
        return os.path.exists(self.path) or os.path.exists(self.path + OLDER)

    def read(self, most: int | None = None) -> bytes:
        """What is new since the last call, or only the last `most` bytes of that."""
        with ExitStack() as stack:
            files: dict[int, BinaryIO] = {}  # by inode
            # The newer first: if the log turns over in between, both names give the same file.
            for path in (self.path, self.path + OLDER):
                with suppress(FileNotFoundError):
                    file = stack.enter_context(open(os.open(path, _READ), "rb"))
                    files[os.fstat(file.fileno()).st_ino] = file
            seen, data = self._position, b""
            for age, (inode, each) in enumerate(files.items()):
                size = os.fstat(each.fileno()).st_size
                offset = seen[1] if seen and seen[0] == inode and seen[1] <= size else None
                each.seek(max(offset or 0, size - (most or size)))
                data = each.read() + data
                if age == 0:
                    self._position = (inode, each.tell())
                if offset is not None:
                    break
        return data[-most:] if most else data


def tail(graph: Graph, attempt: AttemptRecord, most: int = 64 * 1024) -> str:
    """The end of an attempt's log, from its file, or from the ledger if it ran elsewhere."""
    reader = LogReader(graph, attempt.task_id, attempt.epoch)
    if reader.exists():
        return reader.read(most).decode(errors="replace")
    if "log" in attempt.facts:
        return str(attempt.facts["log"])[-most:]
    if not is_url(graph.session.store.name):  # only a store that machines share has these
        return ""
    shared = graph.session.run("read", lambda tx: LOG_TAILS.get(tx, attempt.task_id))
    return shared.text[-most:] if shared and shared.epoch == attempt.epoch else ""
