import asyncio

import pytest

import outlive
from support.functions import held, one_store, outcomes, run, serving, shown, until


def test_a_parent_waits_for_its_children_without_a_slot(app):
    phases = []

    @app.task
    async def square(ctx, n: int, plus: int = 0) -> int:
        phases.append(shown(app).phase)
        return n * n + plus

    @app.task
    async def total(ctx, numbers: list[int]) -> list[int]:
        squares = await ctx.map(square, numbers)
        return [*squares, *await ctx.map(square, []), await ctx.call(square, 2, plus=1)]

    assert run(app, total, [3, 1, 3], key="it", concurrency=1) == [9, 1, 9, 5]
    assert phases == ["blocked"] * 4
    assert outcomes(app) == ["waiting", "waiting", "completed"]
    detail = shown(app)
    assert (detail.restarts, detail.blocked_by, len(detail.children)) == (0, (), 4)


@one_store
def test_branches_go_on_by_themselves_and_keep_their_children(app):
    finished = asyncio.Event()

    @app.task
    async def echo(ctx, text: str) -> str:
        if text == "slow":
            await finished.wait()
        return text

    @app.task
    async def both(ctx) -> list[str]:
        async def quick():
            text = await ctx.call(echo, await ctx.call(echo, "quick") + "er")
            finished.set()
            return text

        branches = [quick(), ctx.call(echo, "slow")]
        return sorted(await asyncio.gather(*branches[:: (-1) ** ctx.attempt]))

    assert run(app, both) == ["quicker", "slow"]
    assert len(app.graph.list()) == 4


@one_store
@pytest.mark.parametrize("shape", ["map", "gather", "one by one"])
def test_a_parent_of_many_is_not_replayed_for_each(app, shape, monkeypatch):
    if shape == "one by one":  # so that no machine is too slow for the parent to stay
        monkeypatch.setattr("outlive.functions.context.READ_COST", 30)

    @app.task
    async def same(ctx, n: int) -> int:
        return n

    count = {"map": 2100, "gather": 400, "one by one": 20}[shape]

    @app.task
    async def parent(ctx) -> list[int]:
        if shape == "map":
            return await ctx.map(same, range(count))
        if shape == "gather":
            return await asyncio.gather(*(ctx.call(same, n) for n in range(count)))
        return [await ctx.call(same, n) for n in range(count)]

    assert run(app, parent, key="it") == list(range(count))
    assert len(outcomes(app)) <= {"map": 2, "gather": 60, "one by one": 1}[shape]


def test_a_held_child_keeps_its_parent_waiting_until_it_is_retried(app):
    broken = {2}

    @app.task
    async def leaf(ctx, n: int) -> int:
        assert n not in broken, "a bad page"
        return n

    @app.task
    async def branch(ctx) -> list[int]:
        return await ctx.map(leaf, [1, 2, 3])

    @app.task
    async def root(ctx) -> list[int]:
        return await ctx.call(branch)

    with pytest.raises(outlive.TaskHeld, match="a bad page") as refusal:
        run(app, root, key="it")
    assert (shown(app).phase, app.graph.counts()["done"]) == ("blocked", 2)
    broken.clear()
    app.graph.retry(refusal.value.task_id)
    assert run(app, root, key="it") == [1, 2, 3]


@one_store
def test_map_can_give_up_on_held_children_and_a_replay_agrees(app):
    seen = []

    @app.task
    async def leaf(ctx, n: int) -> int:
        assert n != 2 or ctx.attempt > 1, "a bad page"
        return n

    @app.task
    async def parent(ctx):
        one, two = await ctx.map(leaf, [1, 2], return_exceptions=True)
        seen.append((one, type(two), "a bad page" in str(two)))
        if len(seen) == 1:
            app.graph.retry(two.task_id)
            await until(lambda: app.graph.get(two.task_id).status == "completed")
            raise outlive.Later(0)

    run(app, parent)
    assert seen == [(1, outlive.TaskHeld, True)] * 2


@one_store
def test_holding_a_parent_holds_its_children_and_cancels_them(app):
    started, cancelled, go = [], [], asyncio.Event()

    @app.task
    async def leaf(ctx, n: int) -> int:
        started.append(n)
        try:
            await go.wait()
        except asyncio.CancelledError:
            cancelled.append(n)
            raise
        return n

    @app.task
    async def parent(ctx) -> list[int]:
        return await ctx.map(leaf, [1, 2, 3])

    async def main():
        task = await app.submit(parent)
        async with serving(app, concurrency=2):
            await until(lambda: len(started) == 2)
            app.graph.hold(task.id)
            await until(lambda: len(cancelled) == 2)
            assert app.graph.counts()["held"] == 4
            go.set()
            app.graph.retry(task.id)
            return await app.result(task)

    assert asyncio.run(main()) == [1, 2, 3]


@one_store
def test_starting_afresh_makes_new_children(app):
    ticket = iter(range(100))

    @app.task
    async def draw(ctx) -> int:
        return next(ticket)

    @app.task
    async def parent(ctx) -> int:
        drawn = await ctx.call(draw)
        assert drawn
        return drawn

    held(app, parent)
    app.graph.retry(shown(app).id, fresh=True)
    assert run(app, parent, key="it") == 1


def test_each_asking_gets_its_own_answer(app, caplog):
    @app.task
    async def poll(ctx) -> list[str]:
        first = await ctx.step("inside a step", ctx.ask, "More?")
        return [first, *await asyncio.gather(ctx.ask("More?"), ctx.ask("Sure?"))]

    async def main():
        running = asyncio.create_task(app.run(poll, key="it"))
        for n, (question, text) in enumerate([("More?", "a"), ("More?", "b"), ("Sure?", "c")]):
            await until(lambda n=n: caplog.text.count("outlive answer it") > n)
            assert (shown(app).hold_kind, shown(app).question) == ("question", question)
            app.graph.answer(shown(app).id, text)
        return await running

    assert asyncio.run(main()) == ["a", "b", "c"]
    assert (shown(app).restarts, shown(app).failures) == (0, 0)


@one_store
def test_steps_in_flight_finish_before_a_task_is_put_aside(app):
    calls = []

    async def slow():
        calls.append("began")
        await asyncio.sleep(0.15)

    @app.task
    async def job(ctx):
        async def chain():
            await ctx.step("one", slow)
            await ctx.step("two", slow)

        await asyncio.gather(ctx.ask("Go?"), chain())

    async def main():
        task = await app.submit(job, key="it")
        async with serving(app):
            await until(lambda: shown(app).phase == "held")
            assert shown(app).steps == ["one", "two"]
            app.graph.answer(task.id, "yes")
            await app.result(task)

    asyncio.run(main())
    assert len(calls) == 2


def test_a_sleep_counts_from_its_first_start_and_is_free(app):
    @app.task
    async def nap(ctx, seconds: float) -> int:
        await ctx.sleep(seconds)
        return ctx.attempt

    @app.task
    async def put_off(ctx):
        async def busy():
            raise outlive.Later(3600)

        async with asyncio.TaskGroup() as group:
            group.create_task(ctx.step("try", busy))

    async def main():
        long, later = await app.submit(nap, 3600), await app.submit(put_off)
        async with serving(app, concurrency=1):
            assert await app.result(await app.submit(nap, 0.3)) <= 2
            wakes = app.graph.show(long.id).not_before
            app.graph.retry(long.id)  # which lifts the wait, but the function sleeps on
            await until(lambda: [a.outcome for a in app.graph.attempts(long.id)] == ["waiting"] * 2)
        return wakes, app.graph.show(long.id), app.graph.show(later.id)

    wakes, long, later = asyncio.run(main())
    assert (long.phase, long.not_before, long.restarts) == ("requeued", wakes, 0)
    assert (later.phase, later.failures) == ("requeued", 0) and later.not_before > wakes - 60
