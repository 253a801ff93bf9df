"""What is kept for coding agents: money, rate limits and conversations."""

import time
from collections.abc import Iterable
from typing import Any, Self

from msgspec import Struct, field

from outlive.store.records import Kind
lazy from outlive.store.session import Tx


class Usage(Struct, frozen=True):
    tokens: int = 0
    cost: float = 0.0  # dollars

    @classmethod
    def shown_in(cls, facts: Iterable[dict[str, Any]]) -> Usage:
        return sum((cls(each.get("tokens", 0), each.get("cost", 0.0)) for each in facts), cls())

    def __add__(self, other: Usage) -> Usage:
        return Usage(self.tokens + other.tokens, round(self.cost + other.cost, 8))

    def beyond(self, counted: Self, totals: Iterable[str]) -> tuple[Usage, Usage]:
        """What this report adds, and the new running totals. One that fell was begun again."""
        added, latest = {"tokens": self.tokens, "cost": self.cost}, {}
        for name in totals:
            now, before = getattr(self, name), getattr(counted, name)
            added[name] = round(now - before, 8) if now >= before else now
            latest[name] = now or before
        return Usage(**added), Usage(**latest)  # type: ignore[arg-type]


class Tab(Struct, frozen=True):
    """What a run has used of its caps. One that dies leaves it open, for the next to take over."""

    run_id: str
    cost: float = 0.0
    shares: dict[str, float] = field(default_factory=dict)  # promised to attempts, by their claims


class Pause(Struct, frozen=True):
    until: float
    reason: str
    strikes: int  # pauses in a row
    profile: str = ""  # format 1 has it only as the record's name
    model: str | None = None

    def __str__(self) -> str:
        when = time.strftime("%a %d %b %H:%M:%S", time.localtime(self.until))
        return f"{self.reason} (paused until {when})"


class Solo(Struct, frozen=True):
    """How a conversation was begun outside any run, so that it can be continued the same way."""

    id: str
    model: str
    folder: str
    identity: str
    started: float


SPENT = Kind("spent", Usage, of_task=True)
TABS = Kind("tab", Tab)  # by plan
PAUSES = Kind("pause", Pause)  # by profile and model
SOLOS = Kind("conversation", Solo)  # by agent id


def lift_pauses(tx: Tx, profile: str) -> None:
    """For every model of the profile."""
    for name, pause in PAUSES.all(tx).items():
        if (pause.profile or name) == profile:
            PAUSES.drop(tx, name)
