"""From the evening to the merge, typing only what Outlive offers."""

import subprocess
import sys
from pathlib import Path

from support.coding import works
from support.mornings import follow, offered

ROOT = Path(__file__).parents[2]


def test_the_demo_plays_a_whole_night(tmp_path, monkeypatch, home):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    said = subprocess.check_output([sys.executable, ROOT / "examples/night/demo.py"], text=True)
    scenes = (
        *("Wrote 5 tasks", "KILL -9", "resumed  till/vat", "conflict till/"),
        *("till: 2 need you, 1 flagged, 2 done.", "\n+exit 0\n", "Rejected till/colour"),
        *("Fast-forward", "\nTo pay         58.31\n"),
    )
    places = [said.index(scene) for scene in scenes]
    assert places == sorted(places)
    assert [*tmp_path.iterdir(), *home.iterdir()] == []


def test_a_brief_has_all_that_an_agent_needs_and_an_answer_resumes_its_conversation(project, cli):
    project.commit(**{"check.sh": "true\n"})
    project.plan(a="begin\n" + works('outlive ask "Which colour?" >colour').removeprefix("begin"))
    plan = project.root / "plan.toml"
    plan.write_text(f'context = "Use tabs."\n{plan.read_text()}')
    said = project.text("--verify", "sh check.sh", "--allow", "npm install", status=1)
    answer, carry_on, *_ = offered(said)
    assert offered(follow(project, answer.replace("TEXT", "teal"))) == ["outlive run"]
    follow(project, offered(follow(project, carry_on))[-1])
    assert (project.root / "colour").read_text() == "teal\n"

    first, second = (project.noted(f"a.{n}.args").split() for n in (1, 2))
    assert (first[-2], second[-2:]) == ("--session-id", ["--resume", first[-1]])
    for needed in (
        *("Use tabs.", "This must pass afterwards: sh check.sh", "`npm install`", "ask_person"),
        "protected, and a change to one waits for a person: check.sh",
        "The question was: Which colour?\nThe answer: teal",
    ):
        assert needed in project.noted("a.2.prompt")


def test_what_status_offers_moves_each_kind_of_hold_on(night, cli):
    once = 'test -e "$STAGE/%s" || { : >"$STAGE/%s"; %s; }'
    night.plan(
        failed={"command": once % ("f", "f", "exit 1")},
        manual={"command": once % ("m", "m", "kill -9 $$"), "resume": "manual"},
        person={"command": "true"},
        approval={"approve": True},
    )
    cli("load", "plan.toml")
    cli("hold", "person")
    night.run(status=1)
    status = cli.json("status")
    kinds = [each["hold_kind"] for each in status["unfinished"]]
    assert (status["state"], kinds) == ("stuck", ["failed", "manual", "person", "question"])
    said = follow(night, " && ".join(offered(cli("status").stdout)))
    assert "Finished" in follow(night, *offered(said))


def test_once_the_money_is_spent_decisions_still_work_and_a_higher_cap_is_offered(project, cli):
    project.plan(
        a=works("echo >a", cost=1),
        ok={"subject": "Is it right?", "approve": True, "blocked_by": ["a"]},
        b={"script": works("echo >b", cost=1), "priority": -1},
    )
    higher = "outlive run --name plan --max-cost DOLLARS"
    assert higher in offered(project.text("--max-cost", "1", "--workers", "1", status=1))
    status = cli("status").stdout
    assert f"`{higher}`" in status and "it needs your approval (Is it right?)" in status
    assert cli.json("reject", "a")["held"] == ["plan/ok"]
    assert "which was rejected" in cli.error("answer", "ok", "yes")["message"]
    assert offered(follow(project, *offered(cli("status").stdout))) == [higher]
    said = follow(project, higher.replace("DOLLARS", "5"))
    assert offered(said)[0] == "outlive answer plan/ok yes" and project.files() >= {"a", "b"}
