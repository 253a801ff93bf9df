"""One task in full, why a task is held, and which plans' files have changed."""

import shlex
from collections.abc import Iterable
from typing import Any

from msgspec import Struct, json
from msgspec.structs import asdict

from outlive.attempt import logs
from outlive.board.terminal import plain_lines
from outlive.board.timeline import outcome_words
from outlive.graph import Graph, steps
from outlive.graph.lookup import require
from outlive.model.events import STARTS, AttemptRecord, Event, attempts_in
from outlive.plans import has_changed
from outlive.store.records.plans import SOURCES

MOST_TEXT = 50_000  # characters of a description, checkpoint or result
_LAST_BYTES = 8000
_LAST_LINES = 8
_MOST_LINE = 500
_MOST_STEPS = 1000
_ATTEMPT_FACTS = (
    "worker",
    "host",
    "profile",
    "reason",
    "not_before",
    "cost",
    "tokens",
    "commit",
    "worktree",
)


class Cause(Struct, frozen=True):
    """What lies behind a task's hold, or its skip."""

    by: str | None = None  # the person who did it
    said: str | None = None  # and the reason that they gave
    output: list[str] = []  # or else the last lines of the attempt that failed
    landable: bool = False  # Land accepts its worktree as it stands


def causes(graph: Graph, seqs: Iterable[int]) -> dict[int, Cause]:
    with graph.session.transaction("read") as tx:
        return {
            record.state.seq: _cause(graph, tx.ledger.history(record.state, checkpoints=False))
            for record in tx.ledger.records(seqs)
        }


def task_detail(graph: Graph, task_id: str) -> dict[str, Any]:
    with graph.session.transaction("read") as tx:
        task = graph.show(task_id)
        history = graph.history(task_id, checkpoints=False)
        cause = _cause(graph, history)
        done = steps.of(tx, require(tx, task.id).state) if task.function else []
    return (
        asdict(task)
        | {
            "blocked_by": None,  # the page has them already
            "description": _cut(task.description),
            "checkpoint": shown(task.checkpoint),
            "result": shown(task.result),
            "arguments": shown(task.arguments),
            "children": None,
            "steps": [_step(step) for step in done[-_MOST_STEPS:]],
            "step_count": len(done),
            "cause": cause,
            "history": [_brief(attempt) for attempt in attempts_in(history)],
        }
    )


def changed_files(graph: Graph) -> list[dict[str, str]]:
    return [
        {
            "plan": plan,
            "path": path,
            "to_type": shlex.quote(f"./{path}" if path[0] == "-" else path),
        }
        for plan, source in graph.session.run("read", SOURCES.all).items()
        if (path := source.path) and has_changed(graph, source)
    ]


def shown(value: object) -> str | None:
    """As text, since JavaScript would round a large integer."""
    if value is None:
        return None
    if isinstance(value, str):
        text = _cut(value)
        return "\n".join(plain_lines(text)) if "\x1b" in text or "\r" in text else text
    text = json.encode(value).decode()
    return _cut(text if len(text) > MOST_TEXT else json.format(text, indent=2))


def _cause(graph: Graph, history: list[Event]) -> Cause:
    for event in reversed(history):
        if event.kind == "skipped" or event.data.get("hold_kind") == "person":
            return Cause(event.actor, event.data.get("hold") or event.data.get("reason"))
        if event.kind in ("failed", "gave_up", "crashed", "timeout"):
            lines = plain_lines(logs.tail(graph, attempts_in(history)[-1], _LAST_BYTES))
            return Cause(output=[line[-_MOST_LINE:] for line in lines[-_LAST_LINES:]])
        if event.kind == "parked":
            return Cause(landable=event.data.get("hold_cause") == "unaccepted")
        if event.kind == "rejected":
            return Cause(event.actor, event.data.get("reason"))
        if event.kind in ("held", "retried", *STARTS):
            break
    return Cause()


def _brief(attempt: AttemptRecord) -> dict[str, Any]:
    """An attempt without its log and checkpoint, so that a task with thousands still opens."""
    facts = attempt.facts
    return (
        asdict(attempt)
        | {name: facts.get(name) for name in _ATTEMPT_FACTS}
        | {"facts": None, "words": outcome_words(attempt), "resumed": "checkpoint" in facts}
        | {"logged": "worker" in facts or "log" in facts}
    )


def _step(step: steps.Step) -> dict[str, Any]:
    value = bytes(memoryview(step.value)[: _MOST_LINE + 1])
    text = value[:_MOST_LINE].decode(errors="ignore") + "…" * (len(value) > _MOST_LINE)
    return {"name": step.name, "time": step.time, "value": text}


def _cut(text: str) -> str:
    if len(text) <= MOST_TEXT:
        return text
    return f"{text[:MOST_TEXT]}\n[cut here; `outlive show --json` has all of it]"
