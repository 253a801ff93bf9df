"""The loop of a run: report the attempts that ended and lease the next tasks, in one commit."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Collection
from functools import partial
from queue import Empty, SimpleQueue
from typing import Protocol

from msgspec.structs import replace

from outlive.agents import SpawnSpec
from outlive.attempt.attempt import Attempt, Site
from outlive.evolution import StrategyStore
from outlive.evolution.strategies import StrategyReading
from outlive.graph import Lease, leases, views
from outlive.graph.heartbeat import BEATS_PER_LEASE, Heartbeat
from outlive.model.errors import SpawnDisabled, SpawnLimitReached, TaskGraphError, TaskStorageError
from outlive.model.state import Outcome, Record, State, Terms, Want
from outlive.process.guardian.wire import lease_clock
from outlive.recovery import EvolutionAwareSpawner, Recovery
from outlive.recovery.recovery import Placement
from outlive.run.routing import Profile, Roster
from outlive.settings import RunSettings
from outlive.store.session import Tx
from outlive.store.workspace import GraphMoved, is_url

STORE_TROUBLE = (TaskStorageError, TaskGraphError)  # a damaged file, a stuck lock, an outage
_RETRY = 0.25
_PATIENCE_WHEN_STOPPING = 5.0


class Observer(Protocol):
    """Hears what a run does, on the scheduler's thread."""

    def started(self, attempt: Attempt) -> None: ...

    def ended(self, attempt: Attempt, outcome: Outcome, state: State | None) -> None:
        """`state` is None if the lease had been lost, so that the outcome counted for nothing."""

    def notice(self, text: str) -> None: ...


class Scheduler:
    """A component. It sleeps until it is woken, an attempt ends, or a backoff is over."""

    def __init__(
        self,
        site: Site,
        settings: RunSettings,
        roster: Roster,
        observer: Observer,
        plan: str | None,
        *,
        watch: bool,
        start: Callable[[str, Attempt], None],
        finished: Callable[[], None],
    ) -> None:
        graph = self._graph = site.graph
        self._site, self._settings, self._roster = site, settings, roster
        self._observer, self._start, self._finished = observer, start, finished
        self._plan, self._watch = plan, watch
        self.heartbeat = Heartbeat(graph.session, settings.lease, self._on_beat, lease_clock)
        self._strategy = StrategyReading(StrategyStore(graph))
        self._policy = settings.policy
        self._spawner = EvolutionAwareSpawner(graph.agents, self._strategy)
        self.recovery = Recovery(
            graph, self._policy, self._spawner, self._launch, place=self._place
        )
        self._workers = [f"{os.getpid()}.{n}" for n in range(1, settings.workers + 1)]
        self._inbox: SimpleQueue[tuple[Attempt, Outcome] | None] = SimpleQueue()
        self._ended: list[tuple[Attempt, Outcome]] = []
        self._placed: dict[str, tuple[str, Profile]] = {}  # in this turn, by task id
        self._news: deque[Callable[[], None]] = deque()  # for the observer
        self._turn_began = 0.0
        self._also: tuple[int, ...] = ()
        self._also_stale_at = 0.0
        self._order: str | None = None  # "stop" or "kill"
        self._finishing = False
        self._paused: Collection[str] = ()  # profiles, as of this turn
        self._told: str | None = None
        self._closed = threading.Event()
        self.running: dict[str, Attempt] = {}  # by worker
        self.waiting_for: str | None = None

    # From other threads, and from signal handlers

    def wake(self) -> None:
        self._inbox.put(None)

    def report(self, attempt: Attempt, outcome: Outcome) -> None:
        self._inbox.put((attempt, outcome))

    def wind_down(self, *, now: bool = False) -> None:
        """Take nothing more. Agents are asked to stop, then killed; with `now`, just killed."""
        self._order = "kill" if now or self._order == "kill" else "stop"
        self.wake()

    def pass_on_order(self) -> str | None:
        """The main thread calls this too, since the loop may be waiting for the store."""
        order = self._order
        if order != self._told:
            self._told = order
            for attempt in self.running.values():
                attempt.tell(order)
        return order

    def finish_up(self) -> None:
        """Take nothing more, and let the attempts that are running end by themselves."""
        self._finishing = True
        self.wake()

    def abandon(self, lost: list[Lease]) -> None:
        # Only on one machine does the fence hold a successor back while an attempt tidies up.
        order = "kill" if is_url(self._graph.session.store.name) else "revoke"
        for attempt in list(self.running.values()):
            if attempt.lease in lost:
                attempt.remind(order)

    def stop(self) -> None:
        self._closed.set()
        self.wind_down(now=True)

    # The loop

    def run(self) -> None:
        troubled_since = None
        while True:
            told = self.pass_on_order()
            try:
                wait, more = self._turn()
                troubled_since = None
            except STORE_TROUBLE as error:
                if not isinstance(error, GraphMoved):
                    self._wait_for(f"the store: {error}")
                elif self._order != "kill":
                    self.wind_down(now=True)
                troubled_since = troubled_since or time.monotonic()
                given_up = time.monotonic() - troubled_since > _PATIENCE_WHEN_STOPPING
                idle = len(self._ended) == len(self.running)
                wait, more = _RETRY, not (told and idle and (given_up or not self._ended))
            if not more:
                break
            self._sleep(wait)
        self._finished()
        self._closed.wait()

    def _sleep(self, seconds: float | None) -> None:
        try:
            message = self._inbox.get(timeout=seconds)
            while True:
                if message is not None:
                    self._ended.append(message)
                message = self._inbox.get_nowait()
        except Empty:
            return

    def _turn(self) -> tuple[float | None, bool]:
        """How long to sleep at most, and whether the run goes on."""
        pause = None
        if self._ended or self._has_room():
            pause = self._graph.session.run("write", self._exchange)
            # Only now that the new leases are being renewed: a paused terminal blocks this.
            while self._news:
                self._news.popleft()()
            self._wait_for(pause)
        if not self._has_room():
            return None, bool(self.running)
        outlook = self._graph.session.run("read", self._look_ahead)
        wait = None if outlook.wait is None or pause else max(outlook.wait, 0.002)
        more = outlook.wait is not None or outlook.expiry is not None
        return wait, more or bool(self.running) or self._watch

    def _has_room(self) -> bool:
        return self._is_taking() and len(self.running) < len(self._workers)

    def _is_taking(self) -> bool:
        return self._order is None and not self._finishing

    def _exchange(self, tx: Tx) -> str | None:
        """Returns what keeps new work from starting, if a strategy or a rate limit does."""
        self._placed, self._turn_began = {}, lease_clock()
        reports = [(attempt, self._judge(outcome)) for attempt, outcome in self._ended]
        states = (
            leases.finish(tx, [(a.lease.record, outcome) for a, outcome in reports])
            if reports
            else {}
        )
        tx.after_commit.append(lambda: self._retire(reports, states))
        if not self._is_taking():
            return None
        room = len(self._workers) - len(self.running) + len(reports)
        self._strategy.expire()
        self._paused = paused = self._roster.paused(tx)
        want = self._roster.want(self._plan, self._also, paused)
        try:
            while room and self.recovery.recover_next(tx, want):
                room -= 1
            for record in tx.ledger.queue("ready", want, room) if room else ():
                self._lease(tx, record)
        except (SpawnDisabled, SpawnLimitReached) as refusal:
            return str(refusal)
        return "; ".join(map(str, paused.values())) or None

    def _judge(self, outcome: Outcome) -> Outcome:
        # Whatever stops a run (a shutdown, a service manager) often signals its agents as well.
        if self._order is not None and outcome.kind == "crashed":
            return replace(outcome, kind="stopped", reason="the run was stopped")
        return outcome

    def _want(self) -> Want:
        return self._roster.want(self._plan, self._also)

    def _look_ahead(self, tx: Tx) -> views.Outlook:
        outlook = views.outlook(tx, self._want())
        # What the plan waits for outside itself is costly to find, and seldom anything.
        due = (
            not self.running and outlook.expiry is None
        ) or time.monotonic() > self._also_stale_at
        if self._plan is not None and outlook.wait is None and due:
            self._also = tuple(tx.ledger.awaited_by(self._plan))
            self._also_stale_at = time.monotonic() + 5
            outlook = views.outlook(tx, self._want()) if self._also else outlook
        return outlook

    def _place(self, tx: Tx, record: Record) -> Placement:
        busy = {worker for worker, _ in self._placed.values()}
        ended = {attempt for attempt, _ in self._ended}
        busy.update(worker for worker, attempt in self.running.items() if attempt not in ended)
        worker = next(each for each in self._workers if each not in busy)
        profile = self._roster.choose(tx, record, self._paused)
        self._placed[record.spec.id] = (worker, profile)
        terms: Terms = replace(
            self._graph.terms(tx, self._settings.lease),
            policy=self._policy,
            worker=worker,
            supervised=True,
            dedicated=True,
            profile=profile.name,
            strategy=self._strategy.active_id(tx),
        )
        return Placement(profile.runner.terms(terms), profile.capabilities)

    def _lease(self, tx: Tx, record: Record) -> None:
        placement = self._place(tx, record)
        terms = placement.terms
        agent = self._spawner.spawn(
            SpawnSpec(
                placement.capabilities,
                task_id=record.spec.id,
                profile=terms.profile,
                host=terms.host,
            )
        )
        lease = self._graph.grant(tx, record, agent.id, terms)
        tx.after_commit.append(lambda: self._launch(lease))

    # After the commit

    def _retire(self, reports: list[tuple[Attempt, Outcome]], states: dict[int, State]) -> None:
        ended = {attempt for attempt, _ in reports}
        self.running = {w: attempt for w, attempt in self.running.items() if attempt not in ended}
        self.heartbeat.drop(attempt.lease for attempt in ended)
        self._ended = []
        for attempt, outcome in reports:
            state = states.get(attempt.lease.record.state.seq)
            state = state if state is not None and state.epoch == attempt.lease.epoch else None
            self._news.append(partial(self._observer.ended, attempt, outcome, state))

    def _launch(self, lease: Lease) -> None:
        worker, profile = self._placed[lease.record.spec.id]
        attempt = Attempt(self._site, lease, profile.runner, self._freeze_at(self._turn_began))
        self.running = self.running | {worker: attempt}  # other threads read the old one in peace
        if self._order is not None:
            attempt.tell(self._order)
        self.heartbeat.keep([lease])
        self._start(worker, attempt)
        self._news.append(partial(self._observer.started, attempt))

    def _on_beat(self, began: float, kept: list[Lease], lost: list[Lease]) -> None:
        freeze_at, renewed = self._freeze_at(began), set(kept)
        for attempt in self.running.values():
            if attempt.lease in renewed:
                attempt.remind("lease", freeze_at)
        self.abandon(lost)

    def _freeze_at(self, renewed: float) -> float:
        """Late enough to ride out two missed beats, and early enough to be before the expiry."""
        return renewed + self._settings.lease * (1 - 0.6 / BEATS_PER_LEASE)

    def _wait_for(self, what: str | None) -> None:
        if what != self.waiting_for and what is not None:
            self._observer.notice(f"waiting: {what}")
        self.waiting_for = what
