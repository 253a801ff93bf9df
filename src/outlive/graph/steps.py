"""The steps of Python functions. A write takes many tasks' steps, so they share its statements."""

from collections.abc import Callable

from msgspec import Raw, Struct, json

from outlive.graph import leases
from outlive.model.errors import LeaseLost
from outlive.model.state import Record, State
from outlive.store.ledger import encode
from outlive.store.session import Tx

# More to write with a step, for its task as it now stands. So it is written exactly once.
Effect = Callable[[Tx, Record], object]


class Step(Struct, frozen=True, gc=False):
    name: str  # empty for a note that only a replay needs
    time: float
    value: Raw  # JSON
    place: int = 0  # how many of its task's steps finished before it


class FinishedStep(Struct, frozen=True):
    """A step to store, under the lease that `task` was granted."""

    task: Record
    key: str
    name: str
    value: str  # as JSON
    place: int = 0
    effect: Effect | None = None


_step = json.Decoder(Step).decode


def save(tx: Tx, finished: list[FinishedStep]) -> list[LeaseLost | None]:
    held = fence(tx, [step.task for step in finished])
    now, docs = tx.now(), {}
    for step, state in zip(finished, held, strict=True):
        if isinstance(state, State):
            docs[state.seq, step.key] = encode(Step(step.name, now, Raw(step.value), step.place))
            if step.effect is not None:
                step.effect(tx, Record(step.task.spec, state))
    tx.ledger.put_steps(docs)
    return [None if isinstance(state, State) else state for state in held]


def fence(tx: Tx, granted: list[Record]) -> list[State | LeaseLost]:
    """For each of these leases, its task's present state, or the refusal if it has ended."""
    held = leases.still_held(tx, granted)
    # One worker may have had a task twice, so a row that is held does not vouch for every lease.
    return [
        state
        if (state := held.get(record.state.seq)) and state.epoch == record.state.epoch
        else LeaseLost(f"the lease on task {record.spec.name} has ended")
        for record in granted
    ]


def values(tx: Tx, states: list[State]) -> dict[int, dict[str, str]]:
    """For a replay: by task and then by key, each stored value as JSON, oldest first."""
    return {
        seq: {key: str(step.value, "utf-8") for key, step in _in_order(docs)}
        for seq, docs in tx.ledger.steps([state.seq for state in states]).items()
    }


def of(tx: Tx, state: State) -> list[Step]:
    """A task's steps, oldest first."""
    docs = tx.ledger.steps([state.seq]).get(state.seq, {})
    return [step for _, step in _in_order(docs) if step.name]


def _in_order(docs: dict[str, str]) -> list[tuple[str, Step]]:
    return sorted(((key, _step(doc)) for key, doc in docs.items()), key=lambda pair: pair[1].place)
