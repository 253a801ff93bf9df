"""A replay gives each part of a function the value that it had, however alike the steps look."""

import asyncio
import random
import time
from functools import partial
from itertools import count

import pytest

import outlive
from support.functions import held, outcomes, run, serving, shown, until


@pytest.fixture
def store():
    return "sqlite"


class Opaque:
    """No dataclass, so it is not data."""

    def __init__(self, n):
        self.n = n


def twice(app, body):
    """What `body` gave on the attempt that first finished it, and on a replay."""
    seen = []

    @app.task
    async def job(ctx):
        seen.append(await body(ctx))
        if len(seen) == 1:
            raise outlive.Later(0)

    run(app, job, key="it")
    return seen


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shape", ["gather", "semaphore", "pool", "nested"])
def test_branches_keep_their_own_values_of_a_step_that_they_all_make(app, shape, seed):
    dice, tickets, calls = random.Random(seed), count(), []

    async def read(thing):
        calls.append(thing.n)
        await asyncio.sleep(dice.uniform(0, 0.004))
        return thing.n

    async def body(ctx):
        found, room, queue = {}, asyncio.Semaphore(3), list(range(8))

        async def one(n):
            reads = [ctx.step("read", read, Opaque(n)) for _ in range(2)]
            got = await asyncio.gather(*reads) if shape == "nested" else [await r for r in reads]
            assert got == [n, n]
            found[n] = await ctx.step("ticket", next, tickets)

        async def limited(n):
            async with room:
                await one(n)

        async def worker():
            while queue:
                await one(queue.pop())

        if shape == "pool":
            await asyncio.gather(worker(), worker(), worker())
        else:
            await asyncio.gather(*map(limited if shape == "semaphore" else one, range(8)))
        return list(found.items())

    first, replay = twice(app, body)
    assert (first, len(calls), next(tickets)) == (replay, 16, 8)


def test_branches_keep_their_values_after_children_that_ended_in_another_order(app):
    tickets, drawn = count(), []

    @app.task
    async def child(ctx, n: int) -> None:
        await until(lambda: next_up() == n)

    def next_up():
        return 2 - len(set(drawn))

    async def body(ctx):
        async def one(n):
            await ctx.call(child, n)
            ticket = await ctx.step("ticket", next, tickets)
            drawn.append(n)
            return ticket

        return await asyncio.gather(*map(one, range(3)))

    assert twice(app, body) == [[2, 1, 0]] * 2
    assert shown(app).steps == ["ticket"] * 3


@pytest.mark.parametrize("between", ["steps", "waits"])
def test_a_race_has_the_same_winner_on_a_replay(app, between):
    decided = asyncio.Event()

    async def runner(name: str) -> str:
        if name == "tortoise":
            await decided.wait()
        return name

    @app.task
    async def child(ctx, name: str) -> str:
        return await runner(name)

    async def body(ctx):
        racing = [
            asyncio.create_task(
                ctx.step("run", runner, name) if between == "steps" else ctx.call(child, name)
            )
            for name in ("tortoise", "hare")
        ]
        done, _ = await asyncio.wait(racing, return_when=asyncio.FIRST_COMPLETED)
        decided.set()
        await asyncio.gather(*racing)
        return [task.result() for task in done]

    assert twice(app, body) == [["hare"]] * 2


@pytest.mark.parametrize("doze", [asyncio.sleep, partial(asyncio.to_thread, time.sleep)])
def test_a_branch_that_dozes_outside_a_step_still_wins_its_race(app, doze):
    @app.task
    async def job(ctx) -> str | None:
        async def work():
            await doze(0.2)
            return await ctx.step("work", str, "done")

        return await next(asyncio.as_completed([work(), ctx.sleep(3600)]))

    assert run(app, job) == "done"


def test_one_child_of_many_wakes_its_branch_though_the_rest_never_end(app):
    @app.task
    async def child(ctx, n: int) -> int:
        if n:
            await ctx.sleep(3600)
        await until(lambda: outcomes(app)[0] == "waiting")
        return n

    @app.task
    async def first(ctx) -> int:
        return await next(asyncio.as_completed([ctx.call(child, n) for n in range(32)]))

    assert run(app, first, key="it") == 0


@pytest.mark.parametrize("given", ["an object", "a lambda"])
def test_a_step_that_was_passed_over_does_not_get_the_next_ones_value(app, given):
    def read(thing):
        assert thing.n, "a bad page"
        return thing.n

    async def body(ctx):
        found = {}
        for thing in map(Opaque, range(3)):
            call = (read, thing) if given == "an object" else (lambda thing=thing: read(thing),)
            try:
                found[thing.n] = await ctx.step("read", *call)
            except AssertionError:
                found[thing.n] = "failed"
        return found

    assert twice(app, body) == [{0: "failed", 1: 1, 2: 2}] * 2


@pytest.mark.parametrize("given", ["an object", "a captured dict"])
def test_branches_that_start_in_another_order_keep_their_objects_values(app, given):
    client = Opaque(0)

    def read(client, thing):
        client.n += 1
        return thing.n

    async def body(ctx):
        async def one(n):
            row = {"n": n}
            if given == "an object":
                return n, await ctx.step("read", read, client, Opaque(n))
            return n, await ctx.step("read", lambda: read(client, Opaque(row["n"])))

        numbers = range(4) if ctx.attempt == 1 else range(3, -1, -1)  # as `as_completed` may
        return sorted(await asyncio.gather(*map(one, numbers)))

    assert twice(app, body) == [[(n, n) for n in range(4)]] * 2
    assert len(shown(app).steps) == 4


def test_lambdas_in_a_loop_over_a_set_keep_their_values(app):
    async def body(ctx):
        words = "ab" if ctx.attempt == 1 else "ba"  # as a set's order differs between processes
        return {word: await ctx.step("shout", lambda: word.upper()) for word in words}  # noqa: B023

    assert twice(app, body) == [{"a": "A", "b": "B"}] * 2


CALLS = {
    "an object": lambda client, n: (read_with, client, Opaque(n)),
    "a batch": lambda client, n: (lambda batch: read_with(client, *batch), [Opaque(n)]),
    "a captured dict": lambda client, n: (lambda row={"n": n}: read_with(client, Opaque(**row)),),
    "a buffer": lambda client, n: (lambda data=bytearray(n, "ascii"): read_with(client, client),),  # noqa: B008
    "a variable": lambda client, n: (lambda client: read_with(client, Opaque(n)), client),
}


def read_with(client, thing):
    client.n += 1
    return thing.n


@pytest.mark.parametrize("given", CALLS)
@pytest.mark.parametrize(("first", "replay"), [("012", "210"), ("0", "10"), ("01", "201")])
def test_like_steps_in_another_order_hold_the_task_and_never_swap(app, given, first, replay):
    client = Opaque(0)

    @app.task
    async def job(ctx):
        for n in first if ctx.attempt == 1 else replay:  # as a set's order differs
            await ctx.step("read", *CALLS[given](client, n))
        if ctx.attempt == 1:
            raise outlive.Later(0)

    assert "got other objects on a replay" in held(app, job)
    assert client.n == len(first)


@pytest.mark.parametrize(("first", "replay"), [("01", "2"), ("0", "12")])
def test_a_list_that_has_shrunk_holds_the_task_and_skips_no_item(app, first, replay):
    client = Opaque(0)

    @app.task
    async def job(ctx):
        for n in first if ctx.attempt == 1 else replay:
            await ctx.step("read", read_with, client, Opaque(n))
        if ctx.attempt == 1:
            raise outlive.Later(0)

    assert "got other objects on a replay" in held(app, job)


def test_objects_that_steps_have_changed_keep_their_steps(app):
    accounts, client = [Opaque(n) for n in range(3)], Opaque(0)

    def charge(client, account):
        account.paid = True
        return read_with(client, account)

    async def body(ctx):
        async def charge_all():
            found = [await ctx.step("charge", charge, client, each) for each in accounts]
            await ctx.sleep(0.1)
            return [*found, client.n]

        return await ctx.step("all", charge_all)

    assert twice(app, body) == [[0, 1, 2, 3]] * 2


def test_a_replay_goes_on_without_a_step_that_was_edited_out(app, monkeypatch):
    monkeypatch.setattr("outlive.functions.order._PATIENCE", 0.01)
    tickets = count()

    async def body(ctx):
        async def one(name):
            if ctx.attempt == 1:
                await ctx.step("old", str, name)
            return await ctx.step(name, next, tickets)

        return await asyncio.gather(one("a"), one("b"))

    first, replay = twice(app, body)
    assert (first, next(tickets)) == (replay, 2)


def test_a_sleep_whose_length_differs_on_each_replay_ends(app):
    @app.task
    async def nap(ctx) -> None:
        await ctx.sleep(0.1 + ctx.attempt / 1000)
        await ctx.sleep(-1)

    run(app, nap, key="it")
    assert shown(app).steps == ["sleep"] * 2


def test_a_sleep_is_not_taken_for_one_between_the_tries_of_a_step(app):
    tries = count()

    @app.task
    async def job(ctx) -> None:
        while True:
            try:
                await ctx.step("flaky", lambda: 1 / next(tries))
                break
            except ZeroDivisionError:
                await ctx.sleep(0.1)
        await ctx.sleep(3600)

    async def main():
        await app.submit(job, key="it")
        async with serving(app):
            await until(lambda: (shown(app).not_before or 0) > time.time() + 3000)

    asyncio.run(main())


def test_a_function_that_never_finds_its_children_again_is_held(app):
    @app.task
    async def child(ctx, stamp: float) -> None: ...

    @app.task
    async def parent(ctx) -> None:
        await ctx.call(child, time.time())

    assert "calls child with other arguments on every replay" in held(app, parent)
    assert len(shown(app).children) == 3


def test_later_lets_the_steps_in_flight_finish(app):
    calls, raised = [], asyncio.Event()

    async def slow():
        calls.append("slow")
        await raised.wait()
        await asyncio.sleep(0.02)

    @app.task
    async def job(ctx):
        async def busy():
            if ctx.attempt == 1:
                raised.set()
                raise outlive.Later(0)

        await asyncio.gather(ctx.step("slow", slow), busy())

    run(app, job)
    assert calls == ["slow"]
