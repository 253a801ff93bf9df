"""A trial's life: its start, a draw for each task, and its end.

The functions work inside a caller's transaction. `Trials` gives them a transaction of their own.
"""

import itertools
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from msgspec import to_builtins
from msgspec.structs import replace

from outlive.evolution import attribution, catalog, odds
from outlive.evolution.evidence import STRATEGY, strategy_id, trial_evidence
from outlive.graph import Graph
from outlive.graph.controls import DEFAULT_IDENTITY
from outlive.graph.measures import MAX_COST
from outlive.model.errors import InvalidArguments
from outlive.model.rules import ENGINE
from outlive.model.state import Record
from outlive.model.task import Spec
from outlive.model.values import check_integer, check_kind, check_name, check_names, quoted
from outlive.store.records.evolution import (
    LATEST,
    POINTERS,
    SAMPLES,
    STRATEGIES,
    TRIALS,
    Choice,
    Draw,
    Sample,
    Strategy,
    StrategyTrial,
)
from outlive.store.session import Tx

MAX_STRATEGIES = 1000  # in one trial
LEAST_WORTH = 1e-9


class Trials:
    """One trial is on at a time. With `worth`, in dollars, it weighs cost against quality."""

    def __init__(self, graph: Graph, *, by: str = DEFAULT_IDENTITY) -> None:
        self._graph, self._by = graph, check_name(by, "by")
        self._run = graph.session.run

    def start(
        self,
        strategies: Sequence[str],
        *,
        worth: float | None = None,
        max_tasks: int | None = None,
        seed: int | None = None,
    ) -> StrategyTrial:
        """Compare strategies that exist."""
        names = list(check_names(strategies, "strategies"))
        return self._start({STRATEGY: names}, False, worth, max_tasks, seed)

    def evolve(
        self,
        values: Mapping[str, Sequence[Any]],
        *,
        worth: float | None = None,
        max_tasks: int | None = None,
        seed: int | None = None,
    ) -> StrategyTrial:
        """Make strategies from the active one, each with one of these values for each param."""
        check_kind(values, "values", Mapping)
        for name, options in values.items():
            _check_options(name, options)
        factors = {name: list(options) for name, options in values.items()}
        return self._start(factors, True, worth, max_tasks, seed)

    def stop(self) -> StrategyTrial | None:
        """End the trial, if one is on. The active strategy stays as it is."""
        return self._run("write", stop, self._by) if self._graph.exists() else None

    def settle(self) -> None:
        """Count the latest results, and end the trial if they decide it. Every draw does this."""
        if self._run("read", catalog.pointers).trial:
            self._run("lease", settle)

    def _start(
        self,
        factors: dict[str, list[Any]],
        evolves: bool,
        worth: float | None,
        max_tasks: int | None,
        seed: int | None,
    ) -> StrategyTrial:
        count = math.prod(map(len, factors.values()))
        if not 2 <= count <= MAX_STRATEGIES:
            raise InvalidArguments(
                f"a trial compares from 2 to {MAX_STRATEGIES:,} strategies, not {count:,}"
            )
        if worth is not None and not (
            type(worth) in (int, float) and LEAST_WORTH <= worth <= MAX_COST
        ):
            raise InvalidArguments(f"worth must be some dollars, more than 0, not {quoted(worth)}")
        if max_tasks is not None:
            check_integer(max_tasks, "max_tasks", 1)
        seed = int.from_bytes(os.urandom(3)) if seed is None else check_integer(seed, "seed")

        def start(tx: Tx) -> StrategyTrial:
            catalog.bootstrap(tx)
            if settle(tx):
                raise InvalidArguments("a trial is on; end it with `outlive strategy trial --stop`")
            last = TRIALS.get(tx, LATEST)
            number = last.number + 1 if last else 1
            base = (catalog.active(tx) or Strategy("")).params if evolves else None
            trial = StrategyTrial(number, factors, seed, base, worth, max_tasks)
            trial = replace(trial, varied=_varied(candidates(tx, trial)))
            TRIALS.put(tx, LATEST, trial)
            POINTERS.put(tx, "trial", number)
            POINTERS.put(tx, "drawn", 0)
            tx.log("trial_started", None, self._by, to_builtins(trial))
            return trial

        attribution.Attribution(self._graph).catch_up()  # so that no draw has a backlog to count
        return self._run("write", start)


def _check_options(name: str, options: Sequence[Any]) -> None:
    where = f"the values of {quoted(check_name(name, 'a param'))}"
    if name.startswith(catalog.SPAWN):
        raise InvalidArguments(f"{quoted(name)} is for a whole run, so a trial cannot vary it")
    if not isinstance(options, list | tuple) or not 0 < len(options) <= MAX_STRATEGIES:
        raise InvalidArguments(f"{where} must be a list of 1 to {MAX_STRATEGIES:,}")
    for place, option in enumerate(options):
        catalog.check_params({name: option})
        if option in options[:place]:
            raise InvalidArguments(f"{where} have {quoted(option)} twice")


def _varied(strategies: list[Strategy]) -> tuple[str, ...]:
    first = strategies[0].params
    names = sorted({name for each in strategies for name in each.params})
    return tuple(n for n in names if any(each.params.get(n) != first.get(n) for each in strategies))


def current(tx: Tx) -> StrategyTrial | None:
    """The trial that is on."""
    return TRIALS.get(tx, LATEST) if catalog.pointers(tx).trial else None


def candidates(tx: Tx, trial: StrategyTrial) -> list[Strategy]:
    """Every strategy that the trial may draw, made or not."""
    if trial.base is None:
        return [catalog.require(tx, name) for name in trial.factors[STRATEGY]]
    choices = itertools.product(*(range(len(options)) for options in trial.factors.values()))
    return [_combined(trial, choice) for choice in choices]


def check_not_on_trial(tx: Tx, strategy: Strategy) -> None:
    trial = current(tx)
    if trial and any(each.id == strategy.id for each in candidates(tx, trial)):
        raise InvalidArguments(
            f"{quoted(strategy.id)} is on trial, and a change would mix two set-ups' results; "
            "end the trial with `outlive strategy trial --stop`"
        )


def settle(tx: Tx) -> tuple[StrategyTrial, list[list[odds.Belief]]] | None:
    """Count the latest results. Returns the trial and its beliefs, unless none is on any more."""
    attribution.catch_up(tx)
    if (trial := current(tx)) is None:
        return None
    beliefs = odds.beliefs(trial)
    if (best := odds.winner(beliefs)) is not None:
        winner = _strategy(tx, trial, best)
        catalog.activate(tx, winner)
        _end(tx, replace(trial, winner=winner.id), "promoted", ENGINE)
    elif trial.max_tasks == sum(entrant.ended.tasks for entrant in trial.entrants.values()):
        _end(tx, trial, "max_tasks", ENGINE)
    else:
        return trial, beliefs
    return None


def stop(tx: Tx, actor: str) -> StrategyTrial | None:
    catalog.lock(tx)
    if not catalog.pointers(tx).trial:
        return None
    attribution.catch_up(tx)
    trial = current(tx)
    assert trial is not None
    return _end(tx, trial, "stopped", actor)


def draw(
    tx: Tx, trial: StrategyTrial, beliefs: list[list[odds.Belief]], record: Record
) -> Strategy | None:
    """The task's strategy in the trial, which it keeps. None if it has no part in the trial."""
    catalog.lock(tx)
    sample = SAMPLES.get(tx, record.spec.id)
    if sample and sample.draw and sample.draw.trial == trial.number:
        return _strategy(tx, trial, sample.draw.choice)
    drawn = catalog.pointers(tx).drawn
    if record.state.attempts or drawn == trial.max_tasks or not _takes_part(record.spec, trial):
        return None
    choice = odds.draw(beliefs, trial.seed, drawn)
    strategy = _strategy(tx, trial, choice)
    SAMPLES.put(tx, record.spec.id, Sample(Draw(trial.number, strategy.id, choice)))
    POINTERS.put(tx, "drawn", drawn + 1)
    return strategy


def _takes_part(spec: Spec, trial: StrategyTrial) -> bool:
    """Not a chore that Outlive does itself, nor a task that chooses what the trial compares."""
    chosen = {name for name, own in (("agent", spec.agent), ("model", spec.model)) if own}
    return spec.runner != "chore" and chosen.isdisjoint(trial.varied)


def _strategy(tx: Tx, trial: StrategyTrial, choice: Choice) -> Strategy:
    """A trial that evolves makes a strategy when it first needs it."""
    stored = STRATEGIES.get(tx, strategy_id(trial, choice))
    return stored or catalog.put(tx, _combined(trial, choice))


def _combined(trial: StrategyTrial, choice: Choice) -> Strategy:
    pairs = zip(trial.factors.items(), choice, strict=True)
    chosen = {name: options[place] for (name, options), place in pairs}
    return Strategy(strategy_id(trial, choice), (trial.base or {}) | chosen)


def _end(
    tx: Tx, trial: StrategyTrial, ending: Literal["promoted", "stopped", "max_tasks"], actor: str
) -> StrategyTrial:
    trial = replace(trial, ending=ending)
    TRIALS.put(tx, LATEST, trial)
    POINTERS.put(tx, "trial", 0)
    evidence = trial_evidence(trial, catalog.pointers(tx).drawn)
    tx.log("trial_ended", None, actor, to_builtins(evidence))
    return trial
