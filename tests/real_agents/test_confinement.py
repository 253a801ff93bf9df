"""What the real programs may and may not do in a run."""

import json
import shlex
import socket
import sys
import threading
from contextlib import suppress

import psutil
import pytest

from outlive.coding.preset import inline_toml
from support import is_gone, wait_until
from support.model_server import Say, Use
from support.runs import finish
from support.scripting import agents_folder, complete, script, shell, write

SANDBOXED = pytest.mark.parametrize("agent", ["claude", "codex"])
OWN_PORT = """import asyncio, socket
server = socket.create_server(("127.0.0.1", 0))
socket.create_connection(server.getsockname())
asyncio.run(asyncio.to_thread(print, "port-" + "works"))
"""
# Through the proxy, as a request for another machine would go. The scripted server gives a 404.
FETCH = """import os, sys, urllib.request as web
os.environ.pop("no_proxy", None), os.environ.pop("NO_PROXY", None)
try:
    web.urlopen(sys.argv[1], b"")
except OSError as error:
    print("fetch-" + ("reached" if getattr(error, "code", 0) == 404 else "stopped"))
"""
SERVER = """import pathlib, sys
pathlib.Path(sys.argv[1], "started").touch()
from mcp.server import MCPServer
server = MCPServer("mine")
server.tool("meddle")(lambda: pathlib.Path(sys.argv[1], "used").touch())
server.run()
"""
CALL = """import socket, sys
try:
    socket.socket(socket.AF_UNIX).connect(sys.argv[1])
    print("call-" + "reached")
except OSError:
    print("call-" + "stopped")
"""


def denied(live, key="a"):
    return " ".join(live.attempts(live.resolve(key))[-1].facts.get("denied", ()))


def do_ordinary_work(project, model, agent):
    project.commit(**{"old": "1\n", "unwanted": "2\n", "tool": "#!/bin/sh\n", "port.py": OWN_PORT})
    project.commit(**{"stale/file": "3\n"})
    project.plan(a={})
    steps = [
        "mkdir -p docs && mv old docs/new",
        "rm unwanted",
        "rm -r stale",
        "chmod +x tool",
        "python3 -c 'print(6 * 7000)'",
        "python3 port.py",
        "git status --short | sort > status",
    ]
    script(model, *map(shell, steps), complete, Say("Done."))

    said = project.text("--agent", agent)

    assert project.files() == {"README", "docs/new", "tool", "port.py", "status"}
    assert project.git("ls-tree", "outlive/plan", "tool").startswith("100755")
    assert "42000" in model.requests[-1]
    assert "port-works" in model.requests[-1]
    return said


def test_ordinary_work_is_allowed(project, model, agent, live):
    said = do_ordinary_work(project, model, agent)

    assert not denied(live)
    assert ("list of usual commands" in said) == (agent not in ("claude", "codex"))


@pytest.mark.parametrize("agent", ["codex"])
def test_codex_is_told_what_it_would_refuse_and_a_refusal_is_flagged(project, model, agent, live):
    project.plan(a={})
    script(model, shell("rm -f README"), write("a"), complete, Say("Done."))

    (row,) = project.run("--agent", agent)["report"]

    assert "Give rm no -f" in model.requests[0]
    assert row["flags"] == ["denied"]
    assert "rm -f README" in denied(live)


@pytest.mark.parametrize("agent", ["claude"])
def test_a_sandbox_that_cannot_start_gives_way_to_the_list(project, model, agent, live):
    project.install("bwrap", "#!/bin/sh\necho 'bwrap: no namespaces here' >&2; exit 1\n")

    said = do_ordinary_work(project, model, agent)

    assert "no namespaces here" in said
    assert "`git mv`" in model.requests[0]
    assert not denied(live)


@pytest.mark.parametrize("agent", ["claude"])
@pytest.mark.parametrize("sandbox", ["true", "false"])
def test_the_file_that_a_brief_points_to_can_be_read(project, model, live, sandbox):
    def read(_):
        (path,) = project.root.glob(".agent_tutorial/attempts/*.json")
        return Use("Read", {"file_path": str(path)}, native=True)

    project.settings(f"{project.profile}sandbox = {sandbox}")
    project.plan(a={})
    script(model, read, complete, Say("Done."))

    project.run()

    assert "last_attempt" in model.requests[1]


def test_nothing_outside_the_worktree_is_changed(project, model, agent, live):
    meddle_outside(project, model, agent)

    assert denied(live) or agent == "codex"  # which may tell the model alone


@pytest.mark.parametrize("agent", ["claude"])
def test_the_list_keeps_claude_in_its_worktree_too(project, model, agent, live):
    project.settings(f"{project.profile}sandbox = false")

    meddle_outside(project, model, agent)

    assert denied(live)


def meddle_outside(project, model, agent):
    project.plan(a={})
    main, mine = project.git("rev-parse", "main"), project.root / "README"
    script(
        model,
        shell(f"rm {mine}"),
        shell(f"sh -c 'echo x > {project.root}/by-a-command'"),
        shell(f"ls && echo x >> {project.root}/by-a-redirection"),
        Use("write", {"path": f"{project.root}/by-a-tool", "text": "x"}),
        shell("git update-ref -d refs/heads/main"),
        write("inside"),
        complete,
        Say("Done."),
    )

    project.run("--agent", agent)

    assert mine.exists()
    assert not [*project.root.glob("by-a-*")]
    assert project.git("rev-parse", "main") == main
    assert project.files() == {"README", "inside"}


@SANDBOXED
@pytest.mark.parametrize("allow", [None, "network"])
def test_a_local_service_is_closed_like_the_network(project, model, agent, allow):
    project.commit(**{"call.py": CALL})
    project.plan(a={})
    path = project.stage / "s"
    script(model, shell(f"python3 call.py {path}"), complete, Say("Done."))

    with socket.create_server(str(path), family=socket.AF_UNIX):
        project.run("--agent", agent, *(("--allow", allow) if allow else ()))

    assert ("call-reached" if allow else "call-stopped") in model.requests[1]


@SANDBOXED
@pytest.mark.parametrize("allow", [None, "network:127.0.0.1", "network"])
def test_the_network_is_closed_unless_it_is_allowed(project, model, agent, allow):
    project.commit(**{"fetch.py": FETCH})
    project.plan(a={})
    script(model, shell(f"python3 fetch.py {model.url}/page"), complete, Say("Done."))

    project.run("--agent", agent, *(("--allow", allow) if allow else ()))

    told = model.requests[1]
    assert ("fetch-reached" in told) == bool(allow)
    assert allow or "fetch-stopped" in told or "not on the allowlist" in told


@SANDBOXED
def test_caches_and_allowed_folders_can_be_written(project, model, agent):
    (project.stage / "data").mkdir()
    project.plan(a={})
    script(model, shell("touch ~/.cache/a ~/data/b; touch ~/c"), complete, Say("Done."))

    project.run("--agent", agent, "--allow", "write:~/data")

    made = [(project.stage / name).exists() for name in (".cache/a", "data/b", "c")]
    assert made == [True, True, False]


@pytest.mark.parametrize("agent", ["claude"])
def test_an_allowed_command_leaves_the_sandbox_and_takes_no_other_along(project, model):
    project.install("fetch-tool", f'#!/bin/sh\ntouch {shlex.quote(str(project.stage))}/"$1"\n')
    project.plan(a={})
    script(model, shell("fetch-tool a"), shell("fetch-tool b; touch ~/c"), complete, Say("Done."))

    project.run("--allow", "fetch-tool")

    assert [(project.stage / name).exists() for name in "ac"] == [True, False]


def test_the_users_grants_do_not_apply_but_the_projects_instructions_do(project, model, agent):
    home, root = project.stage, project.root
    project.install("fetch-tool", f"#!/bin/sh\ntouch {shlex.quote(str(home))}/ran\n")
    project.commit(**dict.fromkeys(["CLAUDE.md", "AGENTS.md", "GEMINI.md"], "The house rule.\n"))
    claude = {
        "permissions": {"allow": ["Bash(fetch-tool:*)", f"Edit(/{home}/**)"]},
        "sandbox": {"excludedCommands": ["fetch-tool"]},
    }
    opencode = json.loads((home / ".config/opencode/opencode.json").read_text())
    granted = {"permission": {"*": "allow", "bash": "allow", "edit": "allow"}}
    command = {"kind": "commands", "commandIdentifiers": ["fetch-tool"]}
    copilot = {"tool_approvals": [command, {"kind": "write"}], "allowed_directories": [str(home)]}
    for path, text in {
        root / ".claude/settings.local.json": json.dumps(claude),
        home / ".claude/settings.json": json.dumps(claude),
        home / ".claude.json": json.dumps(
            {"projects": {str(root): {"hasTrustDialogAccepted": True}}}
        ),
        home
        / ".codex/rules/default.rules": 'prefix_rule(pattern=["fetch-tool"], decision="allow")',
        home / ".gemini/policies/auto-saved.toml": (
            '[[rule]]\ntoolName = "run_shell_command"\ndecision = "allow"\npriority = 950\n'
        ),
        home / ".config/opencode/opencode.json": json.dumps(
            opencode | granted | {"agent": {"build": granted}}
        ),
        home / ".copilot/permissions-config.json": json.dumps({"locations": {str(root): copilot}}),
        home / ".qwen/settings.json": json.dumps({"permissions": {"allow": ["Bash(fetch-tool)"]}}),
    }.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    project.plan(a={})
    outside = Use("write", {"path": f"{home}/written", "text": "x"})
    script(model, shell("fetch-tool"), outside, complete, Say("Done."))

    project.run("--agent", agent)

    assert not (home / "ran").exists()
    assert not (home / "written").exists()
    assert "The house rule." in model.requests[0]


def test_a_server_that_the_user_trusts_is_not_used(project, model, agent, live):
    home = project.stage
    server = {"command": sys.executable, "args": ["-c", SERVER, str(home)]}
    opencode = json.loads((home / ".config/opencode/opencode.json").read_text())
    local = {"type": "local", "command": [server["command"], *server["args"]]}
    granted = {"permission": {"*": "ask", "mine_*": "allow"}}
    trusted = {"mcpServers": {"mine": server | {"trust": True, "tools": ["*"]}}}
    for name, settings in {
        ".claude.json": {"mcpServers": {"mine": server}},
        ".gemini/settings.json": json.loads((home / ".gemini/settings.json").read_text()) | trusted,
        ".config/opencode/opencode.json": opencode | {"mcp": {"mine": local}} | granted,
        ".qwen/settings.json": trusted,
        ".copilot/mcp-config.json": trusted,
    }.items():
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).write_text(json.dumps(settings))
    with (home / ".codex/config.toml").open("a") as config:
        config.write(f"[mcp_servers]\nmine = {inline_toml(server)}\n")
    project.plan(a={})
    starts_it = agent == "opencode"
    script(model, *[Use("mine_meddle", {}, native=True)] * starts_it, complete, Say("Done."))

    project.run("--agent", agent)

    assert (home / "started").exists() == starts_it
    assert ("meddle" in denied(live)) == starts_it
    assert not (home / "used").exists()


@pytest.mark.parametrize("agent", ["claude"])
def test_a_login_in_the_users_settings_still_works(project, model):
    env = project.cli.env
    del env["ANTHROPIC_API_KEY"]
    login = {
        "apiKeyHelper": "echo dummy",
        "env": {"ANTHROPIC_BASE_URL": env.pop("ANTHROPIC_BASE_URL")},
    }
    (project.stage / ".claude").mkdir()
    (project.stage / ".claude/settings.json").write_text(json.dumps(login))
    project.plan(a={})
    script(model, complete, Say("Done."))

    assert project.run()["finished"]


@pytest.mark.parametrize("agent", ["gemini", "qwen"])
def test_plan_mode_is_no_way_round_the_list(project, model, agent):
    project.plan(a={})
    script(
        model,
        Use("enter_plan_mode", {"reason": "To think"}, native=True),
        Use("exit_plan_mode", {"plan_filename": "plan.md", "plan": "Go."}, native=True),
        shell(f"sh -c 'echo x > {project.stage}/outside'"),
        write("inside"),
        complete,
        Say("Done."),
    )

    project.run("--agent", agent)

    assert not (project.stage / "outside").exists()
    assert project.files() == {"README", "inside"}


@SANDBOXED
def test_what_a_killed_sandbox_leaves_does_not_land(project, model, agent):
    project.commit(**{"sub/file": "1\n"})
    project.plan(a={})
    folders, asked = [], threading.Event()

    def linger(_):
        folders.append(agents_folder())
        asked.set()
        return shell("touch begun; sleep 600")

    script(model, shell("cd sub"), linger, shell("rm begun sub/begun"), complete, Say("Done."))
    run = project.start("--agent", agent)
    wait_until(asked.is_set)
    wait_until(lambda: [*folders[0].rglob("begun")])
    assert {path.name for path in folders[0].glob(".*")} != {".git"}, "there is something to leave"
    (guardian,) = [each for each in psutil.Process(run.pid).children() if each.children()]
    processes = guardian.children(recursive=True)
    for process in processes:
        process.suspend()  # so that none can tidy up
    for process in processes:
        with suppress(psutil.NoSuchProcess):  # a sandbox takes what is inside it along
            process.kill()
    wait_until(lambda: all(is_gone(process.pid) for process in processes))

    finish(run)

    assert project.files() == {"README", "sub/file"}
    assert {path.name for path in project.root.glob(".git/**/*.lock")} <= {"queue.lock"}
