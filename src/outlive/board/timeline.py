"""The recent attempts, kept up to date from the history."""

from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from outlive.graph.views import Entry
from outlive.model.events import STARTS, AttemptRecord, Event, attempts_in, ending_in_words
from outlive.model.state import ENDINGS

KINDS = (*STARTS, *ENDINGS, "skipped")  # the events that start or end an attempt
MOST_SPANS = 5000
_MOST_REASON = 300


class Span(Struct, frozen=True, omit_defaults=True, gc=False):
    """An attempt, as much of it as the timeline draws."""

    task: int
    epoch: int
    worker: str
    host: str | None
    started: float
    resumed: bool = False  # it was handed a checkpoint
    ended: float | None = None
    outcome: str | None = None
    reason: str | None = None
    words: str | None = None  # for the outcome, where they are not its name
    not_before: float | None = None


class Timeline:
    def __init__(self) -> None:
        self._starts: dict[str, Event] = {}  # of the attempts that the history has not ended
        self._unended: dict[str, Span] = {}

    def __contains__(self, task_id: str) -> bool:
        return task_id in self._starts

    def follow(self, events: Iterable[Event], seqs: dict[str, int]) -> list[Span]:
        """The attempts that these events start or end."""
        events = [event for event in events if event.kind in KINDS and event.task_id in seqs]
        ids = {event.task_id for event in events if event.task_id}
        events = [*(self._starts.pop(id_) for id_ in ids if id_ in self._starts), *events]
        starts = {event.task_id: event for event in events if event.kind in STARTS}
        spans = []
        for attempt in attempts_in(events):
            spans.append(_span(attempt, seqs[attempt.task_id]))
            self._unended.pop(attempt.task_id, None)
            if attempt.ended is None:
                self._starts[attempt.task_id] = starts[attempt.task_id]
                self._unended[attempt.task_id] = spans[-1]
        return spans

    def correct(self, entries: Sequence[Entry], now: float) -> list[Span]:
        """End the attempts that are over though the history does not say so, and undo that.

        Nobody logs a holder's death until the task is requeued, and a lapsed lease can be renewed.
        """
        spans = []
        for entry in entries:
            state = entry.record.state
            span = self._unended.get(state.id)
            if span is None or (entry.phase == "running") == (span.ended is None):
                continue
            if entry.phase == "running":
                span = replace(span, ended=None, outcome=None, reason=None, not_before=None)
            elif state.requeued and state.last:
                span = replace(span, ended=now, outcome=state.last.kind, reason=state.last.reason)
                span = replace(span, not_before=None if state.hold else state.not_before)
            else:
                outcomes = {"done": "completed", "orphaned": "orphaned"}
                span = replace(span, ended=now, outcome=outcomes.get(entry.phase, "stopped"))
            self._unended[state.id] = span
            spans.append(span)
        return spans


def holder_name(worker: str | None, owner: str | None) -> str:
    """A supervisor gives each attempt a new owner, so its worker is the name that lasts."""
    return f"worker {worker}" if worker else owner or ""


def outcome_words(attempt: AttemptRecord) -> str | None:
    words = attempt.outcome and ending_in_words(attempt.outcome, attempt.facts)
    return None if words == attempt.outcome else words


def _span(attempt: AttemptRecord, task: int) -> Span:
    facts = attempt.facts
    return Span(
        task,
        attempt.epoch,
        holder_name(facts.get("worker"), attempt.owner),
        facts.get("host"),
        attempt.started,
        "checkpoint" in facts,
        attempt.ended,
        attempt.outcome,
        facts.get("reason", "")[:_MOST_REASON] or None,
        outcome_words(attempt),
        facts.get("not_before"),
    )
