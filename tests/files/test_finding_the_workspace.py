"""What lies above a folder captures it only if the two belong together."""

import pytest

from outlive.store.finding import find_checkout, find_workspace, mark_task_worktree
from support.repositories import git, new_repository


def below(folder):
    (job := folder / "jobs/one").mkdir(parents=True)
    return job


@pytest.mark.parametrize("make", ["mkdir", "touch"])
def test_an_empty_git_folder_or_file_is_no_repository(workspace, make):
    getattr(workspace / ".git", make)()
    assert find_workspace(job := below(workspace)) == str(job)


def test_a_shared_folder_is_a_workspace_only_for_someone_who_stands_in_it(workspace):
    new_repository(workspace).chmod(0o1777)
    (workspace / ".agent_tutorial").mkdir()
    (workspace / "outlive.toml").touch()
    assert find_workspace(job := below(workspace)) == str(job)
    assert find_workspace(workspace) == str(workspace)


def test_a_home_folder_captures_what_is_below_it_only_if_it_has_settings(home):
    (new_repository(home) / ".agent_tutorial").mkdir()
    assert find_workspace(job := below(home)) == str(job)
    assert find_workspace(home) == str(home)
    (home / "outlive.toml").touch()
    assert find_workspace(job) == str(home)


def test_the_search_stops_where_gits_does(workspace, monkeypatch):
    job = below(new_repository(workspace))
    assert find_workspace(job) == str(workspace)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", f":relative:{workspace}")
    assert find_workspace(job) == str(job)


@pytest.mark.parametrize("place", [".", "package", "../beside"])
def test_a_tasks_worktree_leads_back_to_its_workspace_from_anywhere(workspace, home, place):
    root = (new_repository(workspace) / place).resolve()
    (root / ".agent_tutorial").mkdir(parents=True)
    git(workspace, "worktree", "add", "-q", worktree := home / "state/outlive/task")
    mark_task_worktree(str(worktree), str(root))
    for start in (worktree, below(worktree)):
        assert find_workspace(start) == find_checkout(start, str(root)) == str(root)
