"""Ralph: `prd.json`, stories that a loop does one at a time until each `passes`."""

import os
import re
from collections.abc import Iterator
from typing import Any

from outlive.plans.importers.items import (
    Item,
    ItemStatus,
    in_order,
    key_from,
    listed,
    parse_json,
    words,
)
from outlive.plans.importers.normalize import normalize
from outlive.plans.plan import Plan

Row = dict[str, Any]

# Each copy of the loop has its own spelling.
_LISTS = ("userStories", "user_stories", "stories", "features", "tasks", "items", "phases", "epics")
_TICKS = ("passes", "passed", "complete", "completed", "done")
_BLOCKERS = ("dependsOn", "depends_on", "dependencies", "blockedBy", "blocked_by")
_STATUSES: dict[str, ItemStatus] = {"not_started": "open", "passed": "finished"}


def fits(path: str, text: str) -> bool:
    if re.fullmatch(r"prd.*\.json", os.path.basename(path), re.I):
        return True
    signs = r'"userStories"\s*:|"passes"\s*:\s*(?:true|false)'
    return bool(re.match(r"\s*[\[{]", text) and re.search(signs, text))


def read(plan: Plan, text: str) -> None:
    plan.tool = "ralph"
    context: list[str] = []
    rows = list(_stories(parse_json(plan.source, text), context))
    plan.context = "\n\n".join(context)
    items = [_item(row) for row in sorted(rows, key=_take_priority)]
    normalize(plan, items + in_order([[item] for item in items]))


def _stories(top: object, context: list[str]) -> Iterator[Row]:
    """The stories, at any depth. What is said of the groups that hold them goes to `context`."""
    todo = [top if isinstance(top, dict) else {"stories": listed(top)}]
    while todo:
        row = todo.pop()
        lists = [name for name in _LISTS if _is_rows(row.get(name))]
        if row is not top and (not lists or "passes" in row):
            yield row
            continue
        below = [each for name in lists for each in row.pop(name)]
        todo += [each if isinstance(each, dict) else {"title": each} for each in reversed(below)]
        context += _sections(row)


def _take_priority(row: Row) -> float:
    """A story whose priority is not a number goes last, and keeps it in its description."""
    number = re.fullmatch(r"[Pp]?(-?[0-9]{1,9}(?:\.[0-9]+)?)", words(row.get("priority")))
    if not number:
        return float("inf")
    del row["priority"]
    return float(number[1])


def _is_rows(value: object) -> bool:
    return isinstance(value, list) and any(isinstance(each, dict) for each in value)


def _item(row: Row) -> Item:
    """Take what has a meaning here out of the row. All the rest describes the story."""
    title = words(row.pop("title", None) or row.pop("name", None) or row.pop("description", None))
    item = Item(words(row.pop("id", None)) or key_from(title), title)
    item.blockers = [words(other) for name in _BLOCKERS for other in listed(row.pop(name, None))]
    ticks = [words(row.pop(name)).lower() for name in _TICKS if name in row]
    item.set_status(row.pop("status", None), _STATUSES)
    if "true" in ticks:
        item.status = "finished"
    elif ticks and item.status == "finished":
        item.status, item.hold = "open", "its status says that it is done, but it does not pass"
    item.description = "\n\n".join([words(row.pop("description", None)), *_sections(row)])
    return item


def _sections(row: Row) -> Iterator[str]:
    for name, value in row.items():
        text = (
            "\n".join(f"- {words(v)}" for v in value) if isinstance(value, list) else words(value)
        )
        if text:
            heading = re.sub("(?<=[a-z])(?=[A-Z])|_", " ", words(name)).capitalize()
            yield f"## {heading}\n\n{text}"
