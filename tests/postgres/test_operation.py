import os
import signal
import subprocess
import sys
import time
from contextlib import closing

import pytest

import outlive
from outlive.graph.shape import Draft, reshape
from outlive.model.task import Spec, id_for
from outlive.store import lock
from outlive.store.listener import POLL
from outlive.store.postgres import connection, wire
from outlive.store.postgres import store as postgres
from outlive.store.postgres.url import parse
from support import wait_until
from support.graphs import files_under, refused
from support.postgres import find_program, free_port, unprivileged


def backend(graph):
    return graph.session.run("read", lambda tx: tx.ledger.db.rows("SELECT pg_backend_pid()"))[0][0]


def test_many_that_start_at_once_make_one_schema(children, live):
    (answers,) = children.race([lambda graph, _: graph.create("t").subject] * 8)
    assert answers == ("t",) * 8 and len(live.list()) == 8


def test_reading_creates_nothing(live, workspace, cluster, store):
    assert (live.list(), live.events(), live.check(), live.acquire("ann")) == ([], [], [], None)
    assert files_under(workspace) == {}
    assert cluster.sql(f"SELECT to_regnamespace('{parse(store).schema}')") == [(None,)]


def test_named_graphs_share_neither_tasks_nor_locks(live, tmp_path, cluster):
    with outlive.open(tmp_path, cluster.new_graph()) as other, live.transaction():
        live.create("mine", key="same")
        other.create("theirs", key="same")
        assert [task.subject for task in other.list()] == ["theirs"]


def test_a_workspace_remembers_its_graph(live, workspace, store, cluster):
    live.create("kept")
    for spelling in (None, store.replace("postgresql:", "postgres:") + "&sslmode=disable"):
        with outlive.open(workspace, spelling) as again:
            assert len(again.list()) == 1
    for another in ("files", cluster.new_graph()):
        with refused("task_storage_error", "outlive migrate"):
            outlive.open(workspace, another)


def test_a_newer_format_is_refused_untouched(live, workspace, cluster, store):
    live.create("kept")
    cluster.sql("UPDATE format SET version = 99", store)
    with outlive.open(workspace) as fresh:
        for graph in (live, fresh):
            with refused("task_storage_error", "format 99"):
                graph.create("refused")
    left = cluster.sql("SELECT version, (SELECT count(*) FROM tasks) FROM format", store)
    assert left == [(99, 1)]


def test_a_dropped_graph_is_an_error_and_never_an_empty_graph(live, workspace, cluster, store):
    live.create("gone")
    cluster.sql(f"DROP SCHEMA {parse(store).schema} CASCADE")
    with outlive.open(workspace) as graph:
        with refused("task_storage_error", "no longer holds"):
            graph.list()
        assert "no longer holds" in graph.check()[0]
        assert graph.check(repair=True) == ["started a new, empty graph"]
        assert (graph.list(), graph.check()) == ([], [])


def test_check_finds_damaged_rows(live, cluster, store):
    live.create("one"), live.create("two")
    cluster.sql("DELETE FROM states WHERE seq = 1; UPDATE tasks SET doc = '{' WHERE seq = 2", store)
    half, unreadable = live.check()
    assert "number 1 lacks" in half and "cannot be read" in unreadable


def test_time_comes_from_the_database(workspace, store, cluster, monkeypatch):
    now = "SELECT date_part('epoch', clock_timestamp())"
    monkeypatch.setattr("time.time", lambda: 0.0)
    with outlive.open(workspace, store) as graph:
        graph.create("t")
        before = cluster.sql(now)[0][0]
        assert before <= graph.acquire("ann", ttl=10).expires - 10 <= cluster.sql(now)[0][0]


def test_commits_are_synchronous_whatever_the_default(workspace, store):
    for default, used in {"off": "on", "local": "on", "remote_apply": "remote_apply"}.items():
        url = f"{store}&options=-csynchronous_commit%3D{default}"
        with outlive.open(workspace, url) as graph, graph.session.transaction("write") as tx:
            assert tx.ledger.db.rows("SHOW synchronous_commit") == [(used,)]


def test_a_frozen_client_loses_its_locks(live, children):
    def freeze_inside(graph, child):
        connection.IDLE_SHAPE = 1.0
        with graph.transaction():
            child.tell()
            child.hear()
            graph.create("never committed")

    child = children.start(freeze_inside)
    child.hear()
    live.create("not held up")
    child.tell()
    assert child.hear() == "task_storage_error"
    assert [task.subject for task in live.list()] == ["not held up"]


def test_a_lock_that_is_not_had_in_time_is_an_error(live, workspace, monkeypatch):
    live.create("first")
    monkeypatch.setattr(lock, "LOCK_TIMEOUT", 0.2)
    with outlive.open(workspace) as other:
        with live.transaction(), refused("task_storage_error", "is locked"):
            other.create("waits")
        assert len(other.list()) == 1


def test_a_frozen_backend_does_not_hang_its_client(live, cluster, monkeypatch):
    live.create("first")
    frozen = backend(live)
    # Its COMMIT was not waited for, and in the midst of one it holds locks that all backends need.
    doing = f"SELECT state, wait_event FROM pg_stat_activity WHERE pid = {frozen}"
    wait_until(lambda: cluster.sql(doing) == [("idle", "ClientRead")])
    os.kill(frozen, signal.SIGSTOP)
    try:
        monkeypatch.setattr(wire, "SILENCE", 1.0)
        assert len(live.list()) == 1
    finally:
        os.kill(frozen, signal.SIGCONT)


def test_a_fork_shares_no_connection_with_its_parent(live, children):
    live.create("parent")
    ours = backend(live)
    theirs = children.fork(lambda child: (live.create("child"), backend(live), live.close())[1])
    assert theirs.hear() != ours == backend(live)


def test_a_listener_hears_changes_and_no_heartbeats(live, cluster, monkeypatch):
    live.create("t")
    lease = live.acquire("ann")
    monkeypatch.setattr(postgres, "QUIET", 0)
    with closing(live.session.store.listen()) as listener:
        wait_until(lambda: not listener.wait(0.2))
        lease.renew()
        assert not listener.wait(0.1)
        lease.save(1)
        assert listener.wait(30)
        wait_until(lambda: not listener.wait(0.2))
        cluster.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE query ~ '^LIST'")
        assert listener.wait(30)
        wait_until(lambda: not listener.wait(0.2))
        lease.complete()
        assert listener.wait(30)


@pytest.mark.skipif(sys.platform != "linux", reason="it needs inotify")
def test_a_listener_hears_the_death_of_a_holder_on_its_machine(live, children):
    live.create("t")
    holder = children.start(lambda graph, child: child.hang(graph.acquire("ann").epoch))
    holder.hear()
    with closing(live.session.store.listen()) as listener:
        wait_until(lambda: not listener.wait(0.2))
        holder.kill()
        assert listener.wait(30)


def test_a_claim_reads_no_more_rows_once_a_small_graph_has_grown(live, cluster, store):
    def rows_read_by_a_claim():
        sql = (
            "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class"
            f" WHERE relnamespace = '{parse(store).schema}'::regnamespace"
        )
        with live.session.transaction("write") as tx:
            before = tx.ledger.db.rows(sql)[0][0]
            live.acquire("ann").complete()
            return tx.ledger.db.rows(sql)[0][0] - before

    for _ in range(3):
        live.create("t")
    cluster.sql("ANALYZE tasks, states, edges, events, payloads", store)
    rows_read_by_a_claim()
    drafts = [Draft(Spec(id_for(None), "t")) for _ in range(3000)]
    live.session.run("shape", reshape, drafts, "user")
    assert 0 < rows_read_by_a_claim() < 100


def test_a_busy_worker_has_the_queue_vacuumed(live, cluster, store, monkeypatch):
    monkeypatch.setattr(postgres, "VACUUM_AFTER", 10)
    for _ in range(6):
        live.create("t")
    live.work(lambda lease: None)
    vacuums = "SELECT pg_stat_get_vacuum_count('states'::regclass)"
    wait_until(lambda: cluster.sql(vacuums, store) == [(1,)])


@pytest.fixture
def pgbouncer(cluster):
    port, folder = free_port(), cluster.folder
    with open(f"{folder}/pgbouncer.ini", "w") as file:
        file.write(
            f"[databases]\npostgres = host=127.0.0.1 port={cluster.port} user=outlive\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 2\n"
            "server_round_robin = 1\n"
        )
    command = [find_program("pgbouncer"), f"{folder}/pgbouncer.ini"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, **unprivileged()) as process:
        try:
            assert any(b"process up" in line for line in process.stderr)
            yield port
        finally:
            process.kill()


def test_it_works_behind_a_transaction_pooler(tmp_path_factory, cluster, pgbouncer, children):
    def start(folder, url):
        def use(child):
            with outlive.open(folder, url) as graph:
                blockers = []
                for n in range(10):
                    blockers = [graph.create(f"t{n}", blocked_by=blockers).id]
                return graph.work(lambda lease: lease.save(1)), len(graph.events())

        return children.fork(use)

    users = [start(tmp_path_factory.mktemp("w"), cluster.new_graph(pgbouncer)) for _ in range(3)]
    assert [child.hear() for child in users] == [(10, 40)] * 3


def test_a_listener_that_cannot_listen_wakes_no_faster_than_it_polls(workspace, pgbouncer, cluster):
    graph = outlive.open(workspace, cluster.new_graph(pgbouncer))
    with graph, closing(graph.session.store.listen()) as listener:
        began = time.monotonic()
        wakes = sum(listener.wait(0.001) for _ in range(50))
        assert 1 <= wakes <= 2 + (time.monotonic() - began) / POLL
