"""What a store must do."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, Literal, Protocol

from outlive.model.errors import TaskStorageError
from outlive.model.task import Task
lazy from outlive.store.ledger import Ledger

FORMAT_VERSION = 2

# Seconds for which a call waits for a server that is away. It is set for the work of an attempt,
# which would otherwise fail a healthy task by saving a checkpoint at the wrong moment.
outage_patience: ContextVar[float] = ContextVar("outage_patience", default=0.0)
PATIENCE = 600.0

Mode = Literal[
    "read",  # one snapshot, which delays no writer
    "lease",  # a write that no task file can depend on, so a damaged one does not stop it
    "write",  # may run beside other writes; rows read FOR UPDATE stay locked until the end
    "shape",  # excludes every other write: tasks and edges come and go only here
]

Row = tuple[Any, ...]

# Takes tasks that were edited or added outside, and the ids of those that were deleted.
Adopt = Callable[["Ledger", list[Task], list[str]], None]


class Conflict(TaskStorageError):
    """The transaction was rolled back through no fault of its own, and can be run again."""


class BadTasks(TaskStorageError):
    """Edited tasks that cannot be adopted, as a map from id to cause."""

    def __init__(self, message: str, causes: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.causes = causes or {}


def check_format(where: str, version: int) -> None:
    if version > FORMAT_VERSION:
        raise TaskStorageError(
            f"{where} is in format {version}, and this Outlive reads up to {FORMAT_VERSION}; "
            "upgrade Outlive"
        )


class Connection(Protocol):
    """One open transaction.

    Statements are PostgreSQL's SQL with `?` for a parameter and `IN ?` for a list. A connection
    may hold a write back until the next read or the commit.
    """

    def rows(self, sql: str, *params: object) -> list[Row]: ...

    def later(self, sql: str, *params: object) -> Callable[[], list[Row]]:
        """A read that may be made at any time until its rows are asked for, to save a trip."""

    def run(self, sql: str, *params: object) -> None: ...

    def insert(self, table: str, columns: str, rows: Sequence[Row], tail: str = "") -> None:
        """`tail` may be an ON CONFLICT clause, if no two rows of a transaction share a key."""

    def update(self, table: str, columns: str, rows: Sequence[Row]) -> None:
        """Set the columns. Each row ends with the `seq` of the row to change."""

    def start_writes(self) -> None:
        """Let a server work on the writes that are held back, while the caller computes."""

    def exclude(self, name: str) -> None:
        """Wait for other transactions that asked for this name, and keep them out until the end."""

    def exclude_writers(self) -> None:
        """Turn a `write` transaction into a `shape` one."""

    def undo_step(self) -> None:
        """Roll back to the savepoint named `step` and release it, if the transaction survives."""

    def now(self) -> float:
        """The store's time, read after the locks taken so far."""

    def up_since(self) -> float:
        """When the store last came back from being unreachable, or 0."""

    def settled_events(self) -> int | None:
        """The event up to which none can still appear, or None where events commit in order."""

    def continue_events(self) -> None:
        """Number new events after those that were inserted with numbers of their own."""


class Listener(Protocol):
    def wait(self, timeout: float) -> bool:
        """Whether the graph may have changed. It is a hint: a caller still looks now and then."""

    def close(self) -> None: ...


class TaskStore(Protocol):
    """A thread calls `begin`, then exactly one of `commit` and `rollback`."""

    @property
    def name(self) -> str:
        """`files`, `sqlite`, or a URL without its password."""

    def exists(self) -> bool:
        """False for a workspace that nothing has written to, which reads as empty."""

    def begin(self, mode: Mode, adopt: Adopt) -> Ledger: ...

    def commit(self) -> None: ...

    def rollback(self) -> None: ...

    def abandon(self) -> None:
        """After an interrupt at any point of those three: let go of whatever this thread holds."""

    def listen(self, deaf_to: str | None = None) -> Listener:
        """It need not wake for this store's commits from the thread that `deaf_to` names."""

    def check(self, adopt: Adopt, *, repair: bool) -> list[str]:
        """Describe what is damaged. With `repair`, mend it and say what was done."""

    def size(self) -> int:
        """The bytes that the ledger takes on its disk."""

    def compact(self) -> None:
        """Rewrite the ledger without its free space. Writers wait meanwhile."""

    def close(self) -> None: ...
