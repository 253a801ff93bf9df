import json

import jsonschema
import pytest

from outlive.tools import TOOLS, ToolContext

pytestmark = pytest.mark.parametrize("store", ["files"], indirect=True)

ID = "53511437-8f6f-4cd0-9f8e-417743c928c9"
GOOD = {
    "create_task": {"subject": "s", "description": "d", "blocked_by": [ID], "key": "k"},
    "get_task": {"task_id": ID},
    "list_tasks": {"status": "pending", "phase": "ready", "cursor": "1"},
    "claim_task": {"task_id": ID},
    "complete_task": {"task_id": ID, "result": [1]},
    "save_checkpoint": {"task_id": ID, "state": None},
    "resume_task": {"task_id": ID},
    "ask_person": {"task_id": ID, "question": "q"},
}
BAD = [
    *((name, good | {key: "x"}) for name, good in GOOD.items() for key in ("owner", "command")),
    ("create_task", {}),
    ("create_task", ["s"]),
    ("create_task", {"subject": 5}),
    ("create_task", {"subject": "s", "verify": "true"}),
    ("create_task", {"subject": "s", "description": None}),
    ("create_task", {"subject": "s", "blocked_by": ID}),
    ("create_task", {"subject": "s", "blocked_by": json.dumps([ID])}),
    ("create_task", {"subject": "s", "blocked_by": [ID.upper()]}),
    ("claim_task", {"task_id": ID.replace("-", "")}),
    ("claim_task", {"task_id": "../../etc"}),
    ("list_tasks", {"status": "done"}),
    ("list_tasks", {"cursor": 1}),
    ("save_checkpoint", {"task_id": ID}),
]


def test_the_schemas_and_the_checks_refuse_the_same_things_before_any_effect(graph, workspace):
    schemas = {tool.name: jsonschema.Draft202012Validator(tool.schema) for tool in TOOLS}
    assert list(schemas) == list(GOOD)
    for name, arguments in GOOD.items():
        schemas[name].validate(arguments)
    for name, arguments in BAD:
        assert not schemas[name].is_valid(arguments), arguments
        assert TOOLS.call(ToolContext(graph), name, arguments).code == "invalid_arguments"
    assert not list(workspace.iterdir())


def test_what_a_schema_cannot_say_is_refused_too(use, workspace):
    for name, arguments in [
        ("create_task", {"subject": " \n"}),
        ("create_task", {"subject": "a\0"}),
        ("create_task", {"subject": "\ud800"}),
        ("create_task", {"subject": "s", "\ud800": 1}),
        ("create_task", {"subject": "s", "x" * 100_000: 1}),
        ("get_task", {"task_id": ID + "\n"}),
        ("list_tasks", {"cursor": "9" * 30}),
        ("complete_task", {"task_id": ID, "result": float("nan")}),
    ]:
        assert use(name, **arguments)["error"]["code"] == "invalid_arguments"
    assert use("claim_task", task_id=ID)["error"]["code"] == "task_not_found"
    assert not list(workspace.iterdir())


def test_a_refusal_says_what_would_have_been_accepted(use):
    message = use("claim_task", task_id=ID, owner="me")["error"]["message"]
    assert "`owner`" in message and "takes only: task_id" in message
    assert "did you mean 'list_tasks'" in use("list_task")["error"]["message"]


def test_the_command_calls_a_tool_and_exits_by_its_reply(cli):
    assert [tool["name"] for tool in cli.json("tool")["tools"]] == list(GOOD)
    task = json.loads(cli("tool", "create_task", "-", input='\ufeff{"subject": "s"}\r\n').stdout)
    named = json.dumps({"task_id": task["id"]})
    cli("tool", "claim_task", named, "--as", "ann")
    # The command's own process is gone at once, so its claim must not be tied to it.
    assert cli.json("tool", "list_tasks")["tasks"] == cli.json("list")["tasks"]
    assert cli.json("show", task["id"])["phase"] == "running"
    assert "task_owner_mismatch" in cli("tool", "complete_task", named, status=1).stdout
    assert "invalid_arguments" in cli("tool", "get_task", "{", status=2).stdout
