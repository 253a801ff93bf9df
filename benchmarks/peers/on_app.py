"""Outlive's durable functions."""

import asyncio
import time
from contextlib import asynccontextmanager, closing, contextmanager

import psutil
from harness import scratch

import outlive
from peers import Stopwatch


@contextmanager
def _app(store):
    with scratch() as folder, closing(outlive.App(folder, store)) as app:
        app.graph.create("so that making the store is not timed")
        yield app


@asynccontextmanager
async def _serving(app, concurrency):
    serving = asyncio.create_task(app.serve(concurrency=concurrency))
    yield
    serving.cancel()
    await asyncio.wait([serving])


async def _row(n: int) -> dict[str, int]:
    return {"row": n}


def fan_out(store, children, steps, concurrency):
    """Seconds from submitting the parent until its result."""
    with _app(store) as app:

        @app.task
        async def child(ctx: outlive.Context, n: int) -> int:
            for step in range(steps):
                await ctx.step("row", _row, step)
            return n

        @app.task
        async def parent(ctx: outlive.Context) -> list[int]:
            return await ctx.map(child, range(children))

        began = time.perf_counter()
        assert asyncio.run(app.run(parent, concurrency=concurrency)) == list(range(children))
        return time.perf_counter() - began


def step_after_step(store, count):
    watch = Stopwatch(count)
    with _app(store) as app:

        @app.task
        async def long(ctx: outlive.Context) -> None:
            for n in range(count):
                await ctx.step("row", _row, n)
                watch.tick()

        asyncio.run(app.run(long))
    return watch.rate()


def drain(store, count, concurrency, result=None):
    watch = Stopwatch(count)
    with _app(store) as app:

        @app.task
        async def task(ctx: outlive.Context) -> int | None:
            watch.tick()
            return result

        async def main():
            tasks = await asyncio.gather(*(app.submit(task) for _ in range(count)))
            async with _serving(app, concurrency):
                await app.result(tasks[-1])

        asyncio.run(main())
        assert app.graph.counts()["done"] == count
    return watch.rate()


def waiting(store, count, seconds, figure):
    """With half the tasks asleep and half asking: the worker's "MB", or its "% CPU"."""
    with _app(store) as app:

        @app.task
        async def task(ctx: outlive.Context, n: int) -> None:
            await (ctx.sleep(3600) if n % 2 else ctx.ask("Go on?"))

        async def main():
            for first in range(0, count, 500):
                numbers = range(first, min(count, first + 500))
                await asyncio.gather(*(app.submit(task, n) for n in numbers))
            async with _serving(app, 50):
                while (counts := app.graph.counts())["held"] + counts["requeued"] < count:
                    await asyncio.sleep(0.2)
                used = time.process_time()
                await asyncio.sleep(seconds)
                busy = 100 * (time.process_time() - used) / seconds
                return {"MB": psutil.Process().memory_info().rss / 1e6, "% CPU": busy}[figure]

        return asyncio.run(main())
