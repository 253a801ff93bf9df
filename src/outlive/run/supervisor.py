"""One run: its components, started in order and stopped in reverse."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from outlive.attempt.attempt import Attempt, Site
from outlive.evolution import DeterministicScorer, ScoredFeedbackAdapter, StrategyStore
from outlive.graph import Graph
from outlive.model.errors import TaskStorageError
from outlive.model.values import storable
from outlive.run import presence
from outlive.run.logs import LogReader
from outlive.run.orchestrator import Orchestrator
from outlive.run.pool import Crew, environment, make_room
from outlive.run.rescuer import Watchman, clear_leftovers
from outlive.run.routing import Roster
from outlive.run.scheduler import STORE_TROUBLE, Observer, Scheduler
from outlive.settings import RunSettings
from outlive.store.records.run import LOG_TAILS, SharedTail
from outlive.store.session import Tx
from outlive.store.workspace import STATE_FOLDER, is_url

_SHARED_TAIL = 4000
_STALE_BRIEF = 3600.0


class Supervisor:
    """Runs one plan's tasks, or with no plan the whole graph. `store` is passed on to agents."""

    def __init__(
        self,
        graph: Graph,
        settings: RunSettings,
        roster: Roster,
        observer: Observer,
        *,
        plan: str | None = None,
        watch: bool = False,
        store: str | None = None,
    ) -> None:
        refuse_lost_ledger(graph)
        make_room(settings.workers)
        self._graph, self._settings, self._plan = graph, settings, plan
        self._observer = observer
        self._strategies = StrategyStore(graph)
        self._strategies.bootstrap()
        self._site = Site.of(graph, settings)
        self._over = threading.Event()
        self._crew = Crew(
            graph, environment(graph, store), lambda *end: self.scheduler.report(*end)
        )
        self.scheduler: Scheduler = Scheduler(
            self._site,
            settings,
            roster,
            observer,
            plan,
            watch=watch,
            start=self._crew.start,
            finished=self._over.set,
        )
        self._tails: dict[Attempt, str] = {}

    def run(self, tick: Callable[[], None] | None = None) -> None:
        """Return when nothing more can run. `tick` is called a few times a second."""
        session, scheduler = self._graph.session, self.scheduler
        session.run("write", lambda tx: self._graph.terms(tx, self._settings.lease))  # enrols
        clear_leftovers(self._site.scratch)
        self._remove_stale_briefs()

        orchestrator = Orchestrator(on_death=self._over.set)
        try:
            orchestrator.adopt("heartbeat", scheduler.heartbeat)
            orchestrator.adopt("feedback", _Periodic(1.0, self._score))
            orchestrator.adopt("presence", _Periodic(1.0, self._announce))
            orchestrator.adopt("crew", self._crew, ["heartbeat"])
            orchestrator.adopt("recovery", Watchman(self._site, scheduler), ["heartbeat"])
            orchestrator.adopt("scheduler", scheduler, ["crew", "recovery"])
            while not self._over.wait(0.2):
                if session.holders.has_lost_its_file():
                    scheduler.wind_down(now=True)
                scheduler.pass_on_order()
                if tick is not None:
                    tick()
        finally:
            stuck = orchestrator.shutdown()
        if session.holders.has_lost_its_file():  # what is there now would pass for a finished run
            raise TaskStorageError(
                f"{self._graph.workspace.path()} was deleted or moved during the run. "
                f"To keep `git clean -x` from it, add `-e {STATE_FOLDER}`"
            )
        if stuck:
            self._observer.notice(f"these did not stop in time: {', '.join(stuck)}")
        else:
            with suppress(*STORE_TROUBLE):
                session.run("lease", self._sign_off)
                self._score()
        if orchestrator.death is not None:
            raise orchestrator.death

    def _score(self) -> None:
        if self._strategies.active() is not None:  # some may have been added, and none activated
            scorer = DeterministicScorer(self._settings.score_scale)
            ScoredFeedbackAdapter(self._strategies, scorer).apply()

    def _announce(self) -> None:
        scheduler, session = self.scheduler, self._graph.session
        tails = {}
        if is_url(session.store.name):  # other machines cannot read the files
            for attempt in scheduler.running.values():
                log = LogReader(self._graph, attempt.spec.id, attempt.lease.epoch)
                if text := storable(log.read(_SHARED_TAIL).decode(errors="replace")):
                    tails[attempt] = text

        def announce(tx: Tx) -> None:
            presence.announce(tx, self._plan, self._settings.workers, scheduler.waiting_for)
            self._share_tails(tx, tails)

        session.run("lease", announce)
        self._tails = tails

    def _share_tails(self, tx: Tx, tails: dict[Attempt, str]) -> None:
        for attempt in self._tails.keys() - tails.keys():
            LOG_TAILS.drop(tx, attempt.spec.id)  # its ending has the tail now
        for attempt, text in tails.items():
            if text != self._tails.get(attempt):
                tail = SharedTail(attempt.lease.epoch, text)
                LOG_TAILS.put(tx, attempt.spec.id, tail)

    def _sign_off(self, tx: Tx) -> None:
        presence.withdraw(tx)
        self._share_tails(tx, {})

    def _remove_stale_briefs(self) -> None:
        """A killed guardian leaves its attempt's files. A live attempt's have a fence."""
        names = os.listdir(self._site.scratch)
        fenced = {name.split(".")[0] for name in names if name.endswith(".fence")}
        for name in names:
            path = os.path.join(self._site.scratch, name)
            with suppress(OSError):
                old = time.time() - os.lstat(path).st_mtime > _STALE_BRIEF
                if old and name.split(".")[0] not in fenced:
                    os.unlink(path)


def refuse_lost_ledger(graph: Graph) -> None:
    graph.counts()  # opening the store is what finds out
    if graph.workspace.ledger_was_lost():
        raise TaskStorageError(
            "the ledger was lost, and with it what was running and how far it had got; "
            "`outlive check --repair` says what is gone, and then you can run again"
        )


class _Periodic:
    """A component for a chore that can be skipped while the store or the disk is in trouble."""

    def __init__(self, interval: float, chore: Callable[[], object]) -> None:
        self._interval, self._chore = interval, chore
        self._stop = threading.Event()

    def run(self) -> None:
        while True:
            with suppress(OSError, *STORE_TROUBLE):
                self._chore()
            if self._stop.wait(self._interval):
                return

    def stop(self) -> None:
        self._stop.set()
