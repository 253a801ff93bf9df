"""`outlive reject`, and doing the rejected work again."""

import signal

import pytest

from support import wait_until
from support.graphs import only
from support.landing import until_it_says, watched
from support.mornings import after, follow, kill_as_the_branch_moves, offered, reviewed
from support.runs import finish, shown


@only("postgres")
def test_it_reverts_holds_what_waits_and_a_redo_carries_the_plan_on(night, cli, live):
    night.plan(
        a="echo $n >a; echo Wrote a.",
        other="echo >other",
        b={"script": "cat a >b", "blocked_by": ["a", "go"]},
        go={"approve": True},
    )
    night.run(*watched(), status=1)
    said = cli("reject", "a", "-m", "Too plain").stdout
    assert night.files() == {"README", "other"} and night.landed()[-1] == 'Revert "a"'
    assert "Too plain" in night.git("log", "-1", "--format=%b", "outlive/plan")
    night.require_only_passing_tips()
    assert (shown(live, "a").label, shown(live, "b").hold_kind) == ("rejected", "question")
    assert [e.data["verdict"] for e in live.events() if e.kind == "measured"] == ["rejected"]
    assert (reviewed(night)["a"]["group"], reviewed(night)["a"]["reason"]) == (
        "rejected",
        "Too plain",
    )
    assert "rejected already" in cli.error("reject", "a")["message"]
    assert "outlive redo plan/a" in offered(cli("status").stdout)

    cli("answer", "go", "yes")
    (carry_on,) = offered(follow(night, *offered(said)))
    assert "Finished" in follow(night, carry_on)
    assert night.read("b") == "2"
    brief = night.noted("a.2.prompt")
    assert "had that reverted. Their reason: Too plain" in brief and "Wrote a." in brief


@only("sqlite")
def test_landed_dependents_go_only_with_downstream_and_are_redone_in_order(night, cli, live):
    night.plan(
        a="echo $n >a",
        mark={"milestone": True, "blocked_by": ["a"]},
        b=after("mark", script="cat a >>b; echo b >>a"),
        c={"script": "[ $n -gt 1 ] && cat b >c", "blocked_by": ["b"]},
    )
    night.run(status=1)
    cli("retry", "c")
    assert "plan/b landed on top of plan/a; --downstream" in cli.error("reject", "a")["message"]
    assert night.landed() == ["a", "b"] and shown(live, "c").phase == "requeued"
    answer = cli.json("reject", "a", "--downstream")
    assert (answer["tasks"], answer["held"]) == (["plan/a", "plan/b"], ["plan/c"])
    assert night.files() == {"README"}
    assert offered(cli("status").stdout) == [answer["redo"]] == ["outlive redo plan/a --downstream"]
    follow(night, f"{answer['redo']} && outlive run")
    assert night.read("c") == "2"


def test_a_follow_up_builds_on_the_landed_work_and_counts_as_a_dependent(night, cli):
    night.plan(a='echo "line $n" >>a; echo "Wrote line $n."')
    night.run()
    first = night.git("rev-parse", "outlive/plan")
    night.commit(news="the base has moved, which is no reason to stop a redo")
    follow(night, *offered(cli("redo", "a", "-m", "Add another").stdout))
    assert night.read("a") == "line 1\nline 2"
    brief = night.noted("a.2.prompt")
    assert f"follow-up. The task was done before, as commit {first[:12]}" in brief
    assert "Add another" in brief and "Wrote line 1." in brief
    assert "plan/a landed on top of plan/a@1" in cli.error("reject", "a@1")["message"]
    assert cli.json("reject", "a@1", "--downstream")["redo"] == "outlive redo plan/a"
    assert night.files() == {"README"}


@pytest.mark.parametrize(
    ("b", "problem"),
    [("echo b >a", "conflicts in a"), ("echo >needs-a", "fails the check")],
)
def test_a_revert_that_cannot_land_changes_nothing(night, cli, live, b, problem):
    night.plan(
        a={"script": "echo a >a", "priority": 1},
        b=f"until_landed a; git merge -q outlive/plan; {b}",
        go={"approve": True},
        c=after("a", "go", script="true"),
    )
    night.run("--verify", "test -e a || test ! -e needs-a", status=1)
    message = cli.error("reject", "a")["message"]
    assert problem in message and "outlive redo plan/a -m 'Undo this'" in message
    assert night.landed() == ["a", "b"]
    assert (shown(live, "a").rejected, shown(live, "c").phase) == (False, "blocked")


def test_after_a_squash_it_reverts_that_task_alone(night, cli):
    night.plan(a="echo >a", b="echo >b")
    night.run()
    night.git("merge", "--squash", "outlive/plan")
    night.git("commit", "--no-edit")
    night.git("branch", "-D", "outlive/plan")
    cli("reject", "a")
    follow(night, offered(cli("review").stdout)[-1])
    assert night.files("main") == {"README", "b"}


def test_what_has_no_commit_of_its_own_is_refused(night, cli):
    night.plan(a="echo >a", held={"script": "exit 1"}, plain={"command": "true"})
    night.run(status=1)
    assert "outlive skip plan/held" in cli.error("reject", "held")["message"]
    assert "nothing to revert" in cli.error("reject", "plain")["message"]
    night.commit(news="news")
    cli("sync")
    merge = cli.json("list")["tasks"][-1]["id"]
    assert "cannot be rejected" in cli.error("reject", merge)["message"]


@pytest.mark.parametrize(
    ("store", "when", "then"),
    [("sqlite", "before", "reject"), ("files", "after", "reject"), ("postgres", "after", "run")],
    indirect=["store"],
)
def test_killed_as_the_branch_moves_it_still_reverts_exactly_once(night, cli, live, when, then):
    night.plan(a="echo >a")
    night.run()
    kill_as_the_branch_moves(night, when, "reject", "a")
    assert len(night.landed()) == (2 if when == "after" else 1)
    cli(*(["reject", "a"] if then == "reject" else ["run"]))
    assert night.landed() == ["a", 'Revert "a"'] and shown(live, "a").rejected
    assert cli.json("status")["state"] == "finished"


@pytest.mark.parametrize("run_is_live", [False, True])
def test_with_the_branch_checked_out_it_waits_and_says_so(night, cli, live, run_is_live):
    night.plan(a="echo >a")
    run = night.start("--watch") if run_is_live else night.run()
    wait_until(lambda: live.counts()["done"])
    night.git("switch", "-q", "outlive/plan")
    rejecting = cli.start("reject", "a")
    until_it_says(rejecting, "outlive/plan is checked out")
    status = cli.json("status")
    assert status["state"] == "waiting" and "switch away" in status["verdict"]
    if not run_is_live:
        rejecting.send_signal(signal.SIGINT)
        assert "The same command carries on" in finish(rejecting, 1)
        rejecting = cli.start("reject", "a")
    assert night.landed() == ["a"]
    night.git("switch", "-q", "main")
    assert "Rejected plan/a" in finish(rejecting)
    assert night.landed() == ["a", 'Revert "a"']
    assert not run_is_live or run.poll() is None


def test_a_dependent_that_is_at_work_is_stopped_before_it_can_land(night, cli, live):
    night.plan(a="echo >a", b=after("a", script="echo >b; until_there never"))
    run = night.start()
    wait_until(lambda: "b" in night.starts())
    assert cli.json("reject", "a")["held"] == ["plan/b"]
    assert "outlive redo plan/a" in offered(finish(run, 1))
    assert night.files() == {"README"}
    assert reviewed(night)["b"]["worktree"] == str(*night.worktrees())
