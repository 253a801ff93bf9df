"""Outlive: agents are disposable, tasks are durable.

A workspace holds a graph of tasks. A task is pending, in progress or completed, and never moves
back. It can be taken once its blockers are completed, by exactly one holder, in one of two ways:

- a plain claim never expires, and only an explicit `resume` hands it on;
- a lease expires unless renewed. Taking one says that the work may be repeated: when the holder
  dies, the task is requeued, and a successor starts from its checkpoint, within a restart budget.

Each new holder gets a higher epoch, and writes from an older one are refused.
"""

# A name is loaded when it is first used, so a command pays for none of them.
lazy from outlive.functions import App, Context, Submitted
lazy from outlive.graph import Completion, Graph, Lease
lazy from outlive.model.errors import (
    AgentNotFound,
    InvalidArguments,
    Later,
    LeaseLost,
    OutliveError,
    RecoveryExhausted,
    SpawnDisabled,
    SpawnLimitReached,
    TaskBlocked,
    TaskGraphError,
    TaskHeld,
    TaskNotFound,
    TaskOwnerMismatch,
    TaskStateError,
    TaskStorageError,
)
lazy from outlive.model.policy import RestartPolicy
lazy from outlive.model.task import Task
lazy from outlive.opening import open

__all__ = [
    "AgentNotFound",
    "App",
    "Completion",
    "Context",
    "Graph",
    "InvalidArguments",
    "Later",
    "Lease",
    "LeaseLost",
    "OutliveError",
    "RecoveryExhausted",
    "RestartPolicy",
    "SpawnDisabled",
    "SpawnLimitReached",
    "Submitted",
    "Task",
    "TaskBlocked",
    "TaskGraphError",
    "TaskHeld",
    "TaskNotFound",
    "TaskOwnerMismatch",
    "TaskStateError",
    "TaskStorageError",
    "open",
]
