"""Outlive's own plan file."""

import re
from typing import Any

from msgspec import Struct, field
from msgspec.structs import astuple

from outlive.model.errors import InvalidArguments
from outlive.model.limits import parse_limits
from outlive.model.values import check_text, quoted
from outlive.plans.documents import convert, parse_toml
from outlive.plans.plan import Plan, PlannedTask
lazy from outlive.plans.for_each import expand


class _File(Struct, forbid_unknown_fields=True):
    name: str | None = None
    context: str = ""
    limits: dict[str, Any] = field(default_factory=dict)
    task: list[dict[str, Any]] = field(default_factory=list)


class _Table(PlannedTask, gc=False):
    for_each: Any = None


def fits(path: str, text: str) -> bool:
    if path.lower().endswith((".toml", ".md", ".markdown")):
        return path.lower().endswith(".toml")
    return bool(re.search(r"^[ \t]*\[\[task\]\]", text, re.M))


def read(plan: Plan, text: str) -> None:
    path = plan.source
    file = convert(parse_toml(path, text), _File, path)
    if not file.task:
        raise InvalidArguments(f"{path} has no tasks; each is a [[task]] table with a key")
    plan.name = plan.name if file.name is None else file.name
    plan.context = check_text(file.context, f"{path}: context")
    try:
        plan.limits = parse_limits(file.limits)
    except InvalidArguments as error:
        raise InvalidArguments(f"{path}: {error}") from None
    for number, fields in enumerate(file.task, 1):
        where = f"{path}: task {quoted(fields.get('key', number))}"
        table = convert(fields, _Table, where)
        task = PlannedTask(*astuple(table)[:-1])
        try:
            plan.tasks += (
                [task] if table.for_each is None else expand(task, table.for_each, plan.folder)
            )
        except InvalidArguments as error:
            early = task.blocked_by and not isinstance(table.for_each, list)
            hint = " (items are listed at load, before its blockers run)" if early else ""
            raise InvalidArguments(f"{where}: for_each: {error}{hint}") from None
