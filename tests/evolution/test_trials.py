"""Trials, on the real ledger. Each task's strategy is drawn as its lease is granted."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest
from msgspec.structs import replace

import outlive
from outlive import InvalidArguments, TaskStateError
from outlive.evolution import (
    Attribution,
    ScoredFeedbackAdapter,
    StrategyPicker,
    StrategyStore,
    Trials,
    odds,
    read_evidence,
)
from outlive.graph import measures
from outlive.graph.dispatch import choose
from outlive.graph.lookup import require
from outlive.model.state import Guard, Want
from outlive.store.ledger import Ledger
from outlive.store.records.evolution import Sums

one_store = pytest.mark.parametrize("store", ["sqlite"], indirect=True)


@pytest.fixture
def strategies(graph):
    store = StrategyStore(graph)
    store.bootstrap()
    store.add("good", {"right": 0.9})
    store.add("poor", {"right": 0.3})
    return store


def take(graph, picker=None, **terms):
    """Lease the next task as a run does."""

    def grant(tx):
        (record,) = choose(tx, Want(), 1)
        strategy = (picker or StrategyPicker(graph)).pick(tx, record)
        chosen = replace(graph.terms(tx, 10), strategy=strategy.id, **terms)
        return graph.grant(tx, record, "worker", chosen)

    return graph.session.run("write", grant)


def start(graph, **fields):
    graph.create("work", **fields)
    return take(graph)


def strategy_of(lease):
    return lease.record.state.lease.terms.strategy


def mark_down(graph, task_id, verdict):
    graph.session.run(
        "write", lambda tx: measures.mark_down(tx, require(tx, task_id), "me", verdict)
    )


def evidence(graph):
    Attribution(graph).catch_up()
    return graph.session.run("read", read_evidence)


def row(graph, name):
    return next(each for each in evidence(graph).strategies if each.id == name)


def work(graph, tasks, handler):
    with graph.transaction():
        for _ in range(tasks):
            graph.create("work")
    graph.work(handler, batch=8)


def test_the_best_strategy_gets_most_tasks_and_is_promoted(graph, strategies):
    random, used = Random(1), Counter()

    def attempt(lease):
        used[lease.params["right"]] += 1
        lease.measure(quality=float(random.random() < lease.params["right"]))

    Trials(graph).start(["poor", "good"], seed=1)
    work(graph, 160, attempt)
    assert odds.FEWEST <= used[0.3] < 30
    assert evidence(graph).trial.drawn < 160
    assert strategies.active().id == "good"
    (ended,) = [event.data for event in graph.events() if event.kind == "trial_ended"]
    assert (ended["winner"], ended["on"]) == ("good", False)
    assert [option["beaten"] for option in ended["options"]] == [True, False]
    assert row(graph, "good").chance_best > 0.99
    low, high = row(graph, "poor").interval
    assert low < row(graph, "poor").quality < high < row(graph, "good").quality


@one_store
@pytest.mark.parametrize(("worth", "winner"), [(1, "poor"), (1000, "good")])
def test_worth_weighs_cost_against_quality(graph, strategies, worth, winner):
    def attempt(lease):
        dear = lease.params["right"] > 0.5
        lease.measure(quality=0.9 if dear else 0.6, cost=1.0 if dear else 0.2)

    Trials(graph).start(["poor", "good"], worth=worth, seed=1)
    work(graph, 150, attempt)
    assert strategies.active().id == winner
    assert (row(graph, "good").cost, row(graph, "poor").cost) == (1.0, 0.2)


@one_store
def test_evolving_combines_the_values_that_did_best(graph, strategies):
    strategies.set("bootstrap-root", {"kept": True})
    Trials(graph).evolve({"model": ["a", "b"], "heat": [0, 1, 2]}, seed=1)
    assert len(strategies.in_use()) == 1 + 6

    def attempt(lease):
        lease.measure(0.4 * (lease.params["model"] == "b") + 0.4 * (lease.params["heat"] == 1))

    work(graph, 250, attempt)
    assert strategies.active().params == {"kept": True, "model": "b", "heat": 1}
    assert evidence(graph).trial.winner == strategies.active().id == "evolved-1-2.2"


@one_store
def test_with_no_trial_a_transaction_reads_once(graph, strategies, monkeypatch):
    picker, record = StrategyPicker(graph), start(graph).record
    graph.session.run("write", picker.pick, record)
    reads = []
    for name in ("document", "documents"):
        real = getattr(Ledger, name)
        monkeypatch.setattr(Ledger, name, lambda *a, real=real: reads.append(a) or real(*a))

    def pick_many(tx):
        picker.active_spawn_policy()
        return [picker.pick(tx, record) for _ in range(5)][-1]

    assert graph.session.run("write", pick_many).id == "bootstrap-root"
    assert len(reads) == 1
    strategies.set("bootstrap-root", {"model": "new"})
    assert graph.session.run("write", pick_many).model == "new"
    strategies.activate("good")
    assert graph.session.run("write", pick_many).id == "good"


def test_a_task_keeps_its_draw_through_crashes(graph, workspace, store, clock, strategies):
    Trials(graph).start(["poor", "good"], seed=1)
    first = [start(graph) for _ in range(6)]
    assert {strategy_of(lease) for lease in first} == {"poor", "good"}
    clock.advance(100)
    with outlive.open(workspace, store=store, clock=clock) as successor:
        successor.requeue()
        assert [strategy_of(take(successor)) for _ in first] == [*map(strategy_of, first)]
        assert (evidence(successor).trial.drawn, evidence(successor).trial.counted) == (6, 0)


@one_store
def test_a_task_that_began_before_the_trial_is_no_part_of_it(graph, strategies):
    start(graph).release()
    Trials(graph).start(["poor", "good"], seed=1)
    assert strategy_of(take(graph)) == "bootstrap-root"


@one_store
def test_a_task_that_names_what_is_compared_is_no_part_of_the_trial(graph, strategies):
    Trials(graph).evolve({"model": ["a", "b"], "agent": ["only"]}, seed=1)
    assert strategy_of(start(graph, model="mine")) == "bootstrap-root"
    assert strategy_of(start(graph, agent="mine")).startswith("evolved")


@one_store
def test_once_a_task_is_measured_only_measured_and_failed_ones_count(graph, strategies):
    Trials(graph).start(["poor", "good"], seed=1)
    done = [start(graph) for _ in range(4)]
    for lease in done:
        lease.complete()
    start(graph).fail()
    mark_down(graph, done[0].task.id, "rejected")  # which leaves the other successes their say
    assert (evidence(graph).trial.counted, evidence(graph).trial.measured) == (5, False)
    graph.measure(done[1].task.id, quality=0.5)
    trial = evidence(graph).trial
    assert (trial.counted, trial.measured) == (3, True)
    assert sum(each.counted * (each.quality or 0) for each in trial.options) == pytest.approx(0.5)
    assert trial.verdict.startswith("Too little evidence")


@one_store
def test_a_task_counts_once_with_the_cost_of_all_its_attempts(graph, clock, strategies):
    Trials(graph).start(["poor", "good"], seed=1)
    lease = start(graph, retries=1)
    lease.measure(cost=1)
    lease.fail()
    assert evidence(graph).trial.counted == 0
    clock.advance(100)
    lease = take(graph)
    lease.measure(cost=2)
    lease.complete()
    found = row(graph, strategy_of(lease))
    assert (found.attempts, found.counted, found.quality, found.cost) == (2, 1, 1, 3)


@one_store
def test_max_tasks_ends_a_trial_and_activates_nothing(graph, strategies):
    Trials(graph).start(["poor", "good"], max_tasks=2, seed=1)
    drawn = [start(graph), start(graph)]
    assert strategy_of(start(graph)) == "bootstrap-root"
    assert "waits for those that it drew" in evidence(graph).trial.verdict
    for lease in drawn:
        lease.complete()
    Trials(graph).settle()
    trial = evidence(graph).trial
    assert (trial.on, trial.counted, strategies.active().id) == (False, 2, "bootstrap-root")


def test_workers_that_race_draw_and_count_each_task_once(graph, strategies):
    Trials(graph).start(["poor", "good"], max_tasks=25, seed=1)
    for _ in range(40):
        graph.create("work")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda n: graph.work(lambda lease: None, owner=f"w{n}"), range(3)))
    Trials(graph).settle()
    trial = evidence(graph).trial
    assert (trial.on, trial.drawn, trial.counted) == (False, 25, 25)
    assert row(graph, "bootstrap-root").attempts == 15


@one_store
def test_a_stopped_trial_s_task_goes_to_the_active_strategy(graph, strategies):
    Trials(graph).start(["poor", "good"], seed=1)
    start(graph).release()
    assert Trials(graph).stop().ending == "stopped"
    take(graph).complete()
    assert (evidence(graph).trial.counted, row(graph, "bootstrap-root").successes) == (0, 1)


@one_store
def test_writing_scores_back_promotes_nothing(graph, strategies):
    Trials(graph).start(["poor", "good"], seed=1)
    for lease in [start(graph) for _ in range(40)]:
        lease.complete() if strategy_of(lease) == "good" else lease.fail()
    ScoredFeedbackAdapter(strategies).apply()
    assert strategies.active().id == "bootstrap-root"
    Trials(graph).settle()
    assert strategies.active().id == "good"


@one_store
def test_what_would_spoil_a_trial_is_refused(graph, strategies):
    trials = Trials(graph)
    for call, words in [
        (lambda: trials.start(["good", "good"]), "from 2 to"),
        (lambda: trials.start(["good", "pool"]), "did you mean 'poor'"),
        (lambda: trials.start(["good", "poor"], worth=float("nan")), "worth"),
        (lambda: trials.start(["good", "poor"], max_tasks=0), "max_tasks"),
        (lambda: trials.evolve({"model": ["a", "a"]}), "twice"),
        (lambda: trials.evolve({"model": ["a", 2]}), "must be text"),
        (lambda: trials.evolve({"spawn.enabled": [True, False]}), "whole run"),
        (lambda: trials.evolve({key: [*range(6)] for key in "abcd"}), "not 1,296"),
    ]:
        with pytest.raises(InvalidArguments, match=words):
            call()
    trials.start(["good", "poor"])
    with pytest.raises(InvalidArguments, match="a trial is on"):
        trials.start(["good", "poor"])
    with pytest.raises(InvalidArguments, match="on trial"):
        strategies.set("good", {"model": "other"})
    strategies.activate("poor")
    assert strategies.set("good", {"model": "other"}).model == "other"


def test_quality_takes_the_place_of_success_and_later_news_corrects_it(graph, strategies):
    graph.create("work")
    lease = graph.acquire("w")
    lease.measure(quality=0.2, cost=1)
    lease.complete()
    strategies.activate("good")  # the task stays the work of the strategy that was active

    def made():
        found = row(graph, "bootstrap-root")
        return found.quality, found.cost

    assert made() == (0.2, 1)
    graph.measure(lease.task.id, quality=0.8, cost=0.5)
    assert made() == (0.8, 1.5)
    graph.redo(lease.task.id)
    assert made() == (0.4, 1.5)
    mark_down(graph, lease.task.id, "rejected")
    assert made() == (0, 1.5)
    ScoredFeedbackAdapter(strategies).apply()
    assert (row(graph, "bootstrap-root").score, row(graph, "good").score) == (
        pytest.approx(0.3),
        0.5,
    )


@one_store
def test_who_may_measure_what(graph, strategies):
    done = start(graph)
    done.complete()
    running = start(graph)
    graph.under(running.claim).measure(done.task.id, quality=1)
    with pytest.raises(TaskStateError, match="not completed"):
        graph.measure(running.task.id, quality=1)
    graph.create("work")
    coder = take(graph, guard=Guard("run", 1, 1))
    for task in (done.task, coder.task):
        with pytest.raises(InvalidArguments, match="coding agent"):
            graph.under(coder.claim).measure(task.id, quality=1)
    for figures in ({}, {"quality": 1.5}, {"quality": True}, {"cost": -1}, {"cost": float("nan")}):
        with pytest.raises(InvalidArguments):
            running.measure(**figures)
    assert [event.kind for event in graph.events()].count("measured") == 1


def test_equals_are_seldom_told_apart_however_often_it_is_asked():
    random, alarms = Random(0), 0
    for _ in range(100):
        right = [0, 0]
        for tasks in range(1, 1000):
            right = [count + (random.random() < 0.5) for count in right]
            pair = [odds.Belief(tasks, count / tasks, 0.25 / tasks) for count in right]
            if odds.winner([pair]):
                alarms += 1
                break
    assert alarms <= 10


def test_the_interval_is_wilson_s_and_narrows_for_steady_qualities():
    assert odds.interval(Sums(10, 8, 8)) == pytest.approx((0.490, 0.943), abs=1e-3)
    low, high = odds.interval(Sums(10, 8, 6.4))
    assert 0.6 < low < 0.8 < high < 0.92
