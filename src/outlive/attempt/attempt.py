"""One attempt at a task, as those who do its work and land it see it."""

import time
from binascii import crc32
from collections.abc import Callable
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

from msgspec import json

from outlive.attempt.brief import Brief, brief_for
from outlive.graph import Graph, Lease, leases
from outlive.model.errors import TaskStorageError
from outlive.model.limits import slot_variable
from outlive.model.state import Outcome, Record, Terms
from outlive.process import Job
from outlive.store.records.evolution import Strategy
from outlive.store.session import Tx


class Worker(Protocol):
    """What does a task's work. Several attempts use one at once, each from its own thread."""

    def terms(self, usual: Terms) -> Terms: ...

    def work(self, attempt: Attempt, folder: str) -> Outcome:
        """`completed` means only that it says so."""


@runtime_checkable
class Answerer(Protocol):
    """A worker that can be asked about work that it has finished, as a coding agent can."""

    def follow_up(self, attempt: Attempt, folder: str, question: str) -> str: ...


class Attempt:
    """`on_free` is called when the attempt stops needing its worker, if that is before its end."""

    def __init__(
        self, graph: Graph, lease: Lease, job: Job, on_free: Callable[[], object] = lambda: None
    ) -> None:
        self.graph, self.lease, self.job = graph, lease, job
        self.spec = lease.record.spec
        self.started = time.monotonic()
        self.facts: dict[str, Any] = {}  # for the history, however it ends
        self.notes: list[str] = []  # that an agent's brief ends with
        self.model: str | None = None  # in place of its profile's own
        self.strategy: Strategy | None = None
        self.needs_worker = True
        self._on_free = on_free

    @cached_property
    def brief(self) -> Brief:
        return brief_for(self.graph, self.lease, self.strategy)

    def introduce(self) -> None:
        """Tell the job's processes which attempt they belong to."""
        self.job.env |= {
            "OUTLIVE_TASK_ID": self.spec.id,
            "OUTLIVE_EPOCH": str(self.lease.epoch),
            "OUTLIVE_ATTEMPT": str(self.lease.attempt),
            "OUTLIVE_CLAIM": self.lease.claim,
            "OUTLIVE_IDENTITY": self.lease.owner,
            "OUTLIVE_CONTEXT": self.job.file("json", json.encode(self.brief)),
        }
        self.job.env |= {slot_variable(name): str(n) for name, n in self.lease.slots.items()}
        if self.spec.item is not None:
            self.job.env["OUTLIVE_ITEM"] = self.spec.item

    def fence_slots(self) -> None:
        """The ledger frees a slot as its lease ends, which can be before the processes have."""
        grant = self.lease.record.state.lease
        assert grant is not None
        for name, n in sorted(self.lease.slots.items()):
            limit = crc32(f"{grant.terms.host} {name}".encode())
            self.job.take_slot(f"{limit:08x}-{n}", rank=int(grant.started * 1e6))

    def reread_brief(self) -> None:
        """For one who has changed what the ledger says of the task since the attempt began."""
        self.lease = self.graph.lease(self.lease.claim)
        vars(self).pop("brief", None)
        self.introduce()

    def require_held(self, tx: Tx) -> Record:
        """The task as it is now, or LeaseLost."""
        return leases.require_held(tx, leases.Ticket.parse(self.lease.claim))

    def as_holder[T](self, op: Callable[[Tx, Record], T]) -> T:
        """Run `op` in a transaction, or raise LeaseLost. It waits out an outage of the store."""
        while True:
            try:
                return self.graph.session.run("lease", lambda tx: op(tx, self.require_held(tx)))
            except TaskStorageError:
                self.job.wait(1)

    def free_worker(self) -> None:
        """Let another task start. This attempt keeps its thread, its guardian and its lease."""
        self.needs_worker = False
        self._on_free()
