"""A plan keeps its branch and its checks, and no task starts without its blockers' work."""

from functools import partial

import pytest

from outlive.landing.branch import was_squashed
from outlive.landing.git import read_git
from outlive.landing.review import review
from support.landing import watched
from support.mornings import after, follow, offered
from support.runs import outcomes, shown


def test_a_bare_run_lands_the_rest_on_the_same_branch_with_the_same_check(night):
    night.plan(
        a="echo >a",
        b={"script": "[ $n != 1 ] && cat a >b", "blocked_by": ["a"]},
        c={"script": "cat b >c", "blocked_by": ["b"]},
    )
    night.run(*watched(), status=1)
    night.cli("retry", "b")
    (night.stage / "added.sh").write_text("cat c >added")
    night.cli("add", "added", "--key", "added", "--after", "plan/c")

    night.cli("run")

    assert night.landed() == ["a", "b", "c", "added"]
    assert night.git("branch", "--format=%(refname:short)").split() == ["main", "outlive/plan"]
    night.require_only_passing_tips()


@pytest.fixture
def waits_for_another_plan(night):
    """`first/a` has landed on outlive/first, and `plan/b` waits for it."""
    night.plan(a="echo A >a")
    night.run("--name", "first")
    night.plan(b="cat a >b")
    night.cli("load", "plan.toml")
    night.cli("edit", "plan/b", "--after", "first/a")


@pytest.mark.usefixtures("waits_for_another_plan")
class TestABlockerInAnotherPlan:
    def test_its_work_is_merged_in_first_and_checked(self, night):
        night.run(*watched())
        assert night.landed() == ["a", "Merge outlive/first, for first/a", "b"]
        assert night.read("b") == "A"
        night.require_only_passing_tips()

    @pytest.mark.parametrize("how", ["cherry-pick -x", "merge --squash"])
    def test_nothing_is_merged_if_the_base_has_that_work_in_another_commit(self, night, how):
        night.git(*how.split(), "outlive/first")
        night.git("commit", "-q", "--allow-empty", "-m", "By the user")
        night.git("branch", "-qD", "outlive/first")
        night.run()
        assert night.git("log", "--format=%s", "main..outlive/plan") == "b"

    def test_if_that_work_is_gone_the_task_is_held_and_the_advice_works(self, night, live):
        night.git("branch", "-qD", "outlive/first")
        night.run(status=1)

        task = shown(live, "plan/b")
        assert (task.hold_kind, night.starts()) == ("question", ["a"])
        assert "gone from outlive/first" in task.reason
        assert "`outlive redo first/a`" in task.reason
        night.cli("redo", "first/a")
        night.cli("retry", "plan/b")
        night.cli("run")
        assert night.read("b") == "A"

    def test_if_it_cannot_be_merged_the_task_is_held(self, night, live):
        night.commit(a="the user's own\n")
        night.run(status=1)
        task = shown(live, "plan/b")
        assert (task.hold_kind, night.starts()) == ("question", ["a"])
        assert "conflicts with outlive/plan in a" in task.reason


def test_branches_that_have_each_merged_the_other_can_be_merged_again(night):
    night.plan(a="echo >a", b={"script": "echo >b", "blocked_by": ["a"]})
    night.run(*watched())
    first = night.git("rev-parse", "outlive/plan^")
    night.commit(early="\n")
    night.cli("sync")
    night.git("merge", "-q", "--no-edit", first)
    night.commit(late="\n")
    assert len(night.git("merge-base", "--all", "main", "outlive/plan").split()) == 2

    night.cli("sync")

    assert night.files() == {"README", "a", "b", "early", "late"}
    night.require_only_passing_tips()


def test_a_task_does_not_start_once_its_own_plans_branch_was_deleted(night, live):
    night.plan(
        a="echo >a",
        between={"command": "true", "blocked_by": ["a"]},
        b={"script": "[ $n != 1 ]", "blocked_by": ["between"]},
    )
    assert "branch -" not in night.text(status=1), "it never advises deleting unmerged work"
    night.git("branch", "-qD", "outlive/plan")
    night.cli("retry", "b")

    night.run(status=1)

    assert "it needs the work of plan/a" in shown(live, "b").reason
    assert night.starts() == ["a", "b"]
    night.cli("redo", "a")
    night.run(status=1)
    assert "the earlier work may be missing" in (night.stage / "a.2.prompt").read_text()


def test_the_review_flags_landed_work_that_no_branch_has_and_offers_it_back(night, live):
    night.plan(a="echo >a", b=after("a", script="echo >b"), c=after("b", script="echo >c"))
    night.run()
    tip = night.git("rev-parse", "outlive/plan")

    def gone():
        return [task.key for task in review(live).tasks if "gone" in task.flags and not task.merged]

    assert gone() == []
    night.git("rebase", "-q", "--onto", f"{tip}~2", f"{tip}~", "outlive/plan")
    night.git("switch", "-q", "main")
    assert gone() == ["plan/b"], "c is there as a copy"
    night.git("branch", "-qD", "outlive/plan")
    assert gone() == ["plan/a", "plan/b", "plan/c"]
    [restore] = offered(night.cli("status").stdout)
    follow(night, restore)
    assert (night.git("rev-parse", "outlive/plan"), gone()) == (tip, [])
    night.git("merge", "-q", "--squash", "outlive/plan")
    night.commit(other="a squash with no trailer")
    night.commit(a="the user's own change to it")
    night.git("branch", "-qD", "outlive/plan")
    assert gone() == []


def test_work_that_the_user_left_out_does_not_come_back_with_the_next_nights_tasks(night, live):
    night.plan(good="echo >good", bad="echo >bad")
    night.run()
    night.git("cherry-pick", "-x", live.attempts(live.resolve("good"))[0].facts["commit"])
    night.plan(good="echo >good", bad="echo >bad", new="echo >new")

    reason = night.run(status=1)["reason"]

    assert "`outlive sync --plan plan`" in reason
    assert "--name" in reason
    assert "new" not in night.starts()
    assert "`outlive sync --plan plan`" in night.cli("status").stdout
    night.plan(new="echo >new")
    night.run("--name", "next")
    assert night.files("outlive/next") == {"README", "good", "new"}


@pytest.mark.parametrize("how", ["--ff", "--squash"])
def test_once_the_branch_is_merged_new_tasks_start_from_the_base(night, live, how):
    night.plan(a="echo >a")
    night.run()
    night.git("merge", "-q", how, "outlive/plan")
    night.commit(later="")
    night.commit(a="the user's own change to it")
    night.plan(a="echo >a", b="cat later >b")
    night.run()
    assert night.git("diff", "--name-only", "main...outlive/plan") == "b"
    assert {task.key: task.merged for task in review(live).tasks} == {
        "plan/a": True,
        "plan/b": False,
    }


def test_a_commit_that_differs_from_the_branch_only_in_indentation_is_no_squash_of_it(night):
    night.git("switch", "-qc", "work")
    night.commit(code="if x:\n    y()\n    z()\n")
    for name, last in (("same", "    z()"), ("other", "z()")):
        night.git("switch", "-qc", name, "main")
        night.commit(**{name: ""})
        night.commit(code=f"if x:\n    y()\n{last}\n")
        assert was_squashed(partial(read_git, night.root), "work", name) == (name == "same")


def test_a_plan_in_mid_run_keeps_its_base_whichever_branch_the_user_is_on(night):
    night.plan(a={"script": "[ $n != 1 ] && echo >a"})
    night.run(status=1)
    night.git("switch", "-qc", "experiment")
    night.commit(unrelated="")
    night.cli("retry", "a")
    night.cli("run")
    assert night.files() == {"README", "a"}


def test_landed_work_is_found_by_its_trailer_after_git_clean_and_the_loss_of_the_ledger(
    night, live
):
    night.plan(a="echo a >>list")
    night.commit(**{"plan.toml": (night.root / "plan.toml").read_text()})
    night.run()
    night.git("clean", "-xfdq")
    assert outcomes(live, "a") == ["completed"]
    night.git("clean", "-xffdq")

    night.run()

    assert (night.starts(), night.landed()) == (["a"], ["a"])
