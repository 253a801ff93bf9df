"""The ledger's queries on its events."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import json

from outlive.model.events import Event
from outlive.model.state import State
from outlive.store.contract import Connection, Row

NO_LIMIT = 2**62
_EVENTS = "SELECT seq, time, kind, task_id, epoch, actor, doc FROM events"
_object = json.Decoder(dict[str, Any]).decode


class History:
    def __init__(self, db: Connection) -> None:
        self.db = db

    def append(self, events: Sequence[Row]) -> None:
        self.db.insert("events", "time, kind, task, task_id, epoch, actor, doc", events)

    def events(self, after: int, limit: int | None) -> list[Event]:
        """Events that follow `after`, stopping short of any gap that may still fill."""
        settled = self.db.settled_events()
        sql = f"{_EVENTS} WHERE seq > ? AND seq <= ? ORDER BY seq LIMIT ?"
        return self._events(sql, after, NO_LIMIT if settled is None else settled, limit or NO_LIMIT)

    def latest_events(self, kinds: Iterable[str], through: int, limit: int) -> list[Event]:
        """The last events of these kinds up to the one numbered `through`, oldest first."""
        sql = f"{_EVENTS} WHERE seq <= ? AND kind IN ? ORDER BY seq DESC LIMIT ?"
        return self._events(sql, through, list(kinds), limit)[::-1]

    def history(self, state: State, *, checkpoints: bool = True) -> list[Event]:
        # The id as well: a removed task's row number can go to a new one.
        but = "" if checkpoints else "AND kind <> 'checkpoint'"
        sql = f"{_EVENTS} WHERE task = ? AND task_id = ? {but} ORDER BY seq"
        return self._events(sql, state.seq, state.id)

    def histories(self, states: Sequence[State]) -> list[Event]:
        """Of all these tasks in one read, without their checkpoints."""
        sql = f"{_EVENTS} WHERE task IN ? AND kind <> 'checkpoint' ORDER BY seq"
        ids = {state.id for state in states}
        return [e for e in self._events(sql, [s.seq for s in states]) if e.task_id in ids]

    def last_event(self) -> int:
        settled = self.db.settled_events()
        if settled is not None:
            return settled
        return int(self.db.rows("SELECT coalesce(max(seq), 0) FROM events")[0][0])

    def _events(self, sql: str, *params: object) -> list[Event]:
        return [
            Event(seq, time, kind, task_id, epoch, actor, _object(doc))
            for seq, time, kind, task_id, epoch, actor, doc in self.db.rows(sql, *params)
        ]
