"""Reading what an attempt printed."""

import codecs

from outlive.graph import Graph
from outlive.model.events import AttemptRecord
from outlive.process.logs import LogReader, log_path
from outlive.store.records.run import LOG_TAILS
from outlive.store.workspace import is_url


def reader(graph: Graph, task_id: str, epoch: int) -> LogReader:
    return LogReader(log_path(graph.workspace.path("logs"), task_id, epoch))


def tail(graph: Graph, attempt: AttemptRecord, most: int = 64 * 1024) -> str:
    """The end of an attempt's log, from its file, or from the ledger if it ran elsewhere."""
    log = reader(graph, attempt.task_id, attempt.epoch)
    if log.exists():
        return log.read(most).decode(errors="replace")
    if "log" in attempt.facts:
        return str(attempt.facts["log"])[-most:]
    if not is_url(graph.session.store.name):  # only a store that machines share has these
        return ""
    shared = graph.session.run("read", LOG_TAILS.get, attempt.task_id)
    return shared.text[-most:] if shared and shared.epoch == attempt.epoch else ""


class Follower:
    """Reads one attempt's log a piece at a time, wherever it ran."""

    def __init__(self, graph: Graph, attempt: AttemptRecord) -> None:
        self._graph = graph
        self._file = reader(graph, attempt.task_id, attempt.epoch)
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._shared = ""

    def read(self, attempt: AttemptRecord, most: int | None = None) -> str:
        """What is new since the last call. `attempt` is its latest record."""
        if self._file.exists():
            return self._decode(self._file.read(most))
        seen, self._shared = self._shared, tail(self._graph, attempt)
        overlap = next(
            n for n in range(len(seen), -1, -1) if self._shared.startswith(seen[len(seen) - n :])
        )
        return self._shared[overlap:]
