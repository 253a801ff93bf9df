import itertools

import pytest

from outlive.chaos import check_graph
from outlive.store.postgres import store as postgres
from support.graphs import kinds, refused
from support.proxy import Proxy


@pytest.fixture
def proxy(cluster):
    with Proxy(cluster.port) as proxy:
        yield proxy


@pytest.fixture
def store(cluster, proxy):
    return cluster.new_graph(port=proxy.port)


@pytest.mark.parametrize("fault", ["request", "answer"])
def test_each_call_takes_effect_once(live, proxy, fault):
    def despite_the_fault(call, *arguments):
        proxy.faults = iter([fault])
        return call(*arguments)

    task = despite_the_fault(live.create, "no key, so a repeat would be a second task")
    lease = despite_the_fault(live.acquire, "ann")
    despite_the_fault(lease.complete, 7)
    assert proxy.injected == [fault] * 3
    assert [each.id for each in live.list()] == [task.id]
    assert kinds(live, task) == ["created", "acquired", "completed"]


def test_a_commit_that_arrives_after_it_was_given_up_fails(live, proxy):
    live.create("so that the next commit is not the connection's first")
    proxy.faults = iter(["late"])
    agent = live.agents.spawn()  # it locks no row, so its repeat does not wait for the first
    proxy.deliver()
    assert live.agents.list() == [agent]


def test_a_block_that_cannot_be_repeated_says_whether_it_was_committed(live, proxy):
    proxy.faults = iter(["answer", "request"])
    with live.transaction():
        live.create("kept")
    with refused("task_storage_error", "lost the connection"), live.transaction():
        live.create("dropped")
    assert [task.subject for task in live.list()] == ["kept"]


def test_a_commit_whose_fate_cannot_be_learnt_says_so(live, proxy, monkeypatch, caplog):
    monkeypatch.setattr(postgres, "DOUBT", 0.2)
    proxy.faults, proxy.on_fault = iter(["answer"]), proxy.__exit__
    with refused("task_storage_error", "may or may not have taken effect"):
        live.create("unknown")
    assert caplog.text.count("waiting for the store") == 1


def test_a_worker_neither_loses_nor_doubles_work(live, proxy):
    tasks, ran = [live.create(f"t{n}").id for n in range(12)], []
    proxy.faults = itertools.cycle(["answer", "request", None])
    assert live.work(lambda lease: ran.append(lease.task.id), ttl=60) == 12
    assert ran == tasks and len(proxy.injected) >= 12
    assert check_graph(live, finished=True) == []


def test_a_supervisor_neither_loses_nor_doubles_work(cli, live, workspace, proxy):
    for n in range(8):
        live.create(f"t{n}", command=f"echo {n} >> ran")
    proxy.faults = itertools.cycle(["answer", None, "request", None, None])
    cli("run", "--workers", 2, "--lease", 60)
    assert sorted((workspace / "ran").read_text().split()) == list("01234567")
    assert {live.show(task.id).attempts for task in live.list()} == {1}
    assert {"answer", "request"} <= set(proxy.injected)
    assert check_graph(live, finished=True) == []
