"""Handing a function its steps' values in the order in which it first got them.

Concurrent branches then interleave on a replay as they did before. So each meets its own
occurrence of a step that several of them make, and a race has the same winner.
"""

import asyncio
import heapq
import time
from collections.abc import Collection
from itertools import count

from outlive.functions.identity import outer_keys, unmarked

_HOPS = 6  # passes of the event loop in which a value reaches whatever awaits its branch
_PATIENCE = 1.0  # for a stored step that the replay has not asked for, perhaps as it was edited out
_POLL = 0.001


class Order:
    """`stored` has the keys of finished steps, oldest first."""

    def __init__(self, stored: Collection[str]) -> None:
        # What a finished step did inside is not replayed.
        finished = set(map(unmarked, stored))
        replayed = (key for key in stored if finished.isdisjoint(outer_keys(key)))
        self._places = {key: place for place, key in enumerate(replayed)}
        self._new = count(len(self._places))
        self._due = 0
        self._on_course = True  # until a stored step has been waited for in vain
        self._parked: list[tuple[int, asyncio.Future[None]]] = []
        self._releasing: asyncio.Task[None] | None = None
        self.requests = 0  # that the store has yet to answer, after which a branch may ask for more
        self.branched = False  # whether the function has used its Context in a second asyncio task

    @property
    def busy(self) -> bool:
        return self.requests > 0 or self._releasing is not None

    def passed_over(self, key: str) -> bool:
        """Whether the replay has gone on to later steps without asking for this stored one."""
        return self._places.get(key, self._due) < self._due

    async def turn(self, key: str) -> None:
        """Return once the steps that finished before this one have been handed over."""
        if (place := self._places.pop(key, None)) is None:
            place = next(self._new)
        if place <= self._due and not (self.branched or self._releasing):
            self._due = max(self._due, place + 1)
            return
        released = asyncio.get_running_loop().create_future()
        heapq.heappush(self._parked, (place, released))
        self._releasing = self._releasing or asyncio.create_task(self._release())
        await released

    def close(self) -> None:
        if self._releasing is not None:
            self._releasing.cancel()
        for _, released in self._parked:
            released.cancel()

    async def _release(self) -> None:
        while self._parked:
            if self.branched and self._on_course:
                self._on_course = await self._next_arrives()
            place, released = heapq.heappop(self._parked)
            self._due = max(self._due, place + 1)
            if not released.done():
                released.set_result(None)
            for _ in range(_HOPS):
                await asyncio.sleep(0)
        self._releasing = None

    async def _next_arrives(self) -> bool:
        deadline = time.monotonic() + _PATIENCE
        while self._parked[0][0] > self._due:
            if self.requests:
                deadline = time.monotonic() + _PATIENCE
            elif time.monotonic() > deadline:
                return False
            await asyncio.sleep(_POLL)
        return True
