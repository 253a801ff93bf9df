"""Filling an empty ledger from a dump. The lines may come from a user's file, so all is checked."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import starmap, zip_longest
from typing import Any, Literal, get_args

from msgspec import MsgspecError, Raw, json
from msgspec.structs import replace

from outlive.agents import CognitiveState
from outlive.graph.dump import (
    AgentLine,
    CognitionLine,
    DocumentLine,
    EventLine,
    Line,
    PayloadLine,
    TaskLine,
    dump,
)
from outlive.model.cycles import find_cycle, spell_cycle
from outlive.model.errors import InvalidArguments, OutliveError, TaskGraphError
from outlive.model.state import Record
from outlive.model.values import MIB, check_id, check_integer, check_seconds, check_text, to_json
from outlive.store import tables
from outlive.store.contract import Row
from outlive.store.ledger import Ledger, encode
from outlive.store.records import declared
from outlive.store.tables import PAGE
from outlive.store.upgrade import holds_with_kinds

_ORDER = {kind: place for place, kind in enumerate(get_args(Line))}
_BATCH_BYTES = 16 * MIB


class BadDump(InvalidArguments):
    """`line` counts the dump's lines from 1, and is None for a fault of the graph as a whole."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


def restore(ledger: Ledger, lines: Iterable[Line], where: str) -> None:
    """It needs a `shape` transaction. Repeating it, as after a crash, changes nothing."""
    if next(dump(ledger), None) is not None:
        if not all(starmap(_same, zip_longest(dump(ledger), lines))):
            raise TaskGraphError(
                f"{where} already holds another graph, and graphs are never merged; "
                "use a new workspace or, on PostgreSQL, a new ?graph=name"
            )
        return
    for table, rows in _batches(lines):
        if table == "tasks":
            _check_new(ledger, "tasks", "id", [record.spec.id for record in rows])
            _check_new(ledger, "tasks", "key", [r.spec.key for r in rows if r.spec.key])
            ledger.insert(rows)
            continue
        if table == "agents":
            _check_new(ledger, "agents", "id", [row[0] for row in rows])
        elif table == "payloads":
            tasks = {row[0] for row in rows}
            for seq in tasks - {state.seq for state in ledger.states(tasks)}:
                raise BadDump(f"a payload belongs to task number {seq}, which is not there")
        tables.fill(ledger.db, table, rows)
    ledger.db.continue_events()
    ledger.db.update("states", "doc", holds_with_kinds(ledger.db.rows))
    _link(ledger)


def _same(ours: Line | None, theirs: Line | None) -> bool:
    if isinstance(ours, TaskLine) and isinstance(theirs, TaskLine) and not theirs.state.hold_kind:
        ours = TaskLine(ours.spec, replace(ours.state, hold_kind=None))  # format 1 had none
    return ours == theirs


def _batches(lines: Iterable[Line]) -> Iterator[tuple[str, list[Any]]]:
    last: tuple[int, Row] = (-1, ())
    table, size = "", 0
    batch: list[Any] = []
    for number, line in enumerate(lines, 1):
        try:
            its_table, key, row = _checked(line)
        except (OutliveError, MsgspecError, UnicodeError, RecursionError) as error:
            raise BadDump(str(error), number) from None
        place = _ORDER[type(line)], key or (number,)
        if place <= last:
            raise BadDump("it is repeated, or out of order", number)
        last = place
        if batch and (its_table != table or len(batch) == PAGE or size > _BATCH_BYTES):
            yield table, batch
            batch, size = [], 0
        table = its_table
        batch.append(row)
        size += len(row.spec.description if table == "tasks" else row[-1])
    if batch:
        yield table, batch


def _checked(line: Line) -> tuple[str, Row, Any]:
    """A line's table, its key if it has one, and its row."""
    match line:
        case TaskLine(spec, state):
            return "tasks", (state.seq,), _checked_record(Record(spec, state))
        case PayloadLine(task, name, value):
            _check_texts(name=name)
            if name in ("checkpoint", "result"):
                to_json(json.decode(value), f"the {name}")
            return "payloads", (task, name), (task, name, _doc(value, Any))
        case EventLine(seq, time, kind, task, task_id, epoch, actor, data):
            if seq == 0:
                raise InvalidArguments("events are numbered from 1")
            _check_texts(kind=kind, task_id=task_id, actor=actor)
            return (
                "events",
                (seq,),
                (seq, time, kind, task, task_id, epoch, actor, _doc(data, dict)),
            )
        case AgentLine(agent):
            return "agents", (), (check_id(agent.id), int(agent.alive), encode(agent))
        case CognitionLine(agent_id, part, value):
            doc = _doc(value, Any if part else CognitiveState)
            return "cognition", (check_id(agent_id), part), (agent_id, part, doc)
        case DocumentLine(kind, name, value):
            _check_texts(kind=kind, name=name)
            known = declared().get(kind)  # one that only an earlier version used is kept as it is
            doc = _doc(value, known.shape if known else Any)
            return "documents", (kind, name), (kind, name, doc)


def _checked_record(record: Record) -> Record:
    spec, state = record.spec, record.state
    if spec.checked(stored=True) != spec or record.task.owner != state.owner:
        raise InvalidArguments("a text of the task has spaces around it")
    if state.id != spec.id:
        raise InvalidArguments("its spec and its state have different ids")
    check_integer(state.seq, "seq", 1)
    for name in (
        "epoch",
        "attempts",
        "restarts",
        "failures",
        "deferrals",
        "messages",
        "settled",
        "fresh",
    ):
        check_integer(getattr(state, name), name)
    check_integer(spec.generation, "generation", 1)
    for name in ("caller", "wakes_at"):
        check_integer(getattr(state, name) or 0, name)
    if state.hold is None and (state.hold_kind or state.hold_cause):
        raise InvalidArguments("it has a hold_kind or a hold_cause, but no hold")
    _check_texts(plan=spec.plan, parent=spec.parent, claim_holder=state.claim_holder)
    if state.lease is not None:
        if state.status != "in_progress" or state.requeued:
            raise InvalidArguments("it has a lease, but is not running")
        check_seconds(state.lease.terms.ttl, "ttl")
        _check_texts(holder=state.lease.terms.holder)
    return record


def _check_texts(**texts: str | None) -> None:
    for name, text in texts.items():
        check_text(text or "", name)


def _doc(value: Raw, shape: Any) -> str:
    json.decode(value, type=shape)
    return bytes(value).decode()


def _check_new(ledger: Ledger, table: str, column: Literal["id", "key"], values: list[str]) -> None:
    for value, count in Counter(values + tables.taken(ledger.db, table, column, values)).items():
        if count > 1:
            raise BadDump(f"two {table} have the {column} {value}")


def _link(ledger: Ledger) -> None:
    after, forward = 0, []
    while page := ledger.page(after=after, limit=PAGE):
        after = page[-1].state.seq
        found = ledger.find({blocker for record in page for blocker in record.spec.blocked_by})
        edges = []
        for record in page:
            spec, state = record.spec, record.state
            for blocker in set(spec.blocked_by) - found.keys():
                raise BadDump(f"task {spec.name} waits for {blocker}, which is not there")
            blockers = [found[blocker].state for blocker in spec.blocked_by]
            waiting = sum(blocker.status != "completed" for blocker in blockers)
            if waiting != state.waiting or not all(blocker.awaited for blocker in blockers):
                raise BadDump(f"the state of task {spec.name} does not agree with its blockers")
            edges += [(blocker.seq, state.seq) for blocker in blockers]
            if any(blocker.seq > state.seq for blocker in blockers):
                forward.append(state.seq)
        ledger.link(edges)
    # Every cycle has a task that waits for a later one.
    waits_for: dict[int, list[int]] = {}
    for blocker_seq, task in ledger.upstream(forward):
        waits_for.setdefault(task, []).append(blocker_seq)
    if cycle := find_cycle(waits_for):
        names = {record.state.seq: record.spec.name for record in ledger.records(cycle)}
        raise BadDump(f"tasks wait for each other: {spell_cycle([names[seq] for seq in cycle])}")
