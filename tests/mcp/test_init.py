import json
import re
import tomllib

import pytest
from mcp import Client, StdioServerParameters

from outlive import InvalidArguments
from outlive.mcp.clients import CLIENTS
from support.mcp_client import use

EVERY_CLIENT = [word for name in CLIENTS for word in ("--client", name)]


def only_inserts(before, after):
    extra = len(after) - len(before)
    return any(after[:n] + after[n + extra :] == before for n in range(len(before) + 1))


@pytest.mark.anyio
async def test_the_registered_command_serves_this_workspace(cli, workspace, live):
    task = live.create("s")
    written = cli.json("init", *EVERY_CLIENT)["written"]
    assert written == ["outlive.toml", *(client.path for client in CLIENTS.values())]
    claude, gemini, cursor = (
        json.loads((workspace / CLIENTS[name].path).read_text())["mcpServers"]["outlive"]
        for name in ("claude", "gemini", "cursor")
    )
    codex = tomllib.loads((workspace / ".codex/config.toml").read_text())["mcp_servers"]["outlive"]
    assert claude == gemini
    assert codex == claude | {"required": True}
    assert cursor["args"] == [*claude["args"], "--workspace", "${workspaceFolder}"]
    async with Client(StdioServerParameters(**claude, cwd=workspace)) as client:
        assert (await use(client, "get_task", task_id=task.id))["subject"] == "s"

    (workspace / "outlive.toml").write_text("# mine")
    assert cli.json("init", *EVERY_CLIENT)["kept"] == written
    assert (workspace / "outlive.toml").read_text() == "# mine"


@pytest.mark.parametrize(
    "before",
    [
        "{}",
        '{"mcpServers":{}}',
        '{"n": 1.50, "mcpServers": {"other": {"url": "http://x//y"}}}',
        '{"a": {"mcpServers": {}}, "b": ["mcpServers", {"c": "}\\"{"}], "mcpServers": { }}',
        '\ufeff// {"mcpServers": {\r\n{\r\n\t"theme": "é" /* } */\r\n}\r\n',
    ],
)
def test_a_json_file_only_gains_the_entry(before):
    def parse(data):
        return json.loads(re.sub(r"^//.*|/\*.*?\*/", "", data.decode("utf-8-sig")))

    before = before.encode()
    after = CLIENTS["gemini"].registered(before)
    assert only_inserts(before, after)
    assert (b"\r" in before) == (after.count(b"\r\n") == after.count(b"\n"))
    settings = parse(after)
    assert settings["mcpServers"].pop("outlive")["args"][-1] == "mcp"
    assert settings == {"mcpServers": {}} | parse(before)
    assert CLIENTS["gemini"].registered(after) == after


def test_a_toml_file_only_gains_the_entry():
    before = b'\xef\xbb\xbf# mine\r\nmodel = "m"\r\n[mcp_servers.other]\r\ncommand = "x"'
    after = CLIENTS["codex"].registered(before)
    assert after.startswith(before) and after.count(b"\r\n") == after.count(b"\n")
    assert list(tomllib.loads(after.decode("utf-8-sig"))["mcp_servers"]) == ["other", "outlive"]
    assert CLIENTS["codex"].registered(after) == after


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("claude", b"[]"),
        ("claude", b'{"mcpServers": null}'),
        ("claude", b"\xff"),
        ("codex", b"mcp_servers = { other = {} }"),
    ],
)
def test_a_file_that_cannot_take_the_entry_is_named(name, text):
    with pytest.raises(InvalidArguments, match=CLIENTS[name].path):
        CLIENTS[name].registered(text)


def test_one_bad_file_changes_none_and_a_link_keeps_its_target_and_mode(cli, workspace, tmp_path):
    real = tmp_path / "dotfile.json"
    real.write_text("{")
    real.chmod(0o640)
    (workspace / ".mcp.json").symlink_to(real)
    options = ("--client", "codex", "--client", "claude", "--store", "sqlite")
    assert ".mcp.json" in cli.error("init", *options, status=2)["message"]
    assert [path.name for path in workspace.iterdir()] == [".mcp.json"]

    real.write_text("{}")
    cli("init", *options)
    assert "outlive" in real.read_text() and real.stat().st_mode & 0o777 == 0o640
    assert "migrate" in cli.error("list", "--store", "files")["message"]
