"""One run's components, started in order and stopped in reverse."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress

from outlive.evolution import DeterministicScorer, ScoredFeedbackAdapter, StrategyStore, Trials
from outlive.graph import Graph
from outlive.graph.heartbeat import Heartbeat
from outlive.model.errors import TaskStorageError
from outlive.process import Site
from outlive.process.guardian.wire import shared_clock
from outlive.run.notify import Notifier
from outlive.run.orchestrator import Orchestrator
from outlive.run.pool import Pool
from outlive.run.presence import Presence
from outlive.run.rescuer import Rescuer
from outlive.run.routing import Routing
from outlive.run.scheduler import STORE_TROUBLE, RunObserver, Scheduler
from outlive.settings import RunSettings


class Supervisor:
    def __init__(
        self,
        graph: Graph,
        site: Site,
        settings: RunSettings,
        routing: Routing,
        observer: RunObserver,
        plan: str | None,
        stays: Callable[[], bool],
    ) -> None:
        self._graph, self._site, self._routing, self._observer = graph, site, routing, observer
        self._folder = settings.cwd
        self.asked_to_stop = False
        self.notifier = Notifier(graph, site, settings)
        self._strategies = StrategyStore(graph)
        self._scorer = DeterministicScorer(settings.score_scale)
        self._presence = Presence(graph, plan, settings.workers)
        self.pool = pool = Pool(graph, site, settings)
        self._heartbeat = Heartbeat(graph.session, settings.lease, pool.follow_beat, shared_clock)
        self.scheduler = Scheduler(graph, settings, routing, pool, self._heartbeat, observer, stays)

    def run(self, open_plan: Callable[[str | None], None], tick: Callable[[], None]) -> None:
        """Return when nothing more can run. Both are called here, `tick` a few times a second."""
        graph, scheduler, holders = self._graph, self.scheduler, self._graph.session.holders
        self._strategies.bootstrap()
        self._site.kill_leftovers()
        self._site.remove_stale_files()
        rescuer = Rescuer(graph, self._site, self.pool, self._heartbeat)
        orchestrator = Orchestrator(on_death=self._routing.needs_opening.set)
        lost: str | None = None
        try:
            orchestrator.adopt("heartbeat", self._heartbeat)
            orchestrator.adopt("feedback", Periodic(1.0, self._score))
            orchestrator.adopt("presence", Periodic(1.0, self._announce))
            orchestrator.adopt("notifier", Periodic(0.5, self.notifier.catch_up))
            orchestrator.adopt("pool", self.pool, ["heartbeat"])
            orchestrator.adopt("rescuer", rescuer, ["heartbeat"])
            orchestrator.adopt("scheduler", scheduler, ["pool", "rescuer"])
            while not scheduler.over and orchestrator.death is None:
                self._routing.needs_opening.clear()
                for plan in self._routing.unopened() if scheduler.order is None else ():
                    open_plan(plan)
                    self.pool.wake()
                if lost := lost or self._lost_folder():
                    scheduler.wind_down(now=True)
                if scheduler.order:  # the scheduler itself may be waiting for the store
                    self.pool.cancel_all(scheduler.order)
                tick()
                if not scheduler.over:
                    self._routing.needs_opening.wait(0.2)
        finally:
            stuck = orchestrator.shutdown()
            if not stuck and not holders.has_lost_its_file():
                self._sign_off()
        if lost := lost or self._lost_folder():  # an empty graph would pass for a finished run
            raise TaskStorageError(f"{lost} was deleted or moved during the run")
        if stuck:
            self._observer.notice(f"these did not stop in time: {', '.join(stuck)}")
        if orchestrator.death is not None:
            raise orchestrator.death

    def _lost_folder(self) -> str | None:
        """The graph's, or the one that commands run in. No run can go on without both."""
        if self._graph.session.holders.has_lost_its_file():
            return self._graph.workspace.path()
        return None if os.path.isdir(self._folder) else self._folder

    def _sign_off(self) -> None:
        with suppress(*STORE_TROUBLE):
            self.scheduler.give_back()
            self._presence.withdraw()
            Trials(self._graph).settle()
            self._score()

    def _score(self) -> None:
        if self._strategies.active() is not None:  # some may have been added, and none activated
            ScoredFeedbackAdapter(self._strategies, self._scorer).apply()

    def _announce(self) -> None:
        if self._presence.announce(self.pool.running, self.scheduler.waiting_for):
            self.asked_to_stop = True
            self.scheduler.wind_down()


class Periodic:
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
