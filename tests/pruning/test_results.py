import json
import tracemalloc

import pytest

from outlive.graph.results import Result
from outlive.store import results as queries
from support.graphs import files_under, only, refused
from support.plans import load_text


def load_sweep(graph, items, name="p"):
    text = f"""
        [[task]]
        key = "each"
        for_each = {json.dumps(items)}
        [[task]]
        key = "collect"
        blocked_by = ["each"]
    """
    load_text(graph, "plan.toml", text, name=name)


def shout(lease):
    return (lease.record.spec.item or "all").upper()


def items(results):
    return [(each.item, each.result) for each in results]


def test_each_completed_task_comes_once_in_creation_order(graph, monkeypatch):
    monkeypatch.setattr(queries, "PAGE", 2)
    values = [{"n": 1}, None, "long" * 10_000, 0]
    for n, value in enumerate(values):
        graph.create("task", key=f"k{n}")
        graph.acquire("ann").complete(value)
    graph.create("unfinished")
    graph.skip((skipped := graph.create("no key")).id)
    expected = [Result(f"k{n}", None, value) for n, value in enumerate(values)]
    assert list(graph.results()) == [*expected, Result(skipped.id, None, None, skipped=True)]
    assert list(graph.results("k2")) == [expected[2]]
    assert graph.results().unfinished() == 1


def test_a_sweep_gives_only_the_items_that_it_has_now(graph):
    load_sweep(graph, ["a", "dropped", "b", "later"])
    for _ in range(3):
        (lease := graph.acquire("ann")).complete(shout(lease))
    load_sweep(graph, ["a", "b", "later"])
    assert items(graph.results("each")) == [("a", "A"), ("b", "B")]
    assert graph.results("each").unfinished() == 1
    graph.redo(next(graph.results("each")).key)
    graph.work(lambda lease: "again")
    assert dict(items(graph.results("each"))) == {"a": "again", "b": "B", "later": "again"}


@only("sqlite")
def test_a_plan_or_an_attempt_says_which_sweep_a_short_key_means(graph):
    load_sweep(graph, ["a"], "monday")
    graph.work(shout)
    load_sweep(graph, ["b"], "tuesday")
    graph.acquire("ann").complete("B")
    collector = graph.under(graph.acquire("ann").claim)
    assert items(collector.results("each")) == [("b", "B")]
    assert items(graph.results("each", plan="monday")) == [("a", "A")]
    assert items(graph.results(plan="monday")) == [("a", "A"), (None, "ALL")]
    with refused("invalid_arguments", "several"):
        graph.results("each")
    with refused("task_not_found", "has no task"):
        graph.results("monday/each", plan="tuesday")
    with refused("task_not_found", "no plan"):
        graph.results(plan="typo")


def test_an_empty_workspace_has_no_results_and_stays_empty(graph, workspace):
    assert (list(graph.results()), files_under(workspace)) == ([], {})


@only("sqlite")
@pytest.mark.parametrize("size", [16_000, 200_000])
def test_results_stream_in_bounded_memory_and_leave_the_graph_free(graph, monkeypatch, size):
    monkeypatch.setattr(queries, "PAGE", 16)
    with graph.transaction():
        for _ in range(150):
            graph.create("task")
            graph.acquire("ann").complete("x" * size)
    tracemalloc.start()
    try:
        lengths = [(len(each.result), graph.session.in_transaction) for each in graph.results()]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert lengths == [(size, False)] * 150
    assert peak < 1_000_000


@only("sqlite")
def test_the_command_prints_json_lines_and_says_what_is_missing(live, cli):
    load_sweep(live, ["é\x9b", "later"])
    live.acquire("ann").complete({"ok": True})
    done = cli("results", "each")
    (line,) = map(json.loads, done.stdout.splitlines())
    assert line.pop("key").startswith("p/each")
    assert line == {"item": "é\x9b", "result": {"ok": True}}
    assert "\x9b" not in done.stdout
    assert "no result yet for 1 task" in done.stderr
