import io
import json
import sys
import tracemalloc

import pytest

import outlive
from outlive.graph.export import export, is_export, load_export
from outlive.graph.shape import Draft, reshape
from outlive.model.task import Spec, id_for
from outlive.store.contract import FORMAT_VERSION
from support.dumps import fill, rows_of
from support.graphs import NOBODY, only, refused


@pytest.fixture
def lines(tmp_path_factory, clock):
    """The export of two tasks, where `b` waits for `a` and `a` has a checkpoint."""
    with outlive.open(tmp_path_factory.mktemp("source"), "sqlite", clock) as graph:
        first = graph.create("a", key="a")
        graph.create("b", key="b", blocked_by=[first.id])
        graph.acquire("ann").save(1)
        export(graph, file := io.BytesIO())
    return [json.loads(line) for line in file.getvalue().splitlines()]


def saved(tmp_path, lines):
    path = tmp_path / "graph.jsonl"
    path.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    return str(path)


def make_a_cycle(lines):
    lines[1]["spec"]["blocked_by"] = [lines[2]["spec"]["id"]]
    lines[1]["state"]["waiting"], lines[2]["state"]["awaited"] = 1, True


def repeat_an_id(lines):
    lines[2]["spec"] = lines[1]["spec"]
    lines[2]["state"]["id"] = lines[1]["spec"]["id"]


DAMAGE = {
    "cut short": lambda lines: lines.pop(),
    "its end says": lambda lines: lines.pop(-2),
    "goes on after its end": lambda lines: lines.append(lines[1]),
    "upgrade Outlive": lambda lines: lines[0].update(version=FORMAT_VERSION + 1),
    "line 3: it is repeated": lambda lines: lines.insert(1, lines[1]),
    "line 2: subject must not be blank": lambda lines: lines[1]["spec"].update(subject=""),
    "unknown field `comand`": lambda lines: lines[1]["spec"].update(comand="x"),
    "line 3: Invalid enum value 'lost'": lambda lines: lines[2]["state"].update(status="lost"),
    "line 3: owner must be null": lambda lines: lines[2]["state"].update(owner="ann"),
    "different ids": lambda lines: lines[2]["state"].update(id=NOBODY),
    "which is not there": lambda lines: lines[2]["spec"].update(blocked_by=[NOBODY]),
    "does not agree with its blockers": lambda lines: lines[2]["state"].update(waiting=0),
    "wait for each other": make_a_cycle,
    "two tasks have the id": repeat_an_id,
    "two tasks have the key a": lambda lines: lines[2]["spec"].update(key="a"),
    "belongs to task number 9": lambda lines: lines[3].update(task=9),
    "line 5: actor holds a NUL": lambda lines: lines[4].update(actor="\0"),
    "Expected `int`, got `str` - at `$.count`": lambda lines: lines.insert(
        -1, {"type": "document", "kind": "limit", "name": "gpu", "value": {"count": "two"}}
    ),
    "line 5: Expected `object`": lambda lines: lines[4].update(data=[]),
}


def test_a_damaged_export_is_refused_with_its_cause(graph, tmp_path, lines):
    for cause, damage in DAMAGE.items():
        damage(damaged := json.loads(json.dumps(lines)))
        with refused("invalid_arguments", cause, graph):
            load_export(graph, saved(tmp_path, damaged))
    assert load_export(graph, saved(tmp_path, lines)).tasks == 2


def test_loading_again_changes_nothing_and_never_undoes_work(graph, tmp_path, clock):
    fill(graph, clock)
    before, path = rows_of(graph), tmp_path / "graph.jsonl"
    with path.open("wb") as file:
        export(graph, file)
    load_export(graph, str(path))
    assert rows_of(graph) == before
    graph.skip(graph.resolve("free"))
    with refused("task_graph_error", "already holds another graph", graph):
        load_export(graph, str(path))


@only("sqlite")
def test_an_export_reads_the_same_after_an_editor_saved_it(graph, tmp_path, lines):
    path = tmp_path / "edited.jsonl"
    path.write_bytes(("\ufeff\r\n" + "\r\n\r\n".join(map(json.dumps, lines))).encode())
    assert is_export(str(path))
    load_export(graph, str(path))
    assert graph.show(graph.resolve("a")).checkpoint == 1


@only("sqlite", "postgres")
def test_memory_does_not_grow_with_the_graph(graph, tmp_path, tmp_path_factory):
    drafts = [Draft(Spec(id_for(None), "t", "x" * 4000)) for _ in range(6000)]
    graph.session.run("shape", reshape, drafts, "user")
    path = tmp_path / "large.jsonl"
    tracemalloc.start()
    try:
        with path.open("wb") as file:
            export(graph, file)
        with outlive.open(tmp_path_factory.mktemp("copy"), "sqlite") as copy:
            assert load_export(copy, str(path)).tasks == 6000
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 2
    finally:
        tracemalloc.stop()


@pytest.mark.skipif(sys.platform != "linux", reason="needs a folder that even root cannot write to")
def test_a_file_that_cannot_be_written_is_the_one_that_the_error_names(cli):
    cli("add", "task")
    assert cli.error("export", "/proc/graph.jsonl")["message"].startswith("/proc/graph.jsonl: ")


@only("postgres")
def test_the_commands_move_a_graph_between_workspaces(cli, workspace, tmp_path_factory):
    cli("add", "one", "--key", "one")
    assert cli.json("export", "all.jsonl")["tasks"] == 1
    assert cli("export").stdout == (workspace / "all.jsonl").read_text()
    (workspace / "plan.toml").write_text("precious")
    assert "not an export" in cli.error("export", "plan.toml", status=2)["message"]

    elsewhere = {"cwd": tmp_path_factory.mktemp("elsewhere"), "env": {"OUTLIVE_STORE": "files"}}
    assert "Restored 1 task" in cli("load", workspace / "all.jsonl", **elsewhere).stdout
    assert cli.json("show", "one", **elsewhere) == cli.json("show", "one")
