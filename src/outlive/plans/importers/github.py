"""GitHub: the JSON that `gh issue list --json` prints."""

import re
from typing import Any

from outlive.model.errors import InvalidArguments
from outlive.plans.importers.items import Item, describe, listed, parse_json, words
from outlive.plans.importers.normalize import normalize
from outlive.plans.plan import Plan

Row = dict[str, Any]

_ASK = "gh issue list --state all --limit 1000 --json number,title,body,state,stateReason"
_DEFAULT_LIMIT = 30
_BLOCKED_BY = re.compile(
    r"(?<!not )\b(?:blocked by|depends on)((?>(?:#[0-9]+|[\s,&*:-]|and\b|\[.\])+))", re.I
)


def fits(path: str, text: str) -> bool:
    signs = r'"number"\s*:\s*[0-9]|"state"\s*:\s*"(?:OPEN|CLOSED)"'
    return bool(re.match(r"\s*\[\s*\{", text) and re.search(signs, text))


def read(plan: Plan, text: str) -> None:
    plan.tool = "github"
    rows = parse_json(plan.source, text)
    for place, row in enumerate(rows, 1):
        if not (isinstance(row, dict) and row.get("number") and "title" in row):
            raise InvalidArguments(
                f"{plan.source}: issue {place} lacks its number or title; make it with `{_ASK}`"
            )
    rows.sort(key=lambda row: words(row["number"]).zfill(20))  # gh lists the newest first
    items = [_item(row) for row in rows]
    named = {item.id: item for item in items}
    for row, item in zip(rows, items, strict=True):
        for other in _linked(row, "blockedBy"):
            if (name := _name(other, row)) in named or words(other.get("state")) != "CLOSED":
                item.blockers.append(name)
        for other in _linked(row, "blocking"):
            if waiter := named.get(_name(other, row)):
                waiter.blockers.append(item.id)
        item.parents += filter(None, (named.get(_name(o, row)) for o in _linked(row, "parent")))
        for child in filter(None, (named.get(_name(o, row)) for o in _linked(row, "subIssues"))):
            child.parents.append(item)
    if len(rows) == _DEFAULT_LIMIT:
        plan.notes.append(
            "gh lists only 30 issues unless it is given --limit, so there may be more."
        )
    if not any("body" in row for row in rows):
        plan.notes.append("The issues have only titles. Add `body` to the fields of --json.")
    normalize(plan, items)


def _item(row: Row) -> Item:
    parts = {
        "description": row.get("body"),
        "labels": ", ".join(words(label.get("name")) for label in _linked(row, "labels")),
        "comments": "\n\n---\n\n".join(words(c.get("body")) for c in _linked(row, "comments")),
        "url": row.get("url"),
    }
    description = describe(parts, labels="Labels", comments="Comments", url="Address")
    item = Item(words(row["number"]), words(row["title"]), description.replace("\r\n", "\n"))
    unwanted = words(row.get("stateReason")).upper() in ("NOT_PLANNED", "DUPLICATE")
    state = row.get("state") or ("closed" if row.get("closed") or row.get("closedAt") else "open")
    item.set_status(state, {"closed": "cancelled"} if unwanted else {"merged": "finished"})
    for clause in _BLOCKED_BY.findall(words(row.get("body"))):
        item.blockers += re.findall("#([0-9]+)", clause)
    return item


def _linked(row: Row, name: str) -> list[Row]:
    value = row.get(name)
    value = value.get("nodes", value) if isinstance(value, dict) else value
    return [each for each in listed(value) if isinstance(each, dict)]


def _name(other: Row, row: Row) -> str:
    """An issue's number, or its address if that shows it to be in another repository."""
    here, there = (words(each.get("url")).rpartition("/")[0] for each in (row, other))
    return words(other.get("url" if here and there and here != there else "number"))
