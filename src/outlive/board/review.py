"""What `outlive review` finds, as much of it as the page shows."""

from msgspec import Struct

from outlive.board.detail import shown
from outlive.graph import Graph
from outlive.landing.review import Group, TaskReview, review
from outlive.store.records.landing import Flag

_MOST_FILES = 5
_MOST_SUMMARY = 2000


class TaskWork(Struct, frozen=True):
    """What one task did. The page has the rest in the task's row."""

    id: str
    group: Group
    summary: str | None
    flags: list[Flag]
    commit: str | None
    merged: bool
    attempts: int
    seconds: float
    cost: float | None
    unlanded: bool  # it has a worktree
    files: list[str]  # the first few
    file_count: int
    added: int
    removed: int


def work_of(graph: Graph, plan: str | None, checkout: str | None) -> list[TaskWork]:
    return [_work(task) for task in review(graph, plan, checkout).tasks]


def _work(task: TaskReview) -> TaskWork:
    return TaskWork(
        task.id,
        task.group,
        shown(task.summary[:_MOST_SUMMARY] + "…" * (len(task.summary) > _MOST_SUMMARY)),
        task.findings,
        task.commit,
        task.merged,
        task.attempts,
        task.seconds,
        task.cost,
        task.worktree is not None,
        task.files[:_MOST_FILES],
        len(task.files),
        sum(added for added, _ in task.lines.values()),
        sum(removed for _, removed in task.lines.values()),
    )
