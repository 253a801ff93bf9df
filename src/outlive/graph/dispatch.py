"""The one dispatch rule: report what ended, choose what is next, grant it. All in one commit."""

import os
import time
from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct, field

from outlive.graph import leases
from outlive.graph.heartbeat import Heartbeat
from outlive.graph.limits import Allowance
from outlive.model import rules
from outlive.model.errors import SpawnDisabled, SpawnLimitReached
from outlive.model.state import Outcome, Record, Stage, State, Want
from outlive.store.ledger import LaneQueue
from outlive.store.session import Tx

Report = tuple[Record, Outcome]  # a task as it was granted, and how its attempt ended
_Source = tuple[LaneQueue, tuple[int, ...] | None]  # a queue, and which of its tasks are wanted

TAKEABLE: tuple[Stage, ...] = ("ready", "requeued")
_WORTH_OVERLAP = 10  # reports that the server writes while the next grants are worked out
_SLOT_WAIT = 0.5  # a listener hints when a slot is freed, and this is in case it does not


class Turn[T](Struct):
    ended: dict[int, State]  # by `seq`. A report under a lease that was lost is not here
    granted: list[T] = field(default_factory=list)
    refusal: SpawnDisabled | SpawnLimitReached | None = None  # why no more were granted


class Outlook(Struct, frozen=True):
    """Whether a taker that found nothing to take should wait."""

    wait: float | None  # seconds until one of its own tasks may be due, if any will be
    expiry: float | None  # seconds until the first live lease could lapse, if there are any
    limits: tuple[str, ...] = ()  # the full limits that its tasks wait for


class Dispatcher[T]:
    """`grant` leases the chosen tasks, or only some. If it yields them one by one, the spawn
    policy may refuse the next.

    With the taker's `heartbeat`, a turn also requeues the leases of dead holders. A busy taker of
    a single queue looks at those, and at the other queues, only once in `survey_every` seconds.
    """

    def __init__(
        self,
        grant: Callable[[Tx, list[Record]], Iterable[T]],
        heartbeat: Heartbeat | None = None,
        survey_every: float = 0.0,
    ) -> None:
        self._grant, self._heartbeat, self._survey_every = grant, heartbeat, survey_every
        self._next_survey = 0.0
        # The queue that the last survey found, if it found just one, and what it was looking for.
        self._sole: tuple[Want, LaneQueue] | None = None

    def turn(self, tx: Tx, reports: Sequence[Report], want: Want, room: int) -> Turn[T]:
        """End the reported attempts, and grant up to `room` tasks."""
        survey = not reports or time.monotonic() >= self._next_survey
        sole = self._sole[1] if self._sole and self._sole[0] is want and room else None
        if survey or any(outcome.kind != "completed" for _, outcome in reports):
            sole = None
        # Unless these reports unblock something, the next tasks are read in the same round trip.
        plain = sole and not any(record.state.awaited for record, _ in reports)
        ahead = tx.ledger.front(sole, None, room) if sole and plain else None

        ended, unblocked = leases.finish_unblocking(tx, reports) if reports else ({}, [])
        turn: Turn[T] = Turn(ended)
        if not room:
            return turn
        if ahead and len(reports) >= _WORTH_OVERLAP:
            tx.ledger.db.start_writes()
        if survey:
            self._next_survey = time.monotonic() + self._survey_every
            if (heartbeat := self._heartbeat) is not None:
                leases.requeue(tx, by_expiry=not heartbeat.wariness(), spare=heartbeat)

        chosen = []
        if sole and all(r.spec.lane == sole.lane and r.state.stage == "ready" for r in unblocked):
            chosen = (ahead if ahead and not unblocked else tx.ledger.front(sole, None, room))()
        if not chosen:
            sources = _sources(tx, want, TAKEABLE)
            self._note_sole(want, sources)
            chosen = _first(tx, sources, room)
        self._grant_all(tx, turn, chosen)
        if isinstance(turn.refusal, SpawnLimitReached):
            self._grant_all(tx, turn, healing(tx, want, room - len(turn.granted)))
        return turn

    def _note_sole(self, want: Want, sources: list[_Source]) -> None:
        self._sole = None
        if len(sources) == 1:
            ((queue, among),) = sources
            if queue.stage == "ready" and among is None and not queue.lane.uses:
                self._sole = want, queue

    def _grant_all(self, tx: Tx, turn: Turn[T], chosen: list[Record]) -> None:
        try:
            for each in self._grant(tx, chosen) if chosen else ():
                turn.granted.append(each)
        except (SpawnDisabled, SpawnLimitReached) as refusal:
            turn.refusal = refusal


def choose(tx: Tx, want: Want, room: int, stages: tuple[Stage, ...] = TAKEABLE) -> list[Record]:
    """The tasks to take next, locked: higher priority first, then oldest, within the limits."""
    return _first(tx, _sources(tx, want, stages), room)


def outlook(tx: Tx, want: Want) -> Outlook:
    """Ask in a snapshot: that a turn found nothing may only mean that others had it locked."""
    queues, now = tx.ledger.queues(*TAKEABLE, "leased"), tx.now()
    waits, expiries, limits = [], [], set()
    sources = _wanted([queue for queue in queues if queue.stage != "leased"], want)
    allowance = _allowance(tx, sources)
    for queue, among in sources:
        if (due := queue.due if among is None else tx.ledger.first_due(queue, among)) is None:
            continue
        full = allowance.full(queue.lane.uses) if allowance and due <= now else []
        limits.update(full)
        reopens = [allowance.reopens(name) or _SLOT_WAIT for name in full] if allowance else []
        waits.append(max(0.0, due - now, *reopens))
    # Any lease within reach counts, whoever could run it: its end may unblock something.
    named = want.only or want.also
    for queue in (queue for queue in queues if queue.stage == "leased"):
        if want.only is None and want.plan in (None, queue.lane.plan):
            expiries.append(max(0.0, queue.due - now))
        elif named and (due := tx.ledger.first_due(queue, named)) is not None:
            expiries.append(max(0.0, due - now))
    return Outlook(min(waits, default=None), min(expiries, default=None), tuple(sorted(limits)))


def _wanted(queues: list[LaneQueue], want: Want) -> list[_Source]:
    return [(queue, among) for queue in queues if (among := want.among(queue.lane)) != ()]


def _sources(tx: Tx, want: Want, stages: tuple[Stage, ...]) -> list[_Source]:
    """The wanted queues that have a task which is due."""
    queues, now = tx.ledger.queues(*stages), tx.now()
    sources = _wanted([queue for queue in queues if queue.due <= now], want)
    if requeued := [queue for queue, _ in sources if queue.stage == "requeued"]:
        tx.ledger.save([rules.end_wait(state) for state in tx.ledger.waits_over(requeued, now)])
    return sources


def _first(tx: Tx, sources: list[_Source], room: int) -> list[Record]:
    allowance = _allowance(tx, sources)
    found: list[Record] = []
    for queue, among in sorted(sources, key=lambda source: _best(source[0])):
        # Under limits, some of what was found may yet be passed over.
        if not allowance and len(found) >= room and _rank(found[room - 1]) < _best(queue):
            break
        if not (allowance and allowance.full(queue.lane.uses)):
            found = sorted(found + tx.ledger.front(queue, among, room)(), key=_rank)
    return _within(allowance, found, room)


def healing(tx: Tx, want: Want, room: int) -> list[Record]:
    """Recoveries from a death, which pass the spawn cap whatever stands before them."""
    sources, found = _sources(tx, want, ("requeued",)), []
    for queue, among in sources:
        seqs = {state.seq for state in tx.ledger.queued([queue], 0) if state.healing}
        if seqs := seqs if among is None else seqs.intersection(among):
            found += tx.ledger.front(queue, tuple(seqs), room)()
    return _within(_allowance(tx, sources), sorted(found, key=_rank), room)


def _allowance(tx: Tx, sources: list[_Source]) -> Allowance | None:
    names = {name for queue, _ in sources for name in queue.lane.uses}
    return Allowance(tx, names, os.uname().nodename) if names else None


def _within(allowance: Allowance | None, records: list[Record], room: int) -> list[Record]:
    if allowance is None:
        return records[:room]
    allowed: list[Record] = []
    for record in records:
        if len(allowed) < room and not allowance.full(record.spec.uses):
            allowance.take(record.spec.uses)
            allowed.append(record)
    return allowed


def _rank(record: Record) -> tuple[float, int]:
    return -record.spec.priority, record.state.seq


def _best(queue: LaneQueue) -> tuple[float, int]:
    """No task of the queue ranks before this. Any requeued task may have just become due."""
    return (-queue.priority, queue.seq) if queue.stage == "ready" else (float("-inf"), 0)
