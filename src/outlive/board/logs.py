"""The logs that pages have open. Each is read once, and a page gets only the lines that changed."""

import secrets
import threading
from functools import lru_cache

from msgspec import Struct

from outlive.attempt import logs
from outlive.board.terminal import Run, Terminal
from outlive.graph import Graph
from outlive.model.errors import InvalidArguments
from outlive.model.events import AttemptRecord

_MOST_BYTES = 8 * 1024 * 1024  # at one go
_MOST_OPEN = 16


class LogChanges(Struct, frozen=True):
    reading: str  # versions and line numbers mean something only within one reading
    version: int
    first: int  # the number of the first line that is still kept
    cut: bool  # there was more before that line
    lines: list[tuple[int, list[Run]]]


class OpenLog:
    def __init__(self, graph: Graph, task_id: str, epoch: int) -> None:
        self._graph, self._task_id, self._epoch = graph, task_id, epoch
        self._follower = logs.Follower(graph, self._attempt())
        self._lock = threading.Lock()
        self._reading, self._terminal, self._cut = secrets.token_hex(4), Terminal(), False

    def changes(self, reading: str, since: int) -> LogChanges:
        with self._lock:
            terminal = self._terminal
            text = self._follower.read(self._attempt(), _MOST_BYTES)
            self._cut |= len(text.encode()) >= _MOST_BYTES
            terminal.feed(text)
            lines = terminal.changed(since if reading == self._reading else -1)
            cut = self._cut or terminal.dropped > 0
            return LogChanges(self._reading, terminal.version, terminal.dropped, cut, lines)

    def _attempt(self) -> AttemptRecord:
        for attempt in self._graph.attempts(self._task_id):
            if attempt.epoch == self._epoch:
                return attempt
        raise InvalidArguments(f"the task has no attempt with epoch {self._epoch}")


open_log = lru_cache(_MOST_OPEN)(OpenLog)
