"""One attempt at a function's task: its steps, and how it ends."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, NoReturn

from msgspec import json

from outlive.functions.codecs import Codec, Misfit
from outlive.functions.identity import Scope
from outlive.functions.order import Order
from outlive.functions.waits import QUIET, Wait, Waits
from outlive.functions.writer import Operation, Writer
from outlive.graph import calls, steps
from outlive.model.errors import InvalidArguments, LeaseLost, OutliveError
from outlive.model.state import Outcome, Record
from outlive.model.values import quoted, storable
from outlive.store.contract import Mode

# The attempt that the running code belongs to, and where in it. A plain step's thread inherits it.
current: ContextVar[tuple[Execution, Scope] | None] = ContextVar("execution", default=None)

STOPPED = Outcome("stopped", "its worker was stopped")
LOST = Outcome("revoked", "its lease has ended")

_CLEANUP = 5.0  # how long a cancelled function may take to unwind
_ADDED = "added"  # the key of a note: where replays last added children, and how many in a row did
_MOST_REPEATS = 2
ITEM_COST, READ_COST = 50e-6, 500e-6  # roughly, of a replayed step or child, and a read for one


class Execution:
    def __init__(
        self,
        writer: Writer,
        record: Record,
        stored: dict[str, str],
        on_end: Callable[[Execution], None],
        on_children: Callable[[], None],
    ) -> None:
        self.record = record
        self.stored = stored  # each finished step's value, as JSON, by its key
        self.replay_cost = 0.0  # seconds that its calls of children would add to a replay
        self.outcome: Outcome | None = None
        self.progress = 0  # it goes up whenever the function does something
        self.on_children = on_children
        self._writer = writer
        self._on_end: Callable[[Execution], None] | None = on_end
        self._began, self.thread = time.monotonic(), threading.get_ident()
        self._timer: asyncio.TimerHandle | None = None
        self._task: asyncio.Task[None] | None = None
        self._in_flight: set[Scope] = set()
        self._waits: Waits | None = None  # most attempts never wait
        self._added = stored.pop(_ADDED, None)
        self._has_added = False
        self._stored_before = len(stored)
        self._order = Order(stored)

    def start(self, body: Callable[[], Awaitable[Outcome]]) -> None:
        loop = asyncio.get_running_loop()
        self._task = loop.create_task(self._run(body))
        self._task.add_done_callback(self._end)  # for one that is cancelled
        if (timeout := self.record.spec.timeout) is not None:
            late = Outcome("timeout", f"it ran for longer than its timeout of {timeout:g} s")
            self._timer = loop.call_later(timeout, self.stop, late)

    def stop(self, outcome: Outcome) -> None:
        """Cancel the function. Whatever it then raises or returns, this is how it ended."""
        if self.outcome is not None or self._task is None:
            return
        self.outcome = outcome
        self._task.cancel()
        if self._timer is not None:
            self._timer.cancel()
        self._timer = self._task.get_loop().call_later(_CLEANUP, self._end)

    def give_up(self, reason: str) -> NoReturn:
        """Hold the task. No `except Exception` in the function can pass over that."""
        self.stop(Outcome("gave_up", storable(reason)))
        raise asyncio.CancelledError

    def now(self) -> float:
        """By the store's clock."""
        assert self.record.state.lease is not None
        return self.record.state.lease.started + time.monotonic() - self._began

    def scope(self) -> Scope:
        """Where the caller is. Code that outlives its attempt gets no further than this."""
        if self.outcome is not None:
            raise asyncio.CancelledError
        self.progress += 1
        place = _place()
        if place is None or place[0] is not self:
            raise InvalidArguments("use a Context only in its own function, and in no other thread")
        if asyncio.current_task() is not self._task:
            self._order.branched = True
        return place[1]

    async def request[Item, T](self, mode: Mode, operation: Operation[Item, T], item: Item) -> T:
        self._order.requests += 1
        try:
            return await self._writer.request(mode, operation, item)
        except LeaseLost:
            self.stop(LOST)
        except InvalidArguments as error:
            self.give_up(str(error))
        except OutliveError as error:  # the store's trouble is not the function's failure
            self.stop(Outcome("released", storable(f"the store failed: {error}")))
        finally:
            self._order.requests -= 1
            self.progress += 1
        raise asyncio.CancelledError

    async def step(
        self,
        name: str,
        digest: str,
        codec: Codec,
        body: Callable[[], Awaitable[Any]],
        call: partial[Any] | None = None,
    ) -> Any:
        """`call` is the user's, where the digest may not say all about it."""
        scope = self.scope()
        key = scope.next_key(digest, call)
        if await self.replays(key):
            return self.read_back(codec, self.stored[key], f"the step {quoted(name)}")
        inside = Scope(scope, key)
        self._in_flight.add(inside)
        current.set((self, inside))
        try:
            value = await body()
        except BaseException as error:
            if not inside.taken:  # or the next try would be given this one's inner steps
                scope.give_back(key, call)
            if isinstance(error, SystemExit):  # asyncio would end every other task with it
                raise RuntimeError(f"the step {quoted(name)} called exit") from error
            raise
        finally:
            self._in_flight.remove(inside)
            self._leave(inside)
        try:
            doc, value = codec.freeze(value)
        except Misfit as error:
            self.give_up(f"the value of the step {quoted(name)} cannot be stored: {error}")
        await self.save(key, name, doc)
        return value

    async def replays(self, key: str) -> bool:
        """Whether an earlier attempt stored this. If so, it returns in the step's turn."""
        if key not in self.stored:
            return False
        await self._order.turn(key)
        return True

    async def save(
        self, key: str, name: str, value: str, effect: steps.Effect | None = None
    ) -> None:
        step = steps.FinishedStep(self.record, key, name, value, len(self.stored), effect)
        self.stored[key] = value
        await self.request("lease" if effect is None else "write", steps.save, step)
        await self._order.turn(key)

    async def wait_ended(self, key: str) -> None:
        """Give the end of a wait its place among the steps, if there are branches to order."""
        if not await self.replays(key) and self._order.branched:
            await self.save(key, "", "null")

    async def before_adding(self, function: str) -> None:
        """Hold a function that makes new children at the same point of every replay.

        It would never end: its arguments differ each time, so it never finds the last ones again.
        """
        last, first, self._has_added = self.record.state.last, not self._has_added, True
        if not (first and last and last.kind == "waiting"):
            return
        here = [scope.taken for scope in self.scope().outward()]
        there, repeats = json.decode(self._added) if self._added else (None, 0)
        repeats = repeats + 1 if here == there else 0
        if repeats >= _MOST_REPEATS:
            self.give_up(
                f"it calls {function} with other arguments on every replay, and so never finds "
                "its children again; make the time, ids and random values in a step"
            )
        note = steps.FinishedStep(self.record, _ADDED, "", json.encode([here, repeats]).decode())
        await self.request("lease", steps.save, note)

    @contextmanager
    def within(self, digest: str) -> Iterator[None]:
        """Count occurrences apart, for code that is replayed and is not itself a step."""
        scope = self.scope()
        inside = Scope(scope, scope.next_key(digest))
        current.set((self, inside))
        try:
            yield
        finally:
            self._leave(inside)

    async def pause(self) -> None:
        """Let other tasks run, in the midst of long work."""
        await asyncio.sleep(0)
        self.scope()

    async def sleep(self, seconds: float) -> None:
        """Its length is no part of its key, as a random or computed one differs on every replay."""
        scope = self.scope()
        key = scope.next_key("sleep")
        # Such as the sleeps between the tries of a step that has since succeeded.
        while self._order.passed_over(key) and json.decode(self.stored[key])["seconds"] != seconds:
            key = scope.next_key("sleep")
        if not await self.replays(key):
            nap = {"seconds": seconds, "until": self.now() + seconds}
            await self.save(key, "sleep", json.encode(nap).decode())
        until = json.decode(self.stored[key])["until"]
        while self.now() < until:
            await self.wait(Wait(f"it sleeps for {seconds:g} s", until=until))
        await self.wait_ended(f"{key}.end")

    async def finish_steps(self) -> None:
        """Return when no step is in flight."""
        while self.is_busy():
            await asyncio.sleep(QUIET / 2)

    def read_back(self, codec: Codec, doc: str, source: str) -> Any:
        try:
            return codec.thaw(doc)
        except Misfit as error:
            self.give_up(
                f"the stored value of {source} no longer fits its type: {error}. Mend the code, "
                f"or start over with `outlive retry {self.record.spec.name} --fresh`"
            )

    async def wait(self, wait: Wait) -> None:
        """Return when the wait may be over. More often the task is put aside instead."""
        self._waits = self._waits or Waits(self)
        alone = asyncio.current_task() is self._task and not self._in_flight
        await self._waits.wait(wait, self.scope(), alone=alone)

    def is_busy(self) -> bool:
        """A step that waits inside is not in flight: only a wait can be replayed for nothing."""
        if self._order.busy or not self._in_flight:
            return self._order.busy
        return self._waits is None or not self._in_flight <= self._waits.scopes()

    def has_saved(self) -> bool:
        return len(self.stored) > self._stored_before

    def cost_of_replay(self) -> float:
        return self.replay_cost + len(self.stored) * ITEM_COST

    def branches(self) -> Iterator[asyncio.Task[Any]]:
        """The function's own asyncio task, and those that it has made."""
        for task in asyncio.all_tasks():
            if (place := task.get_context().get(current)) and place[0] is self:
                yield task

    async def settled(self) -> int | None:
        """The task's `State.settled`, or None if the store is in trouble."""
        with suppress(OutliveError):
            return await self._writer.request("read", calls.settled, self.record)
        return None

    def _leave(self, scope: Scope) -> None:
        # The garbage collector may close a coroutine in the midst of some other task.
        if current.get() == (self, scope) and scope.outer is not None:
            current.set((self, scope.outer))

    async def _run(self, body: Callable[[], Awaitable[Outcome]]) -> None:
        current.set((self, Scope()))
        outcome = await body()
        self.outcome = self.outcome or outcome
        current.set(None)  # or a cycle would keep the steps' values until the next collection
        assert self._task is not None
        self._task.remove_done_callback(self._end)
        self._end()

    def _end(self, _: object = None) -> None:
        on_end, self._on_end = self._on_end, None
        if on_end is None:
            return
        # With no outcome, it was cancelled along with the whole event loop.
        self.outcome = self.outcome or STOPPED
        branches = [scope.task for scope in self._in_flight]
        for left in (self._timer, *branches):
            if left is not None:
                left.cancel()
        if self._waits is not None:
            self._waits.close()
        self._order.close()
        on_end(self)


def running() -> Execution | None:
    """The attempt whose steps the caller can make."""
    place = _place()
    return place[0] if place else None


def _place() -> tuple[Execution, Scope] | None:
    place = current.get()
    return place if place and place[0].thread == threading.get_ident() else None
