"""scripts/make_format_fixture.py makes the workspaces in formats/. Never change a released one.

formats/1-held is a ledger that format 1 left in mid-run, with its export. Each held task's key
starts with the kind that its hold must get.
"""

import json
import os
import shutil
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

import outlive
from outlive.evolution import StrategyStore
from outlive.graph.export import load_export
from outlive.store.contract import FORMAT_VERSION
from outlive.store.postgres import schema
from outlive.store.postgres.wire import Wire
from outlive.store.records import declared
from outlive.store.sqlite_connection import SqliteConnection
from support import Clock
from support.graphs import files_under, only, refused
from support.taskfiles import TaskFiles

FORMATS = Path(__file__).parent / "formats"


def as_then(now, then):
    """A later version may show more fields, but none fewer."""
    if isinstance(then, dict) and isinstance(now, dict):
        return {key: as_then(now[key], then[key]) for key in then}
    if isinstance(then, list):
        return [as_then(*pair) for pair in zip(now, then, strict=True)]
    return now


def on_postgres(cluster, url, ledger, version):
    """The rows of a ledger, in the tables that its format had on PostgreSQL."""
    tables = ("tasks", "states", "edges", "payloads", "events", "agents", "cognition", "documents")
    source = sqlite3.connect(f"file:{ledger}?immutable=1", uri=True)
    with closing(source), cluster.connect(url) as db:
        db.execute(f"CREATE SCHEMA outlive_{url.rpartition('=')[2]}")
        for step in range(1, version + 1):
            db.execute(";".join(schema._script(step)))
        db.execute(f"UPDATE format SET version = {version}")
        for table in tables:
            rows = source.execute(f"SELECT * FROM {table}")
            names = [column[0] for column in rows.description]
            marks = ", ".join(["%s"] * len(names))
            sql = f"INSERT INTO {table} ({', '.join(names)}) VALUES ({marks})"
            db.cursor().executemany(sql, rows.fetchall())
        for table in ("events", "agents"):
            db.execute(f"SELECT setval('{table}_seq_seq', max(seq)) FROM {table}")


@pytest.fixture
def install(workspace, store, request):
    """Put a ledger of some format where the workspace's store keeps it, with no task files."""

    def install(ledger, version):
        state = TaskFiles(workspace).state
        state.mkdir()
        (state / "store").write_text(f"{store}\n")
        if store == "sqlite":
            shutil.copy(ledger, state)
        else:
            on_postgres(request.getfixturevalue("cluster"), store, ledger, version)

    return install


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_workspace_of_every_format_opens_and_carries_on(workspace, store, version, install):
    if store == "files":
        shutil.copytree(FORMATS / str(version) / "state", TaskFiles(workspace).state)
    else:
        install(FORMATS / str(version) / "state/ledger.db", version)
    then = json.loads((FORMATS / str(version) / "expected.json").read_bytes())
    clock, claim = Clock(then.pop("now")), then.pop("claim")

    with outlive.open(workspace, clock=clock) as graph:
        now = {
            "tasks": [graph.show(task.id) for task in graph.list()],
            "events": graph.events(),
            "agents": graph.agents.list(),
            "strategies": StrategyStore(graph).list(),
        }
        assert as_then(json.loads(msgspec.json.encode(now)), then) == then
        assert graph.check() == []
        assert_every_record_reads(graph)

        assert [task.subject for task in graph.lease(claim).complete().unblocked] == ["blocked"]
        graph.complete(graph.resolve("claimed"), "alice")
        assert graph.create("skipped", key="skipped").status == "completed"
        resumed = graph.acquire("carol")
        assert (resumed.epoch, resumed.checkpoint) == (2, {"row": 500})
        assert graph.agents.restart_count(then["agents"][0]["id"]) == 1


def assert_every_record_reads(graph):
    for kind in declared().values():
        graph.session.run("read", kind.all)


def assert_whole(graph):
    held = [graph.show(task.id) for task in graph.list(phase="held")]
    assert len(held) == 10
    assert {task.key: task.hold_kind for task in held} == {
        task.key: task.key.rpartition("/")[2].partition("-")[0] for task in held
    }
    running = graph.show("leased")
    assert (running.phase, running.checkpoint) == ("running", {"page": 7})
    assert running.children == [graph.acquire("w", capabilities=["gpu"]).task.id]
    assert len(graph.retry_all()) == 3
    assert graph.acquire("w").checkpoint == {"row": 5}
    assert_every_record_reads(graph)


MID_RUN = Clock(1_800_090_000.0)


@only("sqlite", "postgres")
def test_format_1_in_mid_run_migrates_whole_even_after_a_kill(workspace, install, children):
    install(FORMATS / "1-held/ledger.db", 1)

    def die_before_the_commit(graph, child):
        run, trip = SqliteConnection.run, Wire.trip

        def run_or_die(db, sql, *params):
            return (
                os.kill(os.getpid(), signal.SIGKILL) if sql == "COMMIT" else run(db, sql, *params)
            )

        def trip_or_die(wire, steps, **options):
            if not any(b"ALTER TABLE" in sql for sql, _ in steps):
                return trip(wire, steps, **options)
            trip(wire, steps[:-1], **options)
            os.kill(os.getpid(), signal.SIGKILL)
            return None

        SqliteConnection.run, Wire.trip = run_or_die, trip_or_die
        graph.list()

    assert children.start(die_before_the_commit).join() == -signal.SIGKILL
    assert children.race([lambda graph, _: len(graph.list())] * 3) == [(12, 12, 12)]
    with outlive.open(workspace, clock=MID_RUN) as graph:
        assert_whole(graph)


def test_an_export_of_format_1_loads(workspace, store):
    with outlive.open(workspace, store, MID_RUN) as graph:
        for _ in range(2):
            load_export(graph, str(FORMATS / "1-held/export.jsonl"))
        assert_whole(graph)


def make_newer(workspace):
    with closing(sqlite3.connect(TaskFiles(workspace).state / "ledger.db")) as db:
        db.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")


def assert_all_is_refused(graph, task):
    for call in (
        graph.list,
        graph.agents.spawn,
        lambda: graph.create("new"),
        lambda: graph.claim(task.id, "alice"),
        lambda: graph.check(repair=True),
    ):
        with refused("task_storage_error", "upgrade Outlive"):
            call()


@only("files", "sqlite")
def test_a_newer_format_is_refused_untouched(graph, workspace):
    task = graph.create("task")
    graph.close()
    make_newer(workspace)
    before = files_under(workspace)
    with outlive.open(workspace) as older:
        assert_all_is_refused(older, task)
    assert files_under(workspace) == before


def test_an_open_handle_notices_that_a_newer_version_migrated_its_ledger(
    graph, workspace, store, request
):
    task = graph.create("task")
    if store in ("files", "sqlite"):
        make_newer(workspace)
    else:
        schema = graph.session.run("read", lambda tx: tx.ledger.db.schema)
        request.getfixturevalue("cluster").sql(
            f'UPDATE "{schema}".format SET version = version + 1'
        )
    assert_all_is_refused(graph, task)
