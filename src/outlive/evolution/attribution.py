"""Running totals: of ended attempts by strategy, profile and capability, and of a trial's tasks.

They are folded from the history behind a stored cursor, so each event is read once, and the totals
outlast the events.
"""

from bisect import bisect_left
from collections import defaultdict
from functools import cached_property

from msgspec import json
from msgspec.structs import replace

from outlive.evolution import catalog
from outlive.graph import Graph
from outlive.model.events import Event
from outlive.model.state import CHARGED, ENDINGS
from outlive.store.ledger import encode
from outlive.store.records.evolution import (
    LATEST,
    POINTERS,
    RETIRED,
    SAMPLES,
    TALLIES,
    TRIALS,
    Entrant,
    Pointers,
    Sample,
    StrategyTrial,
    Subject,
    Sums,
    Tally,
)
from outlive.store.session import Tx

_FAILURES = ("failed", "gave_up")
# An attempt that was stopped, released or put off says nothing of how well it was set up.
_SCORED = ("completed", *_FAILURES, *CHARGED)
_KEPT = {"rejected": 0.0, "redone": 0.5}  # the share of a task's quality that a verdict leaves
_PAGE = 5000
_UNKNOWN = Sample()


class Attribution:
    def __init__(self, graph: Graph) -> None:
        self._run = graph.session.run

    def catch_up(self) -> None:
        """Count what has happened since the last time. Call it before deleting any history."""
        while True:
            # Read apart from the write, so that other writers wait only for the sums.
            cursor, events = self._run("read", _unread)
            if events:
                self._run("lease", _fold, cursor, events)
            if len(events) < _PAGE:
                return

    def tallies(self) -> dict[Subject, Tally]:
        return self._run("read", _tallies)

    def by_strategy(self) -> dict[str, Tally]:
        return self._run("read", by_strategy)

    def by_profile(self, capability: str | None) -> dict[str, Tally]:
        totals: dict[str, Tally] = {}
        for subject, tally in self.tallies().items():
            if subject.capability == (capability or ""):
                totals[subject.profile] = totals.get(subject.profile, Tally()) + tally
        return totals


def catch_up(tx: Tx) -> None:
    """`Attribution.catch_up`, inside a transaction that writes."""
    catalog.lock(tx)
    while True:
        pointers = catalog.pointers(tx)
        events = tx.ledger.events(pointers.cursor, _PAGE)
        if events:
            _Fold(tx, pointers).add(events)
        if len(events) < _PAGE:
            return


def by_strategy(tx: Tx) -> dict[str, Tally]:
    totals: dict[str, Tally] = {}
    for subject, tally in _tallies(tx).items():
        totals[subject.strategy] = totals.get(subject.strategy, Tally()) + tally
    return totals


def _tallies(tx: Tx) -> dict[Subject, Tally]:
    return {json.decode(name, type=Subject): tally for name, tally in TALLIES.all(tx).items()}


def _unread(tx: Tx) -> tuple[int, list[Event]]:
    cursor = catalog.pointers(tx).cursor
    return cursor, tx.ledger.events(cursor, _PAGE)


def _fold(tx: Tx, cursor: int, events: list[Event]) -> None:
    catalog.lock(tx)
    pointers = catalog.pointers(tx)
    if pointers.cursor == cursor:  # or else another process has counted them
        _Fold(tx, pointers).add(events)


class _Fold:
    """Adds one page of events to the stored totals."""

    def __init__(self, tx: Tx, pointers: Pointers) -> None:
        self._tx, self._active = tx, pointers.active or ""
        self._added: dict[Subject, Tally] = defaultdict(Tally)

    def add(self, events: list[Event]) -> None:
        tx = self._tx
        news = [
            (event.task_id, event)
            for event in events
            if event.task_id
            and (event.kind == "measured" or (event.kind in ENDINGS and "started" in event.data))
        ]
        before = SAMPLES.some(tx, {task_id for task_id, _ in news}) if news else {}
        after = dict(before)
        for task_id, event in news:
            subject = self._subject(event)
            self._added[subject] += _tally(event)
            if task_id in after or event.kind == "measured":
                old = after.get(task_id, _UNKNOWN)
                new = after[task_id] = _told(old, event, subject)
                if new.done_by:
                    self._added[new.done_by] += Tally(shortfall=_shortfall(new) - _shortfall(old))
        if self._added:
            added = {encode(subject): tally for subject, tally in self._added.items()}
            stored = TALLIES.some(tx, added)
            TALLIES.put_many(tx, {k: stored.get(k, Tally()) + each for k, each in added.items()})
        if after:
            SAMPLES.put_many(tx, after)
        if any(sample.draw for sample in after.values()) and (trial := TRIALS.get(tx, LATEST)):
            changes = [(before.get(task_id, _UNKNOWN), new) for task_id, new in after.items()]
            TRIALS.put(tx, LATEST, with_results(trial, changes))
        POINTERS.put(tx, "cursor", events[-1].seq)

    def _subject(self, event: Event) -> Subject:
        facts = event.data
        strategy = facts.get("strategy") or self._active_at(facts.get("completed", event.seq))
        return Subject(strategy, facts.get("profile", ""), facts.get("capability", ""))

    def _active_at(self, seq: int) -> str:
        """For leases that name no strategy."""
        place = bisect_left(self._retired, (seq, ""))
        return self._retired[place][1] if place < len(self._retired) else self._active

    @cached_property
    def _retired(self) -> list[tuple[int, str]]:
        return sorted((int(until), name) for until, name in RETIRED.all(self._tx).items())


def _tally(event: Event) -> Tally:
    facts = event.data
    if event.kind not in _SCORED:
        return Tally(dollars=facts.get("cost", 0.0))
    return Tally(
        1,
        int(event.kind == "completed"),
        max(0.0, facts.get("ended", event.time) - facts["started"]),
        int(facts.get("after") in _FAILURES),
        int(facts.get("after") in CHARGED),
        dollars=facts.get("cost", 0.0),
    )


def _told(sample: Sample, event: Event, subject: Subject) -> Sample:
    """The sample, once this event is known."""
    facts = event.data
    if sample.draw and sample.draw.strategy != subject.strategy and not sample.done_by:
        # Its trial is over, and another strategy has the task. What is stored of the trial stands.
        sample = _UNKNOWN
    sample = replace(sample, cost=sample.cost + facts.get("cost", 0.0))
    if event.kind == "completed":
        return replace(sample, done_by=subject, failed=False)
    if event.kind == "measured":
        return replace(
            sample,
            done_by=sample.done_by or (subject if "completed" in facts else None),
            quality=facts.get("quality", sample.quality),
            kept=min(sample.kept, _KEPT.get(facts.get("verdict", ""), 1.0)),
        )
    return replace(sample, failed=sample.failed or (event.kind in _SCORED and "hold" in facts))


def _quality(sample: Sample) -> float:
    if not sample.done_by:
        return 0.0
    return sample.kept * (1.0 if sample.quality is None else sample.quality)


def _shortfall(sample: Sample) -> float:
    return 1 - _quality(sample) if sample.done_by else 0.0


def with_results(trial: StrategyTrial, changes: list[tuple[Sample, Sample]]) -> StrategyTrial:
    """The trial, with each task's new sample counted in place of its old one."""
    entrants, measured = dict(trial.entrants), trial.measured
    for old, new in changes:
        if new.draw is None or new.draw.trial != trial.number:
            continue
        measured = measured or new.quality is not None
        entrant = entrants.get(new.draw.strategy) or Entrant(new.draw.choice)
        ended, counted = entrant.ended, entrant.measured
        for sample, count in ((old, Sums.__sub__), (new, Sums.__add__)):
            if sample.done_by or sample.failed:
                sums = _sums(sample, trial.worth)
                ended = count(ended, sums)
                if sample.failed or sample.quality is not None or sample.kept < 1:
                    counted = count(counted, sums)
        entrants[new.draw.strategy] = Entrant(entrant.choice, ended, counted)
    return replace(trial, entrants=entrants, measured=measured)


def _sums(sample: Sample, worth: float | None) -> Sums:
    quality = _quality(sample)
    value = quality - sample.cost / worth if worth else quality
    return Sums(1, quality, quality**2, sample.cost, value, value**2)
