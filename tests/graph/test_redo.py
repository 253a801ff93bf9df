"""A completed task is done again by a new task that takes over its key."""

import uuid

from msgspec.structs import replace

import outlive
from outlive.graph import lookup, redo
from outlive.graph.shape import Draft, reshape
from outlive.model.task import Spec, id_for
from support.graphs import only, refused
from support.taskfiles import TaskFiles


def chain(graph, keys, done):
    for before, key in zip(" " + keys, keys, strict=False):
        graph.create(key, key=key, blocked_by=[before] if before.strip() else [])
    for _ in range(done):
        graph.acquire("w").complete()


def work(graph):
    order = []
    while lease := graph.acquire("w"):
        order.append(lease.complete().task.subject)
    return "".join(order)


def test_an_id_is_the_version_5_uuid_of_its_key_and_generation():
    space = uuid.UUID("7d1f4c52-0b7e-4c0a-9a55-6f75746c6976")
    for key in (f"plan/é{n}" for n in range(50)):
        assert id_for(key) == str(uuid.uuid5(space, key))
        assert id_for(key, 2) == str(uuid.uuid5(space, f"{key}\x002"))


def test_the_new_task_takes_the_key_and_the_unfinished_dependents(graph):
    chain(graph, "ab", done=1)
    running = graph.acquire("w")
    (new,) = graph.redo("a", "use tabs")
    assert (new.id, graph.get("a@1").id) == (id_for("a", 2), id_for("a"))
    assert graph.get("b").blocked_by == (new.id,)
    with refused("lease_lost"):
        running.complete()
    assert [message.text for message in graph.show("a").messages] == ["use tabs"]
    assert work(graph) == "ab"
    for call, saying in (("a@1", "already redone"), (graph.create("new").id, "not completed")):
        with refused("task_invalid_state", saying, graph):
            graph.redo(call)


def test_downstream_redoes_finished_dependents_in_order_whichever_generation_they_named(graph):
    chain(graph, "abcd", done=3)
    graph.hold("d")
    graph.redo("a")
    assert work(graph) == "a"
    assert [task.subject for task in graph.redo("a", downstream=True)] == ["b", "c", "a"]
    graph.retry("d")
    assert work(graph) == "abcd"
    assert graph.create("b", key="b", blocked_by=["a@1"]).id == id_for("b", 2)


@only("sqlite")
def test_removing_a_redo_gives_the_key_back(graph):
    chain(graph, "a", done=1)
    graph.remove(graph.redo("a")[0].id)
    assert graph.get("a").id == id_for("a")
    assert graph.redo("a")[0].id == id_for("a", 2)


@only("sqlite")
def test_a_draft_defines_the_new_task(graph):
    chain(graph, "ab", done=2)
    old, extra = graph.entry("b").record.spec, Spec(id_for("x"), "x", key="x")
    drafts = [
        Draft(replace(old, subject="B", blocked_by=(*old.blocked_by, extra.id))),
        Draft(extra),
    ]
    graph.session.run("shape", redo.redo, [id_for("a")], "me", downstream=True, drafts=drafts)
    assert set(graph.get("b").blocked_by) == {id_for("a", 2), extra.id}
    assert (work(graph), graph.get("b@1").subject) == ("axB", "b")


def sweep(graph):
    items = [Spec(id_for(k), k, key=k, sweep="s", item=k) for k in "xy"]
    head = Spec(id_for("s"), "s", "", tuple(i.id for i in items), "s", milestone=True, sweep="s")
    graph.session.run("shape", reshape, [*map(Draft, [*items, head])], "me")


def test_a_sweeps_key_steers_its_items(graph):
    sweep(graph)
    graph.create("after", blocked_by=["s"])
    graph.acquire("w").fail()
    running = graph.acquire("w")
    graph.hold("s")
    with refused("lease_lost"):
        running.complete()
    assert [graph.show(key).hold_kind for key in "xy"] == ["failed", "person"]
    graph.retry("s", "again")
    assert [len(graph.show(key).messages) for key in "xy"] == [1, 1]
    graph.acquire("w").complete()
    assert [task.subject for task in graph.skip("s").unblocked] == ["after"]
    assert [graph.show(key).label for key in "xys"] == [None, "skipped", "skipped"]


@only("sqlite")
def test_a_sweep_is_unfinished_while_one_of_its_items_is_redone(graph):
    sweep(graph)
    assert work(graph) == "xy"
    graph.redo("y")
    assert (graph.show("s").phase, work(graph), graph.show("s").phase) == ("blocked", "y", "done")
    graph.redo("s")
    assert (work(graph), graph.show("s").generation) == ("xy", 3)


@only("files")
def test_a_key_means_its_newest_generation_after_the_ledger_is_lost(graph, workspace):
    chain(graph, "a", done=1)
    graph.redo("a")
    graph.close()
    for path in TaskFiles(workspace).state.glob("ledger.db*"):
        path.unlink()
    with outlive.open(workspace) as rebuilt:
        found = rebuilt.session.run("read", lookup.newest, ["a", "b"])
        assert {key: record.spec.generation for key, record in found.items()} == {"a": 2}
        assert rebuilt.create("a", key="a").id == rebuilt.get("a").id == id_for("a", 2)
