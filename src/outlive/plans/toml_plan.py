"""Outlive's own plan file."""

import re
from typing import Any

from msgspec import Struct, field

from outlive.model.errors import InvalidArguments
from outlive.model.values import quoted
from outlive.plans.documents import convert, parse_toml
from outlive.plans.plan import Plan, PlannedTask


class _File(Struct, forbid_unknown_fields=True):
    name: str | None = None
    task: list[dict[str, Any]] = field(default_factory=list)


def fits(path: str, text: str) -> bool:
    if path.lower().endswith((".toml", ".md", ".markdown")):
        return path.lower().endswith(".toml")
    return bool(re.search(r"^[ \t]*\[\[task\]\]", text, re.M))


def read(plan: Plan, text: str) -> None:
    path = plan.source
    file = convert(parse_toml(path, text), _File, path)
    if not file.task:
        raise InvalidArguments(f"{path} has no tasks; each is a [[task]] table with a key")
    plan.tasks = [
        convert(table, PlannedTask, f"{path}: task {quoted(table.get('key', number))}")
        for number, table in enumerate(file.task, 1)
    ]
    if file.name is not None:
        plan.name = file.name
