import json

import pytest

from outlive.evolution import StrategyStore
from support import wait_until
from support.runs import UNTIL_GO, finish, one_store, outcomes, pids, shown, words, write_plan

PROFILES = """
[agents.clumsy]
command = "echo clumsy >> takers; exit 1"
capabilities = ["code"]

[agents.sound]
command = ["sh", "-c", "echo sound >> takers"]
capabilities = ["code", "prose"]
"""


@one_store
def test_a_task_goes_to_the_next_best_after_a_failure_and_then_to_the_best(cli, workspace):
    (workspace / "outlive.toml").write_text(PROFILES)
    cli("run", write_plan(workspace, a={"capability": "code", "retries": 1}), "--backoff", 0)
    assert words(workspace / "takers") == ["clumsy", "sound"]
    cli("run", "plan.toml", "--name", "again")
    assert words(workspace / "takers") == ["clumsy", "sound", "sound"]


@one_store
def test_a_task_that_nobody_can_take_is_reported(cli, workspace):
    (workspace / "outlive.toml").write_text(PROFILES)
    plan = write_plan(workspace, a={"capability": "prose"}, b={"capability": "gpu"})
    (left,) = cli.json("run", plan, status=1)["unfinished"]
    assert "'gpu'" in left["reason"]
    assert words(workspace / "takers") == ["sound"]


def test_capability_limits_what_a_machine_takes(cli, live, workspace):
    tasks = {name: {"command": "true", "capability": name} for name in ("gpu", "mac")}
    cli("run", write_plan(workspace, plain="true", **tasks), "--capability", "gpu", status=1)
    assert [shown(live, key).phase for key in ("plain", "gpu", "mac")] == ["done", "done", "ready"]


@one_store
@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ("[run]\nworkrs = 2", "did you mean 'workers'"),
        ("[run]\nworkers = 0", "workers"),
        ("[run]\nlease = nan", "lease"),
        ("[agents.x]\ncommand = 3", "'x'"),
        ("[run", "not valid TOML"),
    ],
)
def test_bad_settings_name_the_file_and_the_field(cli, workspace, settings, named):
    (workspace / "outlive.toml").write_text(settings)
    message = cli.error("run", status=2)["message"]
    assert "outlive.toml" in message
    assert named in message


@one_store
def test_settings_with_a_bom_and_crlf_read_the_same(cli, workspace):
    (workspace / "outlive.toml").write_bytes(PROFILES.replace("\n", "\r\n").encode("utf-8-sig"))
    cli("run", write_plan(workspace, a={}), "--agent", "sound")
    assert words(workspace / "takers") == ["sound"]


def test_turning_spawning_off_pauses_a_run_and_another_strategy_continues_it(cli, live, workspace):
    cli("strategy", "set", "bootstrap-root", "spawn.enabled=false")
    run = cli.start("run", write_plan(workspace, a="true"))
    assert any("turned off" in line for line in run.stdout)
    assert outcomes(live, "a") == []
    cli("strategy", "add", "open")
    cli("strategy", "activate", "open")
    finish(run)
    listed = json.loads(cli("strategy", "list", "--json").stdout)["strategies"]
    counts = [(each["id"], each["active"], each["attempts"], each["successes"]) for each in listed]
    assert counts == [("open", True, 1, 1), ("bootstrap-root", False, 0, 0)]


def test_the_cap_throttles_new_work_but_never_recovery(cli, live, workspace):
    cli("strategy", "set", "bootstrap-root", "spawn.max_concurrent=1")
    plan = write_plan(workspace, a=f"echo $$ >> pids; {UNTIL_GO}", b="true")
    run = cli.start("run", plan, "--backoff", 0)
    pids(workspace / "pids")
    (agent,) = cli.json("agents")["agents"]
    assert (agent["task"]["key"], agent["restarts"]) == ("plan/a", 0)
    bystander = live.agents.spawn()  # the house stays full whatever becomes of the first agent
    run.kill()
    run = cli.start("run", plan)
    pids(workspace / "pids", 2)
    assert [a["restarts"] for a in cli.json("agents")["agents"] if a["task"]] == [1]
    assert outcomes(live, "b") == []
    live.agents.kill(bystander.id)
    (workspace / "go").touch()
    finish(run)


@one_store
def test_scores_are_written_back_during_a_run(cli, live, workspace):
    run = cli.start("run", write_plan(workspace, quick="true", slow=UNTIL_GO))
    wait_until(lambda: (active := StrategyStore(live).active()) and active.score > 0.5)
    (workspace / "go").touch()
    finish(run)


@one_store
def test_a_run_needs_no_active_strategy(cli, live, workspace):
    StrategyStore(live).add("never activated")
    cli("run", write_plan(workspace, a="true"))
    assert outcomes(live, "a") == ["completed"]
