"""What each task took, and where its work is: the `report` at the end of a run."""

from msgspec import Struct, convert

from outlive.graph import Graph
from outlive.graph.views import TaskView
from outlive.landing import review
from outlive.store.records.landing import Flag


class ReportRow(Struct, frozen=True):
    task: TaskView
    attempts: int
    seconds: float
    tokens: int
    cost: float | None  # None where the agent does not say
    commit: str | None
    branch: str | None
    worktree: str | None  # where its unmerged work is
    flags: list[str]
    findings: list[Flag]
    plan: str | None


def rows(graph: Graph, plan: str | None) -> list[ReportRow]:
    """For every task that has been started, in this run or an earlier one."""
    return [
        ReportRow(
            convert({name: getattr(each, name) for name in TaskView.__struct_fields__}, TaskView),
            *(getattr(each, name) for name in ReportRow.__struct_fields__[1:]),
        )
        for each in review.tasks(graph, plan)
        if each.attempts
    ]
