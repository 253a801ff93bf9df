"""The append-only history, and the attempts that can be read from it."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct, field

from outlive.model.state import ENDINGS

STARTS = ("claimed", "acquired")


class Event(Struct, frozen=True):
    """One thing that happened.

    `kind` is created, edited, removed, adopted, claimed, acquired, checkpoint, reported, landing,
    held, retried, message, afresh, skipped, rejected, measured, or one of the ways that an attempt
    ends (`ENDINGS`). An event of no task is pruned, trial_started or trial_ended.
    """

    seq: int
    time: float
    kind: str
    task_id: str | None
    epoch: int
    actor: str
    data: dict[str, Any]


class AttemptRecord(Struct):
    """One holder's time with a task."""

    task_id: str
    epoch: int
    owner: str
    started: float
    ended: float | None = None
    outcome: str | None = None
    facts: dict[str, Any] = field(default_factory=dict)


def ending_in_words(kind: str, facts: dict[str, Any]) -> str:
    """How an attempt ended, for a person: "held by alice" says more than "revoked"."""
    if kind == "parked":
        return "held"
    if kind != "revoked":
        return kind.replace("_", " ")
    return f"{facts['action']} by {facts['by']}" if "action" in facts else "stopped"


def attempts_in(events: Iterable[Event]) -> list[AttemptRecord]:
    attempts: list[AttemptRecord] = []
    open_attempts: dict[str, AttemptRecord] = {}
    for event in events:
        if event.task_id is None or event.kind not in (*STARTS, *ENDINGS, "skipped"):
            continue
        if attempt := open_attempts.pop(event.task_id, None):
            attempt.ended = event.data.get("ended", event.time)
            if event.kind in STARTS:  # someone resumed a plain claim
                attempt.outcome = "revoked"
                attempt.facts |= {"action": "taken over", "by": event.actor}
            else:
                attempt.outcome = event.kind
                attempt.facts |= event.data
        if event.kind in STARTS:
            attempts.append(
                AttemptRecord(
                    event.task_id, event.epoch, event.actor, event.time, facts=dict(event.data)
                )
            )
            open_attempts[event.task_id] = attempts[-1]
    return attempts
