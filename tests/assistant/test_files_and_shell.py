import os
from pathlib import Path

import pytest

from outlive.assistant import files
from outlive.assistant.shell import shell
from outlive.tools import Tool, Toolbox
from support import is_gone, wait_until

TOOLS = Toolbox([*files.TOOLS, Tool(shell)])


@pytest.fixture
def use(graph, workspace):
    def use(name, folder=workspace, **arguments):
        reply = TOOLS.call(files.FolderContext(graph, folder=folder.resolve()), name, arguments)
        assert len(reply.text) <= 50_000
        return reply.code or reply.text

    return use


def test_files_stay_inside_the_folder_and_out_of_the_state(use, graph, workspace, tmp_path):
    task = graph.create("secret").id
    outside = tmp_path / "workspace-next-door"
    outside.mkdir()
    (outside / "file").write_text("secret")
    (workspace / ".git").mkdir()
    (workspace / ".git/config").write_text("secret")
    (workspace / "out").symlink_to(outside)
    (workspace / "link").symlink_to(outside / "file")
    (workspace / "dangling").symlink_to(outside / "new")
    (workspace / "state").symlink_to(".agent_tutorial")
    for path in [
        "../workspace-next-door/file",
        str(outside / "file"),
        "out/file",
        "link",
        "dangling",
        f".agent_tutorial/.tasks/{task}.json",
        "missing/../.AGENT_TUTORIAL/store",
        "state/store",
        ".git/config",
        "nul\0",
    ]:
        assert use("read_file", path=path) == "invalid_arguments"
        assert use("write_file", path=path, content="x") == "invalid_arguments"
        assert use("edit_file", path=path, old="secret", new="x") == "invalid_arguments"
        assert use("list_files", path=path) == "invalid_arguments"
        assert use("search_files", path=path, text="secret") == "invalid_arguments"
    assert use("write_file", path="outlive.toml", content="") == "invalid_arguments"
    assert use("search_files", text="secret") == "[nothing]"
    assert ".agent_tutorial" not in use("list_files")
    assert [path.read_text() for path in outside.iterdir()] == ["secret"]


def test_secrets_in_the_folder_do_not_reach_the_model(use, workspace):
    header = "-----BEGIN OPENSSH PRIVATE KEY-----"
    closed = dict.fromkeys([".env", "api/.env.local", ".aws/credentials", ".npmrc"], "hunter2")
    closed |= {
        "deploy": f"{header}\r\nhunter2hunter2",
        "cloud.json": f'"{header}\\nhunter2hunter2"',
    }
    usual = {".env.example": "hunter2", "keys.py": f"'{header}'  # hunter2"}
    for name, text in (closed | usual).items():
        (workspace / name).parent.mkdir(exist_ok=True)
        (workspace / name).write_text(text)
    (workspace / "link").symlink_to(".env")

    assert {use("read_file", path=name) for name in [*closed, "link"]} == {"invalid_arguments"}
    assert use("write_file", path=".env", content="") == "invalid_arguments"
    found = use("search_files", text="hunter2").splitlines()
    assert [line.partition(":")[0] for line in found] == list(usual)


def test_a_worktree_is_the_only_usable_folder_in_the_state(use, graph):
    worktree = Path(graph.workspace.folder("worktrees", "one"))
    assert use("write_file", worktree, path="a", content="x") == "Written."
    assert use("read_file", worktree, path="../../store") == "invalid_arguments"
    assert use("write_file", worktree.parent.parent, path="a", content="") == "invalid_arguments"


def test_an_edit_keeps_the_mark_the_line_ends_and_the_mode(use, workspace):
    script = workspace / "run.sh"
    script.write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\ntwo\r\n")
    script.chmod(0o755)
    for old in ("two", "three"):
        assert use("edit_file", path="run.sh", old=old, new="") == "invalid_arguments"
    assert use("edit_file", path="run.sh", old="one\ntwo", new="1\n2") == "Edited."
    assert script.read_bytes() == b"\xef\xbb\xbf1\r\n2\r\ntwo\r\n"
    assert script.stat().st_mode & 0o777 == 0o755
    assert use("search_files", text="two") == "run.sh:3: two"


def test_long_odd_and_missing_files_get_short_answers(use, workspace):
    (workspace / "long").write_text("line\n" * 10_000)
    (workspace / "binary").write_bytes(b"\xff\xfe")
    os.mkfifo(workspace / "pipe")
    assert use("read_file", path="long").endswith("offset 30000]")
    assert use("read_file", path="long", offset=49_995) == "line\n"
    assert use("search_files", text="line").endswith("narrow the request]")
    for path in ("binary", "pipe", "."):
        assert use("read_file", path=path) == "invalid_arguments"
    assert use("read_file", path="missing") == "task_storage_error"
    assert use("write_file", path="x" * 300, content="") == "task_storage_error"


def test_the_shell_gives_status_and_output_but_no_keys(use, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "secret")
    assert use("shell", command="cat; echo a$SOME_API_KEY >&2; exit 3") == "Exit status 3.\na\n"
    flood = use("shell", command="echo start; head -c 20000000 /dev/zero | tr '\\0' x; echo end")
    assert flood.startswith("Exit status 0.\nstart") and flood.endswith("end\n") and "[cut" in flood


def test_nothing_survives_a_shell_command(use):
    child = int(use("shell", command="sleep 600 & echo $!").split()[-1])
    wait_until(lambda: is_gone(child))
    assert use("shell", command="sleep 600", timeout=1).startswith("Killed after 1 s.")
