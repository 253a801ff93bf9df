"""A run that nobody watches: detached, stopped from elsewhere, and telling of what it needs."""

import json
from contextlib import suppress

import psutil
import pytest

import outlive
from outlive.run.assembly import Request, Run
from support import is_gone, wait_until
from support.runs import (
    UNTIL_GO,
    Deaf,
    finish,
    one_store,
    outcomes,
    pids,
    shown,
    suspend_outside_a_transaction,
    write_plan,
)

ASKS = 'outlive ask "Which colour?" > colour'


@pytest.fixture
def detach(cli):
    started = []

    def detach(*args):
        started.append(psutil.Process(cli.json("run", "--detach", *args)["pid"]))
        return started[-1].pid

    yield detach
    for process in started:
        with suppress(psutil.NoSuchProcess):
            process.kill()


@one_store
def test_a_detached_run_waits_for_an_answer_and_tells_of_each_step(cli, live, workspace, detach):
    (workspace / "outlive.toml").write_text('[run]\nnotify = "cat >> told; exit 1"')
    told = workspace / "told"

    def events():
        return [json.loads(line) for line in told.read_text().splitlines()] if told.exists() else []

    pid = detach(write_plan(workspace, a=ASKS, b={"command": "false", "blocked_by": ["a"]}))
    (question,) = wait_until(events)
    assert (question["event"], question["task"]["key"]) == ("question", "plan/a")
    assert "Which colour?" in question["text"]
    assert cli.json("status")["unfinished"][0]["next"] == "outlive answer plan/a TEXT"
    assert not is_gone(pid)

    cli("answer", "a", "green")

    wait_until(lambda: is_gone(pid) and len(events()) == 3)
    assert (workspace / "colour").read_text() == "green\n"
    assert sorted(each["event"] for each in events()) == ["ended", "held", "question"]


@one_store
def test_an_answer_that_comes_just_as_the_run_finds_nothing_to_do_is_not_missed(
    live, workspace, monkeypatch
):
    live.create("go", key="go", approve=True)
    live.create("a", key="a", command="true", blocked_by=[live.resolve("go")])
    stays, answers = Run._stays, ["yes"]

    def answer_first(run):
        while answers:
            other.answer("go", answers.pop())
        return stays(run)

    monkeypatch.setattr(Run, "_stays", answer_first)
    with outlive.open(workspace) as other:
        Run(live, Request(str(workspace), await_answers=True), Deaf()).execute()
    assert outcomes(live, "a") == ["completed"]


@one_store
def test_what_ends_a_detached_run_at_its_start_is_seen_at_once(cli, workspace):
    plan = write_plan(workspace, a={})
    said = cli("run", plan, "--detach", "--verify", "false", "--", "true", status=1).stdout
    assert "--allow-red" in said
    assert cli.error("run", "absent.toml", "--detach", status=2)["code"] == "invalid_arguments"


@one_store
def test_a_notify_command_that_hangs_does_not_delay_the_run(cli, workspace):
    (workspace / "outlive.toml").write_text(f'[run]\nnotify = "echo $$ > pid; {UNTIL_GO}"')
    cli("run", write_plan(workspace, a="true"))
    (pid,) = pids(workspace / "pid")
    assert not is_gone(pid)
    (workspace / "go").touch()
    wait_until(lambda: is_gone(pid))


def test_stop_ends_a_run_at_no_charge_and_waits_for_it(cli, live, workspace):
    run = cli.start("run", write_plan(workspace, a="echo $$ > pid; exec sleep 600"))
    (pid,) = pids(workspace / "pid")
    wait_until(lambda: cli.json("status")["runs"])

    assert [each["pid"] for each in cli.json("stop")["stopped"]] == [run.pid]

    assert is_gone(pid)
    assert (outcomes(live, "a"), shown(live, "a").restarts) == (["stopped"], 0)
    assert "Stopped after" in finish(run, status=1)
    assert cli("stop").stdout == "No run is going.\n"


@one_store
def test_status_says_that_a_run_is_suspended(cli, live, workspace):
    run = cli.start("run", write_plan(workspace, a=UNTIL_GO))
    wait_until(lambda: cli.json("status")["runs"])
    suspend_outside_a_transaction(run, live)
    answer = cli.json("status")
    assert (answer["state"], answer["runs"][0]["suspended"]) == ("stuck", True)
    assert f"kill -CONT {run.pid}" in answer["verdict"]


@one_store
def test_status_gives_a_sweep_one_line_and_notices_a_changed_plan(cli, workspace):
    sweep = {"for_each": list("abc"), "command": '[ "$OUTLIVE_ITEM" != b ]'}
    said = cli("run", write_plan(workspace, each=sweep), status=1).stdout
    assert "plan/each  2/3 done, 1 held" in said and "started" not in said
    write_plan(workspace, each=sweep | {"command": "true"})
    said = cli("status").stdout
    assert "sweep: plan/each  2/3 done, 1 held" in said
    assert "plan.toml has changed since it was loaded.\n  $ outlive run plan.toml\n" in said


@one_store
def test_a_killed_run_does_not_come_back_to_life_when_another_process_takes_a_task(
    cli, live, workspace
):
    run = cli.start("run", "--watch")
    wait_until(lambda: cli.json("status")["runs"])
    run.kill()
    run.wait()
    live.create("Anything")
    live.acquire("someone")
    assert cli.json("status")["runs"] == []
