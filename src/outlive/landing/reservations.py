"""A task that is sent back with a conflict reserves its files, so that it resolves only once."""

from collections.abc import Collection

from outlive.model.state import Record, State
from outlive.store.records.landing import RESERVATIONS, Reservation
from outlive.store.session import Tx


class Reservations:
    """Those that stand on one branch."""

    def __init__(self, tx: Tx, branch: str) -> None:
        self._branch = branch
        found = {name: each for name, each in RESERVATIONS.all(tx).items() if each.branch == branch}
        states = {name: task.state for name, task in tx.ledger.find(found).items()} if found else {}
        self._standing = {n: found[n] for n, state in states.items() if stands(found[n], state)}
        self.unstarted = [name for name in self._standing if states[name].lease is None]

    def blocks(self, task_id: str, files: Collection[str]) -> bool:
        """Two that have reserved cannot wait for each other: the earlier one goes first."""
        own = self._standing.get(task_id)
        return any(
            (own is None or (each.time, name) < (own.time, task_id))
            and not each.files.isdisjoint(files)
            for name, each in self._standing.items()
        )

    def reserve(self, tx: Tx, task: Record, files: Collection[str]) -> None:
        # As text that can be stored: a name that is not UTF-8 goes unreserved, and may conflict.
        names = frozenset(name for name in files if name.isprintable())
        reservation = Reservation(self._branch, names, task.state.epoch, tx.now())
        RESERVATIONS.put(tx, task.spec.id, reservation)
        self._standing[task.spec.id] = reservation


def stands(reservation: Reservation, state: State) -> bool:
    """Until the attempt after the one that was sent back has ended, however it does."""
    if state.stage == "leased":
        return state.epoch <= reservation.epoch + 1
    return state.stage == "requeued" and state.epoch == reservation.epoch


def is_anyone_working(tx: Tx, besides: Collection[str]) -> bool:
    """Whether a worker will come free, for a task that has reserved and is yet to start."""
    leased = tx.ledger.page(["leased"])
    return any(
        t.state.lease and not t.state.lease.landing for t in leased if t.spec.id not in besides
    )
