"""On SQLite, switched to WAL, unless it is given a URL. Its queue has a 1 ms poll."""

import asyncio
import sqlite3
import time
from contextlib import closing, contextmanager

from dbos import DBOS
from harness import scratch

from peers import Stopwatch


@contextmanager
def _launched(url=None):
    with scratch() as folder:
        sqlite3.connect(folder / "dbos.db").execute("PRAGMA journal_mode = WAL").connection.close()
        url = url or f"sqlite:///{folder}/dbos.db"
        DBOS(config={"name": "bench", "system_database_url": url, "log_level": "ERROR"})
        DBOS.launch()
        yield folder / "dbos.db"
        DBOS.destroy()


def drain(count):
    """With no cap on concurrency: held to one task at a time, it is several times slower.

    It takes the whole queue at once, and records the ends long after the handlers have run. So
    this is timed until the last end is stored, and still leaves out the taking.
    """
    watch = Stopwatch(count)

    @DBOS.workflow()
    def task():
        watch.tick()

    with _launched() as path:
        for _ in range(count):
            DBOS.enqueue_workflow("bench", task)
        DBOS.register_queue("bench", polling_interval_sec=0.001)
        unfinished = "SELECT 1 FROM workflow_status WHERE status <> 'SUCCESS' LIMIT 1"
        with closing(sqlite3.connect(path)) as db:
            while not watch.done or db.execute(unfinished).fetchall():
                time.sleep(0.005)
        return count / (time.perf_counter() - min(watch.ticks))


def checkpoints(count):
    watch = Stopwatch(count)

    @DBOS.step()
    def step(n):
        return {"row": n}

    @DBOS.workflow()
    def long():
        for n in range(count):
            step(n)
            watch.tick()

    with _launched():
        long()
    return watch.rate()


@DBOS.step()
async def _row(n):
    return {"row": n}


def fan_out(url, children, steps, concurrency):
    """Child workflows started directly, which spares it its queue."""

    @DBOS.workflow()
    async def child(n):
        async with room:
            for step in range(steps):
                await _row(step)
        return n

    @DBOS.workflow()
    async def parent():
        handles = [await DBOS.start_workflow_async(child, n) for n in range(children)]
        return [await handle.get_result() for handle in handles]

    room = asyncio.Semaphore(concurrency)
    with _launched(url):
        began = time.perf_counter()
        assert asyncio.run(parent()) == list(range(children))
        return time.perf_counter() - began


def step_after_step(count):
    watch = Stopwatch(count)

    @DBOS.workflow()
    async def long():
        for n in range(count):
            await _row(n)
            watch.tick()

    with _launched():
        asyncio.run(long())
    return watch.rate()
