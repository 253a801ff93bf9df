"""What landing keeps, so that a successor can carry on."""

from typing import Literal

from msgspec import Struct, field

from outlive.store.records import Kind

FlagName = Literal["protected", "tests_changed", "no_change", "denied", "gone"]


class Flag(Struct, frozen=True):
    """Something about an agent's work that a person should know."""

    name: FlagName
    detail: str
    reason: str = ""  # the agent's own, if it was asked


class Finished(Struct, frozen=True, omit_defaults=True):
    """A worker has said that it is done. This outlives the attempt, so nobody pays for it twice."""

    result: str | None
    definition: int  # of the task: an edit calls for new work
    place: str  # where the work is, and since which boot
    branch: str
    commit: str | None = None  # has landed, or was about to
    empty: bool = False  # it changed nothing, and `commit` is what was verified
    offer: str | None = None  # the last commit of the batch that `commit` is in
    work: str | None = None  # the worktree's own commit, once the gate has looked at it
    cleared: bool = False  # `work` has passed the task's own check and the reviewer
    flags: tuple[Flag, ...] = ()
    messages: int = 0  # that the task had: another calls for new work
    blockers: frozenset[str] | None = None  # likewise. Format 1 did not keep them


class Unlanded(Struct, frozen=True, omit_defaults=True):
    """What the attempts at a task have added up to, until it lands."""

    definition: int  # of the task that the next five are about
    summary: str | None = None  # as JSON
    reasons: dict[FlagName, str] = field(default_factory=dict)  # for the flags it was asked about
    denied: tuple[str, ...] = ()
    review_rounds: int = 0
    # A person has said to land the worktree as it stands, when the task had this many messages.
    accepted: int | None = None
    place: str | None = None  # the clone that has its worktree, where several share the graph
    earlier: tuple[str, ...] = ()  # commits that landed for it before it was changed


class Reservation(Struct, frozen=True):
    """The files of a task that was sent back with a conflict."""

    branch: str
    files: frozenset[str]
    epoch: int  # of the attempt that was sent back. It lasts through the next one
    time: float


class QueueState(Struct, frozen=True):
    """What a plan's queue is doing, for other processes to show."""

    checking: tuple[str, ...] = ()  # task ids
    paused: str | None = None


class Revert(Struct, frozen=True):
    """The arguments of a `reject` chore."""

    tasks: tuple[str, ...]  # the one that was named, then those that depend on it
    why: str
    by: str
    held: tuple[str, ...]  # unfinished tasks that were held for it


class Merge(Struct, frozen=True):
    """The arguments of a `mend` chore."""

    base: str
    commit: str


FINISHED = Kind("delivery", Finished, of_task=True)
UNLANDED = Kind("unlanded", Unlanded, of_task=True)
RESERVATIONS = Kind("reservation", Reservation, of_task=True)
QUEUES = Kind("queue", QueueState, of_plan=True)
BASES = Kind("started_from", str, of_plan=True)  # the user's branch, or "" for a detached HEAD
PLACES = Kind("places", dict[str, bool])  # by branch: its clones, and whether each uses a remote
BASE_CHECKS = Kind("base", str, of_plan=True)  # the check that its base was last put to
