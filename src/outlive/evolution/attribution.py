"""Running totals of ended attempts, by strategy, profile and capability.

They are folded from the history behind a stored cursor, so each event is read once.
"""

from msgspec import Struct, json

from outlive.graph import Graph
from outlive.model.events import Event
from outlive.model.state import CHARGED
from outlive.store.ledger import encode
from outlive.store.records.evolution import TALLIES, Tally
from outlive.store.session import Tx

EVOLUTION = "evolution"  # the kind of this layer's own documents, and the name of its lock

# An attempt that was stopped, released or put off says nothing of how well it was set up.
_SCORED = ("completed", "failed", "gave_up", *CHARGED)
_PAGE = 5000


class Subject(Struct, frozen=True, array_like=True):
    """What an attempt is attributed to. Each part is empty where there was none."""

    strategy: str
    profile: str
    capability: str


def active_strategy_id(tx: Tx) -> str | None:
    return tx.ledger.document(EVOLUTION, "active", str)


class Attribution:
    def __init__(self, graph: Graph) -> None:
        self._run = graph.session.run

    def catch_up(self) -> None:
        while True:
            cursor, events = self._run("read", _unread)
            if events:
                self._run("lease", _fold, cursor, events)
            if len(events) < _PAGE:
                return

    def tallies(self) -> dict[Subject, Tally]:
        stored = self._run("read", TALLIES.all)
        return {json.decode(name, type=Subject): tally for name, tally in stored.items()}

    def by_strategy(self) -> dict[str, Tally]:
        totals: dict[str, Tally] = {}
        for subject, tally in self.tallies().items():
            totals[subject.strategy] = totals.get(subject.strategy, Tally()) + tally
        return totals

    def by_profile(self, capability: str | None) -> dict[str, Tally]:
        totals: dict[str, Tally] = {}
        for subject, tally in self.tallies().items():
            if subject.capability == (capability or ""):
                totals[subject.profile] = totals.get(subject.profile, Tally()) + tally
        return totals


def _cursor(tx: Tx) -> int:
    return tx.ledger.document(EVOLUTION, "cursor", int) or 0


def _unread(tx: Tx) -> tuple[int, list[Event]]:
    cursor = _cursor(tx)
    return cursor, tx.ledger.events(cursor, _PAGE)


def _fold(tx: Tx, cursor: int, events: list[Event]) -> None:
    tx.ledger.db.exclude(EVOLUTION)
    if _cursor(tx) != cursor:
        return  # another supervisor has counted them
    active = active_strategy_id(tx) or ""  # for leases that no supervisor labelled
    sums: dict[Subject, Tally] = {}
    for event in events:
        facts = event.data
        if event.kind in _SCORED and "started" in facts:
            subject = Subject(
                facts.get("strategy", active), facts.get("profile", ""), facts.get("capability", "")
            )
            sums[subject] = sums.get(subject, Tally()) + Tally(
                1,
                int(event.kind == "completed"),
                max(0.0, event.time - facts["started"]),
                facts.get("failures", 0),
                facts.get("restarts", 0),
            )
    for subject, tally in sums.items():
        name = encode(subject)
        before = TALLIES.get(tx, name) or Tally()
        TALLIES.put(tx, name, before + tally)
    tx.ledger.put_document(EVOLUTION, "cursor", events[-1].seq)
