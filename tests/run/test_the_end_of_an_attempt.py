"""What a command leaves running gets a moment to finish."""

import sys
from types import SimpleNamespace

import pytest

from outlive.process.guardian.main import GuardedJob
from outlive.process.guardian.output import Output
from support import is_gone
from support.runs import finish, one_store, pids, words, write_plan


@one_store
def test_a_filter_gets_a_moment_to_finish_and_a_daemon_is_named_as_killed(cli, workspace):
    # It has nothing to do until the command's own shell is gone.
    filtered = "mkfifo pipe; sort < pipe > sorted & exec > pipe; echo b; echo a"
    cli("run", write_plan(workspace, filtered=filtered, daemon="sleep 600 &"))
    assert words(workspace / "sorted") == ["a", "b"]
    assert "left running" in cli("logs", "daemon").stdout
    assert "left running" not in cli("logs", "filtered").stdout


@one_store
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells whose input has ended")
def test_a_command_is_not_done_while_a_filter_is_still_writing_its_output(cli, workspace):
    (workspace / "outlive.toml").write_text("[run]\ngrace = 0.01")  # the moment is no longer
    slow = """
        echo whole | tee >(touch began; sleep 0.3; cat > out)
        until [ -e began ]; do sleep 0.01; done
        tail -f /dev/null | cat &
    """
    cli("run", write_plan(workspace, slow=slow))
    assert words(workspace / "out") == ["whole"]


def test_a_filter_that_starts_only_after_its_command_has_ended_is_waited_for(tmp_path):
    draining = [False, True, True]  # at each look. It ends after the last
    tree = SimpleNamespace(code=0, ended_well=True, family=None)
    tree.reap, tree.is_draining = lambda: bool(draining), lambda: draining.pop(0)
    guardian = SimpleNamespace(wait=lambda *_: [])
    job = GuardedJob(guardian, "unused", 1, "tag", str(tmp_path / "log"), 1000, 1, float("inf"))
    job._watch(tree, Output(-1, -1, None, {}, None), None, None, straggle=0.01, drains=True)
    job.end()
    assert draining == []


@one_store
@pytest.mark.parametrize("steer", ["hold", "skip"])
def test_an_attempt_that_a_person_ends_gets_to_tidy_up(cli, workspace, steer):
    command = "trap 'touch tidied' TERM; echo $$ > pid; while :; do sleep 600 & wait; done"
    run = cli.start("run", write_plan(workspace, a=command))
    (pid,) = pids(workspace / "pid")
    cli(steer, "a")
    finish(run, int(steer == "hold"))
    assert (workspace / "tidied").exists() and is_gone(pid)


@one_store
def test_a_slot_is_not_used_again_while_its_last_user_tidies_up(cli, workspace):
    (workspace / "outlive.toml").write_text("[limits]\ngpu = 1")
    slow = "trap 'sleep 0.5; exit' TERM; echo $$ > pid; while :; do sleep 600 & wait; done"
    a = {"command": slow, "uses": ["gpu"], "priority": 1}
    b = {"command": "if kill -0 $(cat pid); then touch both; fi", "uses": ["gpu"]}
    run = cli.start("run", write_plan(workspace, a=a, b=b))
    pids(workspace / "pid")
    cli("skip", "a")
    finish(run)
    assert not (workspace / "both").exists()
