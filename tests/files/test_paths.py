import os

import pytest

import outlive
from outlive.store.finding import find_checkout, find_workspace
from support.graphs import files_under, refused
from support.repositories import git, new_repository


@pytest.fixture
def repository(workspace):
    return new_repository(workspace)


def test_reading_an_empty_workspace_creates_nothing(graph, workspace):
    assert graph.list() == graph.ready() == graph.events() == graph.agents.list() == []
    assert sum(graph.counts().values()) == 0
    assert files_under(workspace) == {}
    with outlive.open(workspace) as other:
        task = other.create("task")
    assert graph.list() == [task]


def test_an_id_never_reaches_the_file_system_unparsed(graph):
    task = graph.create("task")
    for path in ("../ledger", f"../.tasks/{task.id}", "/dev/null"):
        with refused("task_not_found", graph=graph):  # it is taken for a key
            graph.claim(path, "alice")
    with refused("invalid_arguments", graph=graph):
        graph.claim(f"{task.id}\0", "alice")


@pytest.mark.parametrize(
    "name",
    ["", ".tasks", ".tasks.lock", ".gitignore", "store", "ledger.db", "ledger.db-wal", "holders"],
)
@pytest.mark.parametrize("target", [".", "not yet there"])
def test_a_link_out_of_the_workspace_is_refused_and_never_followed(
    workspace, files, tmp_path, name, target
):
    (outside := tmp_path / "workspace-2").mkdir()
    link = files.state / name
    link.parent.mkdir(exist_ok=True)
    link.symlink_to(outside / target)
    before = sorted(workspace.rglob("*"))
    with refused("task_storage_error", "out of the workspace"), outlive.open(workspace) as graph:
        graph.create("task")
    assert (files_under(outside), sorted(workspace.rglob("*"))) == ({}, before)


def test_a_folder_swapped_for_a_link_is_noticed_by_an_open_handle(graph, files, tmp_path):
    graph.create("task")
    files.folder.symlink_to(files.folder.rename(tmp_path / "outside"))
    with refused("task_storage_error", "out of the workspace"):
        graph.create("another")
    assert len(files_under(tmp_path / "outside")) == 1


def test_the_workspace_itself_may_be_reached_through_a_link(graph, workspace, tmp_path):
    task = graph.create("task")
    (tmp_path / "link").symlink_to(workspace)
    with outlive.open(tmp_path / "link") as linked:
        assert linked.list() == [task]


def test_a_folder_that_is_not_there_is_not_created(tmp_path):
    with refused("task_storage_error", "not a folder"):
        outlive.open(tmp_path / "typo")


def test_every_subfolder_and_worktree_shares_one_graph_and_git_stays_clean(
    repository, tmp_path, cli
):
    git(repository, "worktree", "add", "-q", linked := tmp_path / "linked")
    places = [repository / "a" / "b", linked, linked / "only" / "here"]
    for place in places:
        place.mkdir(parents=True, exist_ok=True)
        cli("add", place.name, cwd=place)
    with outlive.open(repository) as graph:
        assert [task.subject for task in graph.list()] == ["b", "linked", "here"]
        graph.acquire("alice")
    assert git(repository, "status", "--porcelain") == git(linked, "status", "--porcelain") == ""


def test_a_run_from_a_linked_worktree_works_there_with_its_settings(repository, tmp_path, cli):
    git(repository, "worktree", "add", "-q", linked := tmp_path / "linked")
    (linked / "sub").mkdir()
    (repository / "outlive.toml").write_text('[agents.mine]\ncommand = "touch shared"')
    cli("add", "first")
    cli("run", cwd=linked / "sub")
    (linked / "outlive.toml").write_text('[agents.mine]\ncommand = "touch own"')
    cli("add", "second")
    cli("run", cwd=linked)
    assert {"shared", "own"} <= set(os.listdir(linked)) - set(os.listdir(repository))

    cli("add", "third", "--command", "touch named")
    cli("run", "--workspace", repository, cwd=linked)
    assert (repository / "named").exists()


def test_a_plan_in_a_linked_worktree_keeps_its_name_through_a_move(repository, tmp_path, cli):
    git(repository, "worktree", "add", "-q", linked := tmp_path / "linked")
    (linked / "plan.toml").write_text('[[task]]\nkey = "a"\ncommand = "true"')
    assert cli.json("run", "plan.toml", cwd=linked)["name"] == "linked/plan"
    git(repository, "worktree", "move", linked, moved := tmp_path / "moved")
    assert cli.json("run", "plan.toml", cwd=moved)["attempts"] == 0


def test_only_a_persons_linked_worktree_stands_in_for_the_workspace(repository, tmp_path):
    tasks, nested = repository / ".agent_tutorial/worktrees/a", repository / "trees/b"
    for place in (tasks, nested):
        git(repository, "worktree", "add", "-q", place)
    (repository / "package/.agent_tutorial").mkdir(parents=True)
    (nested / "package/src").mkdir(parents=True)
    (nested / "new").mkdir()
    (nested / "new/outlive.toml").touch()
    git(repository, "clone", "-q", "--bare", ".", tmp_path / "bare.git")
    git(tmp_path / "bare.git", "worktree", "add", "-q", of_bare := tmp_path / "c")
    expected = {
        repository: repository,
        tasks: repository,
        nested: nested,
        nested / "package/src": nested / "package",
        nested / "new": nested / "new",
        of_bare: of_bare,
    }
    for start, checkout in expected.items():
        assert find_checkout(start, find_workspace(start)) == str(checkout)


def test_the_nearest_workspace_wins_and_none_is_sought_above_the_git_root(repository):
    (repository.parent / ".agent_tutorial").mkdir()
    (deep := repository / "package" / "src").mkdir(parents=True)
    assert find_workspace(deep) == str(repository)
    (deep.parent / "outlive.toml").touch()
    assert find_workspace(deep) == str(deep.parent)


def test_outside_git_a_new_workspace_starts_in_the_current_folder(workspace):
    assert find_workspace(workspace) == str(workspace)


def test_another_users_workspace_is_not_trusted(graph, workspace, monkeypatch):
    graph.create("task")
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    with refused("task_storage_error", "another user"):
        find_workspace(workspace)


def test_a_graph_opened_inside_a_linked_worktree_is_found_there(repository, tmp_path):
    git(repository, "worktree", "add", "-q", linked := tmp_path / "linked")
    (linked / "own").mkdir()
    with outlive.open(linked / "own") as graph:
        graph.create("here")
    assert find_workspace(linked / "own") == str(linked / "own")
