"""A small copy of the graph. It reads only what changed, and says what changed since a version."""

from collections.abc import Hashable, Iterable
from itertools import islice, takewhile

from msgspec import Struct

from outlive.board.rows import TaskRow, row_of
from outlive.board.timeline import KINDS, MOST_SPANS, Span, Timeline
from outlive.graph import views
from outlive.graph.views import Entry
from outlive.model.events import Event
from outlive.store.session import Tx

MOST_EVENTS = 50_000  # further behind than this, reading the tasks afresh is quicker


class MirrorChanges(Struct, frozen=True):
    version: int
    whole: bool  # forget all that came before
    tasks: list[TaskRow]
    removed: list[int]
    spans: list[Span]


class _Versioned[K: Hashable, V]:
    """A map kept in the order of its changes, so that the latest are found without a scan."""

    def __init__(self) -> None:
        self.items: dict[K, tuple[int, V]] = {}

    def get(self, key: K) -> V | None:
        return self.items[key][1] if key in self.items else None

    def put(self, key: K, value: V, version: int) -> bool:
        if self.get(key) == value:
            return False
        self.items.pop(key, None)
        self.items[key] = version, value
        return True

    def since(self, version: int) -> list[tuple[K, V]]:
        newer = takewhile(lambda item: item[1][0] > version, reversed(self.items.items()))
        return [(key, value) for key, (_, value) in newer][::-1]


class Mirror:
    """Not for two threads at once."""

    def __init__(self) -> None:
        self.version = 0
        self.forget()

    def forget(self) -> None:
        """The next refresh reads everything."""
        self._cursor: int | None = None  # the last event taken in
        self._first_version = self.version + 1
        self._rows: _Versioned[int, TaskRow | None] = _Versioned()  # None for a removed task
        self._spans: _Versioned[tuple[int, int], Span] = _Versioned()
        self._seqs: dict[str, int] = {}
        self._abandoned: set[str] = set()
        self._timeline = Timeline()

    def refresh(self, tx: Tx) -> None:
        last = tx.ledger.last_event()
        try:
            if self._cursor is None or not 0 <= last - self._cursor <= MOST_EVENTS:
                self._read_all(tx, last)
            else:
                self._read_changes(tx, self._cursor)
        except BaseException:
            self.forget()  # half an update would stay wrong for ever
            raise

    def since(self, version: int) -> MirrorChanges:
        whole = not self._first_version <= version <= self.version
        rows = self._rows.since(0 if whole else version)
        return MirrorChanges(
            self.version,
            whole,
            [row for _, row in rows if row is not None],
            [seq for seq, row in rows if row is None],
            [span for _, span in self._spans.since(0 if whole else version)],
        )

    def _read_all(self, tx: Tx, last: int) -> None:
        self.forget()
        ledger = tx.ledger
        entries = views.entries(tx, ledger.page())
        self._seqs = {each.record.spec.id: each.record.state.seq for each in entries}
        spans = self._timeline.follow(ledger.latest_events(KINDS, last, 2 * MOST_SPANS), self._seqs)
        older = (
            each.record.state
            for each in entries
            if each.phase == "running" and each.record.spec.id not in self._timeline
        )
        for state in islice(older, MOST_SPANS // 10):
            history = [e for e in ledger.history(state, checkpoints=False) if e.seq <= last]
            spans += self._timeline.follow(history, self._seqs)
        self._abandoned = {record.spec.id for record in views.abandoned(tx)}
        self._store(tx, entries, spans, {}, ())
        self._cursor, self.version = last, self._first_version

    def _read_changes(self, tx: Tx, cursor: int) -> None:
        ledger = tx.ledger
        events = ledger.events(cursor, None)
        if any(event.kind == "pruned" for event in events):  # it names none of the tasks that went
            self._read_all(tx, events[-1].seq)
            return
        latest = {event.task_id: event for event in events if event.task_id}
        abandoned = {record.spec.id for record in views.abandoned(tx)}
        wanted = latest.keys() | abandoned | self._abandoned
        self._abandoned = abandoned
        if not wanted and not events:
            return
        found = ledger.find(wanted)
        removed = [self._seqs.pop(id_) for id_ in wanted - found.keys() if id_ in self._seqs]
        for id_, record in found.items():  # one that was removed and added again has moved
            if self._seqs.get(id_, record.state.seq) != record.state.seq:
                removed.append(self._seqs[id_])
        # A completion logs nothing about the tasks that it unblocks.
        if done := [r.state.seq for r in found.values() if r.state.stage == "done"]:
            found |= {r.spec.id: r for r in ledger.records(set(ledger.dependents(done)))}
        # Nor does a child's end, about the parent that waits for it.
        if parents := {r.state.caller for r in found.values() if r.state.caller}:
            found |= {r.spec.id: r for r in ledger.records(parents)}
        self._seqs |= {id_: record.state.seq for id_, record in found.items()}
        spans = self._timeline.follow(events, self._seqs)
        self._store(tx, views.entries(tx, found.values()), spans, latest, removed)
        self._cursor = events[-1].seq if events else cursor

    def _store(
        self,
        tx: Tx,
        entries: list[Entry],
        spans: list[Span],
        latest: dict[str, Event],
        removed: Iterable[int],
    ) -> None:
        version, changed = self.version + 1, False
        for seq in removed:
            changed |= self._rows.put(seq, None, version)
        for entry in entries:
            state = entry.record.state
            was = self._rows.get(state.seq)
            event = latest[state.id].seq if state.id in latest else was.event if was else 0
            changed |= self._rows.put(state.seq, row_of(entry, event, self._seqs), version)
        for span in (*spans, *self._timeline.correct(entries, tx.now())):
            changed |= self._spans.put((span.task, span.epoch), span, version)
        kept = self._spans.items
        ended = (key for key, (_, span) in kept.items() if span.ended is not None)
        for key in list(islice(ended, max(0, len(kept) - MOST_SPANS))):
            del kept[key]
        self.version += changed
