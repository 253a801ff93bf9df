import signal
import time

from support.runs import (
    UNTIL_GO,
    finish,
    one_store,
    outcomes,
    pids,
    suspend_outside_a_transaction,
    write_plan,
)


@one_store
def test_time_spent_frozen_is_not_taken_from_a_later_step(cli, live, workspace):
    task = {"command": f"echo $$ > pids; {UNTIL_GO}", "verify": "sleep 0.1", "timeout": 4}
    run = cli.start("run", write_plan(workspace, a=task), "--lease", 0.4)
    pids(workspace / "pids")
    suspend_outside_a_transaction(run, live)
    time.sleep(task["timeout"])
    (workspace / "go").touch()
    run.send_signal(signal.SIGCONT)
    finish(run)
    assert outcomes(live, "a") == ["completed"]


@one_store
def test_a_watching_run_ends_when_its_graph_has_moved(cli, workspace):
    run = cli.start("run", write_plan(workspace, a="true"), "--watch")
    assert any(" done " in line for line in run.stdout)
    cli("migrate", "sqlite")
    assert "is now in sqlite" in finish(run, status=1)


@one_store
def test_the_steps_of_an_attempt_share_its_timeout(cli, live, workspace):
    looked = "head -c 1000000 /dev/zero"  # it ends only once a guardian, however slow, has looked
    task = {"command": f"{looked}; sleep 0.4", "verify": f"sleep 0.4; {looked}", "timeout": 0.6}
    cli("run", write_plan(workspace, a=task), "--max-restarts", 0, status=1)
    assert outcomes(live, "a") == ["timeout"]


@one_store
def test_ctrl_c_during_the_imports_prints_no_traceback(cli, tmp_path):
    (tmp_path / "click.py").write_text("import os, time; os.kill(os.getpid(), 2); time.sleep(60)")
    cli.env["PYTHONPATH"] = str(tmp_path)
    assert cli("status", status=130).stderr == ""
