"""plan"""

import os
import shlex
from collections.abc import Iterable

import click

from outlive.cli.call import Call, command
from outlive.cli.text import one_line
from outlive.coding.planner import DraftPlan
from outlive.model.errors import InvalidArguments
from outlive.model.values import MAX_TEXT_BYTES, check_name, quoted
from outlive.model.wording import plural
from outlive.plans.documents import read_text
from outlive.run.planning import ask_for_plan, usual_planner
from outlive.settings import read_settings
from outlive.store import disk


@command("plan")
@click.argument("goal")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False),
    default="plan.toml",
    show_default=True,
    help="The file to write, which must not exist.",
)
@click.option("--agent", metavar="NAME", help="Who writes it [default: as for run].")
@click.option("--model", help="That agent's model.")
def plan_command(call: Call, goal: str, output: str, agent: str | None, model: str | None) -> None:
    """Have an agent read the repository and write a plan, for you to read.

    GOAL is a sentence, a file that holds one, or - for standard input. The agent changes nothing.
    The plan has no commands, and nothing runs until you say so.

    \b
    Examples:
      outlive plan "Add CSV export, with tests" --agent claude
      outlive plan docs/spec.md -o export.toml
    """
    call.people_only()
    _check_output(output)
    goal = _goal_in(goal)
    settings = read_settings(call.workspace, call.checkout)
    name = agent or usual_planner(settings)
    draft = ask_for_plan(settings, name, model, goal, _tell)
    _check_output(output)
    disk.replace(os.path.abspath(output), draft.text.encode(errors="replace"), private=False)

    words = ["outlive", "run", output, *(() if name == settings.run.agent else ("--agent", name))]
    tasks = [
        {"key": task.key, "subject": task.subject or task.key, "blocked_by": task.blocked_by}
        for task in draft.plan.tasks
    ]
    answer = {"file": output, "tasks": tasks, "tokens": draft.usage.tokens}
    answer["cost"] = draft.usage.cost or None
    call.answer(answer, lambda: _lines(draft, output, words, bool(settings.run.verify)))


def _check_output(path: str) -> None:
    if os.path.lexists(path):
        raise InvalidArguments(f"{path} exists; remove it, or name another file with -o")
    if not os.access(os.path.dirname(path) or ".", os.W_OK):
        raise InvalidArguments(f"{path} cannot be written; its folder is missing or read-only")


def _goal_in(given: str) -> str:
    if given == "-" or os.path.isfile(given):
        given = read_text("/dev/stdin" if given == "-" else given)
    elif len(given.split()) == 1 and (os.sep in given or os.path.splitext(given)[1][1:]):
        raise InvalidArguments(f"there is no file {quoted(given)}; give one, or a goal in words")
    return check_name(given, "the goal", MAX_TEXT_BYTES)


def _lines(draft: DraftPlan, output: str, words: list[str], has_check: bool) -> Iterable[str]:
    cost = f", for ${draft.usage.cost:.2f}" if draft.usage.cost else ""
    yield f"Wrote {plural(len(draft.plan.tasks), 'task')} to {one_line(output, 2000)}{cost}:"
    width = max(len(one_line(task.key)) for task in draft.plan.tasks)
    for task in draft.plan.tasks:
        after = f"  (after {one_line(', '.join(task.blocked_by))})" if task.blocked_by else ""
        yield f"  {one_line(task.key):{width}}  {one_line(task.subject or '')}{after}"
    advice = "" if has_check else ", adding --verify with your test command"
    yield f"\nRead it, and change what you like. Then run it{advice}:"
    yield f"  {one_line(shlex.join(words), 2000)}"


def _tell(line: str) -> None:
    click.echo(one_line(line, 2000), err=True)
