"""Repositories as people keep them, and what people do to them during and between runs."""

import shutil
import subprocess

import pytest

from support import wait_until
from support.coding import AFTER_A_LANDS, works
from support.landing import until_it_says
from support.runs import finish

CRASHES_ONCE = works("echo >b; [ $n != 1 ] || kill -9 $$")


@pytest.fixture
def with_submodule(project, tmp_path):
    """`vendor` points at the first of two commits."""
    for tool in ("basename", "cp", "uname"):
        (project.bin / tool).symlink_to(shutil.which(tool))
    project.git("config", "--global", "protocol.file.allow", "always")
    project.git("clone", "-q", ".", library := tmp_path / "library")
    project.git("submodule", "-q", "add", library, "vendor")
    project.git("commit", "-qm", "By the user")
    project.git("commit", "-q", "--allow-empty", "-m", "newer", cwd=library)
    return project


def test_files_in_a_submodule_that_is_not_checked_out_are_not_lost(with_submodule):
    project = with_submodule
    project.plan(a=works("if [ $n = 1 ]; then echo work >vendor/new; else mv vendor/new .; fi"))
    project.run()
    assert "'vendor', which is a submodule" in project.noted("a.2.prompt")
    assert project.read("new") == "work"


def test_setup_may_fill_the_folder_of_a_submodule(with_submodule):
    project = with_submodule
    project.plan(a=works("cp vendor/README copy"))
    project.run("--setup", 'cp "$OUTLIVE_WORKSPACE/vendor/README" vendor')
    assert (project.starts(), project.read("copy")) == (["a"], "hello")


def test_a_submodule_that_one_task_moved_is_checked_and_kept_by_the_next(with_submodule, tmp_path):
    project = with_submodule
    project.plan(
        a=works("until_there b.1.args; git -C vendor checkout -q origin/main"),
        b=works(f"{AFTER_A_LANDS}; echo $n >b"),
    )
    verify = '[ ! -e b ] || { git -C vendor log -1 --format=%s >>"$STAGE/checked"; grep 2 b; }'
    project.run("--setup", "git submodule update --init", "--verify", verify)
    newest = project.git("rev-parse", "HEAD", cwd=tmp_path / "library")
    assert project.git("rev-parse", "outlive/plan:vendor") == newest
    assert project.noted("checked").split() == ["newer", "newer"]


def test_conflict_markers_of_any_length_do_not_land(project):
    project.commit(**{".gitattributes": "README conflict-marker-size=32\n"})
    project.plan(
        a=works("until_there b.1.args; echo a >README"),
        b=works(f"[ $n != 1 ] || {{ {AFTER_A_LANDS}; echo b >README; }}"),
    )
    project.run("--max-restarts", 0, status=1)
    assert (project.starts().count("b"), project.read("README")) == (2, "a")


def test_the_branch_is_not_moved_while_the_user_rebases_it(project, live):
    project.plan(a=works("echo >a"), b=works("until_there go; echo >b"))
    run = project.start()
    wait_until(lambda: len(project.starts()) == 2 and live.counts()["done"])
    with pytest.raises(subprocess.CalledProcessError):
        project.git("rebase", "-q", "--exec", "exit 1", "main", "outlive/plan")
    (project.stage / "go").touch()
    until_it_says(run, "is being rebased")

    project.git("rebase", "--abort")
    project.git("checkout", "-q", "main")
    finish(run)
    assert project.landed() == ["a", "b"]


@pytest.mark.parametrize("squashed", [False, True])
def test_a_kept_worktree_brings_only_its_own_work_to_a_new_branch(project, squashed):
    project.plan(a=works("echo a >a"), b=CRASHES_ONCE)
    project.run("--workers", 1, "--max-restarts", 0, status=1)
    project.git("branch", "-D", "outlive/plan")
    if squashed:
        project.commit(a="a, as the user wants it")
    project.cli("retry", "b")
    project.run()
    assert project.git("diff", "--name-only", "main", "outlive/plan") == "b"
    assert project.starts() == ["a", "b", "b"]


@pytest.mark.parametrize("relocate", [shutil.move, shutil.copytree])
def test_a_kept_worktree_goes_with_its_repository(project, tmp_path, relocate):
    project.plan(b=CRASHES_ONCE)
    project.run("--max-restarts", 0, status=1)
    original, before = project.root, project.git("for-each-ref")
    project.root = project.cli.folder = relocate(original, tmp_path / "elsewhere")
    project.cli("retry", "b")
    project.run()
    assert (project.landed(), len(project.worktrees())) == (["b"], original.exists())
    if original.exists():
        assert project.git("for-each-ref", cwd=original) == before
        assert "prunable" not in project.git("worktree", "list", cwd=original)


@pytest.mark.parametrize(("first", "second"), [("x", "x/y"), ("x/y", "x")])
def test_the_branch_of_another_plan_that_is_in_the_way_is_named(project, first, second):
    project.plan(a={"command": "true"})
    project.run("--worktrees", "--name", first)
    refusal = project.run("--worktrees", "--name", second, status=2)["error"]["message"]
    assert f"git branch -m outlive/{first} " in refusal


@pytest.mark.parametrize("layout", ["--ref-format=reftable", "--object-format=sha256"])
def test_work_lands_in_a_repository_of_a_newer_layout(folder, layout):
    try:
        folder.git("init", "-q", "-b", "main", layout)
    except subprocess.CalledProcessError:
        pytest.skip(f"this git has no {layout}")
    folder.commit(README="hello\n")
    folder.plan(**{key: works(f"echo >{key}") for key in "abcd"})
    folder.run()
    assert (sorted(folder.landed()), folder.worktrees()) == (list("abcd"), [])


def test_a_run_from_a_linked_worktree_builds_on_its_head(project, tmp_path):
    project.git("worktree", "add", "-q", "-b", "feature", linked := tmp_path / "linked")
    project.root = project.cli.folder = linked
    project.commit(only_here="mine")
    project.plan(a=works("cat only_here >copy"))
    project.run("--name", "plan")
    assert (project.read("copy"), project.landed("HEAD")) == ("mine", [])


def test_a_file_outside_the_users_sparse_checkout_lands(project):
    project.commit(**{"seen/file": "", "unseen/file": ""})
    project.git("sparse-checkout", "set", "--cone", "seen")
    project.plan(a=works("mkdir new; echo >new/file"))
    project.run()
    assert project.files() == {"README", "seen/file", "unseen/file", "new/file"}
