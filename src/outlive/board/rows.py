"""A task, as much of it as the page needs of every task."""

from collections.abc import Mapping

from msgspec import Struct

from outlive.board.timeline import holder_name
from outlive.graph.views import Entry
from outlive.model import rules
from outlive.model.state import HoldKind, Phase, Record
from outlive.model.values import MAX_REASON, MAX_SUBJECT


class Traits(Struct, frozen=True, omit_defaults=True, gc=False):
    """What few tasks have."""

    needs_run: bool = False  # nothing but `outlive run` is likely to take it
    hold_kind: HoldKind | None = None
    release: str | None = None  # what ends its hold: retry, answer or approve
    question: str | None = None
    sweep: str | None = None  # the key of the sweep that it is, or that it is an item of
    item: bool = False
    function: str | None = None
    parent: int | None = None
    landing: bool = False
    rejected: bool = False
    redoable: bool = False
    uses: tuple[str, ...] = ()  # limits
    finished_chore: bool = False  # a `reject` or a `sync` that is over


class TaskRow(Struct, frozen=True, array_like=True, gc=False):
    """Other tasks are named by their `seq`."""

    seq: int
    id: str
    name: str
    subject: str
    plan: str | None
    blockers: tuple[int, ...]
    phase: Phase
    note: str  # why it is in that phase, or who runs it
    moment: float  # when its attempt started, or when its wait ends
    epoch: int
    event: int  # its latest event, so that a page knows when to ask for the detail again
    traits: Traits


def row_of(entry: Entry, event: int, seqs: Mapping[str, int]) -> TaskRow:
    spec, state = entry.record.spec, entry.record.state
    blockers = tuple([seqs[id_] for id_ in spec.blocked_by if id_ in seqs])
    note, moment = _standing(entry)
    traits = Traits(
        spec.runner in ("command", "gated", "chore")
        or (spec.runner == "anyone" and bool(spec.plan)),
        state.hold_kind,
        _release(entry.record) if entry.phase == "held" else None,
        state.question,
        spec.sweep,
        spec.item is not None,
        spec.function,
        seqs.get(spec.parent or ""),
        bool(state.lease and state.lease.landing),
        state.rejected,
        entry.phase == "done" and _redoable(entry.record),
        spec.uses,
        entry.phase == "done" and spec.runner == "chore",
    )
    named = state.seq, spec.id, spec.name, spec.subject[:MAX_SUBJECT], spec.plan
    return TaskRow(
        *named, blockers, entry.phase, note[:MAX_REASON], moment, state.epoch, event, traits
    )


def _redoable(record: Record) -> bool:
    spec = record.spec
    return not (record.state.redone_by or spec.chore or (spec.milestone and not spec.is_sweep))


def _release(record: Record) -> str:
    command = rules.released_by(record)
    return "approve" if command == "answer" and record.spec.approve else command


def _standing(entry: Entry) -> tuple[str, float]:
    state = entry.record.state
    match entry.phase:
        case "running" if state.lease:
            return holder_name(state.lease.terms.worker, state.owner), state.lease.started
        case "running":
            return state.owner or "", 0
        case "requeued" if state.last:
            return state.last.reason, state.not_before
        case "orphaned":
            return f"the process of {state.owner}, which claimed it, is gone", 0
        case "held":
            return state.hold or "", 0
        case "blocked" if state.wakes_at is not None:
            return "waits for its children", 0
        case "done" if state.rejected:
            return "rejected", 0
    return f"skipped by {state.owner}" if state.skipped else "", 0
