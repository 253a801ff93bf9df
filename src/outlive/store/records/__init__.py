"""Every named record that the ledger keeps beside tasks, events and agents, with its type.

A module here declares the records of one area. Their names and shapes are part of the format.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from importlib import import_module
from typing import Any

lazy from outlive.store.session import Tx

_AREAS = ("graph", "plans", "run", "coding", "landing", "evolution")


class Kind[T]:
    """Records of one type. With `of_task`, each is named by a task's id, and goes with it.

    With `progress` as well, it says how far the task has got, and `retry --fresh` drops it.
    With `of_plan`, each is named by a plan, and goes when that is pruned.
    """

    def __init__(
        self,
        name: str,
        shape: type[T],
        *,
        of_task: bool = False,
        progress: bool = False,
        of_plan: bool = False,
    ) -> None:
        self.name, self.shape, self.of_task, self.progress = name, shape, of_task, progress
        self.of_plan = of_plan

    def get(self, tx: Tx, name: str) -> T | None:
        return tx.ledger.document(self.name, name, self.shape)

    def all(self, tx: Tx) -> dict[str, T]:
        return tx.ledger.documents(self.name, self.shape)

    def all_later(self, tx: Tx) -> Callable[[], dict[str, T]]:
        return tx.ledger.documents_later(self.name, self.shape)

    def some(self, tx: Tx, names: Iterable[str]) -> dict[str, T]:
        return tx.ledger.documents(self.name, self.shape, list(names))

    def put(self, tx: Tx, name: str, value: T) -> None:
        tx.ledger.put_document(self.name, name, value)

    def put_many(self, tx: Tx, values: Mapping[str, T]) -> None:
        """In one statement. Read before putting any of these names again."""
        tx.ledger.put_documents(self.name, values)

    def drop(self, tx: Tx, *names: str) -> None:
        tx.ledger.drop_documents([self.name], list(names))

    def lock(self, tx: Tx, name: str) -> None:
        """Keep out other writers of this record. Call it before a read that a write depends on."""
        tx.ledger.db.exclude(f"{self.name} {name}")


@cache
def declared() -> dict[str, Kind[Any]]:
    """Every kind, by its stored name."""
    modules = (import_module(f"{__name__}.{area}") for area in _AREAS)
    return {k.name: k for module in modules for k in vars(module).values() if isinstance(k, Kind)}
