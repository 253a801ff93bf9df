"""A run whose folder is deleted or copied, whose output is paused, or that a task starts."""

import fcntl
import os
import shutil

from support import is_gone, wait_until
from support.graphs import only
from support.runs import UNTIL_GO, finish, one_store, outcomes, pids, shown, write_plan
from support.taskfiles import TaskFiles


@only("files", "sqlite")
def test_a_run_whose_graph_is_deleted_does_not_claim_to_have_finished(cli, workspace):
    last = {"command": "true", "blocked_by": ["clean"]}
    # The run stops `rm` as soon as it misses anything, and what it says depends on what is gone.
    clean = "rm -rf .agent_tutorial/holders .agent_tutorial; sleep 600"
    plan = write_plan(workspace, clean=clean, last=last)
    assert "was deleted or moved during the run" in cli.error("run", plan)["message"]


@one_store
def test_a_run_whose_ledger_is_deleted_does_not_claim_to_have_finished(cli, live, workspace):
    run = cli.start("run", write_plan(workspace, a="echo $$ > pid; exec sleep 600"))
    pids(workspace / "pid")
    with live.transaction():
        TaskFiles(workspace).lose_ledger()
    assert "the ledger was lost" in finish(run, status=1)


@one_store
def test_a_run_in_a_copy_of_a_live_workspace_leaves_the_original_alone(
    cli, live, workspace, tmp_path
):
    plan = write_plan(workspace, a=f"echo $$ > pid; {UNTIL_GO}")
    run = cli.start("run", plan)
    (pid,) = pids(workspace / "pid")
    with live.transaction():
        shutil.copytree(workspace, copy := tmp_path / "copy")
    cli("hold", "a", cwd=copy)
    cli("run", cwd=copy, status=1)
    assert not is_gone(pid)
    (workspace / "go").touch()
    finish(run)
    assert outcomes(live, "a") == ["completed"]


@one_store
def test_paused_output_does_not_leave_a_leased_task_unstarted(cli, live, workspace):
    plan = write_plan(
        workspace,
        a=f"echo $$ > pid; {UNTIL_GO}",
        b={"command": "touch began", "blocked_by": ["a"]},
    )
    reader, writer = os.pipe()
    run = cli.start("run", plan, stdout=writer)
    said = b""
    while b"started" not in said:
        said += os.read(reader, 4096)
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    os.close(writer)
    (workspace / "go").touch()
    wait_until((workspace / "began").exists)
    with open(reader, "rb") as rest:
        rest.read()
    assert run.wait() == 0


@one_store
def test_a_run_inside_a_task_may_not_wait_for_that_task(cli, live, workspace):
    (workspace / "inner.toml").write_text('[[task]]\nkey = "b"\ncommand = "touch inner"')
    cli("run", write_plan(workspace, a="! outlive run 2>&1 && outlive run inner.toml"))
    assert "would wait for the task that it is inside" in shown(live, "a").result
    assert (workspace / "inner").exists()
