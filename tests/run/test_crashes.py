import os
import signal

import psutil
import pytest

from support import is_gone, wait_until
from support.runs import (
    UNTIL_GO,
    finish,
    one_store,
    outcomes,
    pids,
    shown,
    suspend_outside_a_transaction,
    words,
    write_plan,
)

# The first attempt saves a checkpoint and hangs, with a descendant in a session of its own.
# A later one records what it was given, and which of the first one's processes were still alive.
HANGS_ONCE = """
if [ $OUTLIVE_ATTEMPT = 1 ]; then
    outlive checkpoint '{"row": 500}'
    echo $OUTLIVE_CLAIM > claim
    setsid sh -c 'echo $$ >> pids; exec sleep 600' &
    echo $$ >> pids
    exec sleep 600
fi
for pid in $(cat pids); do grep -qs '^State:.[^Z]' /proc/$pid/status && echo $pid >> overlap; done
outlive checkpoint
"""


@pytest.fixture
def hung(cli, workspace):
    """Start a run, and return it with the two processes of its first attempt."""

    def start(*flags):
        run = cli.start("run", write_plan(workspace, a=HANGS_ONCE), *flags)
        return run, pids(workspace / "pids", 2)

    return start


def guardian_of(run):
    (guardian,) = psutil.Process(run.pid).children()
    return guardian


def assert_resumed_alone(live, workspace, first_ending):
    assert outcomes(live, "a") == [first_ending, "completed"]
    assert shown(live, "a").result == '{"row":500}'
    assert words(workspace / "overlap") == []
    assert all(map(is_gone, pids(workspace / "pids")))


def test_a_killed_agent_is_resumed_from_its_checkpoint_after_the_backoff(hung, live, workspace):
    run, _ = hung("--backoff", 0.3)
    guardian_of(run).children()[0].kill()
    finish(run)
    assert_resumed_alone(live, workspace, "crashed")
    first, second = live.attempts(live.resolve("a"))
    assert second.started - first.ended >= 0.299
    assert live.agents.get(second.owner).lineage == first.owner
    assert live.agents.restart_count(second.owner) == 1


def test_a_killed_supervisor_leaves_nothing_and_the_next_does_not_wait_for_the_lease(
    hung, cli, live, workspace
):
    run, processes = hung("--lease", 3600, "--backoff", 0)
    os.killpg(run.pid, signal.SIGKILL)
    wait_until(lambda: all(map(is_gone, processes)))
    cli("run", "plan.toml")
    assert_resumed_alone(live, workspace, "crashed")


@one_store
def test_a_killed_supervisor_leaves_no_brief(hung, workspace):
    run, _ = hung()
    folder = workspace / ".agent_tutorial/attempts"
    assert list(folder.glob("*.json"))
    run.kill()
    wait_until(lambda: not list(folder.iterdir()))


@one_store
def test_an_idle_worker_keeps_nothing_of_its_last_attempt(cli, workspace):
    cli.start("run", write_plan(workspace, a="echo $$ > pids"), "--watch")
    pids(workspace / "pids")
    wait_until(lambda: not list((workspace / ".agent_tutorial/attempts").iterdir()))


@one_store
def test_the_next_run_waits_for_a_slow_clean_up(hung, cli, live, workspace):
    run, _ = hung("--lease", 3600, "--backoff", 0)
    guardian = guardian_of(run)
    guardian.suspend()
    try:
        run.kill()
        successor = cli.start("run", "plan.toml")
        wait_until(lambda: any(r["pid"] == successor.pid for r in cli.json("status")["runs"]))
        assert outcomes(live, "a") == [None]
    finally:
        guardian.resume()
    finish(successor)
    assert_resumed_alone(live, workspace, "crashed")


@one_store
@pytest.mark.parametrize("restarts", [0, 1])
def test_what_a_killed_guardian_left_is_killed_by_the_next_run(
    hung, cli, live, workspace, restarts
):
    run, processes = hung("--backoff", 0, "--max-restarts", restarts)
    guardian = guardian_of(run)
    guardian.suspend()
    run.kill()
    run.wait()
    guardian.kill()
    assert not any(map(is_gone, processes))
    cli("run", "plan.toml", status=1 - restarts)
    assert all(map(is_gone, processes))
    assert words(workspace / "overlap") == []


@one_store
def test_a_killed_guardian_is_a_crash_that_its_supervisor_survives(hung, live, workspace):
    run, _ = hung("--backoff", 0)
    guardian_of(run).kill()
    finish(run)
    assert_resumed_alone(live, workspace, "crashed")


def test_a_stopped_supervisor_is_replaced_without_overlap_and_cannot_write(
    hung, cli, live, workspace
):
    run, processes = hung("--lease", 1.5, "--backoff", 0)
    suspend_outside_a_transaction(run, live)
    wait_until(lambda: all(psutil.Process(pid).status() == "stopped" for pid in processes))
    cli("run", "plan.toml")
    stale = {"OUTLIVE_CLAIM": words(workspace / "claim")[0]}
    for write in (["checkpoint", "1"], ["complete"], ["add", "more"]):
        assert cli.error(*write, env=stale)["code"] == "lease_lost"
    run.send_signal(signal.SIGCONT)
    finish(run)
    assert_resumed_alone(live, workspace, "lapsed")


@one_store
def test_a_frozen_agent_stays_frozen_when_its_guardian_is_killed(hung, live, workspace):
    run, processes = hung("--lease", 1.5, "--backoff", 0)
    guardian = guardian_of(run)
    suspend_outside_a_transaction(run, live)
    wait_until(lambda: all(psutil.Process(pid).status() == "stopped" for pid in processes))
    guardian.kill()
    wait_until(lambda: is_gone(guardian.pid))
    assert [psutil.Process(pid).status() for pid in processes] == ["stopped"] * 2
    run.send_signal(signal.SIGCONT)
    finish(run)
    assert_resumed_alone(live, workspace, "crashed")


@one_store
def test_a_stopped_supervisor_that_nobody_replaced_carries_on_uncharged(cli, live, workspace):
    run = cli.start("run", write_plan(workspace, a=f"echo $$ > pid; {UNTIL_GO}"), "--lease", 0.5)
    pids(workspace / "pid")
    suspend_outside_a_transaction(run, live)
    wait_until(lambda: shown(live, "a").phase == "requeued")  # as it reads; nothing is written
    (workspace / "go").touch()
    run.send_signal(signal.SIGCONT)
    finish(run)
    assert outcomes(live, "a") == ["completed"]


@one_store
def test_a_silent_agent_outlasts_ten_leases_and_runs_once(cli, live, workspace):
    cli("run", write_plan(workspace, a="sleep 2.1"), "--lease", 0.2)
    assert outcomes(live, "a") == ["completed"]


def test_a_task_that_always_crashes_starts_exactly_its_budget_across_supervisors(
    cli, live, workspace
):
    plan = write_plan(workspace, doomed="echo x >> starts; kill -9 $$", other="true")
    runs = [cli.start("run", plan, "--max-restarts", 3, "--backoff", 0.02) for _ in range(3)]
    for run in runs:
        finish(run, 1)
    cli("run", plan, "--max-restarts", 50, status=1)
    assert len(words(workspace / "starts")) == 4
    assert [shown(live, key).phase for key in ("doomed", "other")] == ["held", "done"]
    cli("retry", "doomed")
    cli("run", plan, "--max-restarts", 0, status=1)
    assert len(words(workspace / "starts")) == 5


@one_store
def test_a_task_that_kills_its_supervisor_cannot_dodge_the_budget(cli, live, workspace):
    command = "echo x >> starts; kill -9 $(ps -o ppid= -p $PPID); exec sleep 600"
    plan = write_plan(workspace, a=command)
    for budget in (2, 9, 9):
        cli("run", plan, "--max-restarts", budget, "--backoff", 0, status=-signal.SIGKILL)
    cli("run", plan, status=1)
    assert len(words(workspace / "starts")) == 3


@one_store
def test_a_manual_task_is_held_after_a_crash(cli, live, workspace):
    plan = write_plan(workspace, a={"command": "sh -c 'kill -9 $$'; exit $?", "resume": "manual"})
    cli("run", plan, status=1)
    assert outcomes(live, "a") == ["crashed"]
    assert "manual" in shown(live, "a").reason


def test_two_supervisors_start_each_task_once(cli, workspace):
    plan = write_plan(workspace, **{f"t{n}": f"echo {n} >> ran" for n in range(60)})
    for run in [cli.start("run", plan) for _ in range(2)]:
        finish(run)
    assert sorted(map(int, words(workspace / "ran"))) == list(range(60))


@one_store
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_asks_waits_kills_claims_nothing_and_charges_nothing(cli, live, workspace, how):
    (workspace / "outlive.toml").write_text("[run]\ngrace = 2\n")
    hang = "echo $$ >> pids; while :; do sleep 0.02; done"
    plan = write_plan(
        workspace,
        polite=f"trap 'touch asked; exit 0' TERM; {hang}",
        deaf=f"trap '' TERM; {hang}",
        later="touch claimed",
    )
    run = cli.start("run", plan, "--workers", 2)
    processes = pids(workspace / "pids", 2)
    os.killpg(run.pid, how)
    assert "outlive run plan.toml" in finish(run, 1)
    assert (workspace / "asked").exists()
    assert not (workspace / "claimed").exists()
    assert all(map(is_gone, processes))
    for task in (shown(live, "polite"), shown(live, "deaf")):
        assert (task.phase, task.restarts, task.failures) == ("requeued", 0, 0)


@one_store
def test_a_second_ctrl_c_does_not_wait(cli, workspace):
    (workspace / "outlive.toml").write_text("[run]\ngrace = 3600\n")
    run = cli.start("run", write_plan(workspace, a="trap '' TERM; echo $$ > pid; exec sleep 600"))
    (pid,) = pids(workspace / "pid")
    run.send_signal(signal.SIGINT)
    assert any("stopping" in line for line in run.stdout)
    run.send_signal(signal.SIGINT)
    finish(run, 1)
    assert is_gone(pid)


@one_store
def test_ctrl_c_reaches_the_agents_while_the_store_is_locked(cli, live, workspace):
    run = cli.start("run", write_plan(workspace, a="echo $$ > pid; exec sleep 600"), "--lease", 600)
    (pid,) = pids(workspace / "pid")
    with live.transaction():
        run.send_signal(signal.SIGINT)
        wait_until(lambda: is_gone(pid))
    finish(run, 1)
    assert outcomes(live, "a") == ["stopped"]
