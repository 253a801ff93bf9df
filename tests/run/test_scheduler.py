"""The scheduler alone: a real graph, and a pool whose attempts end when the test says so."""

import threading
from queue import SimpleQueue
from types import SimpleNamespace

import pytest

from outlive.attempt import Attempt
from outlive.evolution import DeterministicScorer, StrategyStore
from outlive.graph import leases
from outlive.graph.heartbeat import Heartbeat
from outlive.model.state import Outcome
from outlive.run.plan_settings import resolve
from outlive.run.plan_setup import PlanSetup
from outlive.run.pool import Pool
from outlive.run.routing import Routing, RunScope
from outlive.run.scheduler import Scheduler
from outlive.settings import RunSettings, Settings
from support import wait_until
from support.runs import one_store

DONE = Outcome("completed")


class IdlePool(Pool):
    """It starts no process."""

    def start(self, lease, work, granted_at):
        attempt = Attempt(self._graph, lease, SimpleNamespace(cancel=lambda *_: None), self.wake)
        self.running = self.running | {attempt: lease.record.state.lease.terms.worker}
        return attempt

    def end(self, attempt, outcome):
        self._endings.put((attempt, outcome))


class Bench:
    def __init__(self, graph, workers):
        settings = RunSettings(workers=workers, backoff=0)
        self.starts, self.endings, self.notices = SimpleQueue(), SimpleQueue(), SimpleQueue()
        self.pool = IdlePool(graph, SimpleNamespace(own_jobs=[]), settings)
        routing = Routing(graph, RunScope(), DeterministicScorer())
        resolved = resolve(None, Settings(settings), {}, own=True)
        self.setup = PlanSetup(None, resolved, (), (), (), expects_agent=False)
        routing.opened(self.setup, object())
        heartbeat = Heartbeat(graph.session, 10)
        self.scheduler = Scheduler(
            graph, settings, routing, self.pool, heartbeat, self, lambda: False
        )
        self.thread = threading.Thread(target=self.scheduler.run, daemon=True)
        self.thread.start()

    def started(self, attempt):
        self.starts.put(attempt)

    def ended(self, attempt, outcome, state):
        self.endings.put((outcome, state))

    def notice(self, text):
        self.notices.put(text)

    def next(self, name):
        attempt = self.starts.get(timeout=30)
        assert attempt.spec.subject == name
        return attempt

    def finish(self):
        wait_until(lambda: self.scheduler.over)
        assert self.starts.empty()


@pytest.fixture
def bench(graph):
    made = []
    yield lambda workers=1: made.append(Bench(graph, workers)) or made[-1]
    for each in made:
        for attempt in each.pool.running:
            each.pool.end(attempt, DONE)
        each.scheduler.stop()
        each.thread.join()


def add(graph, name, **fields):
    return graph.create(name, key=name, command="true", **fields)


def test_priority_orders_ready_and_requeued_tasks_alike(graph, bench):
    add(graph, "low")
    run = bench()
    low = run.next("low")
    add(graph, "high", priority=1)
    run.pool.end(low, Outcome("crashed", "killed"))
    run.pool.end(run.next("high"), DONE)
    run.pool.end(run.next("low"), DONE)
    run.finish()


def test_only_recovery_from_a_death_passes_the_spawn_cap(graph, clock, bench):
    later, dead = add(graph, "later"), add(graph, "dead")
    run = bench(workers=2)
    first, second = run.next("later"), run.next("dead")
    strategies = StrategyStore(graph)
    strategies.activate(strategies.add("capped", {"spawn.max_concurrent": 1}).id)
    graph.agents.spawn()
    run.pool.end(first, Outcome("deferred", "later"))
    run.endings.get(timeout=30)
    clock.advance(2)
    run.pool.end(second, Outcome("crashed", "killed"))
    run.next("dead")
    assert "cap" in run.notices.get(timeout=30)
    assert [graph.show(task.id).phase for task in (later, dead)] == ["requeued", "running"]


def test_an_attempt_that_frees_its_worker_keeps_its_lease(graph, bench):
    first, _ = add(graph, "first"), add(graph, "second")
    run = bench()
    run.next("first").free_worker()
    run.next("second")
    assert graph.show(first.id).phase == "running"


@one_store
def test_a_run_never_requeues_a_lease_that_it_has_only_just_taken(graph, clock, bench, monkeypatch):
    keep, requeued = Heartbeat.keep, []

    def keep_late(heartbeat, granted):
        clock.advance(60)
        requeued.extend(graph.session.run("write", leases.requeue, spare=heartbeat))
        keep(heartbeat, granted)

    monkeypatch.setattr(Heartbeat, "keep", keep_late)
    add(graph, "first")
    bench().next("first")
    assert requeued == []


def test_a_crash_while_the_run_stops_is_free(graph, bench):
    task, _ = add(graph, "first"), add(graph, "second")
    run = bench()
    attempt = run.next("first")
    run.scheduler.wind_down()
    run.pool.end(attempt, Outcome("crashed", "killed by SIGTERM"))
    run.finish()
    assert (graph.show(task.id).restarts, graph.attempts(task.id)[0].outcome) == (0, "stopped")


def test_an_attempt_whose_lease_was_taken_is_reported_as_it_really_ended(graph, bench):
    task = add(graph, "first")
    run = bench()
    attempt = run.next("first")
    graph.hold(task.id, "not today")
    run.pool.end(attempt, DONE)
    outcome, state = run.endings.get(timeout=30)
    assert (outcome.kind, state.status, state.hold) == ("revoked", "in_progress", "not today")


def test_a_plan_whose_budget_has_stopped_it_starts_nothing_more(graph, bench):
    add(graph, "first"), add(graph, "second")
    run = bench()
    attempt = run.next("first")
    run.setup.budget.stop_for_cost()
    run.pool.end(attempt, DONE)
    run.finish()
    assert graph.show("first").phase == "done"
