"""The queries that pruning needs: finding what is old, and deleting it in bulk."""

from msgspec import Raw, Struct, json

from outlive.model.state import ENDINGS
from outlive.store.contract import Connection, Row
from outlive.store.ledger import IS_STEP, encode

PAGE = 500


class Links(Struct, frozen=True, gc=False):
    """The fields of a Spec that name other tasks."""

    id: str
    key: str | None = None
    plan: str | None = None
    blocked_by: tuple[str, ...] = ()
    parent: str | None = None
    redoes: str | None = None


class AgentLinks(Struct, frozen=True, gc=False):
    """The fields of an Agent that say whether it is still needed."""

    id: str
    lineage: str
    alive: bool = True
    died: float | None = None
    task_id: str | None = None


_links = json.Decoder(Links).decode
_agent = json.Decoder(AgentLinks).decode
_facts = json.Decoder(dict[str, Raw]).decode


def links(db: Connection, after: int) -> list[tuple[int, bool, Links]]:
    """A page of tasks: each one's number, whether it is done, and what it names."""
    rows = db.rows(
        "SELECT s.seq, s.stage, t.doc FROM states s CROSS JOIN tasks t"
        f" WHERE t.seq = s.seq AND s.seq > ? ORDER BY s.seq LIMIT {PAGE}",
        after,
    )
    return [(seq, stage == "done", _links(doc)) for seq, stage, doc in rows]


def last_active(db: Connection, after: int) -> list[Row]:
    """A page of tasks: (seq, id, stage, the time of its last event or 0)."""
    return db.rows(
        "SELECT s.seq, t.id, s.stage,"
        " (SELECT coalesce(max(time), 0) FROM events WHERE task = s.seq)"
        f" FROM states s CROSS JOIN tasks t WHERE t.seq = s.seq AND s.seq > ? ORDER BY s.seq"
        f" LIMIT {PAGE}",
        after,
    )


def agents(db: Connection, after: int) -> list[tuple[int, AgentLinks]]:
    rows = db.rows(f"SELECT seq, doc FROM agents WHERE seq > ? ORDER BY seq LIMIT {PAGE}", after)
    return [(seq, _agent(doc)) for seq, doc in rows]


def delete_dead_agents(db: Connection, ids: list[str]) -> None:
    dead = "FROM agents WHERE id IN ? AND alive = 0"
    db.run(f"DELETE FROM cognition WHERE agent IN (SELECT id {dead})", ids)
    db.run(f"DELETE {dead}", ids)


def count_steps(db: Connection, tasks: list[int]) -> int:
    return int(db.rows(f"SELECT count(*) FROM payloads WHERE task IN ? AND {IS_STEP}", tasks)[0][0])


def delete_steps(db: Connection, tasks: list[int]) -> None:
    db.run(f"DELETE FROM payloads WHERE task IN ? AND {IS_STEP}", tasks)


def delete_log_tails(db: Connection, tasks: list[int]) -> None:
    """An attempt that did not complete leaves the end of its log in the history."""
    rows = db.rows(
        "SELECT seq, doc FROM events WHERE task IN ? AND kind IN ? AND doc LIKE ?",
        tasks,
        list(ENDINGS),
        '%"log":%',
    )
    shorter = [
        (encode({name: fact for name, fact in _facts(doc).items() if name != "log"}), seq)
        for seq, doc in rows
    ]
    db.update("events", "doc", shorter)


def attempt_events(db: Connection, tasks: list[int], kinds: list[str]) -> list[Row]:
    """(task id, kind, actor) for each of these tasks' events of those kinds, oldest first."""
    sql = "SELECT task_id, kind, actor FROM events WHERE task IN ? AND kind IN ? ORDER BY seq"
    return db.rows(sql, tasks, kinds)


def delete_history(db: Connection, tasks: list[int]) -> None:
    db.run("DELETE FROM events WHERE task IN ?", tasks)
