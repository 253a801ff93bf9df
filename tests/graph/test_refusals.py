"""Limits, and the order of the checks: arguments, storage, existence, state, blockers or owner."""

import uuid

import pytest

import outlive
from outlive.agents import CognitiveState, SpawnSpec
from outlive.recovery import Recovery
from support.graphs import NOBODY, only, refused

MIB = 1 << 20


def nested(levels):
    value = 0
    for _ in range(levels):
        value = [value]
    return value


def test_text_may_reach_its_limit_and_no_further(graph):
    task = graph.create("é" * 1000, "é" * (MIB // 2))
    assert graph.get(task.id) == task
    for subject, description in [("s" * 1001, ""), ("s", "é" * (MIB // 2) + "x")]:
        with refused("invalid_arguments"):
            graph.create(subject, description)
    with refused("invalid_arguments", "10,000"):
        graph.create("s", blocked_by=[str(uuid.UUID(int=n)) for n in range(10_001)])


def test_text_that_some_store_could_not_hold_is_refused_by_all(graph):
    for text in ("a\0b", "a\ud800b"):
        for field in ("subject", "description", "key", "capability", "command", "verify", "by"):
            with refused("invalid_arguments", field):
                graph.create(**{"subject": "s", field: text})


def test_json_may_reach_its_limit_and_no_further(graph):
    task = graph.create("task")
    lease = graph.acquire("alice")
    for value in (nested(100), "x" * (16 * MIB - 2), {"z": "\0", "a": [-(2**13_999), 1e308]}):
        lease.save(value)
        assert graph.show(task.id).checkpoint == value
    assert list(graph.show(task.id).checkpoint) == ["z", "a"]
    for value in (nested(101), "x" * (16 * MIB - 1)):
        for write in (lease.save, lease.complete):
            with refused("invalid_arguments", graph=graph):
                write(value)


def test_what_would_not_read_back_is_not_saved(graph):
    graph.create("task")
    lease = graph.acquire("alice")
    loop = []
    loop.append(loop)
    for value in (float("nan"), {1: 2}, {1}, b"x", object(), "\ud800", loop, 10**5000):
        with refused("invalid_arguments", graph=graph):
            lease.save([value])


def test_arguments_are_checked_before_existence(graph):
    graph.create("task")
    for call in (
        lambda: graph.claim(NOBODY, " "),
        lambda: graph.complete(NOBODY, "alice", {1}),
        lambda: graph.edit(NOBODY, subject=""),
        lambda: graph.acquire("alice", 0, task_id=NOBODY),
        lambda: graph.agents.set_cognitive_state("nobody", {}),
        lambda: graph.get(" "),
    ):
        with refused("invalid_arguments", graph=graph):
            call()


@only("files")
def test_storage_is_checked_after_arguments_and_before_existence(graph, workspace):
    graph.create("task")
    (workspace / ".agent_tutorial/.tasks/bad.json").write_text("{")
    with refused("invalid_arguments"):
        graph.claim(NOBODY, "")
    with refused("task_storage_error"):
        graph.claim(NOBODY, "alice")


def test_state_is_checked_before_blockers_and_owner(graph):
    a = graph.create("a")
    b = graph.create("b", blocked_by=[a.id])
    with refused("task_blocked", a.id, graph) as caught:
        graph.claim(b.id, "alice")
    assert isinstance(caught.value, outlive.TaskStateError)
    assert caught.value.blockers == (a.id,)
    with refused("task_invalid_state", graph=graph):
        graph.complete(b.id, "alice")
    graph.claim(a.id, "alice")
    with refused("task_invalid_state", "alice", graph):
        graph.claim(a.id, "alice")
    with refused("task_owner_mismatch", "alice", graph):
        graph.complete(a.id, "bob")
    graph.complete(a.id, "alice")
    for owner in ("alice", "bob"):
        with refused("task_invalid_state", graph=graph):
            graph.complete(a.id, owner)


@pytest.mark.parametrize("empty", [True, False])
def test_what_is_not_there_is_not_found_and_nothing_is_created(graph, workspace, empty):
    if not empty:
        graph.create("task")
    recovery = Recovery(graph)
    for call in (graph.get, graph.show, graph.remove, graph.hold, graph.retry, graph.skip):
        with refused("task_not_found", graph=graph):
            call(NOBODY)
    for call in (graph.claim, graph.complete, graph.resume, recovery.recover_task_checkpoint):
        with refused("task_not_found", graph=graph):
            call(NOBODY, "alice")
    for call in (
        graph.agents.get,
        graph.agents.kill,
        recovery.restart_agent,
        recovery.restart_count,
        lambda it: graph.agents.recover(it, CognitiveState()),
        lambda it: graph.agents.spawn(SpawnSpec(successor_of=it)),
    ):
        with refused("agent_not_found", graph=graph):
            call("nobody")
    with refused("task_graph_error", graph=graph):
        graph.create("task", blocked_by=[NOBODY])
    assert recovery.recover_from_agent_death() == 0
    if empty:
        assert (graph.acquire("a"), graph.claim_next("a"), graph.work(print)) == (None, None, 0)
        assert graph.check(repair=True) == []
        assert list(workspace.iterdir()) == []


def test_asking_for_another_store_names_migrate(graph, workspace, store):
    graph.create("task")
    with refused("task_storage_error", "outlive migrate"):
        outlive.open(workspace, store="sqlite" if store == "files" else "files")
