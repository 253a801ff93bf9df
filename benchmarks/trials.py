"""How well trials learn: python benchmarks/trials.py [--seeds N] [CASE]...

A simulation: the real ledger, worker and trials, with tasks that succeed by the throw of a seeded
die. Nothing is timed, so every machine gets the same figures.
"""

import argparse
import itertools
import os
import tempfile
from random import Random
from statistics import fmean

from harness import report

import outlive
from outlive.evolution import StrategyStore, Trials, odds, read_evidence
from outlive.evolution.attribution import with_results
from outlive.store.records.evolution import Draw, Sample, Subject, Trial

AT_ONCE = 8
TASKS = 1000
LONG = 20_000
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


def simulate(seed, strategies=None, tasks=TASKS, worth=None):
    """Returns each task's params, and the trial's evidence. With no strategies, it evolves."""
    used, throws = [], dice(seed)

    def attempt(lease):
        used.append(params := lease.params)
        lease.measure(float(next(throws) < chance(params)), params.get("price"))

    with tempfile.TemporaryDirectory(dir=MEMORY) as folder, outlive.open(folder, "sqlite") as graph:
        store, trials = StrategyStore(graph), Trials(graph)
        store.bootstrap()
        if strategies:
            for name, params in strategies.items():
                store.add(name, params)
            trials.start(list(strategies), worth=worth, seed=seed)
        else:
            trials.evolve(EFFECTS, seed=seed)
        while len(used) < tasks and len(store.in_use()) > 1:
            with graph.transaction():
                for _ in range(25 * AT_ONCE):
                    graph.create("task")
            graph.work(attempt, batch=AT_ONCE)
        trials.settle()
        # Once a trial is over, every task goes to the active strategy.
        used += [store.active().params] * (tasks - len(used))
        return used, graph.session.run("read", read_evidence).trial


def share(name, values, **goal):
    report(name, 100 * fmean(values), "%", **goal)


def prompts(seeds):
    runs = [simulate(seed, PROMPTS) for seed in seeds]
    to_best = [used.count(PROMPTS["best"]) / TASKS for used, _ in runs]
    share("three prompts: tasks that went to the best", to_best, at_least=90)
    promoted = [trial.winner == "best" for _, trial in runs]
    share("three prompts: seeds that promoted the best", promoted, at_least=95)


def equals(seeds):
    called = [simulate(seed, EQUALS)[1].winner is not None for seed in seeds]
    share(f"two equals: seeds that promoted one, in {TASKS:,} tasks", called, at_most=10)
    called = [_promotes_an_equal(seed) for seed in seeds]
    share(f"two equals: the same in {LONG:,} tasks, without the ledger", called, at_most=10)


def _promotes_an_equal(seed):
    trial, random, throws = Trial(1, {"strategy": [*EQUALS]}, seed), Random(seed), dice(seed)
    for _ in range(LONG // AT_ONCE):
        beliefs = odds.beliefs(trial)
        if odds.winner(beliefs):
            return True
        results = []
        for choice in [odds.draw(beliefs, random) for _ in range(AT_ONCE)]:
            quality = float(next(throws) < EQUALS["one"]["right"])
            done = Sample(Draw(1, str(choice), choice), Subject("", "", ""), quality=quality)
            results.append((Sample(), done))
        trial = with_results(trial, results)
    return False


def prices(seeds):
    # The two are level at a worth of $16.
    for worth, best, other in ((2, "cheap", "dear"), (1000, "dear", "cheap")):
        trials = [simulate(seed, MODELS, worth=worth)[1] for seed in seeds]
        leads = [max(t.options, key=lambda option: option.chance_best).value for t in trials]
        name = f"worth ${worth:,}: seeds in which"
        share(f"{name} the {best} model led", [each == best for each in leads], at_least=90)
        share(f"{name} it was promoted", [trial.winner == best for trial in trials])
        share(f"{name} the {other} one was", [t.winner == other for t in trials], at_most=5)


def lost(used):
    """The quality that these tasks would be expected to lose, against the best combination."""
    best = chance({name: max(values) for name, values in EFFECTS.items()})
    return sum(best - chance(params) for params in used)


def evolving(seeds):
    every = [dict(zip(EFFECTS, v, strict=True)) for v in itertools.product(*EFFECTS.values())]
    even = lost(every) * TASKS / len(every)
    ours = fmean(lost(simulate(seed)[0]) for seed in seeds)
    report("evolve: quality lost", ours, "tasks")
    report("evolve: against an even split", ours / even, "x", at_most=0.5)
    return ours


def against_optuna(seeds):
    from peers.on_optuna import search

    theirs = fmean(lost(search(EFFECTS, chance, dice(s), TASKS, AT_ONCE, s)) for s in seeds)
    report("Optuna's default sampler: quality lost", theirs, "tasks")
    report("evolve: against Optuna", evolving(seeds) / theirs, "x", at_most=1)


CASES = {case.__name__: case for case in (prompts, equals, prices, evolving, against_optuna)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    asked = parser.parse_args()
    for name in asked.cases or [name for name in CASES if name != "evolving"]:
        CASES[name](range(asked.seeds))
