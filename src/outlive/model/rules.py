"""Every transition of a task. Each takes a State and gives the next one, or refuses."""

from collections.abc import Iterable

from msgspec.structs import replace

from outlive.model.errors import LeaseLost, TaskOwnerMismatch, TaskStateError
from outlive.model.state import (
    CHARGED,
    Grant,
    HoldCause,
    HoldKind,
    LastAttempt,
    Outcome,
    Record,
    State,
    Terms,
)
from outlive.model.task import Spec
from outlive.model.values import quoted

ENGINE = "outlive"  # the actor, and owner, when no one in particular did a thing

MAX_DEFERRAL_WAIT = 15 * 60.0
MAX_DEFERRAL_TOTAL = 24 * 3600.0


def check_takeable(record: Record, *, supervised: bool = False) -> None:
    """Refuse a task that is parked, or that this kind of holder could never complete."""
    spec, state = record.spec, record.state
    if state.hold is not None:
        raise TaskStateError(
            f"task {spec.name} is held: {state.hold}. "
            f"A person releases it with `outlive {released_by(record)}`"
        )
    if spec.approve:
        raise TaskStateError(f"task {spec.name} is an approval: a person answers it")
    if spec.function:
        raise TaskStateError(f"task {spec.name} is a Python function, which only its App takes")
    if spec.milestone:
        raise TaskStateError(f"task {spec.name} is a milestone: it completes with its last blocker")
    if spec.runner != "anyone" and not supervised:
        raise TaskStateError(
            f"task {spec.name} has a command or a verify step, so only `outlive run` takes it"
        )


def released_by(record: Record) -> str:
    """The command that releases a held task."""
    asks = (record.spec.approve and not lacks_work(record.state)) or record.state.question
    return "answer" if asks and record.state.hold_kind == "question" else "retry"


def lacks_work(state: State) -> bool:
    """Whether a task is held for want of a blocker's landed work."""
    return state.hold_cause == "lacks_work"


def awaits_acceptance(state: State) -> bool:
    """Whether a task is held with the advice to land its worktree as it stands."""
    return state.hold_cause == "unaccepted"


def check_pending(record: Record) -> None:
    name, state = record.spec.name, record.state
    if state.status == "completed":
        raise TaskStateError(f"task {name} is already completed; pick a ready task")
    if state.status == "in_progress":
        raise TaskStateError(
            f"task {name} is already in progress under {quoted(state.owner)}; pick a ready task, "
            "or resume this one if it is orphaned or requeued"
        )


def check_owner(record: Record, owner: str) -> None:
    """Refuse a write, made by name, from anyone but the task's present holder."""
    name, state = record.spec.name, record.state
    if state.status == "pending":
        raise TaskStateError(f"task {name} is pending; claim it first")
    if state.status == "completed":
        raise TaskStateError(f"task {name} is already completed")
    if state.owner != owner:
        raise TaskOwnerMismatch(
            f"task {name} belongs to {quoted(state.owner)}, not {quoted(owner)}; "
            "only its owner may do this"
        )
    if state.requeued:
        raise LeaseLost(f"the lease on task {name} has ended; resume the task to go on")
    if state.hold is not None:
        raise TaskStateError(f"task {name} is held: {state.hold}. Run `outlive retry` first")


def holds(state: State | None, epoch: int, token: str) -> bool:
    """Whether this is still the task's lease. A lapsed one is, until it is requeued."""
    return (
        state is not None
        and state.lease is not None
        and state.epoch == epoch
        and state.lease.token == token
    )


def claim(state: State, owner: str, holder: str | None) -> State:
    return replace(
        state,
        status="in_progress",
        owner=owner,
        epoch=state.epoch + 1,
        attempts=state.attempts + 1,
        claim_holder=holder,
        requeued=False,
        not_before=0.0,
        wakes_at=None,
    )


def lease(
    state: State,
    owner: str,
    terms: Terms,
    token: str,
    now: float,
    slots: dict[str, int] | None = None,
) -> State:
    if state.policy is not None:
        terms = replace(terms, policy=state.policy)
    grant = Grant(token, now, now + terms.ttl, terms, slots=slots)
    return replace(claim(state, owner, None), lease=grant)


def renew(state: State, now: float, ttl: float | None = None) -> State:
    assert state.lease is not None
    expires = now + (ttl or state.lease.terms.ttl)
    return replace(state, lease=replace(state.lease, renewed=now, expires=expires))


def report(state: State) -> State:
    assert state.lease is not None
    return replace(state, lease=replace(state.lease, reported=True))


def start_landing(state: State) -> State:
    """The work is finished, so the slots that it used are free."""
    assert state.lease is not None
    return replace(state, lease=replace(state.lease, landing=True, slots=None))


def hold(state: State, kind: HoldKind, reason: str, cause: HoldCause | None = None) -> State:
    return replace(state, hold=reason, hold_kind=kind, hold_cause=cause)


def complete(state: State) -> State:
    return replace(state, status="completed", lease=None, claim_holder=None, last=None)


def close(state: State, owner: str, *, skipped: bool = False) -> State:
    """Complete a task from outside: a skip, a milestone, an edited file, an import."""
    return replace(
        state,
        status="completed",
        owner=owner,
        claim_holder=None,
        requeued=False,
        not_before=0.0,
        hold=None,
        hold_kind=None,
        hold_cause=None,
        question=None,
        wakes_at=None,
        skipped=skipped,
    )


def interrupt(spec: Spec, state: State, outcome: Outcome, at: float, spent: int = 0) -> State:
    """End a lease that did not complete its task: requeue the task, or hold it.

    `spent` is what the holder's lineage had used, so that a new task is no fresh budget for it.
    """
    assert state.lease is not None
    terms, kind = state.lease.terms, outcome.kind
    policy, reason = terms.policy, outcome.reason or outcome.kind
    charged = is_charged(state, outcome)
    if state.lease.landing and kind in ("crashed", "lapsed", "stopped", "deferred"):
        outcome = replace(outcome, repeats_nothing=True)
    last = LastAttempt(kind, outcome.reason, terms.profile, outcome.repeats_nothing)
    if kind == "released" and state.last is not None:  # it may never have heard of the changes
        last = replace(last, changed=state.last.changed)
    state = replace(state, lease=None, requeued=True, last=last, question=outcome.question)
    if _must_not_repeat(spec, outcome):
        return hold(state, "manual", f"{reason}, and its resume is manual")
    if kind == "deferred":
        return _defer(state, outcome, at)
    state = replace(state, deferrals=0, deferred_since=None)
    if kind == "parked":
        return hold(state, outcome.hold_kind, reason, outcome.hold_cause)
    if kind == "waiting":
        return settle(replace(state, not_before=outcome.until or 0.0, wakes_at=outcome.wakes_at), 0)
    if charged:
        restarts = max(state.restarts, spent)
        if restarts >= policy.max_restarts:
            budget = policy.max_restarts
            return hold(state, "failed", f"{reason}, and its restart budget ({budget}) is spent")
        wait = policy.delay(restarts + 1)
        return replace(state, restarts=restarts + 1, not_before=at + wait, policy=policy)
    if kind in ("failed", "gave_up"):
        retries = terms.retries if spec.retries is None else spec.retries
        state = replace(state, failures=state.failures + 1)
        if kind == "gave_up" or state.failures > retries:
            return hold(state, "failed", reason)
        return replace(state, not_before=at + policy.delay(state.failures), policy=policy)
    return state


def settle(parent: State, children: int) -> State:
    """Count children that completed or were held, and end the parent's wait if that is enough.

    They are counted while the parent runs too, so it need never lock them to start waiting.
    """
    parent = replace(parent, settled=parent.settled + children)
    if parent.wakes_at is None or parent.settled < parent.wakes_at:
        return parent
    return end_wait(parent)


def end_wait(state: State) -> State:
    return replace(state, wakes_at=None, not_before=0.0)


def is_charged(state: State, outcome: Outcome) -> bool:
    """Whether an ending costs a restart. A death in the landing queue is not the task's doing."""
    landing = state.lease is not None and state.lease.landing
    return outcome.kind in CHARGED and not (landing and outcome.kind != "timeout")


def _must_not_repeat(spec: Spec, outcome: Outcome) -> bool:
    if spec.resume != "manual" or outcome.repeats_nothing:
        return False
    if outcome.kind in (*CHARGED, "stopped", "revoked"):
        return True
    # An agent or a function carries on from where it paused, but a command starts from the top.
    paused = outcome.kind in ("deferred", "sent_back") or outcome.question is not None
    return paused and spec.command is not None


def _defer(state: State, outcome: Outcome, at: float) -> State:
    since = at if state.deferred_since is None else state.deferred_since
    if at - since >= MAX_DEFERRAL_TOTAL:
        return hold(state, "failed", f"put off for 24 hours: {outcome.reason}")
    wait = min(2.0 ** min(state.deferrals, 20), MAX_DEFERRAL_WAIT)
    if outcome.until is not None:
        wait = max(1.0, min(outcome.until, since + MAX_DEFERRAL_TOTAL) - at)
    return replace(state, deferrals=state.deferrals + 1, deferred_since=since, not_before=at + wait)


def redefined(state: State, fields: Iterable[str]) -> State:
    """Note for the next attempt that these fields are not what the last one worked to."""
    if state.last is None:
        return state
    changed = tuple(dict.fromkeys((*state.last.changed, *fields)))
    return replace(state, last=replace(state.last, changed=changed, repeats_nothing=False))


def release(record: Record) -> State:
    """End a task's hold, and leave its budgets as they are."""
    spec, state = record.spec, record.state
    # A plain claim could never complete a task that only a runtime or the engine does.
    stranded = state.status == "in_progress" and (spec.runner != "anyone" or spec.milestone)
    requeued = state.requeued or stranded
    return replace(
        state, hold=None, hold_kind=None, hold_cause=None, question=None, requeued=requeued
    )


def retry(record: Record) -> State:
    """End a task's hold or its wait, with a fresh budget."""
    return replace(
        release(record),
        not_before=0.0,
        restarts=0,
        failures=0,
        deferrals=0,
        deferred_since=None,
        wakes_at=None,
        policy=None,
    )
