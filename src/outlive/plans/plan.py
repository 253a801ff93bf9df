"""A plan as it was read, whatever kind of file it came from."""

from typing import Literal

from msgspec import Struct, field

from outlive.model.errors import OutliveError
from outlive.model.limits import Limit
from outlive.model.task import Status
from outlive.model.values import quoted


class PlannedTask(Struct, forbid_unknown_fields=True, gc=False):
    """One `[[task]]` table. Blockers are keys."""

    key: str
    subject: str | None = None
    description: str = ""
    blocked_by: tuple[str, ...] = ()
    command: str | None = None
    verify: str | None = None
    priority: int = 0
    capability: str | None = None
    timeout: float | None = None
    retries: int | None = None
    resume: Literal["auto", "manual"] = "auto"
    milestone: bool = False
    agent: str | None = None
    model: str | None = None
    approve: bool = False
    uses: tuple[str, ...] = ()


class SweptTask(PlannedTask, kw_only=True, gc=False):
    """One item of a table with `for_each`, or the milestone that waits for them all."""

    sweep: str  # the table's key
    item: str | None = None
    template: PlannedTask | None = None  # for an item, the table as it was written


class ImportedProgress(Struct, frozen=True):
    """How far another tool had got with a task."""

    status: Status = "pending"
    owner: str | None = None
    hold: str | None = None
    skipped: bool = False


class Plan(Struct):
    source: str  # the file, as the user named it
    name: str
    tasks: list[PlannedTask] = field(default_factory=list)
    context: str = ""  # what every agent is told
    limits: dict[str, Limit] = field(default_factory=dict)
    folder: str = "."  # where its commands run
    path: str | None = None  # its whole path, unless it is a pipe
    digest: str | None = None  # of its text, if it is a file
    tool: str | None = None  # the other tool that wrote the file, if it is an import
    gone_is_finished: bool = False  # that tool deletes the tasks that it has finished
    progress: dict[str, ImportedProgress] = field(default_factory=dict)  # by key
    notes: list[str] = field(default_factory=list)  # what was dropped in reading

    def placed(self, error: OutliveError, key: str) -> OutliveError:
        """The same refusal, saying where in the file its cause is."""
        return type(error)(f"{self.source}: task {quoted(key)}: {error}")
