"""What an agent is allowed. tests/real_agents shows that the programs keep to it."""

import json
import re
import socket
import sys
import tomllib
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import pytest

from outlive.attempt import Halt
from outlive.attempt.borrowed import lent
from outlive.coding import acp, claude
from outlive.coding.permissions import Access
from outlive.store.workspace import Workspace
from support.coding import works
from support.runs import outcomes

SANDBOX = "sandbox-exec" if sys.platform == "darwin" else "bwrap"
# It keeps its arguments and the policy that they name, and refuses to start as $STAGE/broken says.
OTHER_PROGRAM = """#!/bin/sh
if [ "$1" = sandbox ]; then [ ! -e "$STAGE/broken" ] || { cat "$STAGE/broken"; exit 1; }; exit; fi
printf '%s\\n' "$@" >"$STAGE/args"
for word; do [ "$last" != --policy ] || cat "$word" >"$STAGE/policy"; last=$word; done
echo 'ERROR codex_core::tools::router: `rm -f a` rejected: not permitted' >&2
outlive complete "$OUTLIVE_TASK_ID" >&2
"""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def after(flag, words):
    return [value for word, value in pairwise(words) if word == flag]


def test_claude_runs_anything_in_its_sandbox_with_the_users_login_and_no_grants(project):
    project.install(SANDBOX, "#!/bin/sh\n")
    mine = {"allow": ["Bash(curl:*)"], "deny": ["Read(./secrets/**)"]}
    write(project.stage / ".claude/settings.json", json.dumps({"apiKeyHelper": "another-key"}))
    write(project.stage / "work/settings.json", json.dumps({"apiKeyHelper": "my-key"}))
    project.settings(f'[agents.claude.env]\nCLAUDE_CONFIG_DIR = "{project.stage}/work"')
    write(project.root / ".claude/settings.local.json", json.dumps({"permissions": mine}))
    (project.stage / "data").mkdir()
    project.plan(a=works("echo >new"))

    said = project.text("--allow", "network:example.com", "--allow", "write:~/data")

    words = project.noted("a.1.args").splitlines()
    settings = json.loads(*after("--settings", words))
    sandbox, permissions = settings["sandbox"], settings["permissions"]
    assert after("--setting-sources", words) == ["project"]
    assert after("--allowedTools", words) == ["mcp__outlive", "Bash"]
    assert sandbox["failIfUnavailable"] and not sandbox["allowUnsandboxedCommands"]
    assert str(project.root / ".git") in sandbox["filesystem"]["denyWrite"]
    writable = [str(project.stage / name) for name in (".cache", "data")]
    assert sandbox["filesystem"]["allowWrite"] == writable
    assert sandbox["network"]["allowedDomains"] == ["example.com"]
    assert settings["apiKeyHelper"] == "my-key" and "Read(./secrets/**)" in permissions["deny"]
    assert [rule.partition("(")[0] for rule in permissions["allow"]] == ["WebFetch", "Read"]
    assert "closed, except to example.com" in project.noted("a.1.prompt")
    assert "usual commands" not in said


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, the sandbox closes them itself")
@pytest.mark.parametrize("allow", [(), ("network",), ("write:run",)])
def test_claudes_sandbox_hides_a_local_service_unless_it_is_allowed(tmp_path, allow):
    path = tmp_path / "run/s"
    path.parent.mkdir()
    access = Access("sandbox", str(tmp_path / "work"), str(tmp_path), allow)

    with socket.create_server(str(path), family=socket.AF_UNIX):
        setup = claude.PRESET.set_up(access, SimpleNamespace(env={}), {"HOME": str(tmp_path)})

    hidden = json.loads(setup.values["settings"])["sandbox"]["filesystem"]["denyRead"]
    assert (str(path) in hidden) == (not allow)


def test_copilot_gets_the_users_login_and_no_approvals(tmp_path):
    for name in ("config.json", "permissions-config.json", "outlive/config.json"):
        write(tmp_path / name, name)

    setup = acp.COPILOT.set_up(None, None, {"COPILOT_HOME": str(tmp_path)})

    assert [path.read_text() for path in Path(setup.env["COPILOT_HOME"]).iterdir()] == [
        "config.json"
    ]


def test_opencode_asks_whatever_the_users_settings_say():
    def settings(text):
        name = "OPENCODE_CONFIG_CONTENT"
        return json.loads(acp.OPENCODE.set_up(None, None, {name: text}).env[name])

    build = settings('{"agent": {"build": {"model": "m", "permission": "allow"}}}')["agent"][
        "build"
    ]

    assert (build["model"], build["permission"]["**"]) == ("m", "ask")
    with pytest.raises(Halt, match="OPENCODE_CONFIG_CONTENT is not valid"):
        settings('{"agent": 1}')


def test_claude_gets_the_list_where_its_sandbox_cannot_start(folder):
    folder.install(SANDBOX, "#!/bin/sh\necho 'no namespaces here' >&2; exit 1\n")
    folder.plan(a=works('echo "$CLAUDE_CODE_DISABLE_BACKGROUND_TASKS" >"$STAGE/background"'))

    said = folder.text("--verify", "true || npx jest --ci", "--allow", "npm install")

    allowed = after("--allowedTools", folder.noted("a.1.args").splitlines())
    assert "no namespaces here" in said and "Bash" not in allowed
    for command in ("python3", "chmod", "git mv", "rm", "npx jest", "npm install"):
        assert f"Bash({command}:*)" in allowed
        assert f"`{command}`" in folder.noted("a.1.prompt")
    assert folder.noted("background") == "1\n"


def test_codex_starts_no_task_without_its_sandbox_and_gets_none_of_the_users_rules(folder, live):
    folder.install("codex", OTHER_PROGRAM)
    folder.plan(a={})
    (folder.stage / "broken").write_text("no namespaces here")
    assert "no namespaces here" in folder.run("--agent", "codex", status=1)["reason"]
    assert outcomes(live, "a") == []

    (folder.stage / "broken").unlink()
    write(folder.stage / ".codex/config.toml", '[mcp_servers.mine]\ncommand = "mine"')
    folder.run("--agent", "codex", "--allow", "network:example.com")

    words = folder.noted("args").splitlines()
    servers, *others = sorted(after("-c", words), key=lambda each: "mcp_servers=" not in each)
    settings = tomllib.loads("\n".join(others))
    assert tomllib.loads(servers) == {"mcp_servers": {"mine": {"enabled": False}}}
    assert live.attempts(live.resolve("a"))[-1].facts["denied"] == ["shell rm -f a"]
    assert "--ignore-rules" in words and settings["sandbox_mode"] == "workspace-write"
    proxy = {"enabled": True, "allow_local_binding": True, "domains": {"example.com": "allow"}}
    assert settings["features"]["network_proxy"] == proxy
    assert settings["features"]["unbounded_connection_retries"] is False


def test_gemini_gets_the_list_no_plan_mode_and_only_the_users_denials(folder):
    folder.install("gemini", OTHER_PROGRAM)
    rules = "".join(f'[[rule]]\ntoolName = "{d}"\ndecision = "{d}"\n' for d in ("allow", "deny"))
    write(folder.stage / ".gemini/policies/mine.toml", rules)
    folder.plan(a={})

    assert "list of usual commands" in folder.text("--agent", "gemini")

    never, *leaving, mine, listed = tomllib.loads(folder.noted("policy"))["rule"]
    assert never["decision"] == "deny" and {"enter_plan_mode", "web_fetch"} < {*never["toolName"]}
    assert mine["toolName"] == "deny" and mine["priority"] > listed["priority"]
    assert {"rm", "mv"} < set(listed["commandPrefix"]) and listed["allowRedirection"]

    def is_denied(command):
        return any(re.match(rule["commandRegex"], json.dumps(command)[1:]) for rule in leaving)

    assert all(map(is_denied, ["rm /etc/x", 'mv a "$HOME/b"', "ls >> ~/x", "ls 2>../x"]))
    assert not any(map(is_denied, ["rm -r a/b", "ls > a 2>/dev/null", "sed 's/<b>/x/' a"]))


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--agent", "codex", "--allow", "npm install"], "no effect on codex; it takes only"),
        (["--agent", "gemini", "--allow", "network:example.com"], "no effect on gemini"),
        (["--agent", "builtin", "--allow", "make"], "--allow-shell"),
        (["--allow-shell"], "is for --agent builtin"),
        (["--allow", "network:https://example.com"], "names no host"),
        (["--allow", "write:nonesuch"], "names no folder"),
    ],
)
def test_a_flag_that_would_have_no_effect_is_refused(folder, args, cause):
    folder.plan(a=works())
    assert cause in folder.run(*args, status=2)["error"]["message"]


@pytest.mark.parametrize(
    ("script", "allowed"),
    [
        ("python3 -c 'print(1); print(\"$(x)\")'", True),
        ("mkdir -p docs && git mv old docs/new", True),
        ("pytest tests/test_one.py 2>&1 | tail -5 > out", True),
        ("grep -r x . 2>/dev/null", True),
        ("./check.sh one", True),
        ("sh lint.sh", True),
        ("sh other.sh", False),
        ("lsblk", False),
        ("ls; curl a-host", False),
        ('echo "$(curl a-host)"', False),
        ("git commit -m x", False),
        ("rm -r ../other", False),
        ("rm -r $HOME", False),
        ("rm link/file", False),
        ("echo x >> ~/.bashrc", False),
        ("echo x > .git/config", False),
        ("cd", False),
        ("echo 'open", False),
        ("", False),
    ],
)
def test_the_list_takes_ordinary_work_and_stops_accidents(workspace, script, allowed):
    (workspace / "link").symlink_to(workspace.parent)
    checks = ("./check.sh all && sh lint.sh",)
    assert Access("list", str(workspace), str(workspace), scripts=checks).may_run(script) == allowed


def test_what_a_sandbox_leaves_is_taken_out_and_nothing_else(workspace):
    (workspace / ".mine").touch(0o444)
    with lent(Workspace(workspace), str(workspace), None, []):
        (workspace / ".bashrc").touch(0o444)
        (workspace / ".claude/.cc-writes").mkdir(parents=True)
        (workspace / ".nojekyll").touch()
    assert {path.name for path in workspace.iterdir()} == {".agent_tutorial", ".mine", ".nojekyll"}
