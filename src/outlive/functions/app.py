"""App: a program's task functions, and the ways to submit, run and serve them."""

import asyncio
import logging
import os
import shlex
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, overload

from msgspec.structs import astuple

from outlive.functions.codecs import PLAIN, Misfit
from outlive.functions.context import Context
from outlive.functions.execution import current
from outlive.functions.function import Function, Functions
from outlive.functions.identity import digest
from outlive.functions.worker import AppWorker
from outlive.functions.writer import Writer
from outlive.graph import Graph, calls, limits, lookup, shape
from outlive.graph.controls import DEFAULT_IDENTITY
from outlive.model.errors import InvalidArguments, TaskGraphError, TaskStateError
from outlive.model.limits import parse_limits
from outlive.model.policy import DEFAULT_POLICY, RestartPolicy
from outlive.model.state import DEFAULT_TTL, Record, State
from outlive.model.task import Spec, Task, id_for
from outlive.model.values import (
    check_function,
    check_integer,
    check_kind,
    check_name,
    check_seconds,
    quoted,
)
from outlive.opening import open as open_graph
from outlive.store.session import Tx

DEFAULT_CONCURRENCY = 20
_FIRST_LOOK, _LOOK_EVERY = 0.01, 0.25  # at a task whose result is awaited
_log = logging.getLogger("outlive")


class Submitted[R](Task, frozen=True):
    """A task, with the type of its result."""


class App:
    """Task functions, and the graph in which their tasks are kept.

    `ttl` is the seconds that another machine waits before it takes over from a silent worker.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] = ".",
        store: str | None = None,
        *,
        limits: Mapping[str, object] | None = None,
        policy: RestartPolicy = DEFAULT_POLICY,
        ttl: float = DEFAULT_TTL,
    ) -> None:
        self._limits = parse_limits({} if limits is None else limits)
        self._ttl = check_seconds(ttl, "ttl")
        self._functions = Functions()
        self._worker: AppWorker | None = None
        self._wishes: list[int] = []  # the concurrency of each `run` and `serve` in progress
        self._watchers: dict[asyncio.Event, str] = {}  # and the task that each awaits
        check_kind(policy, "policy", RestartPolicy)
        self.use(path, store, policy=policy)

    def use(
        self,
        path: str | os.PathLike[str],
        store: str | None = None,
        *,
        policy: RestartPolicy | None = None,
        ttl: float | None = None,
    ) -> None:
        """Keep tasks in another workspace from now on, as a test may want to."""
        if self._wishes:
            raise InvalidArguments("this App is at work; change its workspace before it starts")
        if ttl is not None:
            self._ttl = check_seconds(ttl, "ttl")
        policy = self.graph.policy if policy is None else policy
        self.graph: Graph = open_graph(path, store, policy=policy)
        self.store = store
        self._writer = Writer(self.graph.session)
        self._limits_stored = not self._limits

    def close(self) -> None:
        """Let go of the store's files and connections. A later call opens them again."""
        self.graph.close()

    @property
    def functions(self) -> list[str]:
        return list(self._functions.by_name)

    def function(self, name: str) -> Function | None:
        return self._functions.by_name.get(name)

    @overload
    def task[Body: Callable[..., Awaitable[Any]]](self, body: Body, /) -> Body: ...

    @overload
    def task[Body: Callable[..., Awaitable[Any]]](
        self,
        /,
        *,
        name: str | None = None,
        retries: int = 0,
        timeout: float | None = None,
        priority: int = 0,
        uses: Sequence[str] = (),
    ) -> Callable[[Body], Body]: ...

    def task[Body: Callable[..., Awaitable[Any]]](
        self,
        body: Body | None = None,
        /,
        *,
        name: str | None = None,
        retries: int = 0,
        timeout: float | None = None,
        priority: int = 0,
        uses: Sequence[str] = (),
    ) -> Body | Callable[[Body], Body]:
        """Make a task function of `async def f(ctx, ...)`, which is returned unchanged."""

        def register(body: Body) -> Body:
            check_function(body, "what @app.task decorates")
            function = check_name(getattr(body, "__name__", None) if name is None else name, "name")
            template = Spec(
                id_for(None),
                function,
                function=function,
                retries=retries or None,
                timeout=timeout,
                priority=priority,
                uses=uses,  # type: ignore[arg-type]  # `checked` makes it a tuple
            )
            self._functions.add(Function(body, template.checked()))
            return body

        return register if body is None else register(body)

    async def submit[*Arguments, T](
        self,
        function: Callable[[Context, *Arguments], Awaitable[T]],
        /,
        *args: *Arguments,
        key: str | None = None,
        **named: Any,
    ) -> Submitted[T]:
        """Add a task for any worker to take. The same call under the same `key` gives the first."""
        found = self._functions.find(function)
        if key is not None:
            found.check_option("key", args)
        try:
            arguments, _ = found.freeze(args, named)
        except Misfit as error:
            raise InvalidArguments(str(error)) from None
        key = None if key is None else check_name(key, "key")
        spec = found.spec(id_for(key), arguments, key=key)
        await self._store_limits()
        record = await self._writer.request("shape", self._add, spec, patient=False)
        if self._worker is not None:
            self._worker.poke()
        return Submitted(*astuple(record.task))

    @overload
    async def result[T](self, task: Submitted[T]) -> T: ...

    @overload
    async def result(self, task: Task | str) -> Any: ...

    async def result(self, task: Task | str) -> Any:
        """Wait until some worker has done a task, which may be named by its key or its id.

        It raises `TaskHeld` if a hold leaves nothing that can run, and waits for an answer.
        """
        _check_outside_tasks("result")
        reference = task.id if isinstance(task, Task) else check_name(task, "the task")
        spec = await self._writer.request("read", _specs, reference, patient=False)
        doc = await self._await_end(spec.id)
        function = self.function(spec.function or "")
        try:
            return (function.result if function else PLAIN).thaw(doc or "null")
        except Misfit as error:
            raise TaskStateError(
                f"the result of task {spec.name} does not fit {spec.function}: {error}; "
                f"`outlive redo {spec.name}` does it again"
            ) from None

    async def run[*Arguments, T](
        self,
        function: Callable[[Context, *Arguments], Awaitable[T]],
        /,
        *args: *Arguments,
        key: str | None = None,
        concurrency: int = DEFAULT_CONCURRENCY,
        **named: Any,
    ) -> T:
        """Submit a task, work until it is done, and return its result."""
        _check_outside_tasks("run")
        check_integer(concurrency, "concurrency", 1)
        if concurrency != DEFAULT_CONCURRENCY:
            self._functions.find(function).check_option("concurrency", args)
        task = await self.submit(function, *args, key=key, **named)
        if task.status == "completed":
            return await self.result(task)
        async with self._working(concurrency) as worker:
            result = asyncio.create_task(self.result(task))
            try:
                await asyncio.wait((result, worker.task), return_when=asyncio.FIRST_COMPLETED)
                if not result.done():
                    worker.task.result()
                return await result
            finally:
                result.cancel()

    async def serve(self, *, concurrency: int = DEFAULT_CONCURRENCY) -> None:
        """Work on this App's tasks until cancelled."""
        _check_outside_tasks("serve")
        check_integer(concurrency, "concurrency", 1)
        if not self.functions:
            raise InvalidArguments("this App has no task function; put @app.task above one")
        await self._store_limits()
        async with self._working(concurrency) as worker:
            await asyncio.shield(worker.task)

    @asynccontextmanager
    async def _working(self, concurrency: int) -> AsyncIterator[AppWorker]:
        """Calls that overlap share one worker, which has the largest concurrency asked for."""
        if (worker := self._worker) is None:
            worker = self._worker = AppWorker(
                self.graph, self._writer, self._functions, self._ttl, self._tell_watchers
            )
        elif worker.task.get_loop() is not asyncio.get_running_loop():
            raise InvalidArguments("this App is at work in another event loop; make one for each")
        self._wishes.append(concurrency)
        worker.resize(max(self._wishes))
        try:
            yield worker
        finally:
            self._wishes.remove(concurrency)
            if self._wishes:
                worker.resize(max(self._wishes))
            else:
                self._worker = None
                await worker.close()

    async def _await_end(self, task_id: str) -> str | None:
        changed, pause, told = asyncio.Event(), _FIRST_LOOK, set[tuple[str, int]]()
        self._watchers[changed] = task_id
        try:
            while True:
                changed.clear()
                began = time.monotonic()
                status = await self._writer.request("read", calls.statuses, task_id)
                if status.done:
                    return status.result
                for asker in status.asking:
                    if (which := (asker.spec.id, asker.state.epoch)) not in told:
                        told.add(which)
                        _announce(asker)
                # A look into a very large family is dear, so it is made less often.
                dear = 10 * (time.monotonic() - began) if status.searched else 0.0
                with suppress(TimeoutError):
                    async with asyncio.timeout(max(pause, dear)):
                        await changed.wait()
                pause = min(2 * pause, _LOOK_EVERY)
        finally:
            del self._watchers[changed]

    def _tell_watchers(self, ended: list[State]) -> None:
        over = {state.id for state in ended if state.stage in ("done", "held")}
        for changed, task_id in list(self._watchers.items()) if over else ():
            if task_id in over:
                changed.set()

    async def _store_limits(self) -> None:
        def store(tx: Tx, callers: list[None]) -> list[None]:
            limits.define(tx, self._limits)
            return callers

        if not self._limits_stored:
            await self._writer.request("write", store, None, patient=False)
            self._limits_stored = True

    def _add(self, tx: Tx, specs: list[Spec]) -> list[Record | TaskGraphError]:
        known = lookup.newest(tx, [spec.key for spec in specs if spec.key is not None])
        first: dict[str, Spec] = {}  # by the id that was asked for
        for spec in specs:
            first.setdefault(spec.id, spec)
        records = {
            spec.id: record
            for spec in first.values()
            # With no key on record it was rebuilt from its file, and gets its definition back.
            if (record := known.get(spec.key or "")) and record.spec.key is not None
        }
        new = [shape.Draft(spec) for spec in first.values() if spec.id not in records]
        records |= {r.spec.id: r for r in shape.reshape(tx, new, DEFAULT_IDENTITY)}
        return [self._same_call(spec, records[spec.id]) for spec in specs]

    def _same_call(self, spec: Spec, record: Record) -> Record | TaskGraphError:
        was = record.spec
        if was.function == spec.function:
            if was.arguments == spec.arguments:
                return record
            thaw = self._functions.by_name[spec.function or ""].thaw
            with suppress(Misfit):  # equal values may be spelt apart, as sets are
                if digest(thaw(was.arguments)) == digest(thaw(spec.arguments)):
                    return record
        other = "other arguments" if was.function == spec.function else "other work"
        return TaskGraphError(
            f"the key {quoted(spec.key)} already names a task with {other}, "
            f"{quoted(was.subject)}; use another key",
            [was.id],
        )


def _specs(tx: Tx, references: list[str]) -> list[Spec]:
    return [lookup.require(tx, lookup.resolve(tx, each)).spec for each in references]


def _announce(asker: Record) -> None:
    name = shlex.quote(asker.spec.name)
    question = quoted(asker.state.question or asker.state.hold, 500)
    _log.warning("task %s asks %s; reply with: outlive answer %s TEXT", name, question, name)


def _check_outside_tasks(method: str) -> None:
    """It would keep a worker's slot while it waits for a task that needs one."""
    if current.get() is not None:
        raise InvalidArguments(f"inside a task function, use ctx.call in place of app.{method}")
