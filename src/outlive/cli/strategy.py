"""strategy list, add, set, activate, trial, evolve"""

from collections.abc import Iterable, Sequence
from typing import Any

import click

from outlive.cli.call import Call, command
from outlive.cli.text import compact, one_line
from outlive.evolution import (
    DeterministicScorer,
    Evidence,
    ScoredFeedbackAdapter,
    Strategy,
    StrategyStore,
    Trials,
    read_evidence,
)
from outlive.evolution.catalog import TEXT_PARAMS
from outlive.evolution.evidence import OptionEvidence, StrategyEvidence, TrialEvidence
from outlive.model.errors import InvalidArguments
from outlive.model.values import from_json, quoted
from outlive.model.wording import duration, plural
from outlive.settings import Settings, read_settings
lazy from outlive.run.profiles import table_of

_params = click.argument("params", nargs=-1, metavar="[PARAM=VALUE]...")
_max_tasks = click.option(
    "--max-tasks", type=click.IntRange(1), metavar="N", help="End the trial after this many tasks."
)
_worth = click.option(
    "--worth",
    type=float,
    metavar="DOLLARS",
    help="What a finished task is worth, to weigh cost against quality [default: the setting].",
)


@click.group("strategy")
def strategy_command() -> None:
    """Compare and switch set-ups. A running supervisor follows at once.

    The params agent, model and instructions decide who makes an attempt and what its brief adds.
    spawn.enabled, spawn.max_concurrent and spawn.preferred_capabilities make the spawn policy.
    Every param reaches the attempt, so any others are yours to use.

    \b
    Example:
      outlive strategy add small model=haiku
      outlive strategy add large model=opus
      outlive strategy trial small large
    """


@command("list")
def _list(call: Call) -> None:
    """List strategies, with the evidence for each, and say how the latest trial stands.

    \b
    Example:
      outlive strategy list
    """
    graph = call.graph
    store = StrategyStore(graph)
    if graph.exists():
        store.bootstrap()
        Trials(graph).settle()
        if store.active() is not None:
            scorer = DeterministicScorer(_settings(call).run.score_scale)
            ScoredFeedbackAdapter(store, scorer).apply()
    evidence = graph.session.run("read", read_evidence)
    call.answer(evidence, lambda: _evidence_lines(evidence))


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
    """Make a strategy the active one. This ends a trial that is on.

    \b
    Example:
      outlive strategy activate careful
    """
    _answer(call, "Activated", _store(call).activate(name, by=call.identity))


@command("trial")
@click.argument("names", nargs=-1, metavar="[NAME]...")
@_max_tasks
@_worth
@click.option("--stop", is_flag=True, help="End the trial that is on, and activate nothing.")
def _trial(
    call: Call, names: tuple[str, ...], max_tasks: int | None, worth: float | None, stop: bool
) -> None:
    """Draw one of these strategies for each new task, favouring those that do better.

    When one is clearly the best, it is activated and the trial ends.

    \b
    Example:
      outlive strategy trial small large --worth 5
    """
    trials = _trials(call)
    if not stop:
        worth = _settings(call).run.worth if worth is None else worth
        _check_agents(call, (each.agent for each in _store(call).list() if each.id in names))
        trials.start(names, worth=worth, max_tasks=max_tasks)
    elif names or max_tasks or worth is not None:
        raise InvalidArguments("--stop ends the trial that is on, and takes nothing else")
    elif trials.stop() is None:
        raise InvalidArguments("no trial is on; `outlive strategy list` shows the latest")
    _answer_trial(call)


@command("evolve")
@_max_tasks
@_worth
def _evolve(call: Call, max_tasks: int | None, worth: float | None) -> None:
    """Start a trial that makes its own strategies, from the values under [evolve] in outlive.toml.

    Each is the active strategy with one value of each param, and values that have done well are
    combined more often.

    \b
    Example:
      outlive strategy evolve --max-tasks 500
    """
    settings = _settings(call)
    if not settings.evolve:
        raise InvalidArguments(
            'outlive.toml has no [evolve] table; add one, with lines like model = ["haiku", "opus"]'
        )
    worth = settings.run.worth if worth is None else worth
    _check_agents(call, settings.evolve.get("agent", ()))
    _trials(call).evolve(settings.evolve, worth=worth, max_tasks=max_tasks)
    _answer_trial(call)


for _subcommand in (_list, _add, _set, _activate, _trial, _evolve):
    strategy_command.add_command(_subcommand)


def _store(call: Call) -> StrategyStore:
    call.people_only()
    store = StrategyStore(call.graph)
    store.bootstrap()
    return store


def _trials(call: Call) -> Trials:
    call.people_only()
    return Trials(call.graph, by=call.identity)


def _settings(call: Call) -> Settings:
    return read_settings(call.graph.workspace.root, call.checkout)


def _check_agents(call: Call, names: Iterable[object]) -> None:
    """A misspelt one would stop every run, and a strategy cannot be changed during its trial."""
    settings = _settings(call)
    for name in names:
        if name and isinstance(name, str):
            table_of(name, settings)


def _parse(pairs: tuple[str, ...]) -> dict[str, Any]:
    """A value is JSON where it can be, and text otherwise."""
    params: dict[str, Any] = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not (name and equals):
            raise InvalidArguments(f"{quoted(pair)} is not PARAM=VALUE")
        if name in TEXT_PARAMS and text != "null" and not text.startswith('"'):
            params[name] = text  # model=4.1 is a name
            continue
        try:
            params[name] = from_json(text, name)
        except InvalidArguments:
            listed = name == "spawn.preferred_capabilities"
            params[name] = [part for part in text.split(",") if part] if listed else text
    return params


def _spelt(strategy: Strategy | StrategyEvidence) -> str:
    return " ".join(f"{one_line(k)}={compact(value, 80)}" for k, value in strategy.params.items())


def _answer(call: Call, verb: str, strategy: Strategy) -> None:
    call.answer(strategy, lambda: [f"{verb} {one_line(strategy.id)}. {_spelt(strategy)}".rstrip()])


def _answer_trial(call: Call) -> None:
    trial = call.graph.session.run("read", read_evidence).trial
    assert trial is not None
    started = f"Trial {trial.number} is on, for tasks that start from now."
    hint = "`outlive strategy list` shows how it stands."
    call.answer(trial, lambda: [started, hint] if trial.on else _trial_lines(trial))


def _evidence_lines(evidence: Evidence) -> Iterable[str]:
    if not evidence.strategies:
        yield "No strategies yet. The first run adds bootstrap-root."
        return
    head = ["  strategy", "score", "attempts", "succeeded", "mean time", "retries", "recoveries"]
    yield from _table([[*head, "quality", "cost", ""], *map(_strategy_row, evidence.strategies)])
    if evidence.trial:
        yield ""
        yield from _trial_lines(evidence.trial)


def _strategy_row(row: StrategyEvidence) -> list[str]:
    count = row.attempts
    return [
        f"{'*' if row.active else ' '} {one_line(row.id)}",
        f"{row.score:.3f}",
        f"{count:,}",
        f"{row.successes:,}",
        duration(row.seconds / count) if count else "-",
        f"{row.retries:,}",
        f"{row.recoveries:,}",
        f"{abs(row.successes - row.shortfall) / count:.2f}" if count else "-",
        _dollars(row.dollars / count if count else None),
        _spelt(row),
    ]


def _trial_lines(trial: TrialEvidence) -> Iterable[str]:
    most = f" of {trial.max_tasks:,}" if trial.max_tasks else ""
    yield (
        f"Trial {trial.number} is {'on' if trial.on else 'over'}: {trial.drawn:,}{most} drawn, "
        f"{plural(trial.counted, 'result')} counted."
    )
    first = "  value" if trial.evolves else "  strategy"
    head = [first, "results", "quality", "95% interval", "cost", "chance best", ""]
    yield from _table([head, *(_option_row(trial, option) for option in trial.options)])
    yield one_line(trial.verdict, 1000)
    if trial.measured:
        yield "Only measured and failed tasks count."
    if trial.worth:
        yield f"Cost is weighed against quality: a finished task is worth ${trial.worth:,g}."
        if any(option.counted and option.cost is None for option in trial.options):
            yield "Tasks that report no cost count as free; see `outlive measure --help`."


def _option_row(trial: TrialEvidence, option: OptionEvidence) -> list[str]:
    name = f"{option.param}={compact(option.value, 50)}" if trial.evolves else option.value
    return [
        f"  {one_line(name)}",
        f"{option.counted:,}",
        "-" if option.quality is None else f"{option.quality:.2f}",
        "{:.2f} to {:.2f}".format(*option.interval) if option.interval else "-",
        _dollars(option.cost),
        f"{option.chance_best:.0%}" if trial.counted else "-",
        "beaten" if option.beaten else "",
    ]


def _dollars(cost: float | None) -> str:
    if not cost:
        return "-"
    return f"${cost:,.2f}" if cost >= 0.1 else f"${cost:.2g}"


def _table(rows: Sequence[Sequence[str]]) -> Iterable[str]:
    """A name, figures that are set to the right, and a note."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *figures, note in rows:
        cells = [name.ljust(widths[0]), *map(str.rjust, figures, widths[1:], strict=False), note]
        yield "  ".join(cells).rstrip()
