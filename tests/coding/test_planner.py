"""`outlive plan`"""

import json

import pytest

from outlive.coding.planner import plan_in

# Its nth start gives the nth of the replies.
PLANNER = """#!/bin/sh
echo >>"$STAGE/starts"
n=$(($(wc -l <"$STAGE/starts")))
cat >"$STAGE/$n.prompt"
printf '%s\\n' "$@" >"$STAGE/$n.args"
echo '{"type":"system","subtype":"init","session_id":"planning"}'
cat "$STAGE/$n.reply"
"""
PLAN = '[[task]]\nkey = "a"\nsubject = "Greet"\n'


def replies(project, *plans):
    project.install("claude", PLANNER)
    for n, plan in enumerate(plans, 1):
        result = {"type": "result", "result": f"Here:\n```toml\n{plan}```", "total_cost_usd": n}
        (project.stage / f"{n}.reply").write_text(json.dumps(result) + "\n")


def test_a_plan_is_mended_until_it_would_load_and_nothing_else_is_written(project):
    replies(project, PLAN + 'command = "make"\n', PLAN + 'blocked_by = ["nonesuch"]\n', PLAN)
    (project.stage / "goal.md").write_text("Greet the user")

    answer = project.cli.json("plan", project.stage / "goal.md", "--agent", "claude")

    assert (project.root / "plan.toml").read_text() == PLAN
    assert (answer["tasks"][0]["key"], answer["cost"]) == ("a", 3)
    assert {path.name for path in project.root.iterdir()} == {".git", "README", "plan.toml"}
    assert "Greet the user" in project.noted("1.prompt")
    assert "Read,Grep,Glob" in project.noted("1.args")
    assert "'command'" in project.noted("2.prompt") and "nonesuch" in project.noted("3.prompt")
    assert project.noted("3.args").split()[-2:] == ["--resume", "planning"]


def test_no_file_is_written_if_no_draft_would_load(project):
    replies(project, *[PLAN + 'blocked_by = ["a"]\n'] * 3)
    assert "3 tries" in project.cli.error("plan", "Greet", "--agent", "claude")["message"]
    assert not (project.root / "plan.toml").exists()


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["Greet", "--agent", "claude", "-o", "README"], "README exists"),
        (["docs/goal.md", "--agent", "claude"], "no file 'docs/goal.md'"),
        (["Greet"], "say who plans"),
    ],
)
def test_a_mistake_is_refused_before_any_money_is_spent(project, args, cause):
    replies(project, PLAN)
    assert cause in project.cli.error("plan", *args, status=2)["message"]
    assert not project.noted("starts")


FENCES = f'{PLAN}description = """\n```sh\nmake\n```\n"""\n'


@pytest.mark.parametrize(
    ("reply", "plan"),
    [
        (PLAN, PLAN),
        (f"```\n{PLAN}```", PLAN),
        (f"Here:\n```toml\n{PLAN}```\nBye.".replace("\n", "\r\n"), PLAN),
        (f"```sh\nls\n```\n```toml\n{FENCES}```\nThen:\n```sh\noutlive run\n```", FENCES),
    ],
)
def test_the_plan_is_found_among_other_words_and_fences(reply, plan):
    assert plan_in(reply) == plan
