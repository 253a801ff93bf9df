"""Beads: `.beads/issues.jsonl`, one issue a line."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from outlive.model.errors import InvalidArguments
from outlive.plans.importers.items import Item, ItemStatus, describe, listed, parse_json, words
from outlive.plans.importers.normalize import normalize
from outlive.plans.plan import Plan

_STATUSES: dict[str, ItemStatus] = {"hooked": "started", "tombstone": "deleted"}
_NEVER = datetime.min.replace(tzinfo=UTC)


def fits(path: str, text: str) -> bool:
    try:
        row = parse_json(path, text.lstrip().partition("\n")[0])
    except InvalidArguments:
        row = None
    if isinstance(row, dict) and ("_type" in row or {"id", "title"} <= row.keys()):
        return True
    return path.endswith("issues.jsonl")


def read(plan: Plan, text: str) -> None:
    plan.tool = "beads"
    rows = _latest_rows(plan, text)
    items = {issue_id: _item(issue_id, row) for issue_id, row in rows.items()}
    for issue_id, row in rows.items():
        for edge in listed(row.get("dependencies")):
            edge = edge if isinstance(edge, dict) else {"depends_on_id": edge}
            item = items.get(words(edge.get("issue_id")), items[issue_id])
            other = words(edge.get("depends_on_id"))
            kind = words(edge.get("type")).lower().replace("_", "-")
            if kind in ("blocks", ""):
                item.blockers.append(other)
            elif kind in ("parent-child", "parent"):
                if other in items:
                    item.parents.append(items[other])
                else:
                    plan.notes.append(f"Dropped the parent {other} of {item.id}: it is gone.")
            elif kind in ("conditional-blocks", "waits-for"):
                item.park(f"its {kind} edge to {other[:80]} has no equivalent here")
    if _is_stale(Path(plan.source)):
        plan.notes.append(
            f"{plan.source} is older than the database beside it. "
            "For what Beads has now, use `bd export | outlive load -`."
        )
    normalize(plan, list(items.values()))


def _is_stale(file: Path) -> bool:
    """Beads writes the file only if it is told to. Its database is SQLite, or a Dolt folder."""
    places = ("*.db", "*.db-wal", "dolt/**/*", "embeddeddolt/**/*")
    if file.name != "issues.jsonl":
        return False
    with suppress(OSError):  # the database may be changing
        written = file.stat().st_mtime
        parts = (part for place in places for part in file.parent.glob(place))
        return any(part.is_file() and part.stat().st_mtime > written for part in parts)
    return False


def _latest_rows(plan: Plan, text: str) -> dict[str, dict[str, Any]]:
    rows: dict[str, dict[str, Any]] = {}
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        row = parse_json(f"{plan.source}: line {number}", line)
        issue_id = words(row.get("id")) if isinstance(row, dict) else ""
        if not issue_id:
            plan.notes.append(f"Dropped line {number}: it has no id, so it is not a task.")
            continue
        if other := rows.get(issue_id):  # a git merge kept both sides
            plan.notes.append(f"Dropped an older row of {issue_id}.")
            row = max(row, other, key=lambda each: _moment(each.get("updated_at")))
        rows[issue_id] = row
    return rows


def _item(issue_id: str, row: dict[str, Any]) -> Item:
    rank = re.fullmatch("[Pp]?([0-9])", words(row.get("priority")))
    item = Item(
        issue_id,
        words(row.get("title")),
        describe(row, design="Design", acceptance_criteria="Acceptance criteria", notes="Notes"),
        words(row.get("assignee")),
        2 - int(rank[1]) if rank else 0,
    )
    item.set_status(row.get("status"), _STATUSES)
    if row.get("is_template"):
        item.park("it is a template")
    elif row.get("defer_until") and _moment(row["defer_until"]) > datetime.now(UTC):
        item.park(f"it is deferred until {row['defer_until']}")
    elif row.get("pinned") or words(row.get("issue_type")).lower() == "gate":
        item.hold = "it is pinned or a gate, not work"
    return item


def _moment(value: object) -> datetime:
    try:
        moment = datetime.fromisoformat(words(value))
    except ValueError:
        return _NEVER
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
