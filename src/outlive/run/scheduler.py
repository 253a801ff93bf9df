"""The loop of a run: report the attempts that ended and lease the next tasks, in one commit."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from typing import Protocol

from msgspec.structs import replace

from outlive.attempt import Attempt
from outlive.evolution import StrategyPicker
from outlive.graph import Graph, Lease, leases
from outlive.graph.dispatch import Dispatcher, Turn
from outlive.graph.heartbeat import Heartbeat
from outlive.model.errors import TaskGraphError, TaskStorageError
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
_SURVEY_EVERY = 0.05
_PATIENCE_WHEN_STOPPING = 5.0


class RunObserver(Protocol):
    """Hears what a run does. It may block, so no lease waits on it to be renewed."""

    def started(self, attempt: Attempt) -> None: ...

    def ended(self, attempt: Attempt, outcome: Outcome, state: State | None) -> None:
        """If someone else ended the lease, this is their ending. With no `state`, the task has
        gone, or has another holder already."""

    def notice(self, text: str) -> None: ...


class Scheduler:
    """A component. It sleeps until it is woken, an attempt ends, or a backoff is over.

    When nothing more can run, it asks whether the run `stays` all the same.
    """

    def __init__(
        self,
        graph: Graph,
        settings: RunSettings,
        routing: Routing,
        pool: Pool,
        heartbeat: Heartbeat,
        observer: RunObserver,
        stays: Callable[[], bool],
    ) -> None:
        self._graph, self._settings, self._routing = graph, settings, routing
        self._pool, self._heartbeat, self._observer = pool, heartbeat, observer
        self._stays = stays
        self._dispatcher = Dispatcher(self._grant, survey_every=_SURVEY_EVERY)
        self._picker = StrategyPicker(graph)
        self._ended: dict[Attempt, Outcome] = {}  # and not yet reported
        self._free: list[str] = []  # the workers that this turn has yet to fill
        self._closed = threading.Event()
        self.order: Order | None = None  # for every attempt, once the run is stopping
        self.waiting_for: str | None = None
        self.is_under_way = False  # it has started an attempt, or has settled down to wait
        self.over = False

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
            if order := self.order:
                self._pool.cancel_all(order)
            for attempt in self._pool.running:
                if self._routing.is_halted(attempt.spec.plan):
                    attempt.job.cancel()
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
            self.is_under_way |= not self._routing.unopened() and self._routing.is_taking()
            self._ended |= self._pool.wait(wait)
        self.over = True
        self._routing.needs_opening.set()
        self._closed.wait()

    def give_back(self) -> None:
        """End the leases that a component's death left, once their processes are gone."""
        ended = self._ended | self._pool.wait(0)
        reports = [(a.lease.record, self._judge(ended.get(a, STOPPED))) for a in self._pool.running]
        if reports:
            self._graph.session.run("write", leases.finish, reports)

    def _turn(self) -> tuple[float | None, bool]:
        """How long to sleep at most, and whether the run goes on."""
        opening, obstacle = bool(self._routing.unopened()), None
        if self._ended or self._free_workers():
            obstacle = self._exchange()
            self._wait_for(obstacle)
        if not self._free_workers():
            return None, bool(self._pool.running)
        return self._graph.session.run("read", self._look_ahead, opening, obstacle)

    def _look_ahead(self, tx: Tx, opening: bool, obstacle: str | None) -> tuple[float | None, bool]:
        """In one snapshot, or an answer could leave it with neither a question nor a ready task."""
        outlook = self._routing.outlook(tx, bool(self._pool.running))
        wait = None if outlook.wait is None or obstacle else max(outlook.wait, 0.002)
        more = outlook.wait is not None or outlook.expiry is not None or bool(self._pool.running)
        return wait, more or opening or bool(self._routing.unopened()) or self._stays()

    def _free_workers(self) -> list[str]:
        taking = self.order is None and self._routing.is_taking()
        return self._pool.free_workers(self._ended) if taking else []

    def _exchange(self) -> str | None:
        """Returns what keeps new work from starting, if a strategy or a rate limit does."""
        ended = {attempt: self._judge(outcome) for attempt, outcome in self._ended.items()}
        began = shared_clock()
        turn, states = self._graph.session.run("write", self._dispatch, ended)
        self._ended = {}
        self._pool.forget(ended)
        self._heartbeat.drop(attempt.lease for attempt in ended)
        self._heartbeat.keep(lease for lease, _ in turn.granted)
        started = [self._pool.start(lease, to.run, began) for lease, to in turn.granted]
        for attempt, outcome in ended.items():
            state = states.get(attempt.spec.id)
            state = state if state and state.epoch == attempt.lease.epoch else None
            if state and state.last and state.last.kind != outcome.kind:
                outcome = Outcome(state.last.kind, state.last.reason)
            self._observer.ended(attempt, outcome, state)
        for attempt in started:
            self._observer.started(attempt)
        return str(turn.refusal or "; ".join(map(str, self._routing.pauses()))) or None

    def _dispatch(
        self, tx: Tx, ended: dict[Attempt, Outcome]
    ) -> tuple[Turn[tuple[Lease, Assignment]], dict[str, State]]:
        """Also returns the states of the tasks whose attempts ended, by id."""
        reports = [(attempt.lease.record, outcome) for attempt, outcome in ended.items()]
        want = self._routing.want(tx)
        self._free = self._free_workers()
        turn = self._dispatcher.turn(tx, reports, want, len(self._free))
        self._heartbeat.expect(lease for lease, _ in turn.granted)
        lost = [record.state.seq for record, _ in reports if record.state.seq not in turn.ended]
        states = [*turn.ended.values(), *(tx.ledger.states(lost) if lost else ())]
        return turn, {state.id: state for state in states}

    def _grant(self, tx: Tx, records: list[Record]) -> Iterator[tuple[Lease, Assignment]]:
        graph, settings = self._graph, self._settings
        spawner, policy = EvolutionAwareSpawner(graph.agents, self._picker), settings.policy
        for record in records:
            if (to := self._routing.assign(tx, record, self._picker.pick(tx, record))) is None:
                continue
            terms = replace(
                graph.terms(tx, settings.lease),
                policy=policy,
                worker=self._free[0],
                supervised=True,
                profile=to.profile.name,
                strategy=to.strategy and to.strategy.id,
            )
            placement = Placement(to.profile.worker.terms(terms), to.profile.capabilities)
            recovery = Recovery(graph, policy, spawner, place=_always(placement))
            yield next(recovery.start(tx, [record])), to
            del self._free[0]

    def _judge(self, outcome: Outcome) -> Outcome:
        # With the run's folder gone, every task would fail before the supervisor next looks.
        if lost := outcome.kind in ("failed", "gave_up") and not os.path.isdir(self._settings.cwd):
            self.wind_down(now=True)
        # Whatever stops a run (a shutdown, a service manager) often signals its agents as well.
        if lost or (self.order is not None and outcome.kind == "crashed"):
            return replace(outcome, kind=STOPPED.kind, reason=STOPPED.reason)
        return outcome

    def _wait_for(self, what: str | None) -> None:
        if what != self.waiting_for and what is not None:
            self._observer.notice(f"waiting: {what}")
        self.waiting_for = what


def _always(placement: Placement) -> Callable[[Tx, Record], Placement]:
    return lambda tx, record: placement
