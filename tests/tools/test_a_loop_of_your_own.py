"""The manual's example, run as it is printed."""

import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import outlive
from support.model import Model, calls, tool_names, tool_results

PAGE = (Path(__file__).parents[2] / "docs/mcp.md").read_text()


def test_the_loop_works_and_its_unfinished_task_can_be_resumed(workspace):
    loop, own_tool = re.findall(r"^```python\n(.*?)^```", PAGE, re.S | re.M)
    use_it = "print(tools.call(context, 'count_words', {'text': 'a b'}).text)"
    with outlive.open(workspace) as graph, closing(Model()) as model:
        done, left = ({"task_id": graph.create(subject).id} for subject in ("done", "left"))
        model.script = [
            calls("claim_task", done, "claim_task", left, "complete_task", done),
            calls("complete_task", {"id": "wrong"}),
            "Bye.",
        ]

        command = [sys.executable, "-c", "\n".join([loop, own_tool, use_it])]
        printed = subprocess.check_output(command, cwd=workspace, env=model.env, text=True)

        assert [graph.show(each["task_id"]).phase for each in (done, left)] == ["done", "orphaned"]
    assert printed == '{"words":2}\n'
    assert len(tool_names(model.requests[0])) == 8
    assert "invalid_arguments" in tool_results(model.requests[-1])[-1]
