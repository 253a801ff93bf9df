"""The part of moving to format 2 that is no plain SQL: giving each hold its kind."""

from collections.abc import Callable

from msgspec import json
from msgspec.structs import replace

from outlive.model.state import HoldKind, State
from outlive.store.contract import Row


def holds_with_kinds(rows: Callable[[str], list[Row]]) -> list[tuple[str, int]]:
    """The new (doc, seq) of each held task that has no kind. `rows` runs a query."""
    held = [
        json.decode(d, type=State) for (d,) in rows("SELECT doc FROM states WHERE stage = 'held'")
    ]
    held = [state for state in held if state.hold_kind is None]
    if not held:
        return []
    imported = {
        task_id: said[1]
        for (doc,) in rows("SELECT doc FROM documents WHERE kind = 'import'")
        for task_id, said in json.decode(doc).items()
    }
    kinded = (replace(state, hold_kind=_kind(state, imported.get(state.id))) for state in held)
    return [(json.encode(state).decode(), state.seq) for state in kinded]


def _kind(state: State, imported: str | None) -> HoldKind:
    """By the words that format 1 wrote. Any others are a person's, which nothing else releases."""
    reason, last = state.hold or "", state.last
    if reason in (imported, "it is no longer in its plan's file"):
        return "source"
    if reason.endswith((", and its resume is manual", "and nothing says how far it got")):
        return "manual"
    if last is None or last.kind == "revoked":
        return "person"
    ending = last.reason or last.kind
    spent = (f"{ending}, and its restart budget (", "put off for 24 hours: ")
    return "failed" if reason == ending or reason.startswith(spent) else "person"
