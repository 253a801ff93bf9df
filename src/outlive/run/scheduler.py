"""The loop of a run: report the attempts that ended and lease the next tasks, in one commit."""

import threading
import time
from typing import Protocol

from msgspec.structs import replace

from outlive.agents import SpawnSpec
from outlive.attempt import Attempt
from outlive.evolution import StrategyStore
from outlive.evolution.strategies import StrategyReading
from outlive.graph import Graph, Lease, leases
from outlive.graph.heartbeat import Heartbeat
from outlive.model.errors import SpawnDisabled, SpawnLimitReached, TaskGraphError, TaskStorageError
from outlive.model.state import Outcome, Record, State
from outlive.process.guardian.wire import shared_clock
from outlive.process.job import Order
from outlive.recovery import EvolutionAwareSpawner, Recovery
from outlive.recovery.recovery import Placement
from outlive.run.pool import STOPPED, Pool
from outlive.run.routing import Assignment, Routing
from outlive.settings import RunSettings
from outlive.store.session import Tx
from outlive.store.workspace import GraphMoved

STORE_TROUBLE = (TaskStorageError, TaskGraphError)  # a damaged file, a stuck lock, an outage
_RETRY = 0.25
_PATIENCE_WHEN_STOPPING = 5.0


class Observer(Protocol):
    """Hears what a run does. It may block, so no lease waits on it to be renewed."""

    def started(self, attempt: Attempt) -> None: ...

    def ended(self, attempt: Attempt, outcome: Outcome, state: State | None) -> None:
        """`state` is None if the lease had been lost, so that the outcome counted for nothing."""

    def notice(self, text: str) -> None: ...


class Scheduler:
    """A component. It sleeps until it is woken, an attempt ends, or a backoff is over."""

    def __init__(
        self,
        graph: Graph,
        settings: RunSettings,
        routing: Routing,
        pool: Pool,
        heartbeat: Heartbeat,
        observer: Observer,
        *,
        watch: bool,
    ) -> None:
        self._graph, self._settings, self._routing = graph, settings, routing
        self._pool, self._heartbeat, self._observer = pool, heartbeat, observer
        self._watch = watch
        self._ended: dict[Attempt, Outcome] = {}  # and not yet reported
        self._closed = threading.Event()
        self.order: Order | None = None  # for every attempt, once the run is stopping
        self.waiting_for: str | None = None
        self.over = threading.Event()

    def wind_down(self, *, now: bool = False) -> None:
        """Take nothing more, and end what is running. A signal handler may call this."""
        self.order = "kill" if now or self.order == "kill" else "stop"
        self._pool.wake()

    def stop(self) -> None:
        self._closed.set()
        self.wind_down(now=True)

    def run(self) -> None:
        troubled_since = None
        while True:
            if self._routing.is_halted():
                self.order = self.order or "stop"
            if order := self.order:
                self._pool.cancel_all(order)
            try:
                wait, more = self._turn()
                troubled_since = None
            except STORE_TROUBLE as error:
                if not isinstance(error, GraphMoved):
                    self._wait_for(f"the store: {error}")
                elif self.order != "kill":
                    self.wind_down(now=True)
                troubled_since = troubled_since or time.monotonic()
                given_up = time.monotonic() - troubled_since > _PATIENCE_WHEN_STOPPING
                idle = len(self._ended) == len(self._pool.running)
                wait, more = _RETRY, not (order and idle and (given_up or not self._ended))
            if not more:
                break
            self._ended |= self._pool.wait(wait)
        self.over.set()
        self._closed.wait()

    def give_back(self) -> None:
        """After the run's own death, and once its processes are gone: charge no task for it."""
        ended = self._ended | self._pool.wait(0)
        reports = [(a.lease.record, self._judge(ended.get(a, STOPPED))) for a in self._pool.running]
        if reports:
            self._graph.session.run("write", leases.finish, reports)

    def _turn(self) -> tuple[float | None, bool]:
        """How long to sleep at most, and whether the run goes on."""
        obstacle = None
        if self._ended or self._free_workers():
            obstacle = self._exchange()
            self._wait_for(obstacle)
        if not self._free_workers():
            return None, bool(self._pool.running)
        outlook = self._graph.session.run("read", self._routing.outlook, bool(self._pool.running))
        wait = None if outlook.wait is None or obstacle else max(outlook.wait, 0.002)
        more = outlook.wait is not None or outlook.expiry is not None
        return wait, more or bool(self._pool.running) or self._watch

    def _free_workers(self) -> list[str]:
        taking = self.order is None and self._routing.is_taking()
        return self._pool.free_workers(self._ended) if taking else []

    def _exchange(self) -> str | None:
        """Returns what keeps new work from starting, if a strategy or a rate limit does."""
        ended = {attempt: self._judge(outcome) for attempt, outcome in self._ended.items()}
        began, free = shared_clock(), self._free_workers()
        states, granted, obstacle = self._graph.session.run("write", self._dispatch, ended, free)
        self._ended = {}
        self._pool.forget(ended)
        self._heartbeat.drop(attempt.lease for attempt in ended)
        self._heartbeat.keep(lease for lease, _ in granted)
        started = [self._pool.start(lease, to.worker, to.run, began) for lease, to in granted]
        for attempt, outcome in ended.items():
            state = states.get(attempt.lease.record.state.seq)
            counted = state is not None and state.epoch == attempt.lease.epoch
            self._observer.ended(attempt, outcome, state if counted else None)
        for attempt in started:
            self._observer.started(attempt)
        return obstacle

    def _dispatch(
        self, tx: Tx, ended: dict[Attempt, Outcome], free: list[str]
    ) -> tuple[dict[int, State], list[tuple[Lease, Assignment]], str | None]:
        reports = [(attempt.lease.record, outcome) for attempt, outcome in ended.items()]
        states = leases.finish(tx, reports) if reports else {}
        granted: list[tuple[Lease, Assignment]] = []
        if not free:
            return states, granted, None
        paused = self._routing.paused(tx)
        want, strategy = self._routing.want(paused), StrategyReading(StrategyStore(self._graph))
        spawner = EvolutionAwareSpawner(self._graph.agents, strategy)
        assigned: list[Assignment] = []

        def place(tx: Tx, record: Record) -> Placement:
            to = self._routing.assign(tx, record, free[len(granted)], paused)
            assigned.append(to)
            terms = replace(
                self._graph.terms(tx, self._settings.lease),
                policy=self._settings.policy,
                worker=to.worker,
                supervised=True,
                dedicated=True,
                profile=to.profile.name,
                strategy=strategy.active_id(tx),
            )
            return Placement(to.profile.worker.terms(terms), to.profile.capabilities)

        recovery = Recovery(self._graph, self._settings.policy, spawner, place=place)
        try:
            while len(granted) < len(free) and (lease := recovery.recover_next(tx, want)):
                granted.append((lease, assigned[-1]))
            room = len(free) - len(granted)
            for record in tx.ledger.queue("ready", want, room) if room else ():
                at = place(tx, record)
                terms = at.terms
                spec = SpawnSpec(
                    at.capabilities, task_id=record.spec.id, profile=terms.profile, host=terms.host
                )
                lease = self._graph.grant(tx, record, spawner.spawn(spec).id, terms)
                granted.append((lease, assigned[-1]))
        except (SpawnDisabled, SpawnLimitReached) as refusal:
            return states, granted, str(refusal)
        return states, granted, "; ".join(map(str, paused.values())) or None

    def _judge(self, outcome: Outcome) -> Outcome:
        # Whatever stops a run (a shutdown, a service manager) often signals its agents as well.
        if self.order is not None and outcome.kind == "crashed":
            return replace(outcome, kind=STOPPED.kind, reason=STOPPED.reason)
        return outcome

    def _wait_for(self, what: str | None) -> None:
        if what != self.waiting_for and what is not None:
            self._observer.notice(f"waiting: {what}")
        self.waiting_for = what
