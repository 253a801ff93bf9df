"""The table at the end of a run with a coding agent or worktrees."""

import shlex
from collections.abc import Iterable

import click

from outlive.cli.text import COLOURS, name_of, one_line, printable
from outlive.model.wording import duration, plural
lazy from outlive.landing.git import listed
lazy from outlive.landing.gone import Gone
lazy from outlive.landing.review import Unmerged
lazy from outlive.run.report import ReportRow

_MOST_ROWS = 100


def table_lines(rows: list[ReportRow]) -> Iterable[str]:
    if not rows:
        return
    table = [["task", "phase", "commit", "attempts", "time", "tokens", "cost"]]
    shown = rows[-_MOST_ROWS:]
    for row in shown:
        task = row.task
        name = name_of(task) if task.key else f"{name_of(task)} {one_line(task.subject, 40)}"
        table.append([name, task.label or task.phase, (row.commit or "-")[:8], *_sums([row])])
    table.append([f"all {len(rows):,}", "", "", *_sums(rows)])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    yield ""
    for number, cells in enumerate(table):
        padded = [
            cell.ljust(width) if n < 3 else cell.rjust(width)
            for n, (cell, width) in enumerate(zip(cells, widths, strict=True))
        ]
        if 0 < number < len(table) - 1:
            padded[1] = click.style(padded[1], fg=COLOURS[shown[number - 1].task.phase])
            padded += [click.style(flag, fg="yellow") for flag in shown[number - 1].flags]
        yield "  ".join(padded)


def attention_lines(rows: list[ReportRow]) -> Iterable[str]:
    if flagged := [r for r in rows if r.findings and r.task.phase == "done" and not r.task.label]:
        yield "\n" + click.style("Flagged", fg="yellow", bold=True)
        for row in flagged[:_MOST_ROWS]:
            for flag in row.findings:
                yield f"  {name_of(row.task)} ({flag.name}): {one_line(flag.detail, 300)}"
    if kept := [row for row in rows if row.worktree]:
        yield "\nWorktrees that are kept:"
        for row in kept[:_MOST_ROWS]:
            yield f"  {name_of(row.task)}: {one_line(row.worktree or '', 500)}"


def merge_lines(unmerged: list[Unmerged], *, reviewed: bool = False) -> Iterable[str]:
    for each in unmerged:
        plan = ["--plan", each.plan or ""] if each.plan or unmerged[1:] else []
        read = shlex.join(["outlive", "review", *(plan if each.plan else [])])
        steps = [] if reviewed else [read]
        work = f"{plural(each.commits, 'commit')} on {one_line(each.branch, 300)}"
        base, sync = one_line(each.base or "HEAD", 300), shlex.join(["outlive", "sync", *plan])
        if each.conflicts:
            yield f"\n{work}, in conflict with what is new on {base}:"
            steps.append(f"{sync}  # hands that to the plan's agent")
        elif each.behind:
            yield f"\n{work}, and {each.behind:,} new on {base}:"
            steps += [f"{sync}  # checks the two together", each.merge]
        else:
            yield f"\n{work}. To {'' if reviewed else 'review and '}merge:"
            steps.append(each.merge)
        yield from (f"  $ {printable(step)}" for step in steps)


def gone_lines(gone: list[Gone]) -> Iterable[str]:
    for each in gone:
        names, branch = one_line(listed([*each.tasks.values()], 3), 500), one_line(each.branch, 300)
        problem = f"The work of {names} is on no branch: {branch} was deleted or rewritten."
        yield f"\n{click.style(problem, fg='red')} To get it back:"
        yield f"  $ {printable(each.restore)}"


def _sums(rows: list[ReportRow]) -> list[str]:
    tokens, cost = sum(row.tokens for row in rows), sum(row.cost or 0 for row in rows)
    return [
        f"{sum(row.attempts for row in rows):,}",
        duration(sum(row.seconds for row in rows)),
        f"{tokens:,}" if tokens else "-",
        f"${cost:,.2f}" if cost else "-",
    ]
