"""The queries on agents and their cognitive state, which are JSON here."""

from collections.abc import Callable, Iterable, Sequence

from outlive.store.contract import Connection


class AgentRows:
    def __init__(self, db: Connection) -> None:
        self._db = db

    def find(self, ids: Iterable[str]) -> Callable[[], list[str]]:
        """They are read when asked for, or earlier if that saves a round trip."""
        sql = "SELECT doc FROM agents WHERE id IN ? ORDER BY id FOR UPDATE"
        rows = self._db.later(sql, list(ids))
        return lambda: [doc for (doc,) in rows()]

    def living(self) -> list[str]:
        """Oldest first."""
        sql = "SELECT doc FROM agents WHERE alive = 1 ORDER BY seq"
        return [doc for (doc,) in self._db.rows(sql)]

    def count_living(self) -> int:
        """No other transaction counts them until this one ends."""
        self._db.exclude("spawn")
        return int(self._db.rows("SELECT count(*) FROM agents WHERE alive = 1")[0][0])

    def add(self, agent_id: str, doc: str) -> None:
        self._db.insert("agents", "id, alive, doc", [(agent_id, 1, doc)])

    def save(self, agent_id: str, alive: bool, doc: str) -> None:
        self._db.run("UPDATE agents SET alive = ?, doc = ? WHERE id = ?", int(alive), doc, agent_id)

    def parts(self, agent_id: str) -> dict[int, str]:
        """Part 0 is a whole cognitive state. Each later part is one more item of its context."""
        sql = "SELECT part, doc FROM cognition WHERE agent = ? ORDER BY part"
        return dict(self._db.rows(sql, agent_id))

    def last_part(self, agent_id: str) -> int:
        sql = "SELECT coalesce(max(part), 0) FROM cognition WHERE agent = ?"
        return int(self._db.rows(sql, agent_id)[0][0])

    def add_parts(self, agent_id: str, first: int, docs: Sequence[str]) -> None:
        rows = [(agent_id, part, doc) for part, doc in enumerate(docs, first)]
        self._db.insert("cognition", "agent, part, doc", rows)

    def drop_parts(self, agent_ids: list[str]) -> None:
        self._db.run("DELETE FROM cognition WHERE agent IN ?", agent_ids)
