"""What each task took, and where its work is."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from outlive.graph import Graph
from outlive.graph.views import Entry, TaskView
from outlive.store.records.coding import Usage

_PAGE = 1000


class Row(Struct, frozen=True):
    task: TaskView
    attempts: int
    seconds: float
    tokens: int
    cost: float | None  # None where the agent does not say
    commit: str | None
    branch: str | None
    worktree: str | None  # where its unmerged work is


def rows(graph: Graph, plan: str | None) -> list[Row]:
    """For every task that has been started, in this run or an earlier one."""
    found: list[Row] = []
    after = 0
    with graph.snapshot():
        while page := graph.entries(plan=plan, after=after, limit=_PAGE):
            found += [_row(graph, entry) for entry in page if entry.record.state.attempts]
            after = page[-1].record.state.seq
    return found


def unmerged(rows: list[Row], folder: str) -> dict[str, int]:
    """How many commits a merge of each branch would bring, for those that would bring any."""
    counts = {}
    for branch in dict.fromkeys(row.branch for row in rows if row.branch):
        argv = ["git", "rev-list", "--count", f"HEAD..refs/heads/{branch}", "--"]
        with suppress(OSError, subprocess.CalledProcessError):  # it may have been deleted
            counts[branch] = int(
                subprocess.check_output(argv, cwd=folder, stderr=subprocess.DEVNULL)
            )
    return {branch: count for branch, count in counts.items() if count}


def _row(graph: Graph, entry: Entry) -> Row:
    attempts = graph.attempts(entry.record.spec.id)
    usage = Usage.shown_in(attempt.facts for attempt in attempts)
    last = attempts[-1].facts if attempts else {}
    worktree = last.get("worktree")
    if worktree and last.get("host") == os.uname().nodename:  # it may be gone since
        worktree = worktree if Path(graph.workspace.root, worktree).exists() else None
    return Row(
        entry.view,
        len(attempts),
        round(sum(each.ended - each.started for each in attempts if each.ended), 3),
        usage.tokens,
        usage.cost or None,
        last.get("commit"),
        last.get("branch"),
        worktree,
    )
