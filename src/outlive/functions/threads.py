"""Threads for plain steps."""

import asyncio
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from typing import Any

_IDLE_EXIT = 1.0


class Threads:
    """Unlike an executor's, these do not keep the process alive: a step cannot be interrupted,
    and it must not run on beside its successor once its lease has been given back."""

    def __init__(self, most: int) -> None:
        self._most, self._room = most, asyncio.Semaphore(most)
        self._jobs: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]]] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)

    def allow(self, most: int) -> None:
        """At least this many at once."""
        while self._most < most:
            self._most += 1
            self._room.release()

    async def run[T](self, call: Callable[[], T]) -> T:
        async with self._room:
            future, context = Future[T](), copy_context()
            self._jobs.put((future, lambda: context.run(call)))
            if not self._idle.acquire(blocking=False):
                threading.Thread(target=self._work, name="outlive-step", daemon=True).start()
            return await asyncio.wrap_future(future)

    def _work(self) -> None:
        while True:
            try:
                future, call = self._jobs.get(timeout=_IDLE_EXIT)
            except queue.Empty:
                if self._idle.acquire(blocking=False):  # else a job is on its way to this thread
                    return
                continue
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(call())
                except StopIteration as error:  # which a coroutine cannot be handed
                    future.set_exception(RuntimeError(f"the step raised {error!r}"))
                except BaseException as error:
                    future.set_exception(error)
            del future, call
            self._idle.release()
