"""Every refusal is an OutliveError with a stable code."""

from collections.abc import Iterable
from typing import ClassVar

lazy from outlive.model.values import check_seconds  # it imports this module


class OutliveError(Exception):
    """A refusal. Nothing changed, and the message names the cause and the next step."""

    code: ClassVar[str] = "outlive_error"


class InvalidArguments(OutliveError):
    code = "invalid_arguments"


class TaskNotFound(OutliveError):
    code = "task_not_found"


class AgentNotFound(OutliveError):
    code = "agent_not_found"


class TaskStateError(OutliveError):
    code = "task_invalid_state"


class TaskBlocked(TaskStateError):
    code = "task_blocked"

    def __init__(self, message: str, blockers: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.blockers = tuple(blockers)


class TaskOwnerMismatch(OutliveError):
    code = "task_owner_mismatch"


class TaskGraphError(OutliveError):
    code = "task_graph_error"

    def __init__(self, message: str, task_ids: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.task_ids = tuple(task_ids)


class TaskStorageError(OutliveError):
    code = "task_storage_error"


class LeaseLost(OutliveError):
    code = "lease_lost"


class RecoveryExhausted(OutliveError):
    code = "recovery_exhausted"


class SpawnDisabled(OutliveError):
    code = "spawn_disabled"


class SpawnLimitReached(OutliveError):
    code = "spawn_limit_reached"


class TaskHeld(OutliveError):
    """A result will not come until a person releases the task `task_id`."""

    code = "task_held"

    def __init__(self, message: str, task_id: str = "") -> None:
        super().__init__(message)
        self.task_id = task_id


class Later(Exception):
    """Raised by a task's own code, to be run again after this many seconds, at no charge."""

    def __init__(self, seconds: float) -> None:
        super().__init__(seconds)
        self.seconds = check_seconds(seconds, "the wait", zero=True)


def needs_extra(who: str, extra: str) -> str:
    """The message for an optional dependency that is missing."""
    return f"{who} needs the {extra} extra; in a clone of Outlive, run: pip install '.[{extra}]'"
