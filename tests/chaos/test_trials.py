"""`outlive chaos`, with real processes and real signals."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from outlive.chaos import Fault, Setup, Trial, schedule
from outlive.chaos.faults import KINDS
from outlive.chaos.fleet import Fleet
from outlive.chaos.scratch import scratch_for
from outlive.graph import Graph
from outlive.plans import Plan, PlannedTask
from support import is_gone, wait_until
from support.repositories import git, new_repository

one_store = pytest.mark.parametrize("store", ["sqlite"], indirect=True)


@pytest.fixture
def temporary(tmp_path, cli):
    """Where scratch graphs go."""
    folder = tmp_path / "tmp"
    folder.mkdir()
    cli.env["TMPDIR"] = str(folder)
    return folder


def write_plan(workspace, *tasks):
    (workspace / "plan.toml").write_text("".join(f"[[task]]\n{task}\n" for task in tasks))


def plan_of(*commands, **fields):
    tasks = [PlannedTask(f"t{n}", command=c, **fields) for n, c in enumerate(commands)]
    return Plan("plan", "plan", tasks)


def test_an_instant_plan_gets_every_kind_of_fault_and_the_real_graph_none(
    cli, live, workspace, store, temporary, request
):
    write_plan(
        workspace,
        'key = "a"\ncommand = "outlive checkpoint 1; echo ran >> a.txt"',
        'key = "b"\nverify = "test -s b.txt"\nblocked_by = ["a"]\ncapability = "gpu"',
    )
    live.create("mine")
    before = live.events()
    options = ["--seed", 1, "--faults", len(KINDS), "--lease", 0.5]
    report = cli.json("chaos", "plan.toml", *options, "--", "sh", "-c", "cp a.txt b.txt")

    assert report["passed"] and report["counts"]["done"] == 2
    assert sorted(fault["kind"] for fault in report["faults"]) == sorted(KINDS)
    recovered = [fault["kind"] for fault in report["faults"] if fault["recovery"] is not None]
    assert "kill_supervisor" in recovered and report["stale_writes"] == len(recovered)
    assert "ran" in (workspace / "b.txt").read_text()
    assert live.events() == before
    assert list(temporary.iterdir()) == []
    if store.startswith("postgresql"):
        schemas = "SELECT nspname FROM pg_namespace WHERE nspname LIKE 'outlive_chaos%'"
        assert request.getfixturevalue("cluster").sql(schemas) == []


@one_store
def test_plain_profiles_take_tasks_and_coding_agents_never_do(cli, workspace):
    write_plan(workspace, 'key = "a"\ncapability = "docs"')
    (workspace / "outlive.toml").write_text(
        '[agents.paid]\npreset = "claude"\ncommand = "false"\ncapabilities = ["docs"]\n'
        '[agents.idle]\ncommand = "false"\n'
        '[agents."the scribe"]\ncommand = "touch written"\ncapabilities = ["docs"]\n'
    )
    report = cli.json("chaos", "plan.toml", "--seed", 1, "--faults", 1, "--lease", 0.5)
    assert report["passed"] and (workspace / "written").exists()

    refusals = {"paid": "coding agent", "idle": "capability 'docs'", "idel": "mean 'idle'"}
    for agent, words in refusals.items():
        assert words in cli.error("chaos", "plan.toml", "--agent", agent, status=2)["message"]


@one_store
def test_a_command_that_is_not_safe_to_repeat_is_found(cli, workspace):
    write_plan(workspace, 'key = "once"\ncommand = "mkdir made"')
    out = cli("chaos", "plan.toml", "--seed", 1, "--faults", 8, "--lease", 0.3, status=1).stdout
    assert "FAILED every task was completed" in out
    assert "File exists" in out and "not safe to repeat" in out and "of 8 planned" in out
    assert not (workspace / ".agent_tutorial").exists()


@one_store
def test_a_task_that_must_not_be_repeated_is_spared_and_that_is_said(cli, workspace):
    write_plan(workspace, 'key = "pay"\ncommand = "echo paid >> log"\nresume = "manual"')
    assert "No fault was injected" in cli("chaos", "plan.toml", "--lease", 60).stdout
    assert (workspace / "log").read_text() == "paid\n"


@one_store
def test_a_plan_that_cannot_run_is_refused_and_leaves_nothing(cli, workspace, temporary):
    write_plan(workspace, 'key = "think"')
    assert "after --" in cli.error("chaos", "plan.toml", status=2)["message"]
    write_plan(workspace, 'key = "a"\ncommand = "true"\nblocked_by = ["a"]')
    assert "cycle" in cli.error("chaos", "plan.toml", status=2)["message"]
    assert "lease" in cli.error("chaos", "plan.toml", "--lease", 0, status=2)["message"]
    assert "folder" in cli.error("chaos", "plan.toml", "--workspace", "no", status=2)["message"]
    assert list(temporary.iterdir()) == []


@one_store
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_a_trial_even_while_suspended(cli, workspace, temporary, number):
    write_plan(workspace, 'key = "t0"\ncommand = "sleep 600"')

    def suspends_soon(seed):
        [fault] = schedule(plan_of("true"), seed, 1)
        return fault.kind == "suspend_supervisor" and (fault.delay or 1) < 0.1

    seed = next(filter(suspends_soon, range(1000)))
    chaos = cli.start("chaos", "plan.toml", "--seed", seed, "--faults", 1, "--lease", 300)
    next(line for line in chaos.stdout if "suspended the supervisor" in line)

    def family_once_it_sleeps():
        family = psutil.Process(chaos.pid).children(recursive=True)
        with suppress(psutil.NoSuchProcess):
            return "sleep" in [process.name() for process in family] and family

    family = wait_until(family_once_it_sleeps)

    os.killpg(chaos.pid, number)
    out, _ = chaos.communicate()
    if number == signal.SIGINT:
        assert chaos.returncode == 1 and "Stopped" in out
        assert all(is_gone(process.pid) for process in family)
        assert list(temporary.iterdir()) == []
    wait_until(lambda: all(is_gone(process.pid) for process in family))


@one_store
def test_worktrees_land_in_a_clone_and_the_users_repository_is_untouched(cli, workspace):
    new_repository(workspace)
    write_plan(workspace, 'key = "a"\ncommand = "echo a > a.txt"')
    report = cli.json("chaos", "plan.toml", "--worktrees", "--seed", 1, "--faults", 1)
    assert report["passed"] and "landed" not in report["unchecked"]
    assert git(workspace, "status", "--short") == "?? plan.toml\n"
    assert len(git(workspace, "for-each-ref").splitlines()) == 1


@one_store
def test_a_call_that_cannot_be_made_is_refused(cli):
    module = Path(__file__).parents[1] / "support" / "soak_app.py"
    for words, saying in (
        ([f"{module}:parnet"], "did you mean 'parent'"),
        ([f"{module}:parent"], "--args does not fit"),
        ([f"{module}:parent", "--args", "[1]"], "JSON object"),
    ):
        assert saying in cli.error("chaos", *words, status=2)["message"]


def test_injected_faults_never_spend_the_restart_budget(workspace):
    faults = [Fault("kill_agent", "t0")] * 8
    setup = Setup(str(workspace), "sqlite", supervisors=1, lease=60, backoff=0)
    report = Trial(plan_of("echo >> runs"), faults, setup).run()
    assert report.passed and len(report.faults) == report.stale_writes == 8
    assert (workspace / "runs").read_text() == "\n" * 9


def test_a_task_that_crashes_by_itself_is_still_held(workspace):
    setup = Setup(str(workspace), "sqlite", supervisors=1, backoff=0)
    report = Trial(plan_of("kill -9 $$"), [], setup).run()
    assert [violation.check for violation in report.violations] == ["finished"]
    assert report.status.counts["held"] == 1


def test_a_stale_write_that_is_accepted_is_reported(workspace, monkeypatch):
    monkeypatch.setattr(Graph, "save_checkpoint", lambda *args: None)
    setup = Setup(str(workspace), "sqlite", supervisors=1, lease=60)
    report = Trial(plan_of("true"), [Fault("kill_agent", "t0")], setup).run()
    assert [violation.check for violation in report.violations] == ["stale"]


def test_a_supervisor_that_dies_by_itself_is_reported(workspace):
    supervisor = f'$("{sys.executable}" -c "import psutil; print(psutil.Process($PPID).ppid())")'
    setup = Setup(str(workspace), "sqlite", supervisors=1)
    report = Trial(plan_of(f"kill -9 {supervisor}; sleep 600"), [], setup).run()
    assert {violation.check for violation in report.violations} == {"supervisor", "finished"}


def test_a_process_that_is_left_is_named_and_killed_but_a_bystander_is_not(workspace):
    with scratch_for(plan_of("true"), [], Setup(str(workspace))) as scratch:
        fleet = Fleet(scratch)
        inherited = os.environ | {"OUTLIVE_WORKSPACE": scratch.graph.workspace.root}
        stray = subprocess.Popen(["sleep", "600"], env=inherited)
        bystander = subprocess.Popen(["sleep", "600"])
        try:
            wait_until(lambda: "OUTLIVE_WORKSPACE" in psutil.Process(stray.pid).environ())
            assert fleet.close(patience=0) == [f"{stray.pid} (sleep)"]
            assert stray.wait() == -signal.SIGKILL
            assert bystander.poll() is None
        finally:
            for process in (stray, bystander):
                process.kill()
                process.wait()


def test_a_seed_fixes_the_faults_and_spreads_them():
    plan = plan_of(*["true"] * 6)
    faults = schedule(plan, 7, 30)
    assert faults == schedule(plan, 7, 30) != schedule(plan, 8, 30)
    assert sorted(fault.key for fault in faults) == sorted([task.key for task in plan.tasks] * 5)
    assert sorted(fault.kind for fault in faults) == sorted(KINDS * 6)


def test_beside_a_manual_task_only_other_agents_are_killed():
    plan = plan_of("true", "true")
    plan.tasks[0].resume = "manual"
    assert {(fault.kind, fault.key) for fault in schedule(plan, 1)} == {("kill_agent", "t1")}
