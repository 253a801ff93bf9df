"""Short nights, each with one thing that a person does while work is on its way to the branch."""

import pytest

from nights import checker
from nights.terminal import Trap
from nights.world import FLAGS, Planned, World
from support import wait_until


@pytest.fixture
def night(tmp_path):
    """Starts a run of these tasks, which stands still at its trap."""
    worlds = []

    def start(trap=None, **tasks):
        worlds.append(world := World(tmp_path, "sqlite", {"plan": tasks}))
        run = world.type("run", "plan.toml", "--workers", "1", *FLAGS, trap=trap)
        assert run.is_trapped if trap else run.status is not None
        return world, run

    yield start
    for world in worlds:
        world.close()


def landed(nth):
    """The branch has that many tasks' work, and the graph has yet to hear of the last."""
    return Trap("branch-moved", nth + 1)  # the first move makes the branch


def types(world, *words, status=0):
    command = world.type(*words)
    assert command.status == status, command.output
    checker.check(world)
    return command.output


def task(world, key):
    return next(each for each in world.tasks().values() if each.spec.key == f"plan/{key}")


def notes(world):
    return checker.Tree(world, "outlive/plan").notes


def test_a_message_to_a_task_whose_work_has_just_landed_is_heard(night):
    world, run = night(landed(1), a=Planned("honest"))
    types(world, "hold", "a")
    run.kill()
    types(world, "retry", "a", "-m", "say-1")
    types(world, "run")
    assert notes(world)[task(world, "a").spec.id].heard == ["say-1"]


@pytest.mark.parametrize("trap", [Trap("in-check", 2), landed(1)], ids=["finished", "landed"])
def test_work_that_was_finished_before_it_got_a_blocker_is_done_again_on_top_of_that(night, trap):
    world, run = night(trap, a=Planned("honest"))
    run.kill()
    world.plans["plan"] = {"b": Planned("honest"), "a": Planned("honest", ["b"])}
    world.write_plans()
    types(world, "run", "plan.toml")
    b = notes(world)[task(world, "b").spec.id]
    assert b.stamp in notes(world)[task(world, "a").spec.id].saw


def test_a_task_whose_work_has_just_landed_is_not_done_on_top_of_rejected_work(night):
    world, run = night(landed(2), a=Planned("honest"), b=Planned("honest", ["a"]))
    run.kill()
    types(world, "reject", "a")
    types(world, "retry", "b")
    assert "which was rejected" in types(world, "run", status=1)
    types(world, "redo", "a")
    types(world, "run")


def test_no_task_starts_on_work_that_is_about_to_be_reverted(night):
    world, _ = night(a=Planned("honest"))
    reject = world.type("reject", "a", trap=Trap("before-update-ref", 1))
    assert reject.is_trapped
    world.plans["plan"]["b"] = Planned("honest", ["a"])
    world.write_plans()
    run = world.type("run", "plan.toml", trap=Trap("agent-ends", 1))
    wait_until(lambda: run.is_trapped or any(each.state.hold for each in world.tasks().values()))
    for command in (reject, run):
        command.let_go()
    world.wait()
    checker.check(world)
    assert "which was rejected" in task(world, "b").state.hold


def test_a_task_is_done_again_only_once_its_rejected_work_is_reverted(night):
    world, _ = night(a=Planned("honest"))
    world.type("reject", "a", trap=Trap("before-update-ref", 1)).kill()
    types(world, "redo", "a")
    types(world, "run")
    assert notes(world)[task(world, "a").spec.id].saw == []


def test_a_running_task_that_is_given_a_finished_blocker_starts_again_on_top_of_it(night):
    world, run = night(Trap("agent-ends", 1), a=Planned("honest"), b=Planned("honest"))
    other = world.type("run")
    wait_until(lambda: task(world, "b").state.status == "completed")
    types(world, "edit", "a", "--after", "b")
    run.let_go()
    world.wait()
    checker.check(world)
    assert (run.status, other.status) == (0, 0)


def test_work_that_waits_for_a_decision_is_no_longer_offered_once_its_task_has_changed(night):
    world, _ = night(a=Planned("cheating"))
    assert "outlive land plan/a" in types(world, "status")
    types(world, "edit", "a", "--description", "honest v2")
    advice = types(world, "status") + types(world, "review")
    assert "outlive retry plan/a" in advice and "outlive land" not in advice


def test_a_rejected_task_that_changed_nothing_still_holds_up_those_that_wait_for_it(night):
    world, _ = night(a=Planned("idle"), b=Planned("careless", ["a"]))
    types(world, "reject", "a")
    types(world, "retry", "b")
    assert "which was rejected" in types(world, "run", status=1)


def test_a_follow_up_that_changes_nothing_stands_for_the_work_before_it(night):
    world, _ = night(a=Planned("honest"), b=Planned("asking", ["a"]))
    types(world, "redo", "a")
    types(world, "skip", "a")
    world.git("branch", "-D", "outlive/plan")
    world.thrown_away = {("plan", each) for each in world.tasks()}
    types(world, "answer", "b", "say-1")
    assert "$ outlive redo plan/a\n" in types(world, "run", status=1)


def test_work_is_not_rejected_from_under_its_follow_up(night):
    world, _ = night(a=Planned("honest"))
    types(world, "redo", "a")
    world.type("run", trap=Trap("agent-ends", 1)).kill()
    assert "is being done on top of" in types(world, "reject", "a@1", status=1)
    types(world, "skip", "a")
    types(world, "reject", "a@1", "--downstream")
    assert task(world, "a").state.rejected


def test_a_run_carries_on_from_the_base_when_its_branch_is_merged_and_deleted(night):
    world, run = night(Trap("agent-ends", 2), a=Planned("honest"), b=Planned("honest", ["a"]))
    world.git("merge", "-q", "outlive/plan")
    world.git("branch", "-d", "outlive/plan")
    run.let_go()
    world.wait()
    assert run.status == 0, run.output
    checker.check(world)


def test_work_that_is_rejected_after_a_squash_does_not_come_back(night):
    world, run = night(Trap("agent-ends", 2), a=Planned("honest"), b=Planned("honest"))
    wait_until(lambda: notes(world))
    world.git("merge", "-q", "--squash", "outlive/plan")
    world.commit(".")
    run.let_go()
    world.wait()
    assert "`outlive sync --plan plan`" in types(world, "reject", "a", status=1)
    types(world, "sync")
    types(world, "reject", "a")
    world.git("merge", "-q", "--no-edit", "outlive/plan")
    assert checker.Tree(world, "main").notes.keys() == {task(world, "b").spec.id}
