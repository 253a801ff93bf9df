"""`outlive land`."""

from pathlib import Path

from support import wait_until
from support.graphs import only
from support.mornings import after, follow, kill_as_the_branch_moves, offered, reviewed
from support.runs import finish, shown

CHECK = ("--verify", "sh check.sh")


@only("postgres")
def test_a_protected_change_is_read_accepted_and_stays_flagged(night, cli):
    night.commit(**{"check.sh": "true\n"})
    night.plan(a="echo : >>check.sh; echo Mended it.", b=after("a", script="echo >b"))
    assert offered(night.text(*CHECK, status=1))[0] == "outlive review plan/a"
    shown_to_me = follow(night, "outlive review plan/a")
    assert "\n+:\n" in shown_to_me
    (carry_on,) = offered(follow(night, offered(shown_to_me)[0]))
    follow(night, carry_on)
    assert night.landed() == night.starts() == ["a", "b"]
    task = reviewed(night)["a"]
    assert (task["group"], task["flags"], task["summary"]) == (
        "flagged",
        ["protected"],
        "Mended it.",
    )
    assert "not held" in cli.error("land", "a")["message"]


@only("sqlite")
def test_a_worktree_mended_by_hand_still_has_to_pass_and_no_agent_is_run(night, cli):
    night.plan(a={"script": "echo >bad; echo >good"}, never={"approve": True})
    night.run("--verify", "test ! -e bad", status=1)
    assert "no worktree" in cli.error("land", "never")["message"]
    assert "then `outlive land plan/a`" in cli.error("land", "a")["message"]
    assert night.landed() == []
    Path(reviewed(night)["a"]["worktree"], "bad").unlink()
    assert cli.json("land", "a")["commit"] == night.git("rev-parse", "outlive/plan")
    assert night.files() == {"README", "good"} and night.starts() == ["a"]


def test_a_conflict_is_left_in_the_worktree_for_the_person(night, cli):
    night.plan(a={"script": "echo a >README; exit 1"}, b="until_there a.1.prompt; echo b >README")
    night.run(status=1)
    assert "conflicts" in cli.error("land", "a")["message"]
    readme = Path(reviewed(night)["a"]["worktree"], "README")
    assert "<<<<<<<" in readme.read_text()
    assert "conflict markers" in cli.error("land", "a")["message"]
    readme.write_text("a and b\n")
    cli("land", "a")
    assert night.read("README") == "a and b" and night.starts().count("a") == 1


def test_it_lands_beside_a_live_run_which_then_takes_what_waited(night, cli, live):
    night.plan(
        a={"script": "echo >a; exit 1", "priority": 1},
        busy="until_there go; echo >busy",
        b=after("a", script="cat a >b"),
    )
    run = night.start("--workers", "1")
    wait_until(lambda: "busy" in night.starts())
    assert offered(cli("land", "a").stdout) == []
    night.go()
    finish(run)
    assert night.landed() == ["a", "busy", "b"] and len(night.starts()) == 3


def test_killed_after_the_branch_moved_the_same_command_finishes_it(night, cli, live):
    night.plan(a={"script": "echo >a; exit 1"})
    night.run(status=1)
    kill_as_the_branch_moves(night, "after", "land", "a")
    cli("land", "a")
    assert night.landed() == night.starts() == ["a"] and shown(live, "a").phase == "done"
