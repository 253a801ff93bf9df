"""add, list, ready"""

from collections.abc import Callable, Collection
from typing import Any

import click

from outlive.cli.call import Call, command
from outlive.cli.text import task_lines
from outlive.graph import limits
from outlive.graph.views import Entry
from outlive.model.errors import TaskGraphError, TaskNotFound
from outlive.model.state import PHASES, Phase
from outlive.model.task import STATUSES, Status
lazy from outlive.settings import read_settings

_DEFINITION = (
    click.option("--description", "-d", help="What whoever takes it needs to know."),
    click.option("--command", help="A shell command, which `outlive run` runs."),
    click.option("--verify", help="A shell command that must pass before it counts as done."),
    click.option("--priority", type=int, help="Higher goes first [default: 0]."),
    click.option("--capability", help="Only an agent with this capability takes it."),
    click.option(
        "--timeout", type=float, metavar="SECONDS", help="The longest that an attempt runs."
    ),
    click.option("--retries", type=int, help="Tries after its own failure [default: 0]."),
    click.option("--agent", metavar="NAME", help="The agent that does it, whatever the run's is."),
    click.option("--model", help="The model that its agent uses."),
    click.option("--uses", multiple=True, metavar="LIMIT", help="A limit. May be repeated."),
    click.option(
        "--resume",
        type=click.Choice(["auto", "manual"]),
        help="Whether it restarts by itself after a crash [default: auto].",
    ),
)
_limit = click.option("--limit", type=click.IntRange(1), metavar="N", help="Show at most N tasks.")


def definition_options[F: Callable[..., Any]](function: F) -> F:
    for option in reversed(_DEFINITION):
        function = option(function)
    return function


def resolve_blockers(call: Call, references: tuple[str, ...]) -> list[str]:
    try:
        return [call.graph.resolve(reference) for reference in references]
    except TaskNotFound as error:
        raise TaskGraphError(f"a blocker is missing: {error}") from None


def define_limits(call: Call, names: Collection[str]) -> None:
    """Bring in those of these limits that outlive.toml defines, since no run may have yet."""
    if names and not call.claim:
        defined = read_settings(call.graph.workspace.root, call.checkout).limits
        if used := {name: defined[name] for name in names if name in defined}:
            call.graph.session.run("shape", limits.define, used)


@command("add", identity=True)
@click.argument("subject")
@click.option("--after", multiple=True, metavar="TASK", help="A blocker. May be repeated.")
@click.option("--key", help="A unique name. Adding the same task under it again does nothing.")
@definition_options
@click.option("--milestone", is_flag=True, help="Nothing to run: it ends with its last blocker.")
@click.option("--approve", is_flag=True, help="Nothing to run: a person answers it yes or no.")
def add_command(call: Call, subject: str, after: tuple[str, ...], **options: Any) -> None:
    """Add a task, and print its id.

    \b
    Example:
      outlive add "Run the tests" --key test --after build --command "make test"
    """
    graph = call.graph
    given = {name: value for name, value in options.items() if value is not None}

    def add() -> Entry:
        blockers = resolve_blockers(call, after)
        define_limits(call, options["uses"])
        return graph.entry(graph.create(subject, blocked_by=blockers, by=call.identity, **given).id)

    # A first task that is refused must leave no workspace behind.
    task = (graph.session.run("shape", lambda _: add()) if graph.exists() else add()).view
    call.answer(task, lambda: [task.id])


@command("list")
@click.option("--status", type=click.Choice(STATUSES))
@click.option("--phase", type=click.Choice(PHASES))
@click.option("--plan", metavar="NAME", help="Only this plan's tasks.")
@_limit
def list_command(
    call: Call, status: Status | None, phase: Phase | None, plan: str | None, limit: int | None
) -> None:
    """List tasks, oldest first.

    \b
    Example:
      outlive list --phase held
    """
    _answer(call, call.graph.entries(status, phase=phase, plan=plan, limit=limit), "No tasks.")


@command("ready")
@_limit
def ready_command(call: Call, limit: int | None) -> None:
    """List the tasks that can start now, next first.

    \b
    Example:
      outlive ready --json
    """
    _answer(call, call.graph.ready(limit), "No task is ready.")


def _answer(call: Call, entries: list[Entry], if_none: str) -> None:
    tasks = [entry.view for entry in entries]
    if not tasks and not call.json:
        click.echo(if_none, err=True)
    call.answer({"tasks": tasks}, lambda: task_lines(tasks))
