import asyncio
import os
import random
import signal
from collections import Counter

import pytest

import outlive
from support import wait_until
from support.functions import AT_ONCE, one_store, outcomes, run, shown, until
from support.postgres import Cluster

CHILDREN, STEPS, AT_A_TIME = 30, 3, 5


def fan_out(workspace, store, on_step=lambda: None, **options):
    """A parent whose children's steps each leave a line in the file `calls`."""
    app = outlive.App(workspace, store, policy=outlive.RestartPolicy(1000, backoff=0), **options)

    async def draw(n: int, step: int) -> list[int]:
        with open(workspace / "calls", "a") as file:
            file.write(f"{n}.{step}\n")
        on_step()
        await asyncio.sleep(0.001 * (n % 3))
        return [n, step]

    @app.task
    async def child(ctx, n: int) -> list[list[int]]:
        return [await ctx.step("draw", draw, n, step) for step in range(STEPS)]

    @app.task
    async def parent(ctx) -> bool:
        first, *rest = range(CHILDREN)
        one, others = await asyncio.gather(ctx.call(child, first), ctx.map(child, rest))
        return [one, *others] == [[[n, step] for step in range(STEPS)] for n in range(CHILDREN)]

    return app, parent


def repeats(workspace):
    calls = Counter((workspace / "calls").read_text().split())
    assert len(calls) == CHILDREN * STEPS
    return calls.total() - len(calls)


def test_a_kill_at_any_commit_repeats_only_the_steps_in_flight(workspace, store, children):
    def work(fatal, after):
        app, parent = fan_out(workspace, store)
        commits, commit = iter(range(10**6)), app.graph.session.store.commit

        def deadly():
            if (due := next(commits) == fatal) and not after:
                os.kill(os.getpid(), signal.SIGKILL)
            commit()
            if due:
                os.kill(os.getpid(), signal.SIGKILL)

        app.graph.session.store.commit = deadly
        assert run(app, parent, key="it", concurrency=AT_A_TIME)

    dice, kills = random.Random(1), 0
    while True:
        point = kills + dice.randrange(3), dice.random() < 0.5
        child = children.fork(lambda _, point=point: work(*point))
        if child.join() != -signal.SIGKILL:
            break
        kills += 1
    child.hear()
    assert kills >= 4 and repeats(workspace) <= kills * AT_A_TIME
    with outlive.open(workspace, store) as graph:
        assert graph.counts()["done"] == len(graph.list()) == CHILDREN + 1


def test_two_processes_serve_one_graph_and_repeat_nothing(workspace, store, children):
    def work(_):
        def meet():
            (workspace / f"worker-{os.getpid()}").touch()
            wait_until(lambda: len(list(workspace.glob("worker-*"))) == 2)

        app, parent = fan_out(workspace, store, meet)
        return run(app, parent, key="it", concurrency=AT_A_TIME)

    assert [each.hear() for each in [children.fork(work), children.fork(work)]] == [True, True]
    assert repeats(workspace) == 0


@one_store
def test_a_task_that_kills_its_process_gets_only_itself_held(workspace, store, children):
    app = outlive.App(workspace, store, policy=AT_ONCE)

    @app.task
    async def leaf(ctx, n: int) -> int:
        if n == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        await asyncio.sleep(0.02)
        return n

    @app.task
    async def parent(ctx):
        found = await ctx.map(leaf, range(5), return_exceptions=True)
        return [each if isinstance(each, int) else "held" for each in found]

    deaths = 0
    while (child := children.fork(lambda _: run(app, parent, key="it"))).join():
        deaths += 1
    assert (child.hear(), deaths) == ([0, 1, "held", 3, 4], 1 + AT_ONCE.max_restarts)


@one_store
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_gives_the_leases_back_at_no_charge(app, children, number):
    def work(child):
        @app.task
        async def job(ctx):
            await ctx.step("first", int)
            await ctx.step("hang", lambda: child.hang() if ctx.attempt == 1 else None)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        run(app, job, key="it")

    child = children.fork(work)
    child.hear()
    child.signal(number)
    assert child.join() == (-number if number == signal.SIGTERM else 0)
    assert (outcomes(app), shown(app).restarts, len(shown(app).steps)) == (["stopped"], 0, 1)


def test_an_outage_of_postgres_costs_no_step_and_no_restart(workspace, caplog):
    with Cluster() as cluster:
        store, steps = cluster.new_graph(), iter(range(10**6))
        app, parent = fan_out(workspace, store, lambda: next(steps) == 20 and cluster.stop())

        async def main():
            running = asyncio.create_task(app.run(parent, key="it", concurrency=AT_A_TIME))
            await until(lambda: "waiting for the store" in caplog.text)
            await asyncio.to_thread(cluster.start)
            return await running

        assert asyncio.run(main())
        assert repeats(workspace) == 0
        assert not [e for e in app.graph.events() if e.kind in ("crashed", "lapsed", "released")]
        app.close()
