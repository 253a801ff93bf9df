"""Each call here is a real process, so the rules themselves are tested in tests/graph."""

import json
import subprocess

import click
import pytest

from outlive.cli import COMMANDS, outlive
from support import OUTLIVE
from support.graphs import NOBODY, only
from support.taskfiles import TaskFiles

SHAPE = {"id", "subject", "description", "status", "owner", "blocked_by", "key", "phase"}


def test_a_task_goes_from_add_to_complete(cli):
    schema = cli("add", "schema", "--key", "schema").stdout.strip()
    api = cli.json("add", "api", "--after", "schema")
    assert (set(api), api["blocked_by"], api["phase"]) == (SHAPE, [schema], "blocked")
    assert cli.error("claim", api["id"][:8])["code"] == "task_blocked"
    assert cli.json("claim", "schema", env={"OUTLIVE_IDENTITY": "alice"})["owner"] == "alice"
    assert cli.error("complete", "schema")["code"] == "task_owner_mismatch"
    done = cli.json("complete", schema, "--as", "alice", "--result", '{"tables": 4}')
    assert (set(done), done["task"]["phase"]) == ({"task", "unblocked"}, "done")
    assert done["unblocked"] == cli.json("ready")["tasks"] == [api | {"phase": "ready"}]
    assert cli.json("list", "--status", "completed") == {"tasks": [done["task"]]}
    shown = cli.json("show", "schema")
    assert (shown["result"], shown["epoch"], len(shown["history"])) == ({"tables": 4}, 1, 1)


def test_a_lease_outlives_the_command_and_is_fenced_by_its_claim(cli, live):
    task = live.create("task")
    first = cli.json("next", "--lease", 3600)
    under = {"OUTLIVE_CLAIM": first["claim"]}
    assert cli("checkpoint", env=under).stdout == "null\n"
    cli("checkpoint", "-", env=under, input='\ufeff{"row": -5}\r\n')
    assert live.entry(task.id).phase == "running"
    live.lease(first["claim"]).release()
    resumed = cli.json("resume", task.id, "--as", "bob")
    assert (resumed["owner"], resumed["checkpoint"]) == ("bob", {"row": -5})
    assert cli.error("complete", "--claim", first["claim"])["code"] == "lease_lost"


@only("files")
def test_a_person_steers_a_task(cli, live):
    a, b = live.create("a", key="a"), live.create("b", key="b")
    assert cli.json("edit", "b", "--after", "a", "--subject", "new")["blocked_by"] == [a.id]
    assert cli.error("remove", "a")["code"] == "task_graph_error"
    assert cli.json("hold", "a", "--reason", "later")["phase"] == "held"
    assert cli.json("retry", "--all")["tasks"] == []
    assert cli.json("retry", "a")["phase"] == "ready"
    assert [task["id"] for task in cli.json("skip", "a")["unblocked"]] == [b.id]
    cli("remove", "b")
    assert [task.id for task in live.list()] == [a.id]


@only("files")
@pytest.mark.parametrize(
    "args, status, code",
    [
        (["add", " "], 2, "invalid_arguments"),
        (["add", "task", "--as", ""], 2, "invalid_arguments"),
        (["add", "task", "--no-such-flag"], 2, "invalid_arguments"),
        (["add", "task", "--store", "mysql"], 2, "invalid_arguments"),
        (["add", "task", "--after", "nothing"], 1, "task_graph_error"),
        (["claim", NOBODY, "--lease", "nan"], 2, "invalid_arguments"),
        (["complete", NOBODY, "--result", "{"], 2, "invalid_arguments"),
        (["checkpoint", "1"], 2, "invalid_arguments"),
        (["checkpoint", "1", "--task", "nothing"], 1, "task_not_found"),
        (["resume", "nothing"], 1, "task_not_found"),
        (["next"], 1, "task_not_found"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_a_refusal_is_json_with_its_exit_status_and_creates_nothing(
    cli, workspace, args, status, code
):
    error = cli.error(*args, status=status)
    assert (set(error), error["code"]) == ({"code", "message"}, code)
    assert list(workspace.iterdir()) == []


@only("files")
def test_a_refusal_for_people_goes_to_standard_error(cli):
    done = cli("show", "nothing", status=1)
    assert (done.stdout, "task_not_found" in done.stderr) == ("", True)


@only("files")
def test_text_cannot_drive_the_terminal(cli, live):
    evil = "a\x1b]0;title\x07\u202e\rb"
    task = live.create(evil, evil, key=evil)
    live.acquire(evil).fail(evil)
    said = cli("list").stdout + cli("show", task.id).stdout + cli("claim", task.id, status=1).stderr
    assert said.replace("\n", "").isprintable()
    assert cli.json("list")["tasks"][0]["subject"] == evil


@only("files")
def test_a_closed_pipe_ends_a_listing_quietly(cli, live):
    live.create("task", "x" * 500_000)
    with cli.start("list", "--json", stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == ""


@only("files")
def test_a_damaged_file_stops_a_listing_but_not_a_checkpoint_and_is_repaired(cli, live, workspace):
    task = live.create("task", key="task")
    live.claim(task.id, "user")
    (TaskFiles(workspace).folder / "typo.json").write_text("{")
    assert "typo.json" in cli.error("list")["message"]
    cli("checkpoint", "-1", "--task", "task")
    assert "typo.json" in cli.json("check", status=1)["problems"][0]
    assert cli.json("check", "--repair")["ok"]
    assert live.show(task.id).checkpoint == -1


@only("sqlite")
def test_a_workspace_remembers_its_store(cli, live):
    live.create("task")
    assert len(cli.json("list", env={"OUTLIVE_STORE": ""})["tasks"]) == 1
    assert "outlive migrate" in cli.error("list", "--store", "files")["message"]


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_takes_json_and_has_an_example(name):
    command = outlive.get_command(click.Context(outlive), name)
    for each in getattr(command, "commands", {name: command}).values():
        assert "--json" in [flag for param in each.params for flag in param.opts]
        assert f"outlive {name}" in each.help.partition("Example")[2]


def answer_and_imports(workspace, *arguments):
    command = [OUTLIVE[0], "-X", "importtime", *OUTLIVE[1:], *arguments]
    done = subprocess.run(command, cwd=workspace, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    return done.stdout, imported


def test_a_task_command_imports_only_what_it_uses(workspace):
    answer, imported = answer_and_imports(workspace, "add", "task", "--json")
    assert json.loads(answer)["subject"] == "task"
    assert not imported & {"rich", "psutil", "psycopg", "mcp", "asyncio", "outlive.run"}


def test_a_run_of_plain_commands_imports_no_git_agent_or_importer(workspace):
    (workspace / "plan.toml").write_text('[[task]]\nkey = "a"\ncommand = "true"\n')
    answer, imported = answer_and_imports(workspace, "run", "plan.toml")
    assert "1 done" in answer
    assert "outlive.run.pipeline" in imported
    unused = ("landing.git", "coding.preset", "plans.importers", "graph.dump")
    assert not imported & {f"outlive.{name}" for name in unused}
