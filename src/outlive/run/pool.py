"""The workers of a run. Each is a thread with a guardian, started when it is first needed."""

import os
import resource
import shlex
import sys
import threading
from binascii import crc32
from collections.abc import Callable
from queue import Empty, SimpleQueue

from msgspec.structs import replace

from outlive.attempt.attempt import Attempt, Interrupted
from outlive.graph import Graph
from outlive.model.errors import InvalidArguments, LeaseLost, TaskStorageError
from outlive.model.state import Outcome
from outlive.model.values import storable
from outlive.process.link import Slot
from outlive.store import disk

_LOG_TAIL = 2000
_LINGER = 0.005
_FILES_A_RUN, _FILES_A_WORKER = 64, 4  # a worker keeps one open, and more as its guardian starts


class Crew:
    """A component. It dies if a runner raises anything unexpected."""

    def __init__(
        self, graph: Graph, env: dict[str, str], report: Callable[[Attempt, Outcome], None]
    ) -> None:
        self._graph = graph
        self._env = env
        self._report = report
        self._workers: dict[str, tuple[threading.Thread, SimpleQueue[Attempt | None]]] = {}
        self._faults: SimpleQueue[BaseException | None] = SimpleQueue()

    def start(self, worker: str, attempt: Attempt) -> None:
        if worker not in self._workers:
            queue: SimpleQueue[Attempt | None] = SimpleQueue()
            thread = threading.Thread(target=self._work, args=(queue,), name=worker, daemon=True)
            self._workers[worker] = (thread, queue)
            thread.start()
        self._workers[worker][1].put(attempt)

    def run(self) -> None:
        if fault := self._faults.get():
            raise fault
        for thread, _ in self._workers.values():
            thread.join()

    def stop(self) -> None:
        for _, queue in self._workers.values():
            queue.put(None)
        self._faults.put(None)

    def _work(self, queue: SimpleQueue[Attempt | None]) -> None:
        slot = None
        while attempt := _next(queue, slot):
            try:
                if slot is None or not slot.is_alive():
                    slot = self._new_slot(slot)
                attempt.enter(slot)
                outcome = attempt.runner.run(attempt)
            except Interrupted as interruption:
                outcome = interruption.outcome
            except BaseException as error:
                outcome = self._excuse(error)
                if slot is not None:
                    slot.close()  # it may be in the middle of a process
            attempt.leave()
            if attempt.log_tail:
                attempt.facts["log"] = attempt.log_tail[-_LOG_TAIL:]
            if attempt.facts:
                outcome = replace(outcome, facts=attempt.facts | (outcome.facts or {}))
            self._report(attempt, outcome)
        if slot is not None:
            slot.close()

    def _new_slot(self, old: Slot | None) -> Slot:
        if old is not None:
            old.close()
        lock = self._graph.workspace.path(".tasks.lock")
        return Slot(lock, self._graph.session.holders.descriptor, self._env)

    def _excuse(self, error: BaseException) -> Outcome:
        """Trouble of the supervisor's own is never charged to the task."""
        if isinstance(error, OSError | TaskStorageError):
            return Outcome("deferred", storable(f"it could not be run: {error}"))
        if not isinstance(error, LeaseLost):
            self._faults.put(error)
        return Outcome("stopped", "the run was stopped")


def _next(queue: SimpleQueue[Attempt | None], slot: Slot | None) -> Attempt | None:
    """An attempt that follows at once ends the last one, which spares the guardian a wake-up."""
    try:
        return queue.get(timeout=_LINGER)
    except Empty:
        if slot is not None:
            slot.send(("end",))
        return queue.get()


def make_room(workers: int) -> None:
    """Workers that used up the process's descriptors would leave the store none to commit with."""
    needed = _FILES_A_RUN + _FILES_A_WORKER * workers
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != resource.RLIM_INFINITY and soft < needed:
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))
        except (ValueError, OSError):
            raise InvalidArguments(
                f"--workers {workers} needs {needed} open files, which is past this machine's "
                "limit; use fewer workers, or raise `ulimit -Hn`"
            ) from None


def environment(graph: Graph, store: str | None) -> dict[str, str]:
    """What every agent inherits, with this very Outlive on its PATH."""
    # A folder of its own, because putting Python's there would change what `python` means.
    script = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m outlive "$@"\n'.encode()
    folder = graph.workspace.folder("bin", f"{crc32(script):08x}")
    if not os.access(f"{folder}/outlive", os.X_OK):
        with disk.storage_errors():
            disk.replace(f"{folder}/outlive", script, executable=True)
    env = {name: value for name, value in os.environ.items() if name != "OUTLIVE_CLAIM"}
    usual = env.get("PATH", os.defpath)
    # PATH cannot name a folder with a colon in it. There Python's will have to do, but last.
    paths = (usual, os.path.dirname(sys.executable)) if ":" in folder else (folder, usual)
    env["PATH"] = ":".join(paths)
    env["OUTLIVE_WORKSPACE"] = graph.workspace.root
    return env | {"OUTLIVE_STORE": store} if store else env
