import threading

import pytest

from outlive import InvalidArguments
from outlive.agents import SpawnSpec
from outlive.evolution import (
    Attribution,
    DeterministicScorer,
    ScoredFeedbackAdapter,
    StrategyScoreAdapter,
    StrategyStore,
    Tally,
)
from outlive.recovery import EvolutionAwareSpawner, SpawnDisabled
from outlive.store.ledger import Ledger


@pytest.fixture
def strategies(graph):
    store = StrategyStore(graph)
    store.bootstrap()
    return store


def succeed(graph, clock, seconds=3):
    graph.create("work")
    lease = graph.acquire("w")
    clock.advance(seconds)
    lease.complete()


def test_the_score_follows_the_formula():
    score = DeterministicScorer().score
    assert score(Tally()) == 0.5
    assert score(Tally(4, 3, 16, 3, 1)) == pytest.approx(0.7858, abs=5e-5)
    assert score(Tally(1, 0, 1e6, 99, 99)) == 0
    assert DeterministicScorer(scale=600).score(Tally(1, 1, 300)) == pytest.approx(0.925)


def test_bootstrap_seeds_only_an_empty_store(strategies):
    assert (strategies.active().id, strategies.active().score) == ("bootstrap-root", 0.5)
    strategies.activate(strategies.add("other").id)
    strategies.bootstrap()
    assert (strategies.active().id, len(strategies.list())) == ("other", 2)


def test_with_no_active_strategy_write_back_fails(graph):
    with pytest.raises(InvalidArguments, match="no active strategy"):
        ScoredFeedbackAdapter(StrategyStore(graph)).apply()


def test_a_crash_lowers_the_score_and_a_release_does_not(graph, clock, strategies):
    apply = ScoredFeedbackAdapter(strategies).apply
    succeed(graph, clock)
    clean = apply()
    graph.create("doomed")
    graph.acquire("w").release()
    assert apply() == clean
    graph.acquire("w")
    clock.advance(11)
    graph.requeue()
    assert apply() == strategies.active().score < clean


def test_each_strategy_is_scored_on_its_own_attempts(graph, clock, strategies):
    succeed(graph, clock)
    strategies.activate(strategies.add("reckless").id)
    graph.create("doomed")
    graph.acquire("w").fail()
    ScoredFeedbackAdapter(strategies).apply()
    scores = {strategy.id: strategy.score for strategy in strategies.list()}
    assert scores == pytest.approx({"bootstrap-root": 0.985, "reckless": 0.3})


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_one_failure_makes_one_retry_and_one_crash_one_recovery(graph, clock, strategies):
    graph.create("work", retries=1)
    graph.acquire("w").fail()
    clock.advance(100)
    graph.acquire("w")
    clock.advance(100)
    graph.requeue()
    clock.advance(100)
    graph.acquire("w").complete()
    Attribution(graph).catch_up()
    tally = Attribution(graph).by_strategy()["bootstrap-root"]
    assert (tally.attempts, tally.successes, tally.retries, tally.recoveries) == (3, 1, 1, 1)


def test_scoring_reads_each_event_once(graph, clock, strategies, monkeypatch):
    read, events = [], Ledger.events
    monkeypatch.setattr(Ledger, "events", lambda *args: read.append(events(*args)) or read[-1])
    for _ in range(3):
        succeed(graph, clock)
        ScoredFeedbackAdapter(strategies).apply()
    numbers = [event.seq for page in read for event in page]
    assert len(numbers) == len(set(numbers))
    assert Attribution(graph).by_strategy()["bootstrap-root"].attempts == 3


def test_writing_a_score_never_changes_which_is_active(strategies):
    strategies.add("other")
    stop = threading.Event()

    def write():
        while not stop.wait(0.001):
            StrategyScoreAdapter(strategies).write_active_score(0.9)

    writer = threading.Thread(target=write)
    writer.start()
    try:
        for name in ["other", "bootstrap-root"] * 20:
            strategies.activate(name)
            assert strategies.active().id == name
    finally:
        stop.set()
        writer.join()


def test_the_active_strategy_feeds_the_spawner(graph, strategies):
    spawner = EvolutionAwareSpawner(graph.agents, strategies)
    strategies.set("bootstrap-root", {"spawn.preferred_capabilities": ["code", "gpu"]})
    assert spawner.spawn(SpawnSpec(["gpu"])).capabilities == ("gpu", "code")
    strategies.set("bootstrap-root", {"spawn.enabled": False})
    with pytest.raises(SpawnDisabled):
        spawner.spawn_for_recovery()


@pytest.mark.parametrize(
    "params", [{"spawn.enable": True}, {"spawn.enabled": "no"}, {"spawn.max_concurrent": -1}]
)
def test_a_bad_param_is_refused_when_it_is_set(strategies, params):
    with pytest.raises(InvalidArguments):
        strategies.set("bootstrap-root", params)
    assert strategies.active().params == {}
