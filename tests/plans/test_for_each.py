import json
import os

import pytest

import outlive
from outlive.plans import sweeps
from support.graphs import everything, files_under, only, refused
from support.plans import do, load_text, lose_ledger, outline
from support.runs import shown

COLLECTOR = '[[task]]\nkey = "sum"\nblocked_by = ["each"]\n'


def sweep(graph, items, more="", **options):
    items = items if isinstance(items, str) else json.dumps(items)
    text = f'[[task]]\nkey = "each"\nfor_each = {items}\n{more}\n'
    return load_text(graph, "plan.toml", text, **options)


def items_of(graph):
    return [graph.show(task_id).item for task_id in shown(graph, "p/each").blocked_by]


def test_each_item_is_a_task_and_the_key_names_them_all(graph):
    sweep(graph, ["a", "b"], f'description = "Read {{item}}."\npriority = 2\n{COLLECTOR}')
    assert outline(graph) == {
        "each/a": "ready",
        "each/b": "ready",
        "each": "blocked each/a each/b",
        "sum": "blocked each",
    }
    task = shown(graph, "each/b")
    assert (task.subject, task.description, task.priority) == ("each: b", "Read b.", 2)
    do(graph, "each/a", "each/b")
    assert shown(graph, "sum").phase == "ready"


@only("sqlite")
def test_items_come_from_a_list_a_glob_or_lines(graph, workspace):
    sweep(graph, '["a", 1, 0.5, { rate = 2, deep = true }]')
    assert items_of(graph) == ["a", "1", "0.5", '{"deep": true, "rate": 2}']
    (workspace / "in/deep").mkdir(parents=True)
    for name in ("in/b.csv", "in/deep/a.csv", "in/a.csv", "in/.hidden.csv"):
        (workspace / name).touch()
    sweep(graph, '"in/**/*.csv"')
    assert items_of(graph) == ["in/a.csv", "in/b.csv", "in/deep/a.csv"]
    (workspace / "rows").write_bytes('\ufeff{"q": "x\u2028y"}\r\n\r\n two \r\n'.encode())
    sweep(graph, '{ lines = "rows" }')
    assert items_of(graph) == ['{"q": "x\u2028y"}', " two "]


@only("sqlite")
def test_odd_names_are_only_data(cli, workspace):
    names = [
        "$(touch made)",
        "a'b\"c",
        "new\nline",
        "-rf",
        " a",
        "a",
        "a@1",
        "{item}",
        "*",
        "é" * 120,
    ]
    (workspace / "in").mkdir()
    for name in names:
        (workspace / "in" / name).touch()
    (workspace / "plan.toml").write_text(
        '[[task]]\nkey = "each"\nfor_each = "in/*"\nsubject = "Mark {item}"\n'
        "command = 'echo once >> \"$OUTLIVE_ITEM\"'\n"
    )
    cli("run", "plan.toml")
    written = {file.name: file.read_text() for file in (workspace / "in").iterdir()}
    assert written == dict.fromkeys(names, "once\n")
    assert not (workspace / "made").exists()


@only("sqlite")
def test_a_limit_may_come_from_the_settings_and_they_win(cli, live, workspace):
    (workspace / "outlive.toml").write_text("[limits]\ngpu = 1\napi = 5")
    text = 'limits = { gpu = 9 }\n[[task]]\nkey = "a"\nfor_each = [1, 2]\nuses = ["gpu", "api"]'
    cli("load", "-", "--name", "p", input=text)
    assert live.acquire("me") and not live.acquire("you")


@only("sqlite")
@pytest.mark.parametrize(
    ("items", "more", "saying"),
    [
        ("[]", "", "the list is empty"),
        ('["a", "b", "a"]', "", "entry 3 repeats entry 1: 'a'"),
        ('[""]', "", "the item '' is empty"),
        ('["a\\u0000"]', "", "holds a NUL"),
        (f'["{"x" * 100_001}"]', "", "is larger than 100,000 bytes"),
        ('"*.csv"', "", "no file matches '*.csv' in /"),
        ('{ lines = "gone.txt" }', "", "gone.txt: No such file"),
        ('"*.csv"', 'blocked_by = ["fetch"]', "before its blockers run"),
        ('{ lines = "rows" }', "", "line 4 repeats line 1: 'a'"),
        ('{ line = "rows" }', "", "it must be a list, a glob"),
        ('["a"]', 'command = "wc {item}"', 'write "$OUTLIVE_ITEM" there'),
        ('["a"]', "milestone = true", "a milestone has nothing to do"),
        ('["a"]', "timeout = 0", "timeout must be more than 0"),
        ('["a"]', 'blocked_by = ["each"]', "cycle"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_sweep_names_the_cause_and_loads_nothing(graph, workspace, items, more, saying):
    (workspace / "rows").write_text("a\nb\n\na\n")
    with pytest.raises(outlive.OutliveError, match=r"plan\.toml: task 'each") as caught:
        sweep(graph, items, more)
    assert saying in str(caught.value)
    assert sorted(files_under(workspace)) == ["plan.toml", "rows"]


@only("sqlite")
def test_a_file_name_that_is_not_text_is_refused(graph, workspace):
    try:
        (workspace / os.fsdecode(b"\xff.csv")).touch()
    except OSError:
        pytest.skip("this file system allows no such name")
    with refused("invalid_arguments", "not UTF-8"):
        sweep(graph, '"*.csv"')


@only("sqlite")
def test_items_are_known_by_their_value_and_not_their_place(graph):
    sweep(graph, ["a", "b"], COLLECTOR)
    do(graph, "each/a", "each/b", "sum")
    assert sweep(graph, ["b", "a"], COLLECTOR).unchanged == 4
    before = everything(graph)
    sweep(graph, ["b", "a"], COLLECTOR)
    assert everything(graph) == before


def test_a_finished_sweep_takes_new_items_and_what_waits_for_it_waits_again(graph):
    sweep(graph, ["a"], COLLECTOR)
    do(graph, "each/a")
    graph.acquire("me")
    report = sweep(graph, ["a", "b"], COLLECTOR)
    assert (report.added, report.redone, report.stopped) == (1, [], ["p/sum"])
    assert [outline(graph)[key] for key in ("each/a", "sum")] == ["done", "blocked each"]


@pytest.mark.parametrize("items", [["a"], ["a", "b", "c"]])
def test_another_set_of_items_is_a_change_to_a_finished_collector(graph, items):
    sweep(graph, ["a", "b"], COLLECTOR)
    do(graph, "each/a", "each/b", "sum")
    with refused("task_invalid_state", "'p/sum' is completed, but its sweep's set of items", graph):
        sweep(graph, items, COLLECTOR)
    assert sweep(graph, items, COLLECTOR, keep_done=True, dry_run=True).kept_done == ["p/sum"]
    assert sweep(graph, items, COLLECTOR, redo=True).redone == ["p/sum"]
    assert (items_of(graph), outline(graph)["sum"].split()[1:]) == (items, ["each"])


@only("sqlite")
def test_a_collector_in_another_plan_sees_the_change_too(graph):
    other = '[[task]]\nkey = "sum"\nblocked_by = ["p/each"]'
    sweep(graph, ["a"])
    load_text(graph, "other.toml", other, name="q")
    do(graph, "each/a", "sum")
    sweep(graph, ["a", "b"])
    with refused("task_invalid_state", "set of items"):
        load_text(graph, "other.toml", other, name="q")


@only("sqlite")
def test_an_item_that_is_dropped_is_held_and_nothing_waits_for_it(graph):
    sweep(graph, ["a", "b"], COLLECTOR)
    do(graph, "each/a")
    assert list(sweep(graph, ["a"], COLLECTOR).held) == ["p/each/b"]
    assert shown(graph, "sum").phase == "ready"
    assert sweep(graph, ["a", "b"], COLLECTOR).released == ["p/each/b"]
    assert shown(graph, "sum").phase == "blocked"


@only("sqlite")
def test_a_change_to_the_table_is_a_change_to_every_item(graph):
    sweep(graph, ["a", "b"])
    do(graph, "each/a")
    graph.edit("p/each/b", priority=7)
    assert sweep(graph, ["a", "b"], "retries = 3").redone == []
    assert sweep(graph, ["a", "b"], 'description = "{item}!"', redo=True).redone == ["p/each/a"]
    tasks = [shown(graph, f"p/each/{item}") for item in "ab"]
    assert [(task.description, task.priority) for task in tasks] == [("a!", 0), ("b!", 7)]
    assert outline(graph)["each"] == "blocked each/a each/b"


def test_after_a_lost_ledger_a_finished_sweep_still_takes_new_items(workspace):
    with outlive.open(workspace) as graph:
        sweep(graph, ["a"], COLLECTOR)
        do(graph, "each/a")
    lose_ledger(workspace)
    with outlive.open(workspace) as graph:
        assert sweep(graph, ["a", "b"], COLLECTOR).added == 1
        assert (items_of(graph), shown(graph, "sum").phase) == (["a", "b"], "blocked")


@only("sqlite")
def test_a_sweep_may_have_more_items_than_a_task_may_have_blockers(graph):
    assert sweep(graph, list(range(10_001)), COLLECTOR).added == 10_003
    assert sweeps.progress(graph)[0].waiting == 10_001


def test_progress_has_counts_and_a_time_left_that_ignores_a_pause(graph, clock):
    sweep(graph, list(range(10)))

    def work(seconds):
        lease = graph.acquire("me", ttl=1000)
        clock.advance(seconds)
        lease.complete()

    assert sweeps.progress(graph) == [sweeps.Sweep("p/each", 10, 0, 0, 0, 10, (), None)]
    work(100)
    clock.advance(86_400)
    assert sweeps.progress(graph, "p")[0].seconds_left is None
    work(10)
    work(20)
    graph.hold("p/each/9")
    graph.acquire("me")
    (now,) = sweeps.progress(graph)
    assert (now.done, now.running, now.held, now.waiting) == (3, 1, 1, 5)
    assert now.seconds_left == pytest.approx(6 * 15, abs=10)
    assert sweeps.progress(graph, "other") == []


def test_the_time_left_allows_for_a_rate(graph, clock):
    table = '[[task]]\nkey = "each"\nfor_each = [1, 2, 3, 4, 5]\nuses = ["api"]'
    load_text(graph, "plan.toml", f'limits = {{ api = "2/m" }}\n{table}')
    for _ in range(2):
        lease = graph.acquire("ann")
        clock.advance(1)
        lease.complete()
    assert sweeps.progress(graph)[0].seconds_left == pytest.approx(118, abs=1)
