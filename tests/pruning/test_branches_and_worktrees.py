"""`prune` after work has landed: what is merged goes, and no other work ever does."""

import pytest

from support import wait_until
from support.coding import Project, works

pytestmark = pytest.mark.parametrize("store", ["files"], indirect=True)


@pytest.fixture
def project(cli, tmp_path):
    return Project(cli, tmp_path / "stage").init(**{".gitignore": "*.out\n"})


def branches(project):
    return project.git("branch", "--list", "--format=%(refname:short)", "outlive*").split()


@pytest.mark.parametrize("how", [["--ff-only"], ["--squash"]])
def test_a_branch_goes_only_once_it_is_merged(project, how):
    project.plan(a=works("echo a > a; echo kept > notes.out"))
    project.run()
    cli, saved = project.cli, project.root / ".agent_tutorial" / "ignored"
    assert cli.json("prune", "--dry-run")["saved_files"] == 1 and list(saved.glob("*/notes.out"))

    project.git("switch", "-q", "--detach", "outlive/plan")  # which is no merge
    pruned = cli.json("prune")
    assert pruned["branches"] == [] and "outlive/plan" in pruned["kept"][0]
    assert pruned["saved_files"] == 1 and not list(saved.iterdir())

    project.git("switch", "-q", "main")
    project.git("merge", "-q", *how, "outlive/plan")
    project.git("commit", "-qm", "Take it", "--allow-empty")
    assert cli.json("prune", "--older-than", "1d")["branches"] == []
    assert cli.json("prune", "--dry-run")["branches"] == branches(project) == ["outlive/plan"]
    assert cli.json("prune")["branches"] == ["outlive/plan"] and branches(project) == []

    project.plan(a=works(), b={"command": "cat a > b", "blocked_by": ["a"]})
    project.run()
    assert project.read("b") == "a"


def test_an_abandoned_plans_work_stays_and_is_named(project):
    project.plan(a={"command": "echo a > a"}, b={"command": "echo half > b; false"})
    project.run("--worktrees", status=1)
    [worktree] = project.worktrees()
    assert project.cli.json("prune")["kept"] == []

    pruned = project.cli.json("prune", "--plan", "plan", "--force")
    assert pruned["tasks"] == 2 and pruned["branches"] == []
    assert "outlive/plan" in pruned["kept"][0] and str(worktree) in pruned["kept"][1]
    assert project.read("a") == "a" and (worktree / "b").read_text() == "half\n"


def test_a_kept_worktree_stays_until_a_person_removes_it(project):
    project.plan(a={"command": "echo a > a; echo product > a.out"})
    project.run("--worktrees")
    project.git("merge", "-q", "outlive/plan")
    [worktree] = project.worktrees()
    [advice] = project.cli.json("prune")["kept"]
    assert (worktree / "a.out").exists()

    project.git(*advice.partition(": git ")[2].split())
    project.cli("prune")
    assert branches(project) == []


def test_a_live_run_keeps_its_branch(project):
    project.plan(a={"command": "echo a > a"})
    project.start("--worktrees", "--watch")
    wait_until(lambda: project.cli("results").stdout)
    project.git("merge", "-q", "outlive/plan")
    assert project.cli.json("prune")["branches"] == []
