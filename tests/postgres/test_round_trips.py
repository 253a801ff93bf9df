import pytest

import outlive
from outlive.graph import leases, worker
from support.proxy import Proxy


@pytest.fixture
def counted(cluster, workspace):
    proxy = Proxy(cluster.port)
    with proxy, outlive.open(workspace, cluster.new_graph(port=proxy.port)) as graph:
        yield graph, proxy


@pytest.fixture(autouse=True)
def _no_sweeps(monkeypatch):
    monkeypatch.setattr(worker, "SURVEY_EVERY", 600)


def test_a_renewal_is_two_round_trips_however_many_leases(counted):
    graph, proxy = counted
    held = [(graph.create("t"), graph.acquire("ann").record)[1] for _ in range(20)]
    before = proxy.trips
    assert len(graph.session.run("lease", leases.renew, held)) == 20
    assert proxy.trips - before == 2


def test_a_worker_reports_one_task_and_takes_the_next_in_two_round_trips(counted):
    graph, proxy = counted
    for _ in range(4):
        graph.create("t")
    trips = []
    graph.work(lambda lease: trips.append(proxy.trips), ttl=600)
    assert trips == list(range(trips[0], trips[0] + 8, 2))


def test_reading_ahead_does_not_pass_over_a_task_that_the_handler_added(live):
    for name in ("first", "last"):
        live.create(name)
    ran = []

    def handler(lease):
        ran.append(lease.task.subject)
        if ran == ["first"]:
            live.create("urgent", blocked_by=[lease.task.id], priority=1)

    live.work(handler)
    assert ran == ["first", "urgent", "last"]


def test_a_write_that_was_started_early_and_fails_undoes_its_transaction(live):
    seq = live.entry(live.create("t").id).record.state.seq

    def link(tx, *tasks):
        tx.now()
        for task in tasks:
            tx.ledger.link([(task, seq)])
            tx.ledger.db.start_writes()
        tx.ledger.put_payload("checkpoint", seq, str(len(tasks)))

    live.session.run("write", link, 100)  # which prepares the statements
    with pytest.raises(outlive.TaskStorageError, match="duplicate key"):
        live.session.run("write", link, 100, 101)
    assert live.session.run("read", lambda tx: tx.ledger.dependents([100, 101])) == [seq]
    assert live.show(live.list()[0].id).checkpoint == 1
