"""Git neither shows the state folder nor cleans it away."""

import shutil
import subprocess

import pytest

import outlive
from outlive.store.finding import find_workspace
from support import wait_until
from support.repositories import git, new_repository


def add_task(root, store="files"):
    with outlive.open(root, store) as graph:
        graph.create("task")


def subjects(root):
    with outlive.open(root) as graph:
        return [task.subject for task in graph.list()]


def assert_unseen(top):
    assert ".agent_tutorial" not in git(top, "status", "--porcelain", "--untracked-files=all")
    git(top, "add", "-A")
    assert ".agent_tutorial" not in git(top, "ls-files")


@pytest.mark.parametrize("store", ["files", "sqlite", "postgres"])
def test_cleaning_loses_no_task(workspace, store, request):
    url = request.getfixturevalue("cluster").new_graph() if store == "postgres" else store
    add_task(new_repository(workspace), url)
    assert_unseen(workspace)
    for command in ("clean -xfdq", "clean -Xfdq", "stash --all --quiet"):
        git(workspace, *command.split())
        assert subjects(workspace) == ["task"]


def test_so_it_is_in_an_untracked_subfolder_of_a_linked_worktree(workspace, tmp_path):
    git(new_repository(workspace), "worktree", "add", "-q", linked := tmp_path / "linked")
    (root := linked / "new/package").mkdir(parents=True)
    add_task(root)
    assert_unseen(linked)
    git(linked, "clean", "-xfdq")
    assert subjects(root) == ["task"]
    assert find_workspace(root / ".agent_tutorial/.tasks") == str(root)


def test_a_workspace_that_is_older_than_its_repository_is_guarded_once_it_is_used(workspace):
    add_task(workspace)
    for _ in range(2):
        assert_unseen(new_repository(workspace))
        assert subjects(workspace) == ["task"]
        assert_unseen(workspace)
        git(workspace, "clean", "-xfdq")
        assert subjects(workspace) == ["task"]
        shutil.rmtree(workspace / ".git")


def test_the_users_own_exclusions_stay_and_git_is_asked_only_once(workspace, monkeypatch):
    (exclude := new_repository(workspace) / ".git/info/exclude").write_text("notes")
    add_task(workspace)
    monkeypatch.delattr(subprocess, "run")
    add_task(workspace)
    assert exclude.read_text().splitlines() == ["notes", "# Outlive's state", ".agent_tutorial/"]


def test_the_guard_is_dropped_where_the_users_rules_would_show_the_folder(workspace):
    add_task(new_repository(workspace))
    rules, marker = workspace / ".gitignore", workspace / ".agent_tutorial/.git"
    wait_until(lambda: rules.write_text("!*/") and rules.stat().st_ctime > marker.stat().st_ctime)
    add_task(workspace)
    assert_unseen(workspace)


def test_a_user_who_commits_the_task_files_still_sees_new_ones(workspace):
    add_task(workspace)
    (workspace / ".agent_tutorial/.gitignore").write_text("/*\n!/.tasks\n")
    add_task(new_repository(workspace))
    git(workspace, "add", "-A")
    assert git(workspace, "ls-files").count(".json") == 2
