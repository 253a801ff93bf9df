"""Commands run in the workspace, unless outlive.toml names another folder."""

import os

import pytest

from support import wait_until
from support.runs import finish, one_store, outcomes, write_plan


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_the_cwd_setting_moves_commands_but_not_the_graph(cli, workspace):
    (workspace / "outlive.toml").write_text('[run]\ncwd = "../elsewhere"\n')
    cli("add", "mark", "--command", "outlive checkpoint 1 && touch here")
    assert "not a folder" in cli.error("run", status=2)["message"]
    elsewhere = workspace.parent / "elsewhere"
    elsewhere.mkdir()
    cli("run")
    assert [path.name for path in elsewhere.iterdir()] == ["here"]


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_commands_find_outlive_in_a_workspace_with_a_colon_in_its_path(cli, workspace):
    (folder := workspace / "10:30").mkdir()
    cli("add", "save", "--command", "outlive checkpoint 1", cwd=folder)
    cli("run", cwd=folder, env={"PATH": os.defpath})


@one_store
@pytest.mark.parametrize("then", ["sleep 600", "false", None])
def test_a_run_whose_folder_is_moved_ends_at_no_charge_and_says_why(cli, live, workspace, then):
    (workspace / "outlive.toml").write_text('[run]\ncwd = "app"')
    (folder := workspace / "app").mkdir()
    later = {"command": "true", "blocked_by": ["a"]}
    plan = write_plan(workspace, a=f"mv ../app ../moved; {then}" if then else "true", b=later)
    run = cli.start("run", plan, "--watch")
    if not then:
        wait_until(lambda: live.counts()["done"] == 2)
        folder.rename(workspace / "moved")

    assert f"{folder} was deleted or moved during the run" in finish(run, 1)
    assert outcomes(live, "a") == ["stopped" if then else "completed"]
