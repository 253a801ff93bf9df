"""One run's components, started in order and stopped in reverse."""

import threading
from collections.abc import Callable
from contextlib import suppress

from outlive.evolution import DeterministicScorer, ScoredFeedbackAdapter, StrategyStore
from outlive.graph import Graph
from outlive.graph.heartbeat import Heartbeat
from outlive.model.errors import TaskStorageError
from outlive.process import Site
from outlive.process.guardian.wire import shared_clock
from outlive.run.orchestrator import Orchestrator
from outlive.run.pool import Pool
from outlive.run.presence import Presence
from outlive.run.rescuer import Rescuer
from outlive.run.routing import Routing
from outlive.run.scheduler import STORE_TROUBLE, Observer, Scheduler
from outlive.settings import RunSettings


class Supervisor:
    """Runs one plan's tasks, or with no plan the whole graph."""

    def __init__(
        self,
        graph: Graph,
        site: Site,
        settings: RunSettings,
        routing: Routing,
        observer: Observer,
        plan: str | None = None,
        *,
        watch: bool = False,
    ) -> None:
        self._graph, self._site, self._observer = graph, site, observer
        self._strategies = StrategyStore(graph)
        self._scorer = DeterministicScorer(settings.score_scale)
        self._presence = Presence(graph, plan, settings.workers)
        self.pool = pool = Pool(graph, site, settings)
        self._heartbeat = Heartbeat(graph.session, settings.lease, pool.follow_beat, shared_clock)
        self.scheduler = Scheduler(
            graph, settings, routing, pool, self._heartbeat, observer, watch=watch
        )

    def run(self, tick: Callable[[], None] = lambda: None) -> None:
        """Return when nothing more can run. `tick` is called a few times a second."""
        graph, scheduler, holders = self._graph, self.scheduler, self._graph.session.holders
        self._strategies.bootstrap()
        self._site.kill_leftovers()
        self._site.remove_stale_files()
        rescuer = Rescuer(graph, self._site, self.pool, self._heartbeat)
        orchestrator = Orchestrator(on_death=scheduler.over.set)
        try:
            orchestrator.adopt("heartbeat", self._heartbeat)
            orchestrator.adopt("feedback", Periodic(1.0, self._score))
            orchestrator.adopt("presence", Periodic(1.0, self._announce))
            orchestrator.adopt("pool", self.pool, ["heartbeat"])
            orchestrator.adopt("rescuer", rescuer, ["heartbeat"])
            orchestrator.adopt("scheduler", scheduler, ["pool", "rescuer"])
            while not scheduler.over.wait(0.2):
                if holders.has_lost_its_file():
                    scheduler.wind_down(now=True)
                if scheduler.order:  # the scheduler itself may be waiting for the store
                    self.pool.cancel_all(scheduler.order)
                tick()
        finally:
            self.pool.cancel_all("kill")
            stuck = orchestrator.shutdown()
        if holders.has_lost_its_file():  # what is there now would pass for a finished run
            raise TaskStorageError(f"{graph.workspace.path()} was deleted or moved during the run")
        if stuck:
            self._observer.notice(f"these did not stop in time: {', '.join(stuck)}")
        else:
            with suppress(*STORE_TROUBLE):
                if orchestrator.death is not None:
                    scheduler.give_back()
                self._presence.withdraw()
                self._score()
        if orchestrator.death is not None:
            raise orchestrator.death

    def _score(self) -> None:
        if self._strategies.active() is not None:  # some may have been added, and none activated
            ScoredFeedbackAdapter(self._strategies, self._scorer).apply()

    def _announce(self) -> None:
        self._presence.announce(self.pool.running, self.scheduler.waiting_for)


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
