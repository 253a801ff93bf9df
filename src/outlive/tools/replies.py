"""Keeping a reply within a model's means, on any graph.

Sizes are bytes of JSON, which are never fewer than its characters.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import json
from msgspec.structs import asdict

from outlive.graph.views import BlockerResult, Detail, TaskView

MAX_REPLY = 50_000
PAGE = 30_000  # a list of tasks
WHOLE = 20_000  # a checkpoint up to this size always comes back uncut

_SLACK = 500  # for notes and counts
_BLOCKERS_ROOM = 10_000

Json = dict[str, Any]


def size(value: object) -> int:
    return len(json.encode(value))


def cut(value: Any, room: int) -> Any:
    """The value if it fits, else the start of its text with a mark."""
    if size(value) <= room:
        return value
    text = value if isinstance(value, str) else json.encode(value).decode()
    keep = min(len(text), room)
    while True:
        short = f"{text[:keep]}[cut: {len(text) - keep:,} more characters]"
        if not keep or (taken := size(short)) <= room:
            return short
        keep = keep * room // taken


def page(items: Iterable[Json], room: int = PAGE) -> list[Json]:
    """As many as fit, and always the first."""
    found: list[Json] = []
    for item in items:
        room -= size(item) + 1
        if found and room < 0:
            break
        found.append(item)
    return found


def listed(task: TaskView) -> Json:
    """A task as one of many."""
    return _task(task, 20) | {"description": cut(task.description, 500)}


def single(task: TaskView) -> Json:
    reply = _task(task, 100)
    _share([(reply, "description")], reply)
    return reply


def detailed(task: Detail, blockers: Sequence[BlockerResult]) -> Json:
    """A task with all that a successor needs. `blockers` may be only the first ones."""
    reply = _task(task, 100)
    reply |= {"checkpoint": cut(task.checkpoint, WHOLE), "result": task.result}
    if task.reason is not None:
        reply["reason"] = cut(task.reason, 1_000)
    reply["blockers"] = shown = page(map(_blocker, blockers), _BLOCKERS_ROOM)
    if omitted := len(task.blocked_by) - len(shown):
        reply["blockers_omitted"] = omitted
    for each, blocker in zip(shown, blockers, strict=False):
        each["result"] = blocker.result
    _share([(reply, "description"), (reply, "result"), *((b, "result") for b in shown)], reply)
    return reply


def _task(task: TaskView, most_blockers: int) -> Json:
    reply = {name: getattr(task, name) for name in TaskView.__struct_fields__}
    if task.label is None:
        del reply["label"]
    if (omitted := len(task.blocked_by) - most_blockers) > 0:
        reply |= {"blocked_by": task.blocked_by[:most_blockers], "blocked_by_omitted": omitted}
    return reply


def _blocker(blocker: BlockerResult) -> Json:
    # Room is kept for the mark that may have to stand for its result.
    return asdict(blocker) | {"subject": cut(blocker.subject, 200), "result": " " * 40}


def _share(slots: list[tuple[Json, str]], reply: Json) -> None:
    """Cut the values in these slots until the reply fits. The small ones stay whole."""
    if (excess := size(reply) + _SLACK - MAX_REPLY) <= 0:
        return
    slots.sort(key=lambda slot: size(slot[0][slot[1]]))
    room = sum(size(holder[name]) for holder, name in slots) - excess
    for done, (holder, name) in enumerate(slots):
        holder[name] = cut(holder[name], room // (len(slots) - done))
        room -= size(holder[name])
