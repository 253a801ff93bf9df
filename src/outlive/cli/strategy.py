"""strategy list, add, set, activate"""

from collections.abc import Iterable
from typing import Any

import click
from msgspec.structs import asdict

from outlive.cli.call import Call, command
from outlive.cli.text import compact, duration, one_line
from outlive.evolution import (
    Attribution,
    DeterministicScorer,
    ScoredFeedbackAdapter,
    Strategy,
    StrategyStore,
    Tally,
)
from outlive.model.errors import InvalidArguments
from outlive.model.values import from_json, quoted
from outlive.settings import read_settings

_params = click.argument("params", nargs=-1, metavar="[PARAM=VALUE]...")


@click.group("strategy")
def strategy_command() -> None:
    """Compare and switch set-ups. A running supervisor follows at once.

    The params spawn.enabled, spawn.max_concurrent and spawn.preferred_capabilities make the spawn
    policy. Any others are labels of your own.

    \b
    Example:
      outlive strategy add careful spawn.max_concurrent=2
      outlive strategy activate careful
    """


@command("list")
def _list(call: Call) -> None:
    """List strategies, best first, with the counts behind each score.

    \b
    Example:
      outlive strategy list
    """
    graph = call.graph
    store = StrategyStore(graph)
    if graph.exists():
        store.bootstrap()
        if store.active() is not None:
            scale = read_settings(graph.workspace.root, call.checkout).run.score_scale
            ScoredFeedbackAdapter(store, DeterministicScorer(scale)).apply()
    with graph.snapshot():
        active, totals = store.active(), Attribution(graph).by_strategy()
        strategies = sorted(store.list(), key=lambda strategy: -strategy.score)
    tallies = [totals.get(strategy.id, Tally()) for strategy in strategies]

    def lines() -> Iterable[str]:
        if not strategies:
            yield "No strategies yet. The first run adds bootstrap-root."
            return
        width = max(8, *(len(one_line(strategy.id)) for strategy in strategies))
        yield f"  {'strategy':{width}}  score  attempts  succeeded  mean time  retries  recoveries"
        for strategy, tally in zip(strategies, tallies, strict=True):
            mean = duration(tally.seconds / tally.attempts) if tally.attempts else "-"
            yield (
                f"{'*' if strategy == active else ' '} {one_line(strategy.id):{width}}  "
                f"{strategy.score:.3f}  {tally.attempts:8,}  {tally.successes:9,}  {mean:>9}  "
                f"{tally.retries:7,}  {tally.recoveries:10,}  {_spelt(strategy)}"
            ).rstrip()

    rows = [
        asdict(strategy) | {"active": strategy == active} | asdict(tally)
        for strategy, tally in zip(strategies, tallies, strict=True)
    ]
    call.answer({"strategies": rows}, lines)


@command("add")
@click.argument("name")
@_params
def _add(call: Call, name: str, params: tuple[str, ...]) -> None:
    """Add a strategy, without activating it.

    \b
    Example:
      outlive strategy add careful spawn.max_concurrent=2
    """
    given = _parse(params)
    _answer(call, "Added", _store(call).add(name, given))


@command("set")
@click.argument("name")
@_params
def _set(call: Call, name: str, params: tuple[str, ...]) -> None:
    """Change a strategy's params. The value null removes one.

    \b
    Example:
      outlive strategy set bootstrap-root spawn.enabled=false
    """
    if not params:
        raise InvalidArguments("give the strategy's name, then at least one PARAM=VALUE")
    given = _parse(params)
    _answer(call, "Changed", _store(call).set(name, given))


@command("activate")
@click.argument("name")
def _activate(call: Call, name: str) -> None:
    """Make a strategy the active one.

    \b
    Example:
      outlive strategy activate careful
    """
    _answer(call, "Activated", _store(call).activate(name))


for _subcommand in (_list, _add, _set, _activate):
    strategy_command.add_command(_subcommand)


def _store(call: Call) -> StrategyStore:
    call.people_only()
    store = StrategyStore(call.graph)
    store.bootstrap()
    return store


def _parse(pairs: tuple[str, ...]) -> dict[str, Any]:
    """A value is JSON where it can be, and text otherwise."""
    params: dict[str, Any] = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not (name and equals):
            raise InvalidArguments(f"{quoted(pair)} is not PARAM=VALUE")
        try:
            params[name] = from_json(text, name)
        except InvalidArguments:
            listed = name == "spawn.preferred_capabilities"
            params[name] = [part for part in text.split(",") if part] if listed else text
    return params


def _spelt(strategy: Strategy) -> str:
    return " ".join(f"{one_line(k)}={compact(value, 80)}" for k, value in strategy.params.items())


def _answer(call: Call, verb: str, strategy: Strategy) -> None:
    call.answer(strategy, lambda: [f"{verb} {one_line(strategy.id)}. {_spelt(strategy)}".rstrip()])
