"""Where a task stands: its holder, its budgets, and how its last attempt ended."""

from collections.abc import Callable
from typing import Any, Literal, get_args

from msgspec import Struct

from outlive.model.policy import DEFAULT_POLICY, RestartPolicy
from outlive.model.task import Lane, Runner, Spec, Status, Task

DEFAULT_TTL = 10.0

# What the ledger indexes. It follows from the State alone.
Stage = Literal["blocked", "ready", "claimed", "leased", "requeued", "held", "done"]
STAGES: tuple[Stage, ...] = get_args(Stage)
UNFINISHED = tuple(stage for stage in STAGES if stage != "done")

# What people ask about. It also depends on the time, and on who is still alive.
Phase = Literal["blocked", "ready", "running", "requeued", "orphaned", "held", "done"]
PHASES: tuple[Phase, ...] = get_args(Phase)

HoldKind = Literal[
    "failed",  # it failed, or its budget is spent
    "person",  # someone held it
    "manual",  # it was interrupted, and is not safe to repeat
    "question",  # it needs an answer or a decision
    "source",  # its file dropped or deferred it
]

# Why a task is held, where its kind alone does not say which command ends the hold.
HoldCause = Literal[
    "lacks_work",  # a blocker's landed work is missing, or was rejected
    "unaccepted",  # its work is finished, and `outlive land` accepts it as it stands
    "left_file",  # someone took it out of its plan's file
]

Ending = Literal[
    "completed",
    "crashed",  # a signal, or the death of the holder: one restart is charged
    "timeout",  # charged
    "lapsed",  # charged
    "failed",  # its own failure: held, unless it has retries left
    "gave_up",  # its own failure, which another try would not mend: held
    "deferred",  # it asked to run later: free
    "released",  # the holder gave it back: free
    "stopped",  # interrupted by an orderly stop: free
    "revoked",  # a person or an outside edit took the lease away: free
    "parked",  # it needs a person, through no failure of its own: held, but free
    "sent_back",  # its work conflicts with what landed meanwhile: free
    "waiting",  # for a time or for its children, however long: free
]
ENDINGS: tuple[Ending, ...] = get_args(Ending)
CHARGED: tuple[Ending, ...] = ("crashed", "timeout", "lapsed")

CheckStep = Literal["setup", "verify"]


class Guard(Struct, frozen=True, gc=False):
    """The rails around a coding agent: it claims nothing else and adds only so many tasks."""

    run: str
    max_tasks: int
    max_depth: int


class Terms(Struct, frozen=True, omit_defaults=True, gc=False):
    """What a holder asks for. They are stored with the lease, so whoever ends it applies them."""

    ttl: float = DEFAULT_TTL
    policy: RestartPolicy = DEFAULT_POLICY
    holder: str | None = None  # the lock file that shows whether the process lives
    host: str | None = None
    worker: str | None = None  # which of the holder's slots runs it
    supervised: bool = False  # the supervisor completes it; the agent only reports
    dedicated: bool = False  # the owner is an Agent that exists for this attempt alone
    retries: int = 0  # for a task that states none
    profile: str | None = None
    strategy: str | None = None
    guard: Guard | None = None


class Grant(Struct, frozen=True, omit_defaults=True, gc=False):
    """A lease, as the ledger holds it."""

    token: str
    started: float
    expires: float
    terms: Terms
    reported: bool = False  # the agent has said that it is done
    renewed: float = 0.0  # when its holder last did
    landing: bool = False  # the work is finished, and is in the landing queue
    slots: dict[str, int] | None = None  # for each counted limit that it uses, which one, from 0

    @property
    def last_alive(self) -> float:
        return max(self.started, self.renewed)


class Outcome(Struct, frozen=True, omit_defaults=True):
    """How an attempt ended."""

    kind: Ending
    reason: str = ""
    result: str | None = None  # as JSON
    until: float | None = None  # when a wait ends or a deferral's cause lifts, if known
    facts: dict[str, Any] | None = None  # more for the history: cost, commit, the log's end
    wakes_at: int | None = None  # for the ending `waiting`. With `until`, whichever comes first
    hold_kind: HoldKind = "question"  # for the ending `parked`
    hold_cause: HoldCause | None = None  # for the ending `parked`
    question: str | None = None  # what it asked, for the ending `parked`
    repeats_nothing: bool = False  # its work never began, or only its check is left
    step: CheckStep | None = None  # the command that failed, if it was not the task's own


class LastAttempt(Struct, frozen=True, omit_defaults=True, gc=False):
    kind: Ending
    reason: str = ""
    profile: str | None = None
    repeats_nothing: bool = False
    changed: tuple[str, ...] = ()  # the fields of its definition that have changed since


class Message(Struct, frozen=True, omit_defaults=True):
    """Text from a person to a task."""

    text: str
    by: str
    time: float
    question: str | None = None  # what it answers


class State(Struct, frozen=True, omit_defaults=True, gc=False):
    seq: int  # the task's place in creation order, and its row in the ledger
    id: str
    status: Status = "pending"
    owner: str | None = None
    waiting: int = 0  # blockers that are not completed
    awaited: bool = False  # some task has named this one as a blocker
    epoch: int = 0
    attempts: int = 0
    lease: Grant | None = None
    claim_holder: str | None = None  # the process that a plain claim is tied to
    requeued: bool = False
    not_before: float = 0.0
    hold: str | None = None  # why it needs a person
    skipped: bool = False
    last: LastAttempt | None = None
    restarts: int = 0
    failures: int = 0
    deferrals: int = 0
    deferred_since: float | None = None
    policy: RestartPolicy | None = None  # fixed by the first charge, until a person retries
    hold_kind: HoldKind | None = None
    hold_cause: HoldCause | None = None
    question: str | None = None  # what an attempt asked, until it is answered
    messages: int = 0  # how many it has
    rejected: bool = False  # its landed work was reverted
    redone_by: str | None = None  # the task that took over its key
    caller: int | None = None  # the `seq` of the Python function that made it as a child
    settled: int = 0  # how many times one of its own children has completed, or been held
    wakes_at: int | None = None  # the value of `settled` that it waits for
    fresh: int = 0  # how many times it has started afresh, each time with new children

    @property
    def healing(self) -> bool:
        """Whether its next attempt is the recovery from a death."""
        last = self.last  # after a person's retry there are no restarts, and it is new work
        return bool(last and last.kind in CHARGED and (self.restarts or last.repeats_nothing))

    @property
    def stage(self) -> Stage:
        if self.status == "completed":
            return "done"
        if self.lease is not None:
            return "leased"
        if self.hold is not None:
            return "held"
        if self.status == "in_progress" and not self.requeued:
            return "claimed"
        if self.waiting or (self.wakes_at is not None and not self.not_before):
            return "blocked"
        return "requeued" if self.requeued else "ready"


class Record(Struct, frozen=True, gc=False):
    """One task, whole."""

    spec: Spec
    state: State

    @property
    def task(self) -> Task:
        spec, state = self.spec, self.state
        return Task(
            spec.id, spec.subject, spec.description, state.status, state.owner, spec.blocked_by
        )


class Want(Struct, frozen=True):
    """Which tasks a taker can run."""

    # Each kind of task that it runs, with the capabilities that it has for it (None for all).
    runners: tuple[tuple[Runner, tuple[str, ...] | None], ...] = (("anyone", None),)
    plan: str | None = None  # only this plan's tasks,
    also: tuple[int, ...] = ()  # and these, which the plan waits for
    functions: frozenset[str] = frozenset()  # the Python functions that it has
    only: tuple[int, ...] | None = None  # no tasks but these
    accepts: Callable[[Lane], bool] | None = None  # a further test, as for an agent that is paused

    def among(self, lane: Lane) -> tuple[int, ...] | None:
        """Which tasks of a lane it takes: those with these numbers, or None for all of them."""
        if not self._can_run(lane):
            return ()
        if self.only is not None:
            return self.only
        return None if self.plan in (None, lane.plan) else self.also

    def _can_run(self, lane: Lane) -> bool:
        if lane.runner == "function":
            able = lane.function in self.functions
        else:
            able = any(
                runner == lane.runner and (has is None or lane.capability in (None, *has))
                for runner, has in self.runners
            )
        return able and (self.accepts is None or self.accepts(lane))
