"""How well trials learn: python benchmarks/trials.py [--seeds N] [--ledger N] [CASE]...

A simulation, in which each task succeeds by the throw of a seeded die. Nothing is timed, so every
machine gets the same figures. Every seed goes through the product's own code for drawing, counting
and promoting. The first `--ledger` seeds also run as real tasks of a graph, which takes far longer,
and must give each task the same params and promote the same strategy.
"""

import argparse
import itertools
import os
import tempfile
from random import Random
from statistics import fmean
from typing import NamedTuple

from harness import report

import outlive
from outlive.evolution import StrategyStore, Trials, odds
from outlive.evolution.attribution import with_results
from outlive.evolution.evidence import strategy_id
from outlive.store.records.evolution import Draw, Sample, StrategyTrial, Subject

AT_ONCE = 8
TASKS = 1000
LONG = 20_000
NOBODY = Subject("", "", "")
MEMORY = "/dev/shm" if os.path.isdir("/dev/shm") else None  # syncs would only slow it down

PROMPTS = {"poor": {"right": 0.55}, "fair": {"right": 0.75}, "best": {"right": 0.92}}
EQUALS = {"one": {"right": 0.8}, "other": {"right": 0.8}}
MODELS = {"cheap": {"right": 0.80, "price": 0.2}, "dear": {"right": 0.85, "price": 1.0}}
# What each value adds to the chance of success.
EFFECTS = {"a": [0.0, 0.05, 0.1, 0.25], "b": [0.0, 0.08, 0.16], "c": [0.0, 0.04, 0.12]}


def dice(seed):
    """One throw for each task, whoever makes it, so that contestants meet the same luck."""
    return iter(Random(f"dice {seed}").random, None)


def chance(params):
    return params.get("right") or 0.35 + sum(params[name] for name in EFFECTS)


def throw(throws, params):
    return float(next(throws) < chance(params))


class Run(NamedTuple):
    used: list  # each task's params
    winner: str | None
    trial: StrategyTrial


def simulate(seed, strategies=None, tasks=TASKS, worth=None):
    """With no strategies, it evolves."""
    factors, base = ({"strategy": [*strategies]}, None) if strategies else (EFFECTS, {})
    trial, used, throws = StrategyTrial(1, factors, seed, base, worth), [], dice(seed)

    def params_of(choice):
        values = {name: factors[name][place] for name, place in zip(factors, choice, strict=True)}
        return strategies[values["strategy"]] if strategies else values

    while (best := odds.winner(beliefs := odds.beliefs(trial))) is None and len(used) < tasks:
        results = []
        for _ in range(AT_ONCE):
            choice = odds.draw(beliefs, seed, len(used))
            used.append(params := params_of(choice))
            draw, quality = Draw(1, strategy_id(trial, choice), choice), throw(throws, params)
            done = Sample(draw, NOBODY, quality=quality, cost=params.get("price", 0.0))
            results.append((Sample(), done))
        trial = with_results(trial, results)
    if best is not None:  # once a trial is over, every task goes to its winner
        used += [params_of(best)] * (tasks - len(used))
    return Run(used, best and strategy_id(trial, best), trial)


def run_as_tasks(seed, strategies=None, tasks=TASKS, worth=None):
    """The same with a ledger and a worker. Returns each task's params, and the winner."""
    used, throws = [], dice(seed)

    def attempt(lease):
        used.append(params := lease.params)
        lease.measure(throw(throws, params), params.get("price"))

    with tempfile.TemporaryDirectory(dir=MEMORY) as folder, outlive.open(folder, "sqlite") as graph:
        store, trials = StrategyStore(graph), Trials(graph)
        store.bootstrap()
        before = store.active().id
        if strategies:
            for name, params in strategies.items():
                store.add(name, params)
            trials.start(list(strategies), worth=worth, seed=seed)
        else:
            trials.evolve(EFFECTS, seed=seed)
        with graph.transaction():
            for _ in range(tasks):
                graph.create("task")
        graph.work(attempt, batch=AT_ONCE)
        trials.settle()
        return used, None if store.active().id == before else store.active().id


def runs(asked, *case, **options):
    found = [simulate(seed, *case, **options) for seed in range(asked.seeds)]
    for seed, run in enumerate(found[: asked.ledger]):
        assert run_as_tasks(seed, *case, **options) == (run.used, run.winner), f"seed {seed}"
    return found


def share(name, values, **goal):
    report(name, 100 * fmean(values), "%", **goal)


def prompts(asked):
    found = runs(asked, PROMPTS)
    to_best = [run.used.count(PROMPTS["best"]) / TASKS for run in found]
    share("three prompts: tasks that went to the best", to_best, at_least=90)
    promoted = [run.winner == "best" for run in found]
    share("three prompts: seeds that promoted the best", promoted, at_least=95)


def equals(asked):
    called = [run.winner is not None for run in runs(asked, EQUALS)]
    share(f"two equals: seeds that promoted one, in {TASKS:,} tasks", called, at_most=10)
    called = [simulate(seed, EQUALS, LONG).winner is not None for seed in range(asked.seeds)]
    share(f"two equals: seeds that promoted one, in {LONG:,} tasks", called, at_most=10)


def prices(asked):
    # The two are level at a worth of $16.
    for worth, best, other in ((2, "cheap", "dear"), (1000, "dear", "cheap")):
        found, name = runs(asked, MODELS, worth=worth), f"worth ${worth:,}: seeds in which"
        share(f"{name} the {best} model led", [leader(run) == best for run in found], at_least=90)
        share(f"{name} it was promoted", [run.winner == best for run in found])
        share(f"{name} the {other} one was", [run.winner == other for run in found], at_most=5)


def leader(run):
    means = [belief.mean for belief in odds.beliefs(run.trial)[0]]
    return run.trial.factors["strategy"][means.index(max(means))]


def lost(used):
    """The quality that these tasks would be expected to lose, against the best combination."""
    best = chance({name: max(values) for name, values in EFFECTS.items()})
    return sum(best - chance(params) for params in used)


def evolving(asked):
    every = [dict(zip(EFFECTS, v, strict=True)) for v in itertools.product(*EFFECTS.values())]
    even = lost(every) * TASKS / len(every)
    ours = fmean(lost(run.used) for run in runs(asked))
    report("evolve: quality lost", ours, "tasks")
    report("evolve: against an even split", ours / even, "x", at_most=0.5)


def optuna(asked):
    from peers.on_optuna import search

    seeds = range(asked.seeds)
    ours = fmean(lost(simulate(seed).used) for seed in seeds)
    theirs = fmean(lost(search(EFFECTS, chance, dice(s), TASKS, AT_ONCE, s)) for s in seeds)
    report("Optuna's default sampler: quality lost", theirs, "tasks")
    report("evolve: against Optuna", ours / theirs, "x", at_most=1)


CASES = {case.__name__: case for case in (prompts, equals, prices, evolving, optuna)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--ledger", type=int, default=5)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    asked = parser.parse_args()
    for name in asked.cases or CASES:
        CASES[name](asked)
