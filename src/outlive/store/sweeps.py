"""How far sweeps have got, at a cost that does not grow with the items that wait or are done."""

from msgspec import json

from outlive.model.state import State
from outlive.store.contract import Row
from outlive.store.ledger import Ledger

_EVENTS_READ = 5000


def states(ledger: Ledger, keys: list[str]) -> dict[str, State]:
    """By key. A sweep's definition lists all its items, so it is not read."""
    sql = "SELECT t.key, s.doc FROM tasks t JOIN states s ON s.seq = t.seq WHERE t.key IN ?"
    return {key: json.decode(doc, type=State) for key, doc in ledger.db.rows(sql, keys)}


def running_and_held(ledger: Ledger, sweeps: list[int]) -> list[Row]:
    """(sweep, stage, count of items)."""
    return ledger.db.rows(
        "SELECT e.task, s.stage, count(*) FROM states s CROSS JOIN edges e"
        " WHERE s.stage IN ('claimed', 'leased', 'held') AND e.blocker = s.seq AND e.task IN ?"
        " GROUP BY e.task, s.stage",
        sweeps,
    )


def recent_work(ledger: Ledger, sweeps: list[int], kinds: list[str]) -> list[Row]:
    """(sweep, kind, time) for the latest events of their items, oldest first."""
    return ledger.db.rows(
        "SELECT e.task, v.kind, v.time FROM events v CROSS JOIN edges e"
        " WHERE v.seq > (SELECT max(seq) FROM events) - ? AND v.kind IN ?"
        " AND e.blocker = v.task AND e.task IN ? ORDER BY v.seq",
        _EVENTS_READ,
        kinds,
        sweeps,
    )
