"""One task in full, and its attempts' logs."""

from typing import Any

from msgspec import json
from msgspec.structs import asdict

from outlive.attempt import logs
from outlive.graph import Graph, lookup

MOST_TEXT = 50_000  # characters of a description, checkpoint or result
MOST_LOG = 64 * 1024
MOST_ATTEMPTS = 100


def task_detail(graph: Graph, seq: int) -> dict[str, Any]:
    with graph.session.transaction("read") as tx:
        records = tx.ledger.records([seq])
        if not records:
            raise lookup.not_found(f"number {seq}")
        task, attempts = graph.show(records[0].spec.id), graph.attempts(records[0].spec.id)
    return (
        asdict(task)
        | {
            "blocked_by": None,  # the page has them already
            "description": _cut(task.description),
            "checkpoint": _shown(task.checkpoint),
            "result": _shown(task.result),
            "cost": sum(attempt.facts.get("cost") or 0 for attempt in attempts),
            "history": attempts[-MOST_ATTEMPTS:],
            "earlier": max(0, len(attempts) - MOST_ATTEMPTS),
        }
    )


def log_tail(graph: Graph, task_id: str, epoch: int) -> dict[str, Any]:
    attempt = next((each for each in graph.attempts(task_id) if each.epoch == epoch), None)
    text = logs.tail(graph, attempt, MOST_LOG) if attempt else ""
    return {"text": text, "cut": len(text.encode()) >= MOST_LOG}


def _shown(value: object) -> str | None:
    """As text, since JavaScript would round a large integer."""
    if value is None:
        return None
    if isinstance(value, str):
        return _cut(value)
    text = json.encode(value).decode()
    return _cut(text if len(text) > MOST_TEXT else json.format(text, indent=2))


def _cut(text: str) -> str:
    if len(text) <= MOST_TEXT:
        return text
    return f"{text[:MOST_TEXT]}\n[cut here; `outlive show --json` has all of it]"
