"""`for_each`: one task for each item, and a milestone under the task's key that waits for them."""

import glob
import json
import os
import re
from hashlib import sha256
from typing import Any

from msgspec.structs import asdict

from outlive.model.errors import InvalidArguments
from outlive.model.values import MAX_ITEMS, MAX_SUBJECT, check_text, quoted
from outlive.plans.documents import read_text
from outlive.plans.plan import PlannedTask, SweptTask

_FORMS = 'a list, a glob such as "data/*.csv", or { lines = "items.txt" }'
_LARGEST_ITEM = 100_000  # Linux refuses an environment variable of 128 KiB
_PLAIN = re.compile(r"[\w./+=,:-](?:[\w./+=,: -]{0,118}[\w./+=,:-])?")
_PASTED = re.compile(r"(?<!\$)\{item\}")


def expand(template: PlannedTask, for_each: object, folder: str) -> list[SweptTask]:
    """Paths are relative to `folder`, where the commands run."""
    _check(template)
    items, key = _items(for_each, folder), template.key.strip()
    subject = f"{key}: {{item}}" if template.subject is None else template.subject
    shared: dict[str, Any] = asdict(template) | {"sweep": key, "template": template}
    tasks = []
    for item in items:
        own: dict[str, Any] = {
            "key": f"{key}/{_key_of(item)}",
            "subject": _one_line(subject.replace("{item}", item)),
            "description": template.description.replace("{item}", item),
        }
        tasks.append(SweptTask(**shared | own, item=item))
    # Through this text, whatever waits for the sweep learns that the set has changed.
    checksum = sha256("\0".join(sorted(items)).encode()).hexdigest()[:12]
    about = (
        f"It waits for {len(items):,} item{'s' * (len(items) > 1)}. Their checksum is {checksum}."
    )
    waits_for = tuple(task.key for task in tasks)
    return [*tasks, SweptTask(key, key, about, waits_for, milestone=True, sweep=key)]


def _check(template: PlannedTask) -> None:
    if template.milestone:
        raise InvalidArguments("a milestone has nothing to do for each item; drop one of the two")
    for name, script in (("command", template.command), ("verify", template.verify)):
        if script and _PASTED.search(script) and "OUTLIVE_ITEM" not in script:
            raise InvalidArguments(
                f'{{item}} is never pasted into a {name}; write "$OUTLIVE_ITEM" there'
            )


def _items(for_each: object, folder: str) -> list[str]:
    if isinstance(for_each, list):
        place, empty = "entry", "the list is empty"
        numbered = list(enumerate(map(_as_text, for_each), 1))
    elif isinstance(for_each, str):
        place, empty = "match", f"no file matches {quoted(for_each)} in {folder}"
        pattern = os.path.expanduser(check_text(for_each, "the glob"))
        numbered = list(
            enumerate(sorted(set(glob.iglob(pattern, root_dir=folder, recursive=True))))
        )
    elif isinstance(for_each, dict) and for_each.keys() == {"lines"}:
        file = os.path.expanduser(check_text(for_each["lines"], "lines"))
        place, empty = "line", f"{file} has no lines"
        lines = read_text(os.path.join(folder, file)).split("\n")
        numbered = [(number, line) for number, line in enumerate(lines, 1) if line.strip()]
    else:
        raise InvalidArguments(f"it must be {_FORMS}, not {quoted(for_each)}")
    if not numbered:
        raise InvalidArguments(empty)
    if len(numbered) > MAX_ITEMS:
        raise InvalidArguments(f"it has more than {MAX_ITEMS:,} items; split it")
    first: dict[str, int] = {}
    for number, item in numbered:
        if first.setdefault(item, number) != number:
            raise InvalidArguments(
                f"{place} {number} repeats {place} {first[item]}: {quoted(item)}"
            )
        if fault := _fault(item):
            raise InvalidArguments(f"the item {quoted(item)} {fault}")
    return list(first)


def _fault(item: str) -> str | None:
    if item.isascii() and len(item) <= _LARGEST_ITEM and item.isprintable():
        return None if item else "is empty"
    try:
        size = len(item.encode())
    except UnicodeEncodeError:
        return "has a name that is not UTF-8; rename it"
    if size > _LARGEST_ITEM:
        return f"is larger than {_LARGEST_ITEM:,} bytes; put it in a file, and list the files"
    return "holds a NUL character" if "\0" in item else None


def _as_text(value: object) -> str:
    """A number or a table is given as JSON, and a date as it was written."""
    if isinstance(value, int | float | list | dict):
        return json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)
    return str(value)


def _key_of(item: str) -> str:
    """The item itself, if it is short and easy to type."""
    if _PLAIN.fullmatch(item):
        return item
    start = "-".join(re.findall(r"\w+", item[:200]))[:40]
    return f"{start}+{sha256(item.encode()).hexdigest()[:16]}"


def _one_line(subject: str) -> str:
    if not subject.isprintable():
        subject = " ".join(subject.split())
    return subject if len(subject) <= MAX_SUBJECT else f"{subject[:197]}..."
