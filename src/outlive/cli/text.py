"""Laying out text for a terminal. Whatever a user or an agent wrote goes through here first."""

import re
from collections.abc import Iterable, Sequence
from functools import cache

import click
import msgspec

from outlive.graph.views import TaskView
from outlive.model.state import Phase
from outlive.model.values import is_id

# Control characters, and those that reorder text, but not a tab or a newline.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

COLOURS: dict[Phase, str] = {
    "blocked": "bright_black",
    "ready": "cyan",
    "running": "blue",
    "requeued": "yellow",
    "orphaned": "magenta",
    "held": "red",
    "done": "green",
}


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def without_passwords(message: str) -> str:
    """For a message that quotes an argument, which may be a store's URL in the wrong place."""
    message = re.sub(r"(postgres(?:ql)?:/+[^:/@\s]*):\S*@", r"\1@", message)
    return re.sub(r"([?&](?:ssl)?password=)[^&\s]+", r"\1***", message)


def printable_json(data: bytes) -> bytes:
    """The same JSON. An encoder escapes only the controls below a space, and there are more."""
    if data.isascii():
        return data.replace(b"\x7f", b"\\u007f")
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", data.decode()).encode()


def one_line(text: str, width: int = 200) -> str:
    line = " ".join(printable(text[: width * 4]).split())
    return line if len(line) <= width else line[: width - 3] + "..."


def name_of(task: TaskView) -> str:
    return one_line(task.key or task.id[:8], 500)


def task_lines(tasks: Sequence[TaskView]) -> Iterable[str]:
    names = [name_of(task) for task in tasks]
    width = min(40, max(map(len, names), default=0))
    styled = cache(lambda word, phase: click.style(f"{word:8}", fg=COLOURS[phase]))
    for name, task in zip(names, tasks, strict=True):
        owner = owner_of(task) if task.status == "in_progress" else None
        word = styled(task.label or task.phase, task.phase)
        line = f"{name:{width}}  {word}  {one_line(task.subject)}"
        yield f"{line}  ({one_line(owner, 40)})" if owner else line


def owner_of(task: TaskView) -> str | None:
    """A name, or the id of an agent that is at work. A dead agent's id tells a person nothing."""
    return None if task.owner and is_id(task.owner) and task.phase != "running" else task.owner


def compact(value: object, width: int = 2000) -> str:
    """A JSON value on one line."""
    return one_line(msgspec.json.encode(value).decode(), width)
