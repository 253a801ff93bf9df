"""What is known of the strategies, laid out for a person to judge. It only reads."""

import math
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from outlive.evolution import attribution, catalog, odds
from outlive.store.records.evolution import (
    LATEST,
    STRATEGIES,
    TRIALS,
    Choice,
    StrategyTrial,
    Sums,
    Tally,
)
from outlive.store.session import Tx

STRATEGY = "strategy"  # the one factor of a trial that does not evolve


class Figures(Struct, frozen=True, kw_only=True):
    counted: int = 0  # the results behind these figures
    quality: float | None = None
    interval: tuple[float, float] | None = None  # 95%, of the quality
    cost: float | None = None  # mean dollars, where any were reported
    chance_best: float | None = None  # in a trial


class StrategyEvidence(Figures, frozen=True, kw_only=True):
    """The figures are of its tasks in the latest trial, or else of all its attempts."""

    id: str
    params: dict[str, Any]
    score: float
    active: bool
    attempts: int
    successes: int
    seconds: float
    retries: int
    recoveries: int
    shortfall: float
    dollars: float


class OptionEvidence(Figures, frozen=True, kw_only=True):
    """A strategy on trial or, in a trial that evolves, one value of one param."""

    param: str
    value: Any
    beaten: bool


class TrialEvidence(Struct, frozen=True):
    number: int
    on: bool
    evolves: bool
    verdict: str  # in a sentence or two
    winner: str | None
    drawn: int
    counted: int
    measured: bool  # only measured and failed tasks count
    worth: float | None
    max_tasks: int | None
    options: list[OptionEvidence]


class Evidence(Struct, frozen=True):
    strategies: list[StrategyEvidence]  # the best score first
    trial: TrialEvidence | None  # the latest, on or over


def read_evidence(tx: Tx) -> Evidence:
    """As of the last time that results were counted, which a run does every second."""
    pointers, tallies = catalog.pointers(tx), attribution.by_strategy(tx)
    trial = TRIALS.get(tx, LATEST)
    shown = trial_evidence(trial, pointers.drawn) if trial else None
    on_trial = _entrants(trial, shown) if trial and shown else {}
    rows = []
    for strategy in sorted(STRATEGIES.all(tx).values(), key=lambda strategy: -strategy.score):
        tally = tallies.get(strategy.id, Tally())
        figures = on_trial.get(strategy.id) or figures_of(tally)
        active = strategy.id == pointers.active
        rows.append(
            StrategyEvidence(active=active, **asdict(strategy), **asdict(tally), **asdict(figures))
        )
    return Evidence(rows, shown)


def figures_of(tally: Tally) -> Figures:
    quality = tally.successes - tally.shortfall  # a tally keeps no squares, so assume the widest
    return _figures(Sums(tally.attempts, quality, quality, tally.dollars))


def strategy_id(trial: StrategyTrial, choice: Choice) -> str:
    if trial.base is None:
        return str(trial.factors[STRATEGY][choice[0]])
    return f"evolved-{trial.number}-{'.'.join(str(place + 1) for place in choice)}"


def trial_evidence(trial: StrategyTrial, drawn: int) -> TrialEvidence:
    results, options = odds.counted(trial).values(), []
    factors = zip(trial.factors.items(), odds.beliefs(trial), strict=True)
    for factor, ((param, values), beliefs) in enumerate(factors):
        sums = [Sums()] * len(values)
        for choice, each in results:
            sums[choice[factor]] += each
        chances, left = odds.chances(beliefs), odds.contenders(beliefs)
        options += [
            OptionEvidence(
                param=param,
                value=value,
                beaten=place not in left,
                **asdict(_figures(sums[place], chances[place])),
            )
            for place, value in enumerate(values)
        ]
    return TrialEvidence(
        trial.number,
        trial.ending is None,
        trial.base is not None,
        _verdict(trial, drawn, options),
        trial.winner,
        drawn,
        sum(each.tasks for _, each in results),
        trial.measured,
        trial.worth,
        trial.max_tasks,
        options,
    )


def _entrants(trial: StrategyTrial, shown: TrialEvidence) -> dict[str, Figures]:
    """A combination is the best if each of its values is."""
    chances = [
        [option.chance_best or 0.0 for option in shown.options if option.param == param]
        for param in trial.factors
    ]
    results = odds.counted(trial)
    if trial.base is None:
        results = {name: ((n,), Sums()) for n, name in enumerate(trial.factors[STRATEGY])} | results
    return {
        name: _figures(sums, math.prod(map(list.__getitem__, chances, choice, strict=True)))
        for name, (choice, sums) in results.items()
    }


def _figures(sums: Sums, chance: float | None = None) -> Figures:
    if not sums.tasks:
        return Figures(chance_best=chance)
    low, high = odds.interval(sums)
    return Figures(
        counted=sums.tasks,
        quality=round(abs(sums.quality) / sums.tasks, 6),
        interval=(round(low, 6), round(high, 6)),
        cost=round(sums.cost / sums.tasks, 8) or None,
        chance_best=chance,
    )


def _verdict(trial: StrategyTrial, drawn: int, options: list[OptionEvidence]) -> str:
    if trial.winner:
        return f"{trial.winner} was clearly the best, and was activated."
    if any(option.counted < odds.FEWEST for option in options):
        kind = "strategy" if trial.base is None else "value"
        found = f"Too little evidence: each {kind} needs at least {odds.FEWEST} results."
    elif sum(not option.beaten for option in options) == len(trial.factors):
        found = "The results now show a clear best."
    else:
        found = "None is clearly the best: the differences could be chance."
    if trial.ending:
        how = "was stopped" if trial.ending == "stopped" else "reached its number of tasks"
        return f"It {how}, and activated nothing. {found}"
    if drawn == trial.max_tasks:
        return f"{found} It draws no more tasks, and waits for those that it drew."
    return found
