"""Commands run in the workspace, unless outlive.toml names another folder."""

import os

import pytest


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
