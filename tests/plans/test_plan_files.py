import json
import re
import shutil

import pytest

import outlive
from outlive.plans import check_plan, has_changed, source_of
from support.graphs import everything, files_under, only, refused
from support.plans import FIXTURES, load_path, load_tasks, load_text, outline
from support.runs import shown, write_plan


def test_every_field_is_stored_and_blockers_come_in_any_order(graph):
    assert load_path(graph, FIXTURES / "plan.toml", None).added == 3
    assert outline(graph) == {
        "publish": "blocked build",
        "build": "ready",
        "live": "blocked publish",
    }
    task = shown(graph, "site/publish")
    assert (task.subject, task.command, task.verify) == ("Publish the café", "true", "true")
    assert (task.priority, task.capability, task.timeout) == (2, "shell", 60)
    assert (task.retries, task.resume) == (1, "manual")
    assert shown(graph, "build").subject == "build"
    assert shown(graph, "live").milestone


def test_a_plan_has_a_context_limits_and_a_file_that_may_change(graph, workspace):
    text = """
        context = "Be brief."
        limits = { gpu = 1 }
        task = [
            { key = "a", agent = "codex", model = "small", uses = ["gpu"] },
            { key = "go", approve = true },
        ]
    """
    load_text(graph, "plan.toml", text)
    task, source = shown(graph, "p/a"), source_of(graph, "p")
    assert (task.agent, task.model, task.uses) == ("codex", "small", ("gpu",))
    assert shown(graph, "go").hold_kind == "question"
    assert (source.kind, source.path, source.context) == ("plan", "plan.toml", "Be brief.")
    assert has_changed(graph, source) is False
    (workspace / "plan.toml").write_text(f"{text}# more")
    assert has_changed(graph, source) is True
    (workspace / "plan.toml").unlink()
    assert has_changed(graph, source) is None


def test_the_default_name_is_the_path_in_the_workspace(graph, workspace):
    (workspace / "jobs").mkdir()
    write_plan(workspace / "jobs", a={})
    assert load_path(graph, workspace / "jobs/plan.toml", None).name == "jobs/plan"


@only("files")
@pytest.mark.parametrize(
    ("text", "saying"),
    [
        ('key="a"\ncomand="x"', "task 'a': unknown field 'comand' (did you mean 'command'?)"),
        ('key="a"\npriority="high"', "task 'a': priority: expected int"),
        ('key="a"\ntimeout=0', "task 'a': timeout must be more than 0"),
        ('key="a"\nsubject=" "', "task 'a': subject must not be blank"),
        ('key="a"\nblocked_by="build"', "task 'a': blocked_by: expected array"),
        ('subject="s"', "task 2: the field 'key' is missing"),
        ('key="build"', "task 'build': key: another task has the same one"),
        ('key="a"\nblocked_by=["biuld"]', "which is no task (did you mean 'build'?)"),
        ('key="a"\nblocked_by=["a"]', "cycle: a -> a"),
        ('key="a"\nblocked_by=["b"]\n[[task]]\nkey="b"\nblocked_by=["a"]', "cycle: a -> b -> a"),
        ('key="a"\nmilestone=true\ncommand="x"', "task 'a': a milestone has nothing to run"),
        ('key="a"\n[[tasks]]\nkey="b"', "unknown field 'tasks' (did you mean 'task'?)"),
        ('key="a"\nuses=["gpus"]\n[limits]\ngpu=1', "which is no limit (did you mean 'gpu'?)"),
        ('key="a"\n[limits]\napi="20/d"', "the limit api must be a count"),
        ('key="a"\napprove=true\ncommand="x"', "task 'a': an approval has nothing to run"),
        ("key=", "line 4"),
    ],
)
def test_a_bad_plan_names_its_fault_and_creates_nothing(graph, workspace, text, saying):
    path = workspace / "bad.toml"
    path.write_text(f'[[task]]\nkey="build"\n[[task]]\n{text}\n')
    with pytest.raises(outlive.OutliveError) as caught:
        load_path(graph, path)
    assert str(caught.value).startswith(str(path))
    assert saying in str(caught.value)
    assert list(files_under(workspace)) == ["bad.toml"]
    with pytest.raises(type(caught.value), match=re.escape(str(caught.value))):
        check_plan(path.read_text(), str(path))


@only("files")
def test_a_bad_file_is_exit_status_2(cli, workspace):
    error = cli.error("load", write_plan(workspace, a={"blocked_by": ["b"]}), status=2)
    assert error["code"] == "task_graph_error"
    assert "missing.toml: No such file" in cli("load", "missing.toml", status=2).stderr


@only("files")
def test_a_file_past_the_limit_is_refused(graph, workspace):
    with open(workspace / "big.toml", "wb") as file:
        file.truncate(257 << 20)
    with refused("invalid_arguments", "256 MiB"):
        load_path(graph, workspace / "big.toml")


def test_a_blocker_may_be_in_another_plan(graph, workspace):
    load_tasks(graph, workspace, name="base", a={})
    load_tasks(graph, workspace, b={"blocked_by": ["base/a"]})
    assert outline(graph) == {"a": "ready", "b": "blocked a"}


def test_a_dry_run_reports_what_a_load_would_and_changes_nothing(graph, workspace):
    assert load_tasks(graph, workspace, dry_run=True, a={}).added == 1
    assert list(files_under(workspace)) == ["plan.toml"]
    assert not graph.exists()
    load_tasks(graph, workspace, a={})
    before = everything(graph)
    report = load_tasks(graph, workspace, dry_run=True, b={})
    assert (report.added, list(report.held)) == (1, ["p/a"])
    assert everything(graph) == before


@only("files")
def test_a_dry_run_of_an_export_restores_nothing(cli, live, workspace):
    live.create("a")
    cli("export", "backup.jsonl")
    live.close()
    shutil.rmtree(workspace / ".agent_tutorial")
    assert "Would restore 1 task" in cli("load", "backup.jsonl", "--dry-run").stdout
    assert list(files_under(workspace)) == ["backup.jsonl"]


@only("files")
def test_a_plan_can_be_piped_in(cli):
    loaded = cli("load", "/dev/stdin", "--json", input=(FIXTURES / "plan.toml").read_text())
    assert json.loads(loaded.stdout)["added"] == 3
