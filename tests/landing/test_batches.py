"""The queue checks whatever waits once, and blames only a task that fails alone."""

import json

import pytest

from support import wait_until
from support.landing import every_store, in_the_queue, until_it_says, watched
from support.runs import finish, outcomes, shown


def adds(name):
    return f"until_there go; echo >{name}"


BUGGY = "until_there go; echo >$task; if [ $n = 1 ]; then echo >bug-$task; else rm bug-$task; fi"


@every_store
def test_all_that_waits_is_checked_once_and_lands_in_one_move(night, live):
    night.plan(**{key: adds(key) for key in "abcd"})
    run = night.start("--workers", 1, "--setup", "echo >made", *watched())

    with night.one_batch(live, 4, started=1):  # so one worker has done all four
        assert {shown(live, key).phase for key in "abcd"} == {"running"}
        assert shown(live, "a").label == "landing"
    finish(run)

    assert [names - {"README", "made"} for *_, names in night.checks()] == [set(), {*"abcd"}]
    assert len(night.git("reflog", "outlive/plan").splitlines()) == 2
    assert sorted(night.landed()) == list("abcd")
    for key in "abcd":
        commit = live.attempts(live.resolve(key))[0].facts["commit"]
        assert night.git("show", "--format=", "--name-only", commit) == key


def test_an_idle_queue_waits_for_an_attempt_that_is_just_ending(night, live):
    night.plan(a={"script": "false"})
    night.run(*watched(), status=1)
    passed = night.root / ".git/outlive/passed.json"  # as if the check took an hour
    passed.write_text(json.dumps(dict.fromkeys(json.loads(passed.read_text()), 3600.0)))
    night.plan(a="until_there b.1.prompt; echo >a", b=adds("b"))
    night.cli("retry", "a")

    run = night.start(*watched())
    wait_until(lambda: in_the_queue(live))
    night.go()
    finish(run)

    assert [names for *_, names in night.checks()] == [{"README"}, {"README", "a", "b"}]


@pytest.mark.parametrize(
    ("store", "check"),
    [("sqlite", "! ls bug-*"), ("postgres", "! ls bug-* >/dev/null")],
    indirect=["store"],
)
def test_those_at_fault_go_back_with_the_output_and_the_rest_land(night, live, check):
    night.plan(**{key: BUGGY if key in "be" else adds(key) for key in "abcdef"})
    run = night.start("--workers", 6, *watched(f"echo it is $((6 * 7)); {check}"))

    with night.one_batch(live, 6):
        pass
    finish(run)

    assert sorted(night.landed()) == list("abcdef")
    for key in "abcdef":
        assert outcomes(live, key) == ["failed"] * (key in "be") + ["completed"]
    assert "it is 42" in night.noted("b.2.prompt")
    night.require_only_passing_tips()


def test_no_tree_that_has_passed_is_checked_again_even_by_a_later_run(night, live):
    night.plan(a=adds("a"), b=BUGGY, idle={"script": "true", "blocked_by": ["a", "b"]})
    night.go()
    night.run(*watched("! ls bug-*"))
    night.git("merge", "-q", "outlive/plan")
    night.plan(idle="true")
    night.run("--name", "next", *watched("! ls bug-*"))

    passed = [tree for verdict, tree, _ in night.checks() if verdict == "pass"]
    assert len(passed) == len(set(passed)) > 1


def test_a_task_whose_work_kills_the_check_is_charged_for_it(night, live):
    night.plan(a={"script": "echo >bug", "retries": 1})
    night.run("--verify", "[ ! -e bug ] || kill -SEGV $$", status=1)
    assert outcomes(live, "a") == ["failed", "failed"]
    assert "SIGSEGV" in shown(live, "a").reason


def test_a_check_that_asks_to_be_run_later_charges_nobody_and_repeats_no_work(night, live):
    night.plan(a={"script": "echo >a"})
    night.run("--verify", '[ ! -e a ] || ! mkdir "$STAGE/asked" || exit 75')
    assert (outcomes(live, "a"), night.starts()) == (["deferred", "completed"], ["a"])


def test_time_in_the_queue_is_outside_a_tasks_timeout(night, live):
    night.plan(a={"script": "echo >a", "timeout": 5})
    night.run("--verify", "[ ! -e a ] || sleep 5.1")
    assert outcomes(live, "a") == ["completed"]


def commit_to_the_branch(night, tree_of):
    commit = night.git(
        "commit-tree", f"{tree_of}^{{tree}}", "-p", "outlive/plan", "-m", "By the user"
    )
    night.git("update-ref", "refs/heads/outlive/plan", commit)


@pytest.fixture
def red(night):
    """A branch of the user's that fails the check."""
    night.git("switch", "-qc", "red")
    night.commit(bug="")
    night.git("switch", "-q", "main")
    return "--verify", "[ ! -e bug ]"


def test_a_branch_that_fails_by_itself_pauses_the_queue_at_no_charge(night, live, red):
    night.plan(a=adds("a"), b=adds("b"))
    run = night.start(*red)
    with night.one_batch(live, 2):
        commit_to_the_branch(night, "red")

    assert "outlive/plan fails its check by itself" in until_it_says(run, "queue is paused")
    assert (night.landed(), len(in_the_queue(live))) == ([], 2)
    commit_to_the_branch(night, "main")
    finish(run)

    assert outcomes(live, "a") == outcomes(live, "b") == ["completed"]


def test_with_allow_red_a_task_is_sent_back_to_mend_the_branch(night, live, red):
    night.git("switch", "-q", "red")
    night.plan(a="echo >a; [ $n = 1 ] || rm bug")
    night.run(*red, "--allow-red")
    assert (outcomes(live, "a"), night.files()) == (["failed", "completed"], {"README", "a"})


def test_an_outage_of_what_the_check_needs_costs_one_task_one_attempt_at_most(night, live):
    # A retry waits, or the outage could end between its check and that of the branch alone.
    night.plan(**{key: f"[ $n = 1 ] || until_there over; {adds(key)}" for key in "abc"})
    run = night.start("--verify", '[ ! -e "$STAGE/outage" ]')
    with night.one_batch(live, 3):
        night.go("outage")

    until_it_says(run, "queue is paused")
    (night.stage / "outage").rename(night.stage / "over")
    finish(run)

    assert sorted(night.landed()) == list("abc")
    assert len(night.starts()) <= 4


def test_one_check_runs_at_a_time_in_a_repository_while_tasks_own_run_side_by_side(night):
    alone = 'mkdir "$STAGE/busy" || echo >"$STAGE/overlap"; sleep 0.1; rm -rf "$STAGE/busy"'
    both = 'echo >"$STAGE/own-$OUTLIVE_TASK_ID"; until [ $(ls "$STAGE"/own-* | wc -l) = 4 ]'
    own = f"{both}; do sleep 0.02; done"
    night.plan(**{key: {"script": "echo >$OUTLIVE_TASK_ID", "verify": own} for key in "ab"})

    for run in [night.start("--name", name, "--verify", alone) for name in ("one", "two")]:
        finish(run)

    assert night.noted("overlap") == ""
    assert sorted(night.landed("outlive/one")) == sorted(night.landed("outlive/two")) == ["a", "b"]


def test_the_queues_worktree_that_a_killed_run_left_is_removed_by_a_run_of_any_plan(night):
    night.plan(a={"script": "echo >a"})
    run = night.start("--name", "abandoned", "--verify", 'echo >"$STAGE/hit"; sleep 60')
    wait_until(lambda: night.noted("hit"))
    run.kill()
    run.wait()
    night.run()
    assert list(night.stage.glob(".local/state/outlive/*/*")) == []
    assert len(night.git("worktree", "list").splitlines()) == 1


def test_a_tasks_own_check_sees_the_newest_branch(night):
    night.plan(
        a="until_there b.1.prompt; echo >a",
        b={"script": "until_landed a; echo >b", "verify": "ls a b"},
    )
    night.run()
    assert night.landed() == ["a", "b"]


def test_the_check_sees_only_tracked_files_and_what_setup_made(night):
    night.commit(**{".gitignore": "*.tmp\n"})
    (night.root / "users.tmp").touch()
    night.plan(a="echo >a; echo >agents.tmp", b={"script": "echo >b", "blocked_by": ["a"]})
    check = 'echo $(ls) >>"$STAGE/seen"; pwd >"$STAGE/where"; echo >checks.tmp; echo x >>README'

    night.run("--setup", "echo >setups.tmp", "--verify", f'[ "$(cat README)" = hello ]; {check}')

    assert night.noted("seen").splitlines()[1:] == ["README a setups.tmp", "README a b setups.tmp"]
    assert night.noted("where").startswith(f"{night.stage}/.local/state/outlive/")
    assert not list(night.stage.glob(".local/state/outlive/*/*"))


def test_setup_runs_again_wherever_a_manifest_has_changed_and_only_there(night):
    night.commit(**{".gitignore": "installed\n", "package.json": "1\n"})
    current = '[ "$(cat installed)" = "$(cat package.json)" ]'
    night.plan(
        a="until_there b.1.prompt; echo 2 >package.json",
        b={"script": "until_landed a; echo >b", "verify": current},
    )
    install = 'cat *.json >installed; case $PWD in */queue-*) cat installed >>"$STAGE/queue";; esac'

    night.run("--setup", install, "--verify", f"{current} && true")

    assert (sorted(night.starts()), night.landed()) == (["a", "b"], ["a", "b"])
    assert night.noted("queue").split() == ["1", "2"]


def test_a_task_that_is_held_in_the_queue_leaves_its_batch(night, live):
    night.plan(a=adds("a"), b=adds("b"))
    run = night.start("--verify", "true")
    with night.one_batch(live, 2):
        night.cli("hold", "a")
        wait_until(lambda: in_the_queue(live) == {"plan/b"})
    finish(run, 1)
    assert night.landed() == ["b"]


def test_work_in_the_queue_has_given_its_slot_to_the_next_task(night, live):
    night.commit(**{"outlive.toml": "[limits]\ngpu = 1"})
    night.plan(**{key: {"script": adds(key), "uses": ["gpu"]} for key in "ab"})
    run = night.start(*watched())
    with night.one_batch(live, 2, started=1):
        pass
    finish(run)
    assert [outcomes(live, key) for key in "ab"] == [["completed"]] * 2
