"""The table at the end of a run with a coding agent or worktrees."""

import shlex
from collections.abc import Iterable

import click

from outlive.cli.text import COLOURS, duration, name_of, one_line, plural
from outlive.run.report import Row

_MOST_ROWS = 100


def table_lines(rows: list[Row]) -> Iterable[str]:
    if not rows:
        return
    table = [["task", "phase", "commit", "attempts", "time", "tokens", "cost"]]
    shown = rows[-_MOST_ROWS:]
    for row in shown:
        task = row.task
        name = name_of(task) if task.key else f"{name_of(task)} {one_line(task.subject, 40)}"
        table.append([name, task.phase, (row.commit or "-")[:8], *_sums([row])])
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
        yield "  ".join(padded)


def branch_lines(rows: list[Row], unmerged: dict[str, int]) -> Iterable[str]:
    if kept := [row for row in rows if row.worktree]:
        yield "\nWorktrees that are kept:"
        for row in kept[:_MOST_ROWS]:
            yield f"  {name_of(row.task)}: {one_line(row.worktree or '', 500)}"
    for branch, count in unmerged.items():
        commits = plural(count, "commit")
        yield f"\n{commits} on {one_line(branch, 300)}. To review and merge:"
        yield f"  $ git log -p {one_line(shlex.quote(f'HEAD..{branch}'), 400)}"
        yield f"  $ git merge {one_line(shlex.quote(branch), 400)}"


def _sums(rows: list[Row]) -> list[str]:
    tokens, cost = sum(row.tokens for row in rows), sum(row.cost or 0 for row in rows)
    return [
        f"{sum(row.attempts for row in rows):,}",
        duration(sum(row.seconds for row in rows)),
        f"{tokens:,}" if tokens else "-",
        f"${cost:,.2f}" if cost else "-",
    ]
