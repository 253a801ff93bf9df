"""Finding a task."""

import re
from collections.abc import Iterable
from itertools import count

from msgspec.structs import replace

from outlive.model.errors import InvalidArguments, TaskNotFound
from outlive.model.state import Record
from outlive.model.task import id_for
from outlive.model.values import check_name, is_id, quoted, suggest
from outlive.store.contract import Row
from outlive.store.session import Tx

_MOST_NAMED = 5


def check_task(value: object) -> str:
    return check_name(value, "the task")


def not_found(reference: str, hint: str = "") -> TaskNotFound:
    return TaskNotFound(f"there is no task {quoted(reference)}{hint}; list the tasks to find it")


def require(tx: Tx, task: str) -> Record:
    """The task with this id or key. A key may leave out its plan's name."""
    if record := _named(tx, task):
        return record
    matches = [] if is_id(task) else tx.ledger.keys_ending(f"/{task}", _MOST_NAMED)
    return require(tx, _only(tx, task, matches))


def resolve(tx: Tx, reference: str) -> str:
    """The id meant by anything that `require` takes, or by the start of an id."""
    if record := _named(tx, reference):
        return record.spec.id
    matches = []
    if could_be_id := re.fullmatch("[0-9a-f-]+", reference):
        matches = tx.ledger.ids_starting(reference, _MOST_NAMED)
    if not (could_be_id and matches and len(reference) >= 8):  # spare the scan of every key
        matches = tx.ledger.keys_ending(f"/{reference}", _MOST_NAMED) or matches
    return _only(tx, reference, matches)


def newest(tx: Tx, keys: Iterable[str]) -> dict[str, Record]:
    """The task that each key means, where there is one: its newest generation.

    A task that was rebuilt from its file has no key on record. It is found by its id, and comes
    back with the generation that the id shows.
    """
    keys = list(keys)
    found = {r.spec.key: r for r in tx.ledger.with_keys(keys) if r.spec.key is not None}
    sought = [key for key in keys if key not in found]
    for generation in count(1):
        if not sought:
            break
        ids = {id_for(key, generation): key for key in sought}
        records = tx.ledger.find(ids)
        for task_id, record in records.items():
            found[ids[task_id]] = Record(replace(record.spec, generation=generation), record.state)
        sought = [ids[task_id] for task_id in records]
    return found


def _named(tx: Tx, task: str) -> Record | None:
    by_id = tx.ledger.find([task]).get(task) if is_id(task) else None
    return by_id or newest(tx, [task]).get(task)


def _only(tx: Tx, reference: str, matches: list[Row]) -> str:
    if len(matches) > 1:
        names = ", ".join(key or task_id for task_id, key in matches)
        raise InvalidArguments(f"{quoted(reference)} fits several tasks ({names}); say which")
    if not matches:
        keys = [] if is_id(reference) else tx.ledger.keys(2000)
        raise not_found(reference, suggest(reference, keys + [k.split("/")[-1] for k in keys]))
    return str(matches[0][0])
