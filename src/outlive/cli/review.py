"""review"""

import re
from collections.abc import Iterable

import click
from msgspec.structs import asdict

from outlive.cli.call import Call, command
from outlive.cli.report import merge_lines
from outlive.cli.text import COLOURS, headline, name_of, one_line, plural, printable
from outlive.landing import review
from outlive.landing.review import Review, TaskReview
from outlive.model.errors import InvalidArguments
from outlive.model.values import quoted
from outlive.run.status import next_step, to_type

_MOST_FILES = 3
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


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
def review_command(call: Call, task: str | None, plan: str | None, style: str) -> None:
    """Show what each task did: what needs you, what is flagged, and the rest.

    With TASK, its whole summary and its diff.

    \b
    Examples:
      outlive review
      outlive review parser
      outlive review --format markdown | gh pr create --head outlive/plan --title Backlog -F -
    """
    graph = call.graph
    if task is not None:
        with call.task(task, "read") as task_id:
            pass
        one, diff = review.of_task(graph, task_id), review.diff(graph, task_id)
        lines = _task_markdown(one, diff) if style == "markdown" else _task_text(call, one, diff)
        call.answer({"tasks": [asdict(one) | {"diff": diff}]}, lambda: lines)
        return
    if plan is not None and not any(graph.counts(plan).values()):
        raise InvalidArguments(f"no plan is loaded as {quoted(plan)}")
    found = review.review(graph, plan, call.checkout)
    call.answer(
        found, lambda: _markdown(found) if style == "markdown" else _text(call, found, plan)
    )


def _groups(found: Review) -> dict[str, list[TaskReview]]:
    titles = ("Needs you", "Flagged", "Done", "Rejected", "Unfinished")
    groups: dict[str, list[TaskReview]] = {title: [] for title in titles}
    for task in found.tasks:
        if task.phase != "done":
            groups["Needs you" if task.phase == "held" else "Unfinished"].append(task)
        else:
            groups["Rejected" if task.rejected else "Flagged" if task.flags else "Done"].append(
                task
            )
    return {title: tasks for title, tasks in groups.items() if tasks}


def _text(call: Call, found: Review, plan: str | None) -> Iterable[str]:
    if not found.tasks:
        yield "No task has been started, so there is nothing to review."
        return
    groups, width = _groups(found), min(40, max(len(name_of(task)) for task in found.tasks))
    counts = [f"{len(tasks):,} {title.lower()}" for title, tasks in groups.items()]
    if waiting := sum(call.graph.counts(plan)[phase] for phase in ("ready", "blocked")):
        counts.append(f"{waiting:,} not started")
    cost = sum(task.cost or 0 for task in found.tasks)
    yield click.style(", ".join(counts) + (f". ${cost:,.2f} spent." if cost else "."), bold=True)
    for title, tasks in groups.items():
        colour = {"Needs you": COLOURS["held"], "Flagged": "yellow", "Done": COLOURS["done"]}
        yield "\n" + click.style(title, fg=colour.get(title), bold=True)
        for task in tasks:
            yield f"  {name_of(task):{width}}  {_figures(task)}"
            said = task.summary or task.subject
            yield f"    {one_line(said, 110)}"
            yield from (f"    {line}" for line in _attention(call, task, 300))
    yield from merge_lines(found.branches, reviewed=True)


def _task_text(call: Call, task: TaskReview, diff: str) -> Iterable[str]:
    yield click.style(f"{name_of(task)}: {one_line(task.subject)}", bold=True)
    yield f"{task.label or task.phase}  {_figures(task)}"
    yield from _attention(call, task, 2000)
    if more := (task.reason or "").partition("\n\n")[2]:
        yield f"\n{printable(more)}"
    if task.worktree:
        yield f"Its worktree: {one_line(task.worktree, 1000)}"
    if task.summary:
        yield f"\n{printable(task.summary)}"
    yield ""
    for line in printable(diff.replace("\r\n", "\n")).splitlines():
        yield click.style(line, fg=_DIFF_COLOURS.get(line[:1]), bold=line.startswith("diff "))


def _figures(task: TaskReview) -> str:
    added, removed = (sum(counts[n] for counts in task.lines.values()) for n in (0, 1))
    more = f" and {len(task.files) - _MOST_FILES:,} more" if task.files[_MOST_FILES:] else ""
    files = one_line(", ".join(task.files[:_MOST_FILES]), 70) + more
    parts = (
        task.commit and task.commit[:8],
        task.attempts and plural(task.attempts, "attempt"),
        task.cost and f"${task.cost:,.2f}",
        task.files and f"+{added:,} -{removed:,} in {files}",
    )
    return "  ".join(str(part) for part in parts if part)


def _attention(call: Call, task: TaskReview, width: int) -> Iterable[str]:
    for flag in task.findings:
        yield click.style(f"{flag.name}: {one_line(flag.detail, width)}", fg="yellow")
        if flag.reason:
            yield f"  its reason: {one_line(flag.reason, width)}"
    if task.reason is None:
        return
    if not (task.landable and "protected" in task.flags):
        problem = headline(task.reason).partition(". To accept it:")[0]
        yield click.style(f"{task.hold_kind}: {one_line(problem, 2 * width)}", fg=COLOURS["held"])
    if task.landable:
        yield f"$ outlive land {to_type(task)}  # or: outlive retry {to_type(task)} -m TEXT"
    else:
        yield f"$ {printable(next_step(call.graph.entry(task.id)))}"


def _markdown(found: Review) -> Iterable[str]:
    for title, tasks in _groups(found).items():
        yield f"## {'Held, and not in this change' if title == 'Needs you' else title}\n"
        for task in tasks:
            yield from _item(task)
        yield ""


def _task_markdown(task: TaskReview, diff: str) -> Iterable[str]:
    yield from _item(task)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", diff))])
    yield f"\n{fence}diff\n{printable(diff).rstrip()}\n{fence}"


def _item(task: TaskReview) -> Iterable[str]:
    cost = f", ${task.cost:,.2f}" if task.cost else ""
    commit = f"{task.commit[:10]}, " if task.commit else ""
    facts = f"{_code(name_of(task))}, {commit}{plural(task.attempts, 'attempt')}{cost}"
    yield f"- **{_plain(task.subject, 200)}** ({facts})"
    if task.summary:
        yield f"  - {_plain(task.summary, 2000)}"
    for flag in task.findings:
        reason = f". Its reason: {_plain(flag.reason, 2000)}" if flag.reason else ""
        yield f"  - **Flagged** {_code(flag.name)}: {_plain(flag.detail, 1000)}{reason}"
    if task.reason and not task.findings:
        yield f"  - Held: {_plain(headline(task.reason), 1000)}"
    if task.files:
        more = f" and {len(task.files) - 20:,} more" if task.files[20:] else ""
        yield f"  - {', '.join(_code(one_line(name, 300)) for name in task.files[:20])}{more}"


def _plain(text: str, width: int) -> str:
    """An agent's words must not become a link, an image, a mention or HTML in a pull request."""
    escaped = re.sub(r"[\\`*\[\]<>&|~#]|(?<!\w)_|_(?!\w)|^[-+=]", r"\\\g<0>", one_line(text, width))
    return re.sub(r"(?<!\w)@(?=\w)", "@&#8203;", escaped)


def _code(text: str) -> str:
    ticks = "`" * max([1, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"
