"""A command is done only if all of it worked, and what it gave is what is kept."""

import json
import shlex
import sys
import threading

import pytest

from outlive.attempt.command import CUT
from outlive.run.assembly import Request, Run
from outlive.run.orchestrator import ComponentDied
from outlive.store import disk
from support.runs import Deaf, one_store, outcomes, shown, write_plan

pytestmark = one_store


def test_a_failed_line_or_pipe_stage_fails_the_task(cli, live, workspace):
    failing = {
        "line": "false\necho finished",
        "stage": "false | cat",
        "check": {"command": "true", "verify": "false | tee log"},
        "pipe": "yes | head -1",
    }
    cli("run", write_plan(workspace, **failing, tested="false && true\ntrue"), status=1)
    assert {key: outcomes(live, key) for key in failing} == {key: ["failed"] for key in failing}
    assert "(producer || true) | head" in shown(live, "pipe").reason
    assert outcomes(live, "tested") == ["completed"]


def test_the_shell_is_a_setting(cli, workspace):
    (workspace / "outlive.toml").write_text('[run]\nshell = "sh -c"')
    cli("run", write_plan(workspace, a="false\ntrue"))


def test_a_result_is_whole_or_says_that_it_was_cut(cli, live, workspace):
    cli("run", write_plan(workspace, short="seq 1 3000", long="seq 1 5000"))
    assert shown(live, "short").result.split() == [str(n) for n in range(1, 3001)]
    first, *rest = shown(live, "long").result.splitlines()
    assert first == CUT
    assert rest == [str(n) for n in range(5001 - len(rest), 5001)]


@pytest.mark.parametrize("sync", [True, False])
def test_the_folder_is_synced_after_the_work_and_before_the_completion(
    live, monkeypatch, workspace, sync
):
    task, seen = live.create("a", command="touch made"), []

    def record(folder):
        seen.append((folder, (workspace / "made").exists(), live.get(task.id).status))

    monkeypatch.setattr(disk, "sync_file_system", record)
    Run(live, Request(str(workspace), flags={"sync": sync}), Deaf()).execute()
    assert seen == [(str(workspace), True, "in_progress")] * sync
    assert live.get(task.id).status == "completed"


SAVES_A_CHECKPOINT = """
import os, outlive
from outlive.store import disk

graph, task = outlive.open("."), os.environ["OUTLIVE_TASK_ID"]
disk.sync_file_system = lambda folder: print(folder, graph.show(task).checkpoint)
graph.lease(os.environ["OUTLIVE_CLAIM"]).save("first")
graph.under(os.environ["OUTLIVE_CLAIM"]).save_checkpoint(task, "me", "second")
"""


def test_the_folder_is_synced_before_each_checkpoint(live, workspace):
    task = live.create("a", command=shlex.join([sys.executable, "-c", SAVES_A_CHECKPOINT]))
    Run(live, Request(str(workspace)), Deaf()).execute()
    assert live.show(task.id).result == f"{workspace} None\n{workspace} first"


@pytest.mark.parametrize("most", [0, 1])
def test_a_run_that_cannot_start_threads_charges_no_task(live, monkeypatch, workspace, most):
    tasks = [live.create(str(n), command="true") for n in range(3)]
    start, started = threading.Thread.start, []

    def scarce(thread):
        if thread.name == "attempt":
            if len(started) == most:
                raise RuntimeError("can't start new thread")
            started.append(thread)
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", scarce)
    run = Run(live, Request(str(workspace)), Deaf())
    if most:
        run.execute()
    else:
        with pytest.raises(ComponentDied, match="new thread"):
            run.execute()
    phase = "done" if most else "requeued"
    assert [(live.show(t.id).phase, live.show(t.id).restarts) for t in tasks] == [(phase, 0)] * 3


def test_an_agent_is_told_the_plans_context_the_messages_and_what_changed(cli, live, workspace):
    plan = workspace / "plan.toml"
    plan.write_text('context = "Use tabs."\n[[task]]\nkey = "a"\ndescription = "Old."')
    agent = ("sh", "-c", 'cat > brief; cp "$OUTLIVE_CONTEXT" context; [ -e go ]')
    cli("run", plan, "--", *agent, status=1)
    cli("edit", "a", "--description", "New.")
    cli("retry", "a", "-m", "Mind the gap.")
    (workspace / "go").touch()

    cli("run", plan)

    brief = (workspace / "brief").read_text()
    for part in ("Use tabs.", "New.", "Mind the gap.", "description changed"):
        assert part in brief
    messages = json.loads((workspace / "context").read_text())["messages"]
    assert [message["text"] for message in messages] == ["Mind the gap."]
