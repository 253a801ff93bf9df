"""One task file: its exact bytes, and reading it strictly."""

import errno
import os
import stat
lazy import json  # msgspec would accept a repeated key

import msgspec

from outlive.model.errors import OutliveError
from outlive.model.task import Task
from outlive.model.values import MAX_JSON_BYTES, quoted

_encode = msgspec.json.Encoder(order="sorted").encode


class BadFile(Exception):
    """The cause, without the file's name."""


def is_task_file(name: str) -> bool:
    return name.endswith(".json") and not name.startswith(".")


def encode(task: Task) -> bytes:
    return _encode(task) + b"\n"


def read(path: str) -> bytes | None:
    """The bytes, or None if there is no such file."""
    try:
        fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except FileNotFoundError:
        return None
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise BadFile("it is a symbolic link") from None
        raise
    try:
        found = os.fstat(fd)
        if not stat.S_ISREG(found.st_mode):
            raise BadFile("it is not a regular file")
        if found.st_size > MAX_JSON_BYTES:
            raise BadFile("it is larger than any valid task")
        return os.read(fd, found.st_size + 1)
    finally:
        os.close(fd)


def parse(name: str, data: bytes) -> Task:
    try:
        fields = json.loads(data.decode("utf-8-sig"), object_pairs_hook=_without_repeats)
    except UnicodeDecodeError:
        raise BadFile("it is not UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise BadFile(f"it is not valid JSON ({error})") from None
    if not isinstance(fields, dict):
        raise BadFile("it is not a JSON object")
    for key in fields.keys() ^ set(Task.__struct_fields__):
        raise BadFile(f"the key {quoted(key)} is {'unknown' if key in fields else 'missing'}")
    try:
        task = Task(**fields)
    except OutliveError as error:
        if error.code == "task_graph_error":
            raise
        raise BadFile(str(error)) from None
    if name != f"{task.id}.json":
        raise BadFile(f"its id is {task.id}, which is not its name")
    return task


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    fields: dict[str, object] = {}
    for key, value in pairs:
        if key in fields:
            raise BadFile(f"the key {quoted(key)} is repeated")
        fields[key] = value
    return fields
