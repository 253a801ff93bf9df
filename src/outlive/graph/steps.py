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
    name: str
    time: float
    value: Raw  # JSON


class Finished(Struct, frozen=True):
    """A step to store, under the lease that `task` was granted."""

    task: Record
    key: str
    name: str
    value: str  # as JSON
    effect: Effect | None = None


_step = json.Decoder(Step).decode


def save(tx: Tx, finished: list[Finished]) -> list[LeaseLost | None]:
    held = fence(tx, [step.task for step in finished])
    now, docs = tx.now(), {}
    for n, (step, state) in enumerate(zip(finished, held, strict=True)):
        if isinstance(state, State):
            # Times order a task's steps, and several may share a commit.
            docs[state.seq, step.key] = encode(Step(step.name, now + n * 1e-6, Raw(step.value)))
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
    """For a replay: by task and then by key, each stored value as JSON."""
    return {
        seq: {key: str(_step(doc).value, "utf-8") for key, doc in docs.items()}
        for seq, docs in tx.ledger.steps([state.seq for state in states]).items()
    }


def of(tx: Tx, state: State) -> list[Step]:
    """A task's steps, in the order that they finished."""
    docs = tx.ledger.steps([state.seq]).get(state.seq, {})
    return sorted(map(_step, docs.values()), key=lambda step: step.time)
