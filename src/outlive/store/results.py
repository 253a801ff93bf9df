"""The queries behind `graph.results`, which read a page of bounded size at a time."""

from typing import NamedTuple

from msgspec import Struct, json

from outlive.store.contract import Connection

PAGE = 256
_SMALL = 20_000  # characters. A longer result is read by itself


class Label(Struct, frozen=True, gc=False):
    """What names a task: the fields of its Spec that stay small, however many blockers it has."""

    id: str
    key: str | None = None
    sweep: str | None = None
    item: str | None = None

    @property
    def is_sweep(self) -> bool:
        return self.sweep is not None and self.item is None


class _Ending(Struct, gc=False):
    skipped: bool = False


class Completed(NamedTuple):
    seq: int
    label: Label
    skipped: bool
    result: str | None  # as JSON, or None if it is too long for a page


class Selection(NamedTuple):
    """The tasks numbered from `first` to `last`, perhaps only a plan's or a task's blockers."""

    first: int
    last: int
    plan: str | None = None
    blockers_of: int | None = None


_label = json.Decoder(Label).decode
_ending = json.Decoder(_Ending).decode


def task_or_items(db: Connection, task_id: str) -> Selection:
    """One task or, if it is a sweep, the items that it has now."""
    ((seq, doc),) = db.rows("SELECT seq, doc FROM tasks WHERE id = ?", task_id)
    if not _label(doc).is_sweep:
        return Selection(seq, seq)
    ((first, last),) = db.rows("SELECT min(blocker), max(blocker) FROM edges WHERE task = ?", seq)
    return Selection(first or 1, last or 0, blockers_of=seq)


def is_in_plan(db: Connection, task_id: str, plan: str) -> bool:
    sql = "SELECT s.plan FROM tasks t JOIN states s ON s.seq = t.seq WHERE t.id = ?"
    return db.rows(sql, task_id) == [(plan,)]


def completed(db: Connection, chosen: Selection) -> list[Completed]:
    """The first page of them, in creation order."""
    where, params = _where(chosen)
    rows = db.rows(
        f"SELECT s.seq, t.doc, s.doc, coalesce((SELECT CASE WHEN length(doc) <= {_SMALL} THEN doc"
        " ELSE '' END FROM payloads WHERE task = s.seq AND name = 'result'), 'null')"
        f" FROM states s CROSS JOIN tasks t WHERE t.seq = s.seq AND {where}"
        # Not as the index spells it: SQLite would read and sort every done task for each page.
        f" AND s.stage || '' = 'done' ORDER BY s.seq LIMIT {PAGE}",
        *params,
    )
    return [
        Completed(seq, _label(spec), _ending(state).skipped, result or None)
        for seq, spec, state, result in rows
    ]


def count_unfinished(db: Connection, chosen: Selection) -> int:
    where, params = _where(chosen)
    sql = f"SELECT count(*) FROM states s WHERE {where} AND s.stage <> 'done'"
    return int(db.rows(sql, *params)[0][0])


def _where(chosen: Selection) -> tuple[str, list[object]]:
    where = "s.seq >= ? AND s.seq <= ?"
    params: list[object] = [chosen.first, chosen.last]
    if chosen.plan is not None:
        where += " AND s.plan = ?"
        params.append(chosen.plan)
    if chosen.blockers_of is not None:
        where += " AND EXISTS (SELECT 1 FROM edges WHERE blocker = s.seq AND task = ?)"
        params.append(chosen.blockers_of)
    return where, params
