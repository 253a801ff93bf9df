"""review"""

import shutil
import sys
from collections.abc import Iterable

import click
from msgspec.structs import asdict, replace

from outlive.cli.call import Call, command
from outlive.cli.review_markdown import review_markdown, task_markdown
from outlive.cli.review_text import Screen
from outlive.cli.status import carry_on_lines
from outlive.landing import review
from outlive.model.errors import InvalidArguments
from outlive.model.values import quoted
from outlive.model.wording import plural


@command("review")
@click.argument("task", required=False)
@click.option("--plan", metavar="NAME", help="Only this plan's tasks.")
@click.option(
    "--format",
    "style",
    type=click.Choice(["text", "markdown"]),
    default="text",
    help="Markdown suits a pull request.",
)
@click.option(
    "--all", "whole", is_flag=True, help="Also what is merged, or does not fit the screen."
)
def review_command(call: Call, task: str | None, plan: str | None, style: str, whole: bool) -> None:
    """Show what each task did: what needs you, what is flagged, and the rest.

    With TASK, its whole summary and its diff.

    \b
    Examples:
      outlive review
      outlive review parser
      outlive review --format markdown | gh pr create --head outlive/plan --title Backlog -F -
    """
    graph, size = call.graph, shutil.get_terminal_size()
    screen = Screen(graph, size.columns, size.lines if sys.stdout.isatty() and not whole else None)
    if task is not None:
        if plan is not None:
            raise InvalidArguments("name a task or a plan, not both")
        with call.task(task, "read") as task_id:
            pass
        one, diff = review.of_task(graph, task_id), review.diff(graph, task_id)
        render = task_markdown if style == "markdown" else screen.task
        call.answer({"tasks": [asdict(one) | {"diff": diff}]}, lambda: render(one, diff))
        return
    if plan is not None and not any(graph.counts(plan).values()):
        raise InvalidArguments(f"no plan is loaded as {quoted(plan)}")
    found = review.review(graph, plan, call.checkout)

    def lines() -> Iterable[str]:
        news = [each for each in found.tasks if whole or not each.merged] or found.tasks
        shown = replace(found, tasks=news)
        if style == "markdown":
            return review_markdown(shown)
        notes = list(carry_on_lines(call))
        if left_out := len(found.tasks) - len(news):
            notes.insert(0, f"Not shown: {plural(left_out, 'merged task')}. --all shows them.")
        return screen.review(shown, notes)

    call.answer(found, lines)
