"""`outlive run --agent builtin`, against a scripted model."""

import subprocess
import time

import psutil
import pytest

from outlive.coding import pauses
from support import is_gone, wait_until
from support.model import HANG, Fault, calls, tool_names, tool_results
from support.model_server import ModelServer, Refuse


@pytest.fixture
def task(live):
    return live.create("Write the greeting").id


@pytest.fixture
def run(model):
    return ("run", "--agent", "builtin", "--model", model.name, "--backoff", "0")


def prompts(request):
    return [message["content"] for message in request["messages"] if message["role"] == "user"]


def test_the_conversation_outlives_the_agent_and_then_the_supervisor(
    cli, model, live, workspace, task, run
):
    slow = "echo ran >> effects; echo $PPID > pid.new; mv pid.new pid; sleep 600"
    model.script = [
        calls("shell", {"command": slow}),
        calls("write_file", {"path": "greeting", "content": "hi"}),
        HANG,
        calls("complete_task", {"task_id": task, "result": "greeted"}),
        "Done.",
    ]
    supervisor = cli.start(*run, "--allow-shell")
    wait_until((workspace / "pid").exists)
    agent = psutil.Process(int((workspace / "pid").read_text()))
    family = psutil.Process(supervisor.pid).children(recursive=True)
    assert agent in family
    shell = agent.children(recursive=True)
    agent.kill()
    wait_until(lambda: len(model.requests) == 3)
    assert all(is_gone(process.pid) for process in shell)
    supervisor.kill()
    supervisor.wait()

    cli(*run)
    shown = live.show(task)
    assert (shown.phase, shown.result, shown.attempts) == ("done", "greeted", 3)
    assert len(model.requests) == 5 and (workspace / "effects").read_text() == "ran\n"
    unknown, written, recorded = tool_results(model.requests[-1])
    assert "outcome is unknown" in unknown and written == "Written." and "Stop now" in recorded
    assert "shell" in tool_names(model.requests[-1]), "it carries on as it was started"


def test_it_works_in_a_worktree_until_verify_passes(cli, model, workspace, task, run):
    def git(*words):
        command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *words]
        return subprocess.check_output(command, cwd=workspace, env=cli.env, text=True)

    git("init", "-q")
    git("commit", "-q", "--allow-empty", "-m", "base")
    done = ("complete_task", {"task_id": task})
    model.script = [
        "I think it is done.",
        calls("write_file", {"path": "greeting", "content": "bye"}, *done),
        "Done.",
        calls("edit_file", {"path": "greeting", "old": "bye", "new": "hi"}, *done),
        "Mended.",
    ]
    summary = cli.json(*run, "--verify", "! grep -s bye greeting")
    assert git("show", "outlive/main:greeting") == "hi" and git("status", "--porcelain") == ""
    assert "shell" not in tool_names(model.requests[0])
    _, reminder, retry = prompts(model.requests[-1])
    assert "without calling complete_task" in reminder and "verify" in retry
    assert summary["report"][0]["tokens"] == 5 * 12


def test_a_limit_is_free_a_rejected_conversation_is_dropped_and_a_bad_key_stops_the_run(
    cli, model, live, task, run
):
    model.script = [
        Fault(429, "rate_limit_exceeded"),
        calls("list_files", {}),
        Fault(400, "context_length_exceeded"),
        Fault(401, "invalid_api_key", "Incorrect API key"),
    ]
    assert "Incorrect API key" in cli.json(*run, status=1)["reason"]
    assert [attempt.outcome for attempt in live.attempts(task)[:2]] == ["deferred", "failed"]
    assert [len(request["messages"]) for request in model.requests] == [2, 2, 4, 2]
    assert (live.show(task).restarts, live.show(task).phase) == (0, "requeued")


def test_a_long_retry_after_is_a_pause_and_no_timeout(cli, model, live, task, run):
    with ModelServer() as server:  # unlike `model`, it leaves the client free to try again
        server.script = lambda _: Refuse(429, "Slow down", headers={"retry-after": 3000})
        before = time.time()
        cli.start(*run, env={"OPENAI_BASE_URL": f"{server.url}/v1"})
        (pause,) = wait_until(lambda: live.session.run("read", pauses.in_force), 60).values()
        server.shutdown()
    assert before + 3000 <= pause.until <= time.time() + 3000
    assert wait_until(lambda: live.attempts(task)[0].outcome) == "deferred"
    assert len(server.requests) == 1


def test_a_run_that_could_not_work_says_why(cli, model, live, task):
    assert "--model" in cli.json("run", "--agent", "builtin", status=1)["reason"]
    assert live.show(task).failures == 0
    assert "builtin" in cli.error("run", "--allow-shell", "--", "true", status=2)["message"]


def test_max_cost_stops_it_in_the_middle_of_an_attempt(cli, model, live, task):
    """Ten tokens in and two out cost $0.000045 at this model's prices."""
    model.script = [calls("list_files", {})] * 10
    options = ("--agent", "builtin", "--model", "openai-chat:gpt-4o", "--max-cost", "0.0001")
    summary = cli.json("run", *options, status=1)
    assert "cost" in summary["reason"] and summary["report"][0]["cost"] >= 0.0001
    assert len(model.requests) < 10 and live.show(task).failures == 0


def test_max_cost_is_not_ignored_for_a_model_with_no_known_price(cli, model, live, task):
    model.script = [calls("list_files", {})] * 10
    options = ("--agent", "builtin", "--model", "openai-chat:home-made", "--max-cost", "1")
    assert "prices are unknown" in cli.json("run", *options, status=1)["reason"]
    assert len(model.requests) == 1 and live.show(task).failures == 0
