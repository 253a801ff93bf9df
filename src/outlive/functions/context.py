"""Context: all that a task function can do durably."""

import asyncio
import inspect
import uuid
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from functools import partial
from hashlib import blake2b
from itertools import islice
from typing import Any, Concatenate, Literal, NoReturn, overload

from msgspec import json

from outlive.functions.codecs import Misfit, result_codec
from outlive.functions.execution import ITEM_COST, READ_COST, Execution
from outlive.functions.function import Function, Functions
from outlive.functions.identity import Lookalikes, captured, digest, digest_in, inputs
from outlive.functions.marks import Marks
from outlive.functions.threads import Threads
from outlive.functions.waits import Wait
from outlive.graph import calls, measures
from outlive.graph.calls import Child
from outlive.model.errors import InvalidArguments, TaskHeld
from outlive.model.task import Spec, Task
from outlive.model.values import MAX_REASON, check_function, check_name, check_seconds, quoted

_CHUNK = 1000  # children to a request, so that a large map stalls neither the loop nor the store


class Context:
    """The first argument of a task function."""

    __slots__ = ("_execution", "_functions", "_marks", "_params", "_threads")

    def __init__(
        self,
        execution: Execution,
        functions: Functions,
        threads: Threads,
        params: Mapping[str, Any],
    ) -> None:
        self._execution, self._functions = execution, functions
        self._threads, self._params = threads, params
        self._marks: Marks | None = None

    @property
    def task(self) -> Task:
        return self._execution.record.task

    @property
    def attempt(self) -> int:
        """How many times the function has been started for this task, counting this time."""
        return self._execution.record.state.attempts

    @property
    def params(self) -> dict[str, Any]:
        """The params of this attempt's strategy. Empty if there is none."""
        return dict(self._params)

    @property
    def slots(self) -> dict[str, int]:
        """For each counted limit that the task uses, which slot it has, from 0."""
        lease = self._execution.record.state.lease
        return dict((lease and lease.slots) or {})

    @overload
    async def step[**P, T](
        self, name: str, function: Callable[P, Awaitable[T]], /, *args: P.args, **named: P.kwargs
    ) -> T: ...

    @overload
    async def step[**P, T](
        self, name: str, function: Callable[P, T], /, *args: P.args, **named: P.kwargs
    ) -> T: ...

    async def step(
        self, name: str, function: Callable[..., Any], /, *args: Any, **named: Any
    ) -> Any:
        """Call `function` and store its value, or give the value that an earlier attempt stored.

        A plain function runs in a thread.
        """
        name = check_name(name, "a step's name")
        if inspect.iscoroutine(function):
            function.close()
            raise InvalidArguments("a step takes a function and its arguments; drop the call's ()")
        check_function(function, "a step")
        try:
            codec = result_codec(function)
        except Misfit as error:
            self._execution.give_up(
                f"the step {quoted(name)} has a type that cannot be stored: {error}"
            )
        call = partial(function, *args, **named)  # which also takes a partial's arguments apart
        given = [*call.args, call.keywords] if call.keywords else list(call.args)
        scope = self._execution.scope()
        in_branch = scope.task is not asyncio.current_task()  # as under `gather`
        objects: list[object] = []
        if given:
            known_as = digest("step", name, *given, met=objects)
        else:
            known_as = digest("step", name, *captured(call.func, in_branch=in_branch))
        if in_branch:
            alike = scope.lookalikes.setdefault(known_as, Lookalikes())
            known_as = await alike.digest(known_as, call)
        body = call if inspect.iscoroutinefunction(call.func) else partial(self._in_thread, call)
        if objects or self.attempt > 1 or inputs(call.func):
            self._marks = self._marks or Marks(
                self._execution.stored, partial(_refuse_swap, self._execution)
            )
            scope.mark = partial(self._marks.key, name, call.func, objects)
        return await self._execution.step(name, known_as, codec, body, call)

    async def call[**P, T](
        self,
        function: Callable[Concatenate[Context, P], Awaitable[T]],
        /,
        *args: P.args,
        **named: P.kwargs,
    ) -> T:
        """Run another task function as a child task, and wait for its result."""
        result: T = (await self._children(function, [(args, named)], or_held=False))[0]
        return result

    @overload
    async def map[Item, T](
        self,
        function: Callable[[Context, Item], Awaitable[T]],
        items: Iterable[Item],
        *,
        return_exceptions: Literal[False] = False,
    ) -> list[T]: ...

    @overload
    async def map[Item, T](
        self,
        function: Callable[[Context, Item], Awaitable[T]],
        items: Iterable[Item],
        *,
        return_exceptions: bool,
    ) -> list[T | TaskHeld]: ...

    async def map(
        self, function: Callable[..., Any], items: Iterable[Any], *, return_exceptions: bool = False
    ) -> list[Any]:
        """One child task for each item. The results are in the order of the items.

        It goes on waiting for a child that is held, unless `return_exceptions`.
        """
        each = (((item,), _NO_NAMES) for item in items)
        return await self._children(function, each, or_held=return_exceptions)

    async def ask(self, question: str) -> str:
        """Wait until a person replies with `outlive answer`."""
        question, execution = check_name(question, "the question", MAX_REASON), self._execution
        scope, asked = execution.scope(), digest("ask", question)
        key = scope.next_key(asked)
        await execution.replays(key)
        while key not in execution.stored:
            answers = await execution.request("read", calls.answers, (execution.record, question))
            taken = sum(digest_in(each) == asked for each in execution.stored)
            if taken < len(answers):
                await execution.save(key, f"ask: {question}", json.encode(answers[taken]).decode())
            else:
                await execution.wait(Wait(question, question=question))
        return json.decode(execution.stored[key], type=str)

    async def sleep(self, seconds: float) -> None:
        """Wait, however long. The time counts from the first attempt that got here."""
        if isinstance(seconds, int | float) and seconds < 0:  # the time left until a past deadline
            seconds = 0
        await self._execution.sleep(check_seconds(seconds, "seconds", zero=True))

    async def measure(self, *, quality: float | None = None, cost: float | None = None) -> None:
        """Say how good the result is, from 0 to 1, and what it cost in dollars.

        It is a step, so a replay does not count the cost again.
        """
        measures.check(quality, cost)
        execution = self._execution
        key = execution.scope().next_key(digest("measure", quality, cost))
        if not await execution.replays(key):
            said = json.encode({"quality": quality, "cost": cost}).decode()
            owner = execution.record.state.owner or ""
            measure = partial(measures.measure, actor=owner, quality=quality, cost=cost)
            await execution.save(key, "measure", said, measure)

    async def _in_thread(self, call: Callable[[], Any]) -> Any:
        value = await self._threads.run(call)
        return await value if inspect.isawaitable(value) else value  # as a lambda may give

    async def _children(
        self,
        body: object,
        arguments: Iterable[tuple[Sequence[object], Mapping[str, object]]],
        *,
        or_held: bool,
    ) -> list[Any]:
        function, execution = self._functions.find(body), self._execution
        specs = await self._name_children(function, arguments)
        # Which children were given up on is stored, so that a replay agrees after their retry.
        verdict = execution.scope().next_key(digest("ended", *(spec.id for spec in specs)))
        held: dict[str, str] = json.decode(execution.stored.get(verdict, "null")) or {}
        ended = await self._settled([s for s in specs if s.id not in held], or_held=or_held)
        if newly := {i: child.hold for i, child in ended.items() if child.hold is not None}:
            held |= newly
            name = f"held children: {function.name}"
            await execution.save(verdict, name, json.encode(held).decode())
        else:
            await execution.wait_ended(verdict)
        return [
            calls.task_held(spec, held[spec.id])
            if spec.id in held
            else self._result(function, spec, ended[spec.id])
            for spec in specs
        ]

    def _result(self, function: Function, spec: Spec, child: Child) -> Any:
        source = f"the {'skipped child' if child.skipped else 'child'} {spec.name}"
        return self._execution.read_back(function.result, child.result or "null", source)

    async def _name_children(
        self, function: Function, arguments: Iterable[tuple[Sequence[object], Mapping[str, object]]]
    ) -> list[Spec]:
        """A child's id follows from its parent and its call, so a replay finds the same child."""
        execution, specs, rest = self._execution, list[Spec](), iter(arguments)
        parent = execution.record
        while chunk := list(islice(rest, _CHUNK)):
            if specs:
                await execution.pause()
            scope = execution.scope()
            for args, named in chunk:
                try:
                    doc, values = function.freeze(args, named)
                except Misfit as error:
                    execution.give_up(str(error))
                key = scope.next_key(digest("call", function.name, values))
                seed = f"{parent.spec.id} {parent.state.fresh} {key}".encode()
                task_id = uuid.UUID(bytes=blake2b(seed, digest_size=16).digest(), version=5)
                specs.append(function.spec(str(task_id), doc, parent=parent.spec.id))
        execution.replay_cost += READ_COST + len(specs) * ITEM_COST
        return specs

    async def _settled(self, specs: list[Spec], *, or_held: bool) -> dict[str, Child]:
        """Add those that do not exist, and wait for all. Returns them by id."""
        execution, done = self._execution, dict[str, Child]()
        may_exist = execution.record.state.attempts > 1
        while specs:
            looks = [
                await self._look(specs[n : n + _CHUNK], may_exist)
                for n in range(0, len(specs), _CHUNK)
            ]
            found = {i: child for look in looks for i, child in look.children.items()}
            done |= {i: child for i, child in found.items() if child.done}
            specs, may_exist = [spec for spec in specs if spec.id not in done], True
            going = sum(found[spec.id].hold is None for spec in specs)
            if not specs or (or_held and not going):
                return done | found
            reason = f"it waits for {len(specs):,} {'child' if len(specs) == 1 else 'children'}"
            await execution.wait(Wait(reason, children=going or 1, after=looks[0].settled))
        return done

    async def _look(self, specs: list[Spec], may_exist: bool) -> calls.Look:
        execution = self._execution
        if may_exist:  # a replay need not keep other writers out
            look = await execution.request("read", calls.look, (execution.record, specs))
            if len(look.children) == len(specs):
                return look
        await execution.before_adding(specs[0].function or "")
        look = await execution.request("shape", calls.add_children, (execution.record, specs))
        execution.on_children()
        return look


def _refuse_swap(execution: Execution, name: str) -> NoReturn:
    execution.give_up(
        f"its steps {quoted(name)} got other objects on a replay, or the same in another order; "
        "put the item in the step's name, and start over with "
        f"`outlive retry {execution.record.spec.name} --fresh`"
    )


_NO_NAMES: Mapping[str, object] = {}
