"""`outlive sync`, and what is advised once the user's own branch has moved."""

import pytest

from support import wait_until
from support.graphs import only
from support.landing import watched
from support.mornings import after, follow, kill_as_the_branch_moves, offered, reviewed
from support.runs import finish

SYNC, MERGE = "outlive sync --plan plan", "git merge outlive/plan"


@only("sqlite")
def test_a_moved_base_is_merged_in_and_checked(night, cli):
    night.plan(a="echo >a")
    night.run(*watched())
    assert cli.json("sync")["commit"] is None
    night.commit(news="news")
    assert offered(cli("review").stdout) == [SYNC, MERGE]
    follow(night, SYNC)
    assert night.git("rev-parse", "outlive/plan^2") == night.git("rev-parse", "main")
    assert night.checks()[-1][::2] == ("pass", {"README", "a", "news"})
    assert cli.json("status")["counts"]["done"] == 1
    assert "Fast-forward" in follow(night, offered(cli("status").stdout)[-1])
    assert offered(cli("status").stdout) == []


@pytest.mark.parametrize("clash", ["a", "rival"])
def test_a_merge_that_conflicts_or_fails_goes_to_the_plans_agent(night, cli, clash):
    night.plan(a="echo a >a")
    night.install("mender", "#!/bin/sh\ncat >$STAGE/brief; echo both >a; rm -f rival")
    night.run("--verify", "test ! -e a || test ! -e rival")
    night.commit(**{clash: "mine\n"})
    assert offered(cli("review").stdout) == ([SYNC] if clash == "a" else [SYNC, MERGE])
    said = cli("sync", status=1).stdout
    assert ("conflicts in a" if clash == "a" else "fails the check") in said
    assert offered(said) == offered(cli("sync", status=1).stdout) == ["outlive run"]
    assert MERGE not in offered(cli("review").stdout)
    night.install("agent", (night.bin / "mender").read_text())
    assert "Fast-forward" in follow(night, offered(follow(night, "outlive run"))[-1])
    assert night.read("a", "main") == "both"
    assert "main has moved on" in night.noted("brief")


def test_a_base_whose_first_commit_was_amended_is_refused_with_a_way_on(night, cli):
    night.plan(a="echo a >a")
    night.run()
    night.git("mv", "README", "ABOUT")
    night.git("commit", "-q", "--amend", "--no-edit")
    rebase = cli.error("sync")["message"].split("`")[1]
    follow(night, f"{{ {rebase}; }} 2>&1")
    assert night.files() == {"ABOUT", "a"}
    assert offered(cli("status").stdout)[1:] == [MERGE], "no task is left over, or gone"


@only("postgres")
def test_it_works_beside_a_live_run(night, cli):
    night.plan(a="until_there go; echo >a", b=after("a", script="cat news >b"))
    run = night.start()
    wait_until(night.starts)
    night.commit(news="news")
    cli("sync")
    night.go()
    finish(run)
    assert night.read("b") == "news"


def test_killed_after_the_branch_moved_it_merges_once(night, cli):
    night.plan(a="echo >a")
    night.run()
    night.commit(news="news")
    kill_as_the_branch_moves(night, "after", "sync")
    cli("sync")
    assert night.landed() == ["a", "Merge main into outlive/plan"]
    assert cli.json("status")["state"] == "finished"


def test_the_merge_is_offered_from_wherever_the_user_is_and_only_until_it_is_done(night, cli):
    assert "no plan has a branch" in cli.error("sync", status=2)["message"]
    night.plan(a="echo a >a", b="echo b >b")
    night.run()
    for place in (["outlive/plan"], ["--detach", "outlive/plan"]):
        night.git("switch", "-q", *place)
        assert offered(cli("review").stdout) == [f"git switch main && {MERGE}"]
    night.git("switch", "-q", "main")
    night.git("merge", "--squash", "outlive/plan")
    night.git("commit", "-m", "The night's work")
    assert offered(cli("status").stdout) == []
    night.commit(a="changed since\n")
    assert offered(cli("status").stdout) == []
    assert all(task["merged"] for task in reviewed(night).values())


@pytest.mark.parametrize("how", ["--ff-only", "--squash"])
def test_a_later_round_is_reviewed_without_what_was_merged(night, cli, how):
    night.plan(first="echo >a")
    night.run()
    night.git("merge", how, "outlive/plan")
    if how == "--squash":
        night.git("commit", "-m", "The night's work")
    night.plan(first="echo >a", second="echo >b")
    assert "\n1 commit on outlive/plan. To" in night.text()
    text = cli("review").stdout
    assert "second" in text and "first" not in text and "1 merged task" in text
    assert "first" not in cli("review", "--format", "markdown").stdout
    assert "first" in cli("review", "--all").stdout
