"""Claude Code: a folder of `<n>.json`, one task a file."""

import os
import re

from outlive.model.errors import InvalidArguments
from outlive.plans.documents import read_text
from outlive.plans.importers.items import Item, describe, listed, parse_json, words
from outlive.plans.importers.normalize import normalize
from outlive.plans.plan import Plan


def fits(path: str, text: str) -> bool:
    return os.path.isdir(path) and bool(_task_files(path))


def read(plan: Plan, text: str) -> None:
    plan.tool, plan.gone_is_finished = "claude-code", True
    items, blocks = [], []
    for name in _task_files(plan.source):
        path = os.path.join(plan.source, name)
        row = parse_json(path, read_text(path))
        if not isinstance(row, dict) or "subject" not in row:
            raise InvalidArguments(f"{path} is not a Claude Code task: it has no subject")
        item = Item(
            words(row.get("id")) or name.removesuffix(".json"),
            words(row["subject"]),
            describe(row),
            words(row.get("owner")),
            blockers=[words(other) for other in listed(row.get("blockedBy"))],
        )
        item.set_status(row.get("status"))
        items.append(item)
        blocks += [(item.id, words(other)) for other in listed(row.get("blocks"))]
    named = {item.id: item for item in items}
    for blocker, task in blocks:
        if task in named:
            named[task].blockers.append(blocker)
    normalize(plan, items)


def _task_files(folder: str) -> list[str]:
    try:
        names = [name for name in os.listdir(folder) if re.fullmatch(r"[0-9]+\.json", name)]
    except OSError as error:
        raise InvalidArguments(f"{folder}: {error.strerror}") from None
    return sorted(names, key=lambda name: (len(name), name))
