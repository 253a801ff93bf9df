"""The queries on agents and their cognitive state. A `doc` is JSON, which outlive.agents reads."""

from collections.abc import Callable, Iterable, Sequence

from outlive.store.contract import Connection


def find(db: Connection, ids: Iterable[str]) -> Callable[[], list[str]]:
    """They are read and locked when asked for, or earlier if that saves a round trip."""
    rows = db.later("SELECT doc FROM agents WHERE id IN ? ORDER BY id FOR UPDATE", list(ids))
    return lambda: [doc for (doc,) in rows()]


def living(db: Connection) -> list[str]:
    """Oldest first."""
    return [doc for (doc,) in db.rows("SELECT doc FROM agents WHERE alive = 1 ORDER BY seq")]


def count_living(db: Connection) -> int:
    return int(db.rows("SELECT count(*) FROM agents WHERE alive = 1")[0][0])


def add(db: Connection, agent: str, doc: str) -> None:
    db.insert("agents", "id, alive, doc", [(agent, 1, doc)])


def save(db: Connection, agent: str, alive: bool, doc: str) -> None:
    db.run("UPDATE agents SET alive = ?, doc = ? WHERE id = ?", int(alive), doc, agent)


def parts(db: Connection, agent: str) -> dict[int, str]:
    """Part 0 is a whole cognitive state, and each later one an item of its context."""
    return dict(db.rows("SELECT part, doc FROM cognition WHERE agent = ? ORDER BY part", agent))


def replace_parts(db: Connection, agent: str, docs: Sequence[str]) -> None:
    db.run("DELETE FROM cognition WHERE agent = ?", agent)
    _add_parts(db, agent, docs, 0)


def append_parts(db: Connection, agent: str, docs: Sequence[str]) -> None:
    ((last,),) = db.rows("SELECT coalesce(max(part), 0) FROM cognition WHERE agent = ?", agent)
    _add_parts(db, agent, docs, last + 1)


def _add_parts(db: Connection, agent: str, docs: Sequence[str], first: int) -> None:
    rows = [(agent, part, doc) for part, doc in enumerate(docs, first)]
    db.insert("cognition", "agent, part, doc", rows)
