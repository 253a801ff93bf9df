"""A task as another tool wrote it."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal
from zlib import crc32

from outlive.model.errors import InvalidArguments
from outlive.model.values import quoted, storable

ItemStatus = Literal["open", "started", "finished", "cancelled", "deleted"]

# More blockers than this are shared through a gate, or edges would grow as the square of a file.
WIDE = 50
_LONGEST_SLUG = 32

_COMMON_STATUSES: dict[str, ItemStatus] = {
    "": "open",
    "open": "open",
    "pending": "open",
    "todo": "open",
    "in_progress": "started",
    "done": "finished",
    "closed": "finished",
    "complete": "finished",
    "completed": "finished",
    "cancelled": "cancelled",
    "canceled": "cancelled",
    "deleted": "deleted",
}

# A number keeps its spelling, so that the id 1.10 is not 1.1. But 1.0 is 1.
_decode = json.JSONDecoder(parse_int=str, parse_float=lambda n: re.sub(r"\.0+$", "", n)).decode


@dataclass(eq=False, slots=True)
class Item:
    id: str
    subject: str
    description: str = ""
    owner: str = ""
    priority: int = 0
    status: ItemStatus = "open"
    hold: str | None = None
    holds_children: str | None = None  # why its unfinished children should not start
    milestone: bool = False
    blockers: list[str] = field(default_factory=list)  # the ids that the file states
    follows: list[Item] = field(default_factory=list)  # the order that the file only implies
    parents: list[Item] = field(default_factory=list)

    @property
    def is_over(self) -> bool:
        return self.status not in ("open", "started")

    def set_status(self, status: object, own_words: Mapping[str, ItemStatus] | None = None) -> None:
        """A status that is not known to mean that the task may run holds it."""
        word = re.sub(r"[\s-]+", "_", words(status).lower())
        if known := (own_words or {}).get(word) or _COMMON_STATUSES.get(word):
            self.status = known
        elif word in ("deferred", "blocked"):
            self.park(f"its status is {quoted(word)}")
        else:
            self.hold = f"its status is {quoted(word)}"
        if known == "cancelled":
            self.holds_children = "it was cancelled"

    def park(self, reason: str) -> None:
        """Hold it, and what it contains."""
        self.hold = self.hold or reason
        self.holds_children = self.holds_children or reason


def gate(item_id: str, blockers: list[Item]) -> Item:
    """A milestone that stands for many blockers."""
    return Item(item_id, f"Wait for {len(blockers):,} tasks", milestone=True, follows=blockers)


def in_order(steps: list[list[Item]]) -> list[Item]:
    """Make each step follow the one before. Returns any gates that this took."""
    gates: list[Item] = []
    before: list[Item] = []
    for step in steps:
        if len(before) > WIDE:
            gates.append(gate(f"{step[0].id}+after", before))
            before = gates[-1:]
        for item in step:
            item.follows = before
        # A step that was ticked out of turn must not let later ones pass what is still open.
        passed = all(item.is_over for item in step)
        before = step + [item for item in before if passed and not item.is_over]
    return gates


def key_from(title: str) -> str:
    """An id for a task that has none. It follows from the words, so a task may move in its file."""
    slug = "-".join(re.findall(r"\w+", title.lower()))
    if 0 < len(slug) <= _LONGEST_SLUG:
        return slug
    checksum = crc32((slug or title).encode())
    return f"{slug[:_LONGEST_SLUG].rpartition('-')[0] or 'task'}-{checksum % 16**6:06x}"


def parse_json(where: str, text: str) -> Any:
    try:
        return _decode(text)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, " if "\n" in text else ""
        cause = f"{error.msg} ({place}column {error.colno})"
    except RecursionError:
        cause = "it is nested too deeply"
    raise InvalidArguments(f"{where} is not valid JSON: {cause}")


def words(value: object) -> str:
    """A field that should be text, as text that every store can hold."""
    if value is None:
        return ""
    if isinstance(value, list) and all(isinstance(line, str) for line in value):
        value = "\n".join(value)
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return storable(text, len(text))


def listed(value: object) -> list[Any]:
    """A field that should be a list, as a list."""
    return value if isinstance(value, list) else [value] if value else []


def describe(row: Mapping[str, Any], **headings: str) -> str:
    """The row's description, followed by these other fields under their headings."""
    parts = [words(row.get("description"))]
    parts += [
        f"## {heading}\n\n{text}"
        for name, heading in headings.items()
        if (text := words(row.get(name)))
    ]
    return "\n\n".join(part for part in parts if part)
