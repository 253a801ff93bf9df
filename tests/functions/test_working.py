import asyncio
import subprocess
import sys

import pytest

import outlive
from outlive.evolution import StrategyStore
from support import wait_until
from support.functions import held, one_store, outcomes, run, shown


def test_importing_outlive_loads_neither_asyncio_nor_functions():
    code = "import outlive, sys; print(*sys.modules); outlive.App, outlive.Context"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"asyncio", "outlive.functions"} & set(loaded)


def test_a_key_names_one_call(app):
    @app.task
    async def tag(ctx, names: set[int], size: int = 1): ...

    async def main():
        both = [app.submit(tag, names, key="it") for names in ({0, 8}, {8, 0})]
        first, again = await asyncio.gather(*both)
        assert first == again and first.subject == "tag([0,8])"
        refused, added = await asyncio.gather(
            app.submit(tag, {1}, key="it"), app.submit(tag, {1}), return_exceptions=True
        )
        assert "other arguments" in str(refused) and added.status == "pending"

    asyncio.run(main())
    assert len(app.graph.list()) == 2


@one_store
@pytest.mark.parametrize("option", [{"key": "mine"}, {"concurrency": 3}])
def test_an_option_is_not_mistaken_for_an_argument_of_the_same_name(app, option):
    @app.task
    async def job(ctx, key: str = "usual", concurrency: int = 1) -> str:
        return key * concurrency

    with pytest.raises(outlive.InvalidArguments, match="by position"):
        run(app, job, **option)
    assert run(app, job, "ab", 2, **option) == "abab"


@one_store
def test_mistakes_are_refused_before_anything_is_stored(app):
    @app.task
    async def job(ctx, n: int): ...

    async def stranger(ctx): ...

    async def many(ctx, *numbers): ...

    async def bare(): ...

    for mistake, words in [
        (lambda: app.task(lambda ctx: 1), "must be async"),
        (lambda: app.task(bare), "Context first"),
        (lambda: app.task(many), r"cannot take \*numbers"),
        (lambda: app.task(name="job")(stranger), "already has a task named"),
        (lambda: app.task(retries=-1)(stranger), "retries must be"),
        (lambda: run(app, stranger), "no task of this App"),
        (lambda: run(app, job), "missing a required argument"),
        (lambda: run(app, job, "seven"), "argument n of job cannot be stored"),
        (lambda: run(app, job, 1, concurrency=0), "concurrency must be"),
    ]:
        with pytest.raises(outlive.InvalidArguments, match=words):
            mistake()
    assert not app.graph.exists()


def test_a_worker_takes_only_its_own_functions_and_nobody_else_takes_those(app, workspace, store):
    other = outlive.App(workspace, store)

    @other.task
    async def theirs(ctx): ...

    @app.task
    async def ours(ctx): ...

    plain, foreign = app.graph.create("plain"), asyncio.run(other.submit(theirs))
    other.close()
    run(app, ours)
    assert [task.id for task in app.graph.list("pending")] == [plain.id, foreign.id]
    assert app.graph.work(lambda lease: None) == 1
    with pytest.raises(outlive.TaskStateError, match="only its App takes"):
        app.graph.claim(foreign.id, "me")


@one_store
def test_overlapping_runs_share_a_worker_and_a_task_may_not_start_one(app):
    @app.task
    async def same(ctx, n: int) -> int:
        return n

    @app.task
    async def inner(ctx):
        await app.run(same, 1)

    async def main():
        return await asyncio.gather(*(app.run(same, n) for n in range(30)))

    assert asyncio.run(main()) == list(range(30))
    assert "use ctx.call" in held(app, inner)


@one_store
def test_a_function_is_cancelled_at_its_timeout(workspace, store):
    app = outlive.App(workspace, store, policy=outlive.RestartPolicy(max_restarts=1, backoff=0))

    @app.task(timeout=0.02)
    async def stubborn(ctx):
        try:
            await asyncio.sleep(3600)
        except asyncio.CancelledError:
            return "finished after all"

    assert "its timeout of 0.02 s" in held(app, stubborn)
    assert outcomes(app) == ["timeout"] * 2


def test_a_function_whose_lease_has_ended_stores_nothing(app):
    after = []

    @app.task
    async def job(ctx):
        await ctx.step("hold", lambda: app.graph.hold(ctx.task.id).id)
        after.append("went on")

    held(app, job)
    assert (after, shown(app).steps) == ([], [])


@one_store
def test_a_blocked_event_loop_keeps_its_leases(workspace, store):
    app = outlive.App(workspace, store, ttl=0.4)

    @app.task
    async def block(ctx):
        def renewed_past(moment):
            return app.graph.entry(ctx.task.id).record.state.lease.expires > moment

        first = app.graph.entry(ctx.task.id).record.state.lease.expires
        wait_until(lambda: renewed_past(first + 0.4))

    run(app, block, key="it")
    assert outcomes(app) == ["completed"]


@one_store
def test_limits_hold_and_each_task_knows_its_slot(workspace, store):
    app = outlive.App(workspace, store, limits={"gpu": 2})
    in_use, most = set(), []

    @app.task(uses=["gpu"])
    async def train(ctx, n: int):
        slot = ctx.slots["gpu"]
        assert slot not in in_use
        in_use.add(slot)
        most.append(len(in_use))
        await asyncio.sleep(0.01)
        in_use.remove(slot)

    @app.task(uses=["tpu"])
    async def misspelt(ctx): ...

    @app.task
    async def sweep(ctx, good: bool):
        await (ctx.map(train, range(8)) if good else ctx.call(misspelt))

    run(app, sweep, True)
    assert max(most) == 2
    assert "which is no limit" in held(app, sweep, False)


@one_store
def test_a_function_gets_its_strategys_params_and_is_measured_once(app):
    strategies = StrategyStore(app.graph)
    strategies.activate(strategies.add("cheap", params={"model": "small"}).id)

    @app.task(retries=1)
    async def job(ctx):
        await ctx.measure(quality=0.5, cost=2)
        assert ctx.attempt == 2
        return ctx.params

    assert run(app, job, key="it") == {"model": "small"}
    (measured,) = [e.data for e in app.graph.history(shown(app).id) if e.kind == "measured"]
    assert (measured["quality"], measured["cost"], measured["strategy"]) == (0.5, 2, "cheap")
