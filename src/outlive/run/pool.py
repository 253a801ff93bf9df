"""The attempts that a run has going. Each has a thread and a guardian, which are used again."""

import os
import resource
import threading
from collections.abc import Callable, Collection
from queue import Empty, SimpleQueue

from msgspec.structs import replace

from outlive.attempt import Attempt
from outlive.graph import Graph, Lease
from outlive.graph.heartbeat import BEATS_PER_LEASE
from outlive.model.errors import InvalidArguments, LeaseLost, TaskStorageError
from outlive.model.state import Outcome
from outlive.model.values import storable
from outlive.process import Site
from outlive.process.job import Order
from outlive.process.link import GuardianLink
from outlive.settings import RunSettings
from outlive.store.workspace import is_url

Work = Callable[[Attempt], Outcome]
_Orders = SimpleQueue[tuple[Attempt, Work] | None]

STOPPED = Outcome("stopped", "the run was stopped")

_LOG_TAIL = 2000
_LINGER = 0.005
_ATTEMPTS_A_WORKER = 4  # one that works, and those that have freed it and wait to land
_FILES_A_RUN, _FILES_A_WORKER = 64, 4  # a guardian keeps one open, and more as it starts


class Pool:
    """A component. It dies if an attempt raises anything unexpected.

    Only the scheduler's thread starts and forgets attempts. Any thread may read `running`.
    """

    def __init__(self, graph: Graph, site: Site, settings: RunSettings) -> None:
        self._graph, self._site, self._lease = graph, site, settings.lease
        self._workers = [f"{os.getpid()}.{n}" for n in range(1, settings.workers + 1)]
        self._most_threads = _ATTEMPTS_A_WORKER * settings.workers
        self._threads: dict[threading.Thread, _Orders] = {}
        self._idle: list[_Orders] = []
        self._endings: SimpleQueue[tuple[Attempt, Outcome] | None] = SimpleQueue()
        self._faults: SimpleQueue[BaseException | None] = SimpleQueue()
        # Each attempt's worker. Other threads read this, so it is replaced and never changed.
        self.running: dict[Attempt, str | None] = {}

    # For the scheduler

    def free_workers(self, ended: Collection[Attempt]) -> list[str]:
        """The workers that can take a task once these attempts are forgotten."""
        going = {each: worker for each, worker in self.running.items() if each not in ended}
        busy = {worker for attempt, worker in going.items() if attempt.needs_worker}
        free = [worker for worker in self._workers if worker not in busy]
        return free[: max(0, self._most_threads - len(going))]

    def start(self, lease: Lease, work: Work, granted_at: float) -> Attempt:
        job = self._site.new_job(lease.record.spec.id, lease.epoch, self._freeze_at(granted_at))
        attempt = Attempt(self._graph, lease, job, self.wake)
        self.running = self.running | {attempt: _worker_of(lease)}
        try:
            orders = self._idle.pop() if self._idle else self._new_thread()
        except (RuntimeError, MemoryError) as error:  # the run goes on with the threads that it has
            self._most_threads = len(self._threads)
            self._endings.put((attempt, Outcome("released", f"it could not be run: {error}")))
            if not self._threads:
                self._faults.put(error)
        else:
            orders.put((attempt, work))
        return attempt

    def wait(self, seconds: float | None) -> dict[Attempt, Outcome]:
        """Sleep until woken, and return the attempts that have ended since the last call."""
        ended: dict[Attempt, Outcome] = {}
        try:
            message = self._endings.get(timeout=seconds)
            while True:
                ended.update([message] if message else [])
                message = self._endings.get_nowait()
        except Empty:
            return ended

    def forget(self, ended: Collection[Attempt]) -> None:
        self.running = {each: name for each, name in self.running.items() if each not in ended}

    # From any thread

    def wake(self) -> None:
        """A signal handler may call this."""
        self._endings.put(None)

    def cancel_all(self, order: Order) -> None:
        for job in (*(attempt.job for attempt in self.running), *self._site.own_jobs):
            job.cancel(order)

    def follow_beat(self, began: float, kept: list[Lease], lost: list[Lease]) -> None:
        """Processes may run for only as long as their lease is known to be good."""
        renewed = {lease.claim for lease in kept}
        for attempt in self.running:
            if attempt.lease.claim in renewed:
                attempt.job.postpone_freeze(self._freeze_at(began))
        self.abandon(lost)

    def abandon(self, lost: list[Lease]) -> None:
        # Only on one machine does the fence hold a successor back while an attempt tidies up.
        order: Order = "kill" if is_url(self._graph.session.store.name) else "revoke"
        claims = {lease.claim for lease in lost}
        for attempt in self.running if lost else ():
            if attempt.lease.claim in claims:
                attempt.job.cancel(order)

    # As a component

    def run(self) -> None:
        if fault := self._faults.get():
            raise fault
        for thread in self._threads:
            thread.join()

    def stop(self) -> None:
        for orders in self._threads.values():
            orders.put(None)
        self._faults.put(None)

    def _freeze_at(self, renewed: float) -> float:
        """Late enough to ride out two missed beats, and early enough to be before the expiry."""
        return renewed + self._lease * (1 - 0.6 / BEATS_PER_LEASE)

    def _new_thread(self) -> _Orders:
        orders: _Orders = SimpleQueue()
        thread = threading.Thread(target=self._serve, args=(orders,), name="attempt", daemon=True)
        thread.start()
        self._threads[thread] = orders
        return orders

    def _serve(self, orders: _Orders) -> None:
        guardian = None
        while order := _next(orders, guardian):
            attempt, work = order
            try:
                if guardian is not None and not guardian.is_alive():
                    guardian.close()
                    guardian = None
                guardian = guardian or self._site.new_guardian()
                with attempt.job.under(guardian):
                    outcome = work(attempt)
            except BaseException as error:
                outcome = self._excuse(error)
                if guardian is not None:
                    guardian.close()  # it may be in the middle of a process
            if attempt.job.log_tail:
                attempt.facts["log"] = attempt.job.log_tail[-_LOG_TAIL:]
            if attempt.facts:
                outcome = replace(outcome, facts=attempt.facts | (outcome.facts or {}))
            self._idle.append(orders)
            self._endings.put((attempt, outcome))
        if guardian is not None:
            guardian.close()

    def _excuse(self, error: BaseException) -> Outcome:
        """Trouble of the supervisor's own is never charged to the task."""
        if isinstance(error, OSError | MemoryError | TaskStorageError):
            return Outcome("deferred", storable(f"it could not be run: {error}"))
        if not isinstance(error, LeaseLost):
            self._faults.put(error)
        return STOPPED


def _worker_of(lease: Lease) -> str | None:
    grant = lease.record.state.lease
    return grant.terms.worker if grant else None


def _next(orders: _Orders, guardian: GuardianLink | None) -> tuple[Attempt, Work] | None:
    """A job that follows at once ends the last one, which spares the guardian a wake-up."""
    try:
        return orders.get(timeout=_LINGER)
    except Empty:
        if guardian is not None:
            guardian.send(("end",))
        return orders.get()


def make_room(workers: int) -> None:
    """Workers that used up the process's descriptors would leave the store none to commit with."""
    needed = _FILES_A_RUN + _FILES_A_WORKER * workers
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != resource.RLIM_INFINITY and soft < needed:
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))
        except ValueError, OSError:
            raise InvalidArguments(
                f"--workers {workers} needs {needed} open files, which is past this machine's "
                "limit; use fewer workers, or raise `ulimit -Hn`"
            ) from None
