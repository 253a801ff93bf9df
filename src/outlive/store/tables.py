"""Reading and filling whole tables, for an export, a restore or a migration."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from outlive.store.contract import Connection, Row

PAGE = 500
_LARGE_PAGE = 32  # for rows of up to 16 MiB


class _Table(NamedTuple):
    key: str
    lowest: Row  # below every key
    rest: str = "doc"
    page: int = PAGE


_TABLES = {
    "tasks": _Table("seq", (0,), "doc, (SELECT doc FROM states WHERE states.seq = tasks.seq)"),
    "payloads": _Table("task, name", (0, ""), page=_LARGE_PAGE),
    "events": _Table("seq", (0,), "time, kind, task, task_id, epoch, actor, doc"),
    "agents": _Table("seq", (0,)),
    "cognition": _Table("agent, part", ("", 0), page=_LARGE_PAGE),
    "documents": _Table("kind, name", ("", "")),
}


def every_row(db: Connection, table: str) -> Iterator[Row]:
    """In the order of the key, which each row starts with. A task's has its Spec and its State."""
    key, after, rest, page = _TABLES[table]
    marks = ", ".join("?" * len(after))
    sql = f"SELECT {key}, {rest} FROM {table} WHERE ({key}) > ({marks}) ORDER BY {key} LIMIT {page}"
    while rows := db.rows(sql, *after):
        yield from rows
        after = rows[-1][: len(after)]


def fill(db: Connection, table: str, rows: Sequence[Row]) -> None:
    """Rows as `every_row` gives them, but an agent's is (id, alive, doc). Not for tasks."""
    key, _, rest, _ = _TABLES[table]
    db.insert(table, "id, alive, doc" if table == "agents" else f"{key}, {rest}", rows)


def taken(db: Connection, table: str, column: Literal["id", "key"], values: list[str]) -> list[str]:
    """Those of the values that a row has already."""
    rows = db.rows(f"SELECT {column} FROM {table} WHERE {column} IN ?", values)
    return [value for (value,) in rows]
