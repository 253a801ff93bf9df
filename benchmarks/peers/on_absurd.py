import asyncio
import time

import psycopg
from absurd_sdk import Absurd, AsyncAbsurd
from absurdctl import BUNDLED_SCHEMA_SQL

from peers import Stopwatch


def _app(url, handler, count):
    connection = psycopg.connect(url, autocommit=True)
    connection.execute(BUNDLED_SCHEMA_SQL)
    app = Absurd(connection)
    app.create_queue()
    app.register_task("task")(handler)
    with connection.transaction():
        for _ in range(count):
            app.spawn("task", {})
    connection.execute("ANALYZE")
    return app


def drain(url, count):
    watch = Stopwatch(count)
    app = _app(url, lambda params, context: watch.tick(), count)
    while not watch.done:
        app.work_batch()
    return watch.rate()


def checkpoints(url, count):
    watch = Stopwatch(count)

    def handler(params, context):
        for n in range(count):
            context.step(f"step{n}", lambda n=n: {"row": n})
            watch.tick()

    _app(url, handler, 1).work_batch()
    return watch.rate()


def fan_out(url, children, steps, concurrency):
    """With a connection for each child that runs, and a 10 ms poll.

    A parent may not wait on its own queue, so it has another.
    """

    async def row(n):
        return {"row": n}

    async def child(n, context):
        for step in range(steps):
            await context.step("row", lambda step=step: row(step))
        return n

    async def run():
        async def parent(params, context):
            spawned = [await boss.spawn("child", n, queue="default") for n in range(children)]
            for each in spawned:
                results.append((await context.await_task_result(each["task_id"], "default")).result)

        results, boss = [], AsyncAbsurd(url, queue_name="parents")
        workers = [AsyncAbsurd(url) for _ in range(concurrency)]
        await boss.create_queue()
        boss.register_task("parent")(parent)
        for worker in workers:
            worker.register_task("child")(child)
            await worker.list_queues()  # so that connecting is not timed
        working = asyncio.gather(*(worker.start_worker(poll_interval=0.01) for worker in workers))
        began = time.perf_counter()
        await boss.spawn("parent", {})
        await boss.work_batch()
        took = time.perf_counter() - began
        for worker in workers:
            worker.stop_worker()
        await working
        assert results == list(range(children))
        return took

    _app(url, lambda params, context: None, 0)
    return asyncio.run(run())
