"""A holder's handle on one task."""

from typing import Any

from msgspec import json

from outlive.graph import claims, leases
from outlive.graph.completion import Completion
from outlive.graph.leases import Ticket
from outlive.model.errors import InvalidArguments, LeaseLost
from outlive.model.state import Message, Outcome, Record
from outlive.model.task import Task
from outlive.model.values import check_seconds, quoted, storable, to_json
from outlive.store.session import Session, Tx
lazy from outlive.graph import measures, messages


class Lease:
    """The right to work on a task. Once it has ended, every write raises `LeaseLost`."""

    __slots__ = ("_checkpoint", "_session", "record")

    def __init__(self, session: Session, record: Record, checkpoint: str | None) -> None:
        self._session = session
        self._checkpoint = checkpoint
        self.record = record

    def __repr__(self) -> str:
        return f"<Lease on {self.record.spec.name}, epoch {self.epoch}, owner {self.owner!r}>"

    @property
    def task(self) -> Task:
        return self.record.task

    @property
    def owner(self) -> str:
        assert self.record.state.owner is not None
        return self.record.state.owner

    @property
    def epoch(self) -> int:
        return self.record.state.epoch

    @property
    def attempt(self) -> int:
        """Which attempt at the task this is, from 1."""
        return self.record.state.attempts

    @property
    def expires(self) -> float:
        """When it lapses, as of this handle's last renewal."""
        assert self.record.state.lease is not None
        return self.record.state.lease.expires

    @property
    def slots(self) -> dict[str, int]:
        """For each counted limit that the task uses, which slot it has, from 0."""
        assert self.record.state.lease is not None
        return dict(self.record.state.lease.slots or {})

    @property
    def checkpoint(self) -> Any:
        """What was last saved, by this holder or an earlier one. None at first."""
        return None if self._checkpoint is None else json.decode(self._checkpoint)

    @property
    def claim(self) -> str:
        """An opaque text with which another process can act under this lease."""
        return str(self._ticket)

    @property
    def messages(self) -> list[Message]:
        """What people have told the task, oldest first."""
        state = self.record.state
        return self._session.run("read", messages.of, state) if state.messages else []

    @property
    def params(self) -> dict[str, Any]:
        """The params of the strategy that this attempt runs under."""
        return self._session.run("read", measures.params_of, self.record.state)

    def measure(self, quality: float | None = None, cost: float | None = None) -> None:
        """Say how good the result is, from 0 to 1, and what it cost in dollars."""
        self._session.run(
            "write", lambda tx: measures.measure(tx, self._held(tx), self.owner, quality, cost)
        )

    def ask(self, question: str) -> str:
        """A person's answer. Until there is one, this holds the task and raises `LeaseLost`."""
        answer = self._session.run("write", lambda tx: messages.ask(tx, self._held(tx), question))
        if answer is None:
            raise LeaseLost(f"task {self.record.spec.name} is held until a person answers")
        return answer

    def save(self, state: Any) -> None:
        """Store a checkpoint, which any successor starts from."""
        doc = to_json(state, "the checkpoint")
        leases.sync_attempt_files()
        self._session.run("lease", lambda tx: leases.save_checkpoint(tx, self._held(tx).state, doc))
        self._checkpoint = doc

    def renew(self, ttl: float | None = None) -> None:
        if ttl is not None:
            check_seconds(ttl, "ttl")

        def renew(tx: Tx) -> Record:
            record = self._held(tx)
            return Record(record.spec, leases.renew(tx, [record], ttl)[record.state.seq])

        self.record = self._session.run("lease", renew)

    def complete(self, result: Any = None) -> Completion:
        doc = None if result is None else to_json(result, "the result")

        def complete(tx: Tx) -> Completion:
            return claims.complete(tx, self._held(tx), doc)

        return self._session.run("write", complete)

    def fail(self, reason: str = "it failed") -> None:
        """The task is held for a person, unless it has retries left."""
        if not isinstance(reason, str):
            raise InvalidArguments(f"the reason must be text, not {quoted(reason)}")
        self._end(Outcome("failed", storable(reason)))

    def release(self) -> None:
        """Give the task back, at no charge, for anyone to take at once."""
        self._end(Outcome("released", "its holder released it"))

    @property
    def _ticket(self) -> Ticket:
        state = self.record.state
        assert state.lease is not None
        return Ticket(state.id, state.epoch, state.lease.token)

    def _held(self, tx: Tx) -> Record:
        return leases.require_held(tx, self._ticket)

    def _end(self, outcome: Outcome) -> None:
        self._session.run("write", lambda tx: leases.end(tx, [(self._held(tx), outcome)]))
