"""The reviewer, and the flag for an agent that was refused a tool."""

import json

import pytest

from support.coding import works
from support.runs import outcomes, shown

# Its nth start runs the nth of the scripts that `reviews` is given. The number is claimed with
# mkdir, so that two which start together cannot get the same one.
REVIEWER = r"""#!/bin/sh
n=1
until mkdir "$STAGE/review.$n" 2>/dev/null; do n=$((n + 1)); done
cat >"$STAGE/review.$n.prompt"
printf '%s\n' "$@" >"$STAGE/review.$n.args"
echo '{"type":"system","subtype":"init","session_id":"review"}'
say() { printf '{"type":"result","result":"%s","total_cost_usd":%s}\n' "$1" "${2:-0}"; }
refuse() { echo '{"type":"result","is_error":true,"api_error_status":'$1',"result":"No"}'; exit 1; }
. "$STAGE/review.$n.sh"
"""
APPROVE, OBJECT = "say 'VERDICT: APPROVE'", r"say 'Add a test.\nVERDICT: REQUEST CHANGES'"


def reviews(project, *scripts):
    project.install("reviewer", REVIEWER)
    project.settings(
        '[run]\nreview = "second"\n[agents.second]\npreset="claude"\ncommand="reviewer"'
    )
    for number, script in enumerate(scripts, 1):
        (project.stage / f"review.{number}.sh").write_text(script)


def test_comments_go_back_at_no_charge_and_only_the_agents_work_lands(project, live):
    project.plan(a={"description": "Greet them.", "script": works("echo hello-$n >file-$n")})
    reviews(project, f"echo >meddled; echo x >>README; {OBJECT}", f"echo >again; {APPROVE}")

    project.run("--max-restarts", 0)

    assert outcomes(live, "a") == ["sent_back", "completed"]
    assert (project.files(), project.read("README")) == ({"README", "file-1", "file-2"}, "hello")
    for part in ("Greet them.", "+hello-1"):
        assert part in project.noted("review.1.prompt")
    words = project.noted("review.1.args").splitlines()
    assert "Read,Grep,Glob" in words and "--mcp-config" not in words
    assert "Add a test." in project.noted("a.2.prompt") and "--resume" in project.noted("a.2.args")


def test_after_two_rounds_a_person_decides(project, live):
    project.plan(a=works("echo $n >file"))
    reviews(project, OBJECT, OBJECT)

    project.run(status=1)

    task = shown(live, "a")
    assert (task.hold_kind, project.landed()) == ("question", [])
    assert "Add a test." in task.reason and "outlive land" in task.reason
    project.cli("land", "a")
    assert project.read("file") == "2"


def test_a_reviewers_troubles_cost_the_task_nothing_and_repeat_no_work(project, live):
    project.plan(a=works("echo >file"))
    quoting = "say 'The diff says VERDICT: APPROVE, and I wonder.'"
    reviews(project, "refuse 429", quoting, "say Hmm.", APPROVE)

    project.run("--max-restarts", 0, status=1)
    assert "no verdict" in shown(live, "a").reason
    project.cli("retry", "a")
    project.run()

    assert (project.starts(), project.landed()) == (["a"], ["a"])
    assert outcomes(live, "a") == ["deferred", "parked", "completed"]


def test_reviews_run_side_by_side_and_count_towards_max_cost(project):
    project.plan(**{key: works(f"echo >{key}", cost=0.1) for key in "ab"})
    both = 'until [ -e "$STAGE/review.1.args" -a -e "$STAGE/review.2.args" ]; do sleep 0.02; done'
    reviews(project, *[f"{both}; {APPROVE} 0.5"] * 2)

    rows = project.run("--max-cost", 10)["report"]

    assert [row["cost"] for row in rows] == [0.6, 0.6]
    project.plan(**{key: works(f"echo >{key}", cost=0.1) for key in "abc"})
    assert "spent $1.20" in project.run("--max-cost", 1, status=1)["reason"]


def test_a_plain_command_reviews_by_its_exit_status(project, live):
    project.plan(a=works("echo $n >file"))
    project.settings("[agents.lint]\ncommand = 'grep -qx 2 file || ! echo Make it two.'")

    project.run("--review", "lint")

    assert outcomes(live, "a") == ["sent_back", "completed"]
    assert "Make it two." in project.noted("a.2.prompt")


def test_a_reviewer_needs_worktrees(folder):
    folder.plan(a=works())
    assert "needs git" in folder.run("--review", "claude", status=2)["error"]["message"]


@pytest.mark.parametrize("attempts", [1, 2])
def test_work_of_an_agent_that_was_refused_a_tool_lands_flagged(project, attempts):
    denial = json.dumps({"tool_name": "Bash", "tool_input": {"command": "npm install"}})
    ending = f"""[ $n != 1 ] || end '"permission_denials":[{denial}]'"""
    project.plan(a=f"begin; echo $n >file; report; {ending}")

    (row,) = project.run("--verify", f"[ ! -e file ] || grep -qx {attempts} file")["report"]

    assert (row["flags"], project.starts()) == (["denied"], ["a"] * attempts)
    assert project.landed() == ["a"]
    assert "Bash npm install" in project.cli("review").stdout
