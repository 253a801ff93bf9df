"""Outlive: agents are disposable, tasks are durable.

A workspace holds a graph of tasks. A task is pending, in progress or completed, and never moves
back. It can be taken once its blockers are completed, by exactly one holder, in one of two ways:

- a plain claim never expires, and only an explicit `resume` hands it on;
- a lease expires unless renewed. Taking one says that the work may be repeated: when the holder
  dies, the task is requeued, and a successor starts from its checkpoint, within a restart budget.

Each new holder gets a higher epoch, and writes from an older one are refused.
"""

TYPE_CHECKING = False  # as in `typing`, which takes time to import

if TYPE_CHECKING:
    from outlive.functions import App, Context, Submitted
    from outlive.graph import Completion, Graph, Lease
    from outlive.model.errors import (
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
    from outlive.model.policy import RestartPolicy
    from outlive.model.task import Task
    from outlive.opening import open
else:

    def __getattr__(name: str) -> object:
        """A name is loaded when it is first used, so a command pays for none of them."""
        from importlib import import_module

        if name not in __all__:
            raise AttributeError(f"module 'outlive' has no attribute {name!r}")
        module = import_module(f"outlive.{_MODULES.get(name, 'model.errors')}")
        globals()[name] = getattr(module, name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


# Where each name is defined, other than the exceptions.
_MODULES = {
    "App": "functions",
    "Context": "functions",
    "Submitted": "functions",
    "Completion": "graph",
    "Graph": "graph",
    "Lease": "graph",
    "open": "opening",
    "RestartPolicy": "model.policy",
    "Task": "model.task",
}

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
