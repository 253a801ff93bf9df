"""The bridge to agents of the Agent Client Protocol."""

import json
import sys
from pathlib import Path

import pytest

from outlive.coding.bridge import permits
from outlive.coding.catalog import PRESETS
from outlive.coding.permissions import Access
from support import wait_until
from support.runs import finish, outcomes, shown

STAND_IN = Path(__file__).parents[1] / "support/acp_agent.py"


def script(project, *turns):
    command = json.dumps([sys.executable, "-P", str(STAND_IN)])
    project.settings(f'[agents.any]\nprotocol = "acp"\ncommand = {command}')
    project.plan(a={})
    (project.stage / "acp.json").write_text(json.dumps(turns))


def noted(project, what):
    lines = map(json.loads, project.noted("acp.log").split("\n")[:-1])  # only whole ones
    return [line for line in lines if line.pop("what") == what]


def test_it_gets_the_tools_keeps_to_the_rules_and_resumes_after_a_kill(project, live):
    script(
        project,
        [["shell", "echo 1 > first"], ["die"]],
        [["shell", "curl a-host"], ["shell", "echo 2 > never"]],
        [["shell", "echo 3 > third"], ["complete"], ["say", "All done."]],
    )
    run = project.start("--agent", "any")
    wait_until(lambda: noted(project, "permission"))
    (attempt,) = live.attempts(live.resolve("a"))
    wait_until(lambda: live.agents.get(attempt.owner).cognitive.tool_state)
    (project.stage / "die").touch()

    assert "list of usual commands" in finish(run)

    assert outcomes(live, "a") == ["crashed", "completed"]
    assert (shown(live, "a").result, project.files()) == ("Did it.", {"README", "first", "third"})
    assert noted(project, "new") == [{"servers": [["outlive", "mcp"]]}]
    assert noted(project, "load") == [{"session": "the-session"}]
    answers = [each["answer"] for each in noted(project, "permission")]
    assert answers == ["allow_once", "reject_once", "allow_once"]
    assert "not allowed here: shell curl a-host" in noted(project, "prompt")[2]["text"]
    log = project.cli("logs", "a").stdout
    assert "denied: shell curl a-host" in log and "All done." in log and "replay" not in log
    assert project.cli.json("review")["tasks"][0]["flags"] == ["denied"]


def test_a_limit_a_failure_and_a_missing_login_are_told_apart(folder, live):
    script(
        folder,
        [["fail", -32603, "429 Too Many Requests"]],
        [["fail", -32603, "The tool broke"]],
        [["fail", -32000, "Authentication required"]],
    )

    assert "Authentication required" in folder.run("--agent", "any", status=1)["reason"]

    assert outcomes(live, "a") == ["deferred", "failed", "released"]


@pytest.mark.parametrize(
    ("call", "to_work", "to_read"),
    [
        ({"kind": "read"}, True, True),
        ({"kind": "edit", "locations": [{"path": "src/a.py"}]}, True, False),
        ({"kind": "edit", "content": [{"path": "../a.py"}]}, False, False),
        ({"kind": "move", "locations": [{"path": "a"}, {"path": ".git/config"}]}, False, False),
        ({"kind": "delete"}, False, False),
        ({"kind": "execute", "rawInput": {"command": "ls"}}, True, False),
        ({"kind": "execute", "rawInput": "ls"}, False, False),
        ({"kind": "fetch"}, False, False),
        ({"kind": "other", "name": "outlive_complete_task"}, True, False),
        ({"kind": "other", "name": "create_task (outlive MCP Server)"}, True, False),
        ({"kind": "other", "name": "create_task (tracker MCP Server)"}, False, False),
    ],
)
def test_a_request_is_answered_by_the_runs_rules(workspace, call, to_work, to_read):
    answers = [permits(Access(m, str(workspace), str(workspace)), call) for m in ("list", "read")]
    assert answers == [to_work, to_read]


def test_an_error_that_copilot_gives_as_text_counts_only_if_nothing_follows():
    def trouble(*texts):
        stream = PRESETS["copilot"].stream()
        for text in texts:
            stream.feed(json.dumps({"type": "text", "text": text}).encode() + b"\n")
        return stream.trouble

    assert trouble("Error: 429 rate limit") == "limited"
    assert trouble("Error: 429 rate limit", "That was in the log.") is None
