import json
import os
import signal
import subprocess
import threading
import time
import tomllib

import psutil
import pytest

from outlive.coding.prices import Tokens, estimate
from outlive.store.records.coding import PAUSES
from support import is_gone, wait_until
from support.model_server import INPUT_TOKENS, OUTPUT_TOKENS, Refuse, Say, Use
from support.runs import finish, outcomes, shown
from support.scripting import agents_folder, ask, complete, script, write

PER_REPLY = INPUT_TOKENS + OUTPUT_TOKENS
UNCOUNTED = ("opencode", "copilot")  # they report a part of their tokens, or none


def conversations(project):
    return [*project.stage.rglob("*.jsonl"), *project.stage.rglob("opencode.db*")]


def assert_all_is_paid_for(project, model, replies):
    (task,), (name,) = project.cli.json("review")["tasks"], model.models
    due = estimate({name: Tokens(replies * INPUT_TOKENS, output_tokens=replies * OUTPUT_TOKENS)})
    assert (task["tokens"], task["cost"]) == (due.tokens, pytest.approx(due.cost))


def test_a_finished_task_lands_one_commit(project, model, agent, live):
    project.commit(**{"check.sh": "echo checked-$((40 + 2))\n"})
    project.plan(greet={"subject": "Write a greeting"})
    check = Use("shell", {"command": "sh check.sh"})
    script(model, write("greeting"), check, complete, Say("All done."))

    (row,) = project.run("--agent", agent, "--verify", "true && sh check.sh")["report"]

    assert project.landed() == ["Write a greeting"]
    assert project.files() == {"README", "check.sh", "greeting"}
    assert shown(live, "greet").result == "Wrote it."
    assert "checked-42" in model.requests[2], "it may run the verify command"
    assert row["tokens"] == 4 * PER_REPLY or agent in UNCOUNTED
    assert (row["cost"] is not None) == (agent == "claude")
    log = project.cli("logs", "greet").stdout
    assert "> complete_task" in log
    assert "\nAll done.\n" in log
    assert '"type":' not in log


@pytest.mark.parametrize("victim", ["agent", "supervisor"])
def test_the_conversation_is_resumed_after_sigkill(project, model, agent, live, victim):
    project.plan(greet={})
    waiting, killed = threading.Event(), threading.Event()

    def hang(_):
        waiting.set()
        killed.wait()
        return Say("Too late.")

    script(model, write("first-step"), hang, complete, Say("Done."))
    run = project.start("--agent", agent)
    wait_until(waiting.is_set)
    (attempt,) = live.attempts(live.resolve("greet"))
    wait_until(lambda: live.agents.get(attempt.owner).cognitive.tool_state)
    # It saves its conversation in the background.
    wait_until(lambda: any(b"first-step" in p.read_bytes() for p in conversations(project)))
    (guardian,) = [each for each in psutil.Process(run.pid).children() if each.children()]
    processes = guardian.children(recursive=True)
    os.kill(run.pid if victim == "supervisor" else guardian.children()[0].pid, signal.SIGKILL)
    wait_until(lambda: all(is_gone(process.pid) for process in processes))
    killed.set()
    if victim == "supervisor":
        project.run("--agent", agent)
    else:
        finish(run)

    assert outcomes(live, "greet") == ["crashed", "completed"]
    assert "first-step" in model.requests[2], "the successor remembers the first step"
    if agent == "claude":
        assert_all_is_paid_for(project, model, replies=3)
    assert project.files() == {"README", "first-step"}


def test_a_lost_conversation_starts_afresh(project, model, agent, live):
    project.plan(greet={})
    script(model, Say("I wonder."))
    project.run("--agent", agent, status=1)
    for file in conversations(project):
        file.unlink()
    project.cli("retry", "greet")
    script(model, complete, Say("Done."))

    project.run("--agent", agent)

    assert outcomes(live, "greet") == ["gave_up", "completed"]
    assert "cannot be resumed" in project.cli("logs", "greet").stdout


def test_a_rate_limit_costs_no_restart(project, model, agent, live):
    def limit_the_first_attempt(request):
        """Some programs try again by themselves, and this tells them not to wait."""
        if len(outcomes(live, "greet")) == 1:
            return Refuse(429, "Slow down", "rate_limit_error", {"retry-after": 1})
        script(model, complete, Say("Done."))
        return write("greeting")(request)

    project.plan(greet={})
    script(model, limit_the_first_attempt)

    project.run("--agent", agent, "--max-restarts", 0)

    assert outcomes(live, "greet") == ["deferred", "completed"]


def test_an_agent_that_does_not_report_is_held_after_one_reminder(project, model, agent, live):
    project.plan(greet={})
    script(model, Say("I cannot."))

    (row,) = project.run("--agent", agent, status=1)["report"]

    (attempt,) = live.attempts(live.resolve("greet"))
    assert "I cannot." in attempt.facts["hold"]
    assert len(model.requests) == 2
    assert row["tokens"] == 2 * PER_REPLY or agent in UNCOUNTED, "no turn is counted again"


def test_an_answer_resumes_the_conversation_that_asked(project, model, agent, live):
    project.plan(greet={})
    script(model, write("first-step"), ask("Which colour?"), lambda _: time.sleep(600))
    project.run("--agent", agent, status=1)
    assert shown(live, "greet").question == "Which colour?"

    project.cli("answer", "greet", "Vermilion")
    before = len(model.requests)
    script(model, complete, Say("Done."))
    project.run("--agent", agent)

    assert "Vermilion" in model.requests[before]
    assert "first-step" in model.requests[before]
    if agent == "claude":
        assert_all_is_paid_for(project, model, replies=4)
    assert project.files() == {"README", "first-step"}


def test_a_tasks_model_is_the_one_that_is_asked(project, model, agent):
    name = {"gemini": "gemini-2.5-pro", "opencode": "script/another"}.get(agent, "another")
    project.plan(greet={"model": name})
    script(model, complete, Say("Done."))

    project.run("--agent", agent)

    assert model.models == {name.removeprefix("script/")}


def test_a_spend_cap_stops_the_run(project, model, agent, live):
    project.plan(a={}, b={})
    script(model, Refuse(400, "You have reached your spend limit", "invalid_request_error"))

    answer = project.run("--agent", agent, "--workers", 1, status=1)

    assert "spend limit" in answer["reason"]
    assert (outcomes(live, "a"), outcomes(live, "b")) == (["released"], [])


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_model_that_is_out_of_reach_costs_no_restart(project, model, agent, live):
    model.shutdown()
    model.server_close()
    project.plan(a={})

    project.start("--agent", agent, "--max-restarts", 0)

    wait_until(lambda: live.exists() and live.session.run("read", PAUSES.all))
    assert outcomes(live, "a")[0] in (None, "deferred")


@pytest.mark.parametrize("agent", ["claude"])
def test_nothing_waits_for_a_background_process_and_a_sub_agent_is_counted(project, model):
    project.plan(a={})
    script(
        model,
        Use("shell", {"command": "sleep 600", "run_in_background": True}),
        Use("shell", {"command": "sleep 600 &"}),
        Use("Agent", {"description": "Look", "prompt": "Look around."}, native=True),
        Say("Nothing there."),
        write("a"),
        complete,
        Say("Done."),
    )

    (row,) = project.run()["report"]

    assert row["tokens"] == 7 * PER_REPLY


@pytest.mark.parametrize("agent", ["codex"])
def test_a_client_that_init_registered_has_the_tools_at_its_first_turn(project, model):
    project.cli("init", "--client", "codex")
    with (project.stage / ".codex/config.toml").open("a") as config:
        config.write(f'[projects."{project.root}"]\ntrust_level = "trusted"\n')
    codex = tomllib.loads(project.profile)["agents"]["codex"]["command"]
    script(model, Use("list_tasks", {}), Say("Done."))

    subprocess.run([*codex, "exec", "Look"], cwd=project.root, env=project.cli.env, input=b"")

    assert "next_cursor" in str(json.loads(model.requests[1])["input"][-1])


def test_a_bad_key_stops_the_run(project, model, agent, live):
    del project.cli.env["CLAUDE_CODE_MAX_RETRIES"]
    project.plan(a={}, b={})
    script(model, Refuse(401, "Invalid API key", "authentication_error"))

    answer = project.run("--agent", agent, "--workers", 1, status=1)

    assert ("HTTP 401" if agent == "copilot" else "Invalid API key") in answer["reason"]
    assert (outcomes(live, "a"), outcomes(live, "b")) == (["released"], [])


def test_a_rejected_flag_stops_the_run(project, agent, live):
    project.settings(project.profile + 'extra_args = ["--nonesuch"]')
    project.plan(a={})

    assert "nonesuch" in project.run("--agent", agent, status=1)["reason"]
    assert outcomes(live, "a") == ["released"]


@pytest.mark.parametrize("agent", ["claude"])
def test_max_cost_ends_a_conversation_that_would_go_on(project, model, live):
    project.plan(a={})
    script(model, Use("list_tasks", {}))

    answer = project.run("--max-cost", 0.05, status=1)

    assert "--max-cost" in answer["reason"]
    assert 0.05 <= answer["report"][0]["cost"] < 0.1
    assert "goes on with another" in project.cli("logs", "a").stdout
    assert outcomes(live, "a") == ["released"]

    script(model, Use("list_tasks", {}), complete, Say("Done."))
    project.run("--max-cost", 0.15)  # the cap is for all of a plan's runs


@pytest.mark.parametrize("agent", ["claude"])
def test_a_share_of_max_cost_below_one_request_still_finishes_the_task(project, model, live):
    def next_step(request):
        if not (agents_folder() / "a").exists():
            return write("a")(request)
        reported = live.entry(live.resolve("a")).record.state.lease.reported
        return Say("Done.") if reported else complete(request)

    project.plan(a={})
    script(model, next_step)

    project.run("--max-cost", 0.2, "--workers", 200)

    assert project.read("a") == "hello"


def test_a_password_reaches_the_server_and_no_file(project, model, agent):
    project.cli.env["PGPASSWORD"] = "a-secret-of-the-store"
    project.plan(a={})
    holders, seen = [], []

    def look(request):
        for file in project.root.parent.rglob("*"):
            if file.is_file() and not file.is_symlink():
                holders.extend([file] * (b"a-secret-of-the-store" in file.read_bytes()))
        for process in psutil.Process().children(recursive=True):
            holders.extend(word for word in process.cmdline() if "a-secret" in word)
            if process.cmdline()[-2:] == ["outlive", "mcp"]:
                seen.append(process.environ().get("PGPASSWORD"))
        return complete(request)

    script(model, Use("shell", {"command": "true"}), look, Say("Done."))
    project.run("--agent", agent)

    assert holders == []
    assert set(seen) == {"a-secret-of-the-store"}
