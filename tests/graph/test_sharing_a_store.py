"""What one caller's open transaction or snapshot does to the others."""

import asyncio
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import pytest

import outlive
from outlive.store import lock
from support.graphs import only, refused


def test_a_coroutine_cannot_join_anothers_transaction_and_be_rolled_back_with_it(graph):
    async def give_up():
        with pytest.raises(ValueError), graph.transaction():
            graph.create("undone")
            await asyncio.sleep(0)
            raise ValueError

    async def add():
        for call in (lambda: graph.create("refused"), graph.list):
            with refused("invalid_arguments", "another coroutine"):
                call()
        await asyncio.sleep(0)
        return graph.create("kept")

    async def both():
        return await asyncio.gather(give_up(), add())

    _, kept = asyncio.run(both())
    assert graph.list() == [kept]


@only("sqlite")
def test_a_transaction_around_a_whole_event_loop_takes_in_its_coroutines(graph):
    async def add():
        return graph.create("task")

    with graph.transaction():
        task = asyncio.run(add())
    assert graph.list() == [task]


def test_the_work_of_an_attempt_outwaits_a_lock_that_others_give_up_on(
    workspace, store, monkeypatch
):
    monkeypatch.setattr(lock, "LOCK_TIMEOUT", 0.05)
    with (
        outlive.open(workspace, store) as busy,
        outlive.open(workspace, store) as other,
        ThreadPoolExecutor(1) as pool,
    ):
        with busy.transaction():
            busy.create("first")
            with refused("task_storage_error", "locked"):
                other.create("impatient")
            patient = pool.submit(
                other.session.patient().run, "write", lambda tx: tx.ledger.count()
            )
            assert not wait([patient], 0.3).done
        assert patient.result() == {"ready": 1}


@only("sqlite")
def test_an_export_whose_reader_pauses_keeps_no_snapshot_open(live, cli):
    with live.transaction():
        for _ in range(100):
            live.create("task", "x" * 4000)
    export = cli.start("export", stderr=subprocess.DEVNULL)
    assert export.stdout.read(1) == "{"
    live.create("after")
    with closing(sqlite3.connect(live.workspace.path("ledger.db"), timeout=0)) as db:
        assert db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone() == (0, 0, 0)
    assert export.stdout.read().count('"type":"task"') == 100
