"""Task Master: `.taskmaster/tasks/tasks.json`, with or without tags."""

import re
from typing import Any

from outlive.plans.importers.items import Item, ItemStatus, describe, listed, parse_json, words
from outlive.plans.importers.normalize import normalize
from outlive.plans.plan import Plan

_STATUSES: dict[str, ItemStatus] = {"review": "started"}
_PRIORITIES = {"low": -1, "medium": 0, "high": 1, "critical": 2}


def fits(path: str, text: str) -> bool:
    return bool(re.match(r"\s*\{", text) and re.search(r'"tasks"\s*:\s*\[', text))


def read(plan: Plan, text: str) -> None:
    plan.tool = "task-master"
    file = parse_json(plan.source, text)
    items = []
    for tag, group in [("master", file), *file.items()]:
        if isinstance(group, dict) and isinstance(group.get("tasks"), list):
            # Task Master moves an untagged list under `master`, and keys must outlast that.
            items += _tag(plan, "" if tag == "master" else f"{tag}/", group["tasks"])
    normalize(plan, items)


def _tag(plan: Plan, prefix: str, tasks: list[Any]) -> list[Item]:
    items: list[Item] = []
    todo: list[tuple[dict[str, Any], Item | None, set[str]]] = []

    def push(rows: list[Any], parent: Item | None) -> None:
        level = []
        for number, row in enumerate(rows, 1):
            row = row if isinstance(row, dict) else {"title": row}
            own = words(row.get("id"))
            if not own:
                own = f"no-id-{number}"
                plan.notes.append(f"Named a task of {parent.id if parent else 'the file'} {own}.")
            if parent and not (prefix + own).startswith(f"{parent.id}."):
                level.append(row | {"id": f"{parent.id}.{own}"})
            else:
                level.append(row | {"id": prefix + own})
        siblings = {row["id"] for row in level}
        todo.extend((row, parent, siblings) for row in reversed(level))

    push(tasks, None)
    while todo:
        row, parent, siblings = todo.pop()
        item = _item(row, parent)
        for name in filter(None, map(words, listed(row.get("dependencies")))):
            sibling = f"{parent.id}.{name}" if parent and "." not in name else ""
            item.blockers.append(sibling if sibling in siblings else prefix + name)
        items.append(item)
        push(listed(row.get("subtasks")), item)
    return items


def _item(row: dict[str, Any], parent: Item | None) -> Item:
    item = Item(
        row["id"],
        words(row.get("title")),
        describe(
            row,
            details="Details",
            acceptanceCriteria="Acceptance criteria",
            testStrategy="Test strategy",
        ),
        words(row.get("assignee")),
        _PRIORITIES.get(words(row.get("priority")).lower(), parent.priority if parent else 0),
        parents=[parent] if parent else [],
    )
    item.set_status(row.get("status"), _STATUSES)
    if item.status == "finished":  # Task Master offers none of a done task's subtasks
        item.holds_children = "that is already done"
    return item
