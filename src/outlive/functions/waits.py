"""What a function's branches wait for, and when to put its task aside."""

import asyncio
import time
from types import CoroutineType

from msgspec import Struct

from outlive.functions.identity import Scope
from outlive.graph import messages
from outlive.model.state import Outcome
lazy from outlive.functions.execution import Execution

QUIET = 0.05  # how long other branches get to reach their next step before the task is put aside
_DOZE = 10.0  # the same, for a branch that sleeps, or waits for a thread or the network
_OUTSIDE = ("asyncio.threads", "asyncio.streams", "asyncio.subprocess", "httpx", "aiohttp")
_FIRST_LOOK = 0.001
_CHEAP_REPLAY = 0.005
_LOOK_AGAIN = 20  # times a replay's cost: how long a branch that can go on may wait for others


class Wait(Struct):
    """What one branch of a function waits for."""

    reason: str
    until: float | None = None
    question: str | None = None
    children: int = 0  # how many of its children must settle,
    after: int = 0  # counted from this value of `State.settled`


class Waits:
    def __init__(self, execution: Execution) -> None:
        self._execution = execution
        self._waits: dict[asyncio.Future[None], tuple[Wait, Scope]] = {}
        self._watcher: asyncio.Task[None] | None = None

    async def wait(self, wait: Wait, scope: Scope, *, alone: bool) -> None:
        woken = asyncio.get_running_loop().create_future()
        self._waits[woken] = wait, scope
        self._watcher = self._watcher or asyncio.create_task(self._watch(0.0 if alone else QUIET))
        try:
            await woken
        finally:
            self._waits.pop(woken, None)

    def scopes(self) -> set[Scope]:
        """Those in which a branch waits, however deep."""
        return {each for _, scope in self._waits.values() for each in scope.outward()}

    def close(self) -> None:
        for left in (self._watcher, *self._waits):
            if left is not None:
                left.cancel()

    async def _watch(self, quiet: float) -> None:
        """End the waits that are over, and put the task aside once nothing else in it moves.

        A task that is dear to replay stays for as long as the replay would take. So a long loop of
        short waits is not replayed once for each.
        """
        execution = self._execution
        cost = execution.cost_of_replay()
        patience = max(quiet, cost if cost > _CHEAP_REPLAY else 0.0)
        pause, progress, moved = _FIRST_LOOK, execution.progress, time.monotonic()
        while self._waits and execution.outcome is None:
            still = time.monotonic() - moved
            if execution.progress != progress or execution.is_busy():
                patience = max(patience, QUIET)
                progress, moved = execution.progress, time.monotonic()
            elif still >= patience and (still >= _DOZE or not self._has_dozing_branch()):
                execution.stop(self._aside())
                break
            await asyncio.sleep(pause)
            pause = _FIRST_LOOK if await self._wake_due() else min(pause * 1.5, QUIET / 2)
        self._watcher = None

    def _has_dozing_branch(self) -> bool:
        for task in self._execution.branches():
            awaited: object = task is not self._watcher and task.get_coro()
            while isinstance(awaited, CoroutineType):
                module = awaited.cr_frame.f_globals.get("__name__", "") if awaited.cr_frame else ""
                if awaited.cr_code is asyncio.sleep.__code__ or module.startswith(_OUTSIDE):
                    return True
                awaited = awaited.cr_await
        return False

    async def _wake_due(self) -> bool:
        execution, marks = self._execution, self._marks()
        settled = await execution.settled() if marks else None
        children_due = settled is not None and settled >= _an_eighth(marks)
        now, before = execution.now(), execution.progress
        for woken, (wait, _) in list(self._waits.items()):
            due = children_due if wait.children else wait.until is not None and wait.until <= now
            if due and not woken.done():
                execution.progress += 1
                del self._waits[woken]
                woken.set_result(None)
        return execution.progress != before

    def _marks(self) -> list[int]:
        """For each branch that waits for children, the `State.settled` at which it can go on."""
        return [wait.after + wait.children for wait, _ in self._waits.values() if wait.children]

    def _aside(self) -> Outcome:
        execution, waits = self._execution, [wait for wait, _ in self._waits.values()]
        for wait in waits:
            if wait.question is not None:
                return messages.asking(wait.question)
        times, marks = [wait.until for wait in waits if wait.until is not None], self._marks()
        wakes_at = min(marks, default=None)
        # While children are finishing, each replay serves many of them, or comes after a while.
        if marks and _an_eighth(marks) != wakes_at and execution.has_saved():
            wakes_at = _an_eighth(marks)
            times.append(execution.now() + max(1.0, _LOOK_AGAIN * execution.cost_of_replay()))
        until = min(times, default=None)
        return Outcome("waiting", waits[0].reason, until=until, wakes_at=wakes_at)


def _an_eighth(marks: list[int]) -> int:
    """When about an eighth of the branches can go on: each wake looks at them all."""
    return min(marks) + max(len(marks) // 8 - 1, 0)
