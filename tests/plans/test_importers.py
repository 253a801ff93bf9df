import json
import os
import re

import pytest

from outlive.plans import read_plan
from support.graphs import files_under, only, refused
from support.plans import FIXTURES, do, issue, load_issues, load_path, load_text, outline
from support.runs import shown

pytestmark = only("sqlite")


def test_beads(graph):
    report = load_path(graph, FIXTURES / "issues.jsonl")
    assert outline(graph) == {
        "sh-1": "ready",
        "sh-2": "blocked sh-1 sh-2.1 sh-2.2",
        "sh-2.1": "blocked sh-1",
        "sh-2.2": "done sh-1",
        "sh-3": "running",
        "sh-4": "held",
        "sh-5": "held",
    }
    first = shown(graph, "sh-1")
    assert all(text in first.description for text in ("électrique", "three", "1300", "Ask"))
    assert first.priority > 0 > shown(graph, "sh-2.1").priority
    assert (shown(graph, "sh-3").owner, shown(graph, "sh-2.2").owner) == ("buyer", "plumber")
    assert shown(graph, "sh-4").subject == "Sign, second draft"
    assert list(report.held) == ["p/sh-4", "p/sh-5"]
    assert all(text in " ".join(report.notes) for text in ("line 10", "row of sh-4", "sh-6"))
    do(graph, "sh-1", "sh-2.1")
    assert shown(graph, "sh-2").phase == "done"


def test_task_master(graph):
    load_path(graph, FIXTURES / "tasks.json")
    assert outline(graph) == {
        "1": "done",
        "2": "ready 1",
        "3": "blocked 2 3.1 3.10 3.2",
        "3.1": "running 2",
        "3.2": "blocked 2 3.1 4",
        "3.10": "done 2 3.2",
        "4": "held",
        "winter/1": "held",
    }
    assert shown(graph, "3.10").skipped
    assert [shown(graph, key).priority for key in ("2", "3.2")] == [2, -1]
    assert all(text in shown(graph, "2").description for text in ("pond", "größer", "water"))
    assert "'winter/2' is not in the file" in shown(graph, "winter/1").reason


def test_task_master_keys_outlast_the_move_to_tags(graph):
    group = {"tasks": [{"id": 1, "title": "a"}]}
    load_text(graph, "tasks.json", json.dumps(group))
    assert load_text(graph, "tasks.json", json.dumps({"master": group})).unchanged == 1


def test_an_id_written_as_a_whole_float_is_that_integer(graph):
    subtasks = [{"id": 1.0}, {"id": 10.0, "dependencies": [1.0]}]
    tasks = [{"id": 1.0}, {"id": 2.0, "dependencies": [1], "subtasks": subtasks}]
    load_text(graph, "tasks.json", json.dumps({"tasks": tasks}))
    assert outline(graph) == {
        "1": "ready",
        "2": "blocked 1 2.1 2.10",
        "2.1": "blocked 1",
        "2.10": "blocked 1 2.1",
    }


def test_repeated_ids_stay_separate_and_all_block(graph):
    tasks = [{"id": 1, "title": "a"}, {"id": 1, "title": "b"}, {"id": 2, "dependencies": [1]}]
    load_text(graph, "tasks.json", json.dumps({"tasks": tasks}))
    assert outline(graph) == {"1": "ready", "1+2": "ready", "2": "blocked 1 1+2"}


@pytest.mark.parametrize("status", ["deferred", "cancelled", "done"])
def test_subtasks_of_a_task_that_is_not_going_ahead_are_held(graph, status):
    tasks = [{"id": 1, "status": status, "subtasks": [{"id": 1, "status": "pending"}]}]
    load_text(graph, "tasks.json", json.dumps({"tasks": tasks}))
    assert "part of 1" in shown(graph, "1.1").reason


def test_claude_code(graph):
    load_path(graph, FIXTURES / "claude")
    assert outline(graph) == {"2": "running", "3": "done", "10": "blocked 2 3"}
    assert shown(graph, "p/2").owner == "coder"


def test_ralph(graph):
    stories = [
        {"id": "US-4", "title": "Drink", "passes": False},
        {"id": "US-2", "title": "Pour", "priority": 10, "passes": False, "dependsOn": ["US-3"]},
        {"id": "US-1", "title": "Boil", "priority": 1, "passes": True, "notes": ""},
        {"id": "US-3", "title": "Steep", "priority": 2, "passes": False, "description": "Wait."}
        | {"acceptanceCriteria": ["It is brown", "It is hot"], "notes": "No bags"},
    ]
    file = {"project": "Tea", "userStories": stories}
    assert load_text(graph, "prd.json", json.dumps(file)).kind == "ralph"
    assert outline(graph) == {
        "US-1": "done",
        "US-3": "ready US-1",
        "US-2": "blocked US-3",
        "US-4": "blocked US-2",
    }
    assert shown(graph, "US-3").description == (
        "Wait.\n\n## Acceptance criteria\n\n- It is brown\n- It is hot\n\n## Notes\n\nNo bags"
    )


@pytest.mark.parametrize(
    "wrap", [list, lambda rows: {"tasks": rows}, lambda rows: {"phases": [{"tasks": rows}]}]
)
def test_ralph_stories_with_no_ids_or_under_another_name(graph, wrap):
    rows = [{"description": "Boil", "passes": True}, {"description": "Pour", "passes": False}]
    load_text(graph, "list.json", json.dumps(wrap(rows)))
    assert outline(graph) == {"boil": "done", "pour": "ready boil"}


def test_github(graph):
    def row(number, **fields):
        url = f"https://example.com/a/b/issues/{number}"
        return {"number": number, "title": f"Issue {number}", "state": "OPEN", "url": url} | fields

    elsewhere = row(1) | {"url": "https://example.com/a/c/issues/1"}
    rows = [
        row(12, blockedBy={"nodes": [elsewhere]}),
        row(11, blockedBy={"nodes": [row(3), row(99, state="CLOSED")]}, parent=row(10)),
        row(10),
        row(4, body="Like #1.\r\nBlocked by #2 and #3", labels=[{"name": "bug"}]),
        row(3, assignees=[{"login": "someone"}]),
        row(2, state="CLOSED", stateReason="NOT_PLANNED"),
        row(1, state="CLOSED", stateReason="COMPLETED"),
    ]
    load_text(graph, "issues.json", json.dumps(rows))
    assert list(outline(graph).items()) == [
        ("1", "done"),
        ("2", "done"),
        ("3", "ready"),
        ("4", "blocked 2 3"),
        ("10", "blocked 11"),
        ("11", "blocked 3"),
        ("12", "held"),
    ]
    assert (shown(graph, "p/1").skipped, shown(graph, "p/2").skipped) == (False, True)
    assert "#1.\nBlocked by #2 and #3\n\n## Labels\n\nbug" in shown(graph, "p/4").description


@pytest.mark.parametrize("database", ["beads.db", "embeddeddolt/shop/.dolt/noms/manifest"])
def test_a_beads_file_that_is_older_than_its_database_says_so(graph, workspace, database):
    (workspace / database).parent.mkdir(parents=True, exist_ok=True)
    (workspace / database).touch()
    os.utime(workspace / database, (0, 0))
    assert load_issues(graph, issue("a")).notes == []
    os.utime(workspace / database, (2**32, 2**32))
    assert "bd export | outlive load -" in load_issues(graph, issue("a")).notes[0]


def test_beads_from_a_pipe_is_the_plan_of_its_file(cli, workspace):
    text = (FIXTURES / "issues.jsonl").read_text()
    (workspace / ".beads").mkdir()
    (workspace / ".beads/issues.jsonl").write_text(text)
    cli("load", ".beads/issues.jsonl")
    assert "0 new tasks, 7 unchanged" in cli("load", "-", input=text).stdout


def test_a_cycle_is_cut_and_the_task_that_lost_a_blocker_is_held(graph):
    report = load_issues(graph, issue("a", after="b"), issue("b", after="a"), issue("c", after="c"))
    assert outline(graph) == {"a": "held", "b": "blocked a", "c": "held"}
    assert "cycle" in report.held["p/a"]


def test_a_cycle_through_a_finished_task_holds_nothing(graph):
    load_issues(graph, issue("a", "closed", after="bz"), issue("b", after="a"))
    assert outline(graph) == {"a": "done", "b": "ready a"}


def test_a_parent_that_its_children_wait_for_is_work_and_not_a_milestone(graph):
    load_issues(graph, issue("e"), issue("a", after="e", parent="e"))
    assert outline(graph) == {"e": "ready", "a": "blocked e"}


def test_blockers_pass_down_through_every_level(graph):
    load_issues(
        graph, issue("c", parent="s"), issue("s", parent="e"), issue("e", after="x"), issue("x")
    )
    assert outline(graph)["c"] == "blocked x"


def test_an_epic_may_have_more_children_than_a_task_may_have_blockers(graph):
    blockers = [issue(f"b{n}") for n in range(60)]
    children = [issue(f"c{n}", "closed", parent="e") for n in range(10_001)]
    epic = issue("e", after=[blocker["id"] for blocker in blockers])
    load_issues(graph, epic, *blockers, *children, issue("last", parent="e"))
    assert len(shown(graph, "last").blocked_by) == 1  # not 60 for each child
    do(graph, *(f"p/b{n}" for n in range(60)))
    assert shown(graph, "p/e").phase == "blocked"
    do(graph, "last")
    assert shown(graph, "p/e").phase == "done"


def test_text_past_a_limit_is_cut_and_not_refused(graph):
    report = load_issues(
        graph, issue("a", title="x" * 2000), issue("b", title="\0\ud800", notes="é" * 600_000)
    )
    assert shown(graph, "p/a").description == "x" * 2000
    assert report.notes == ["Cut the description of b: it is larger than 1 MiB."]


@pytest.mark.parametrize("file", ["plan.toml", "issues.jsonl", "tasks.json", "tasks.md"])
def test_a_bom_crlf_blank_lines_and_the_case_of_a_status_change_nothing(graph, workspace, file):
    text = (FIXTURES / file).read_text()
    text = re.sub(r'("status": ?)("\S+?")', lambda found: found[1] + found[2].upper(), text)
    (workspace / file).write_bytes(f"\ufeff\n\n{text}\n \n".replace("\n", "\r\n").encode())
    clean, saved = (
        read_plan(str(folder / file), graph.workspace.root, "p") for folder in (FIXTURES, workspace)
    )
    assert (saved.tasks, saved.progress) == (clean.tasks, clean.progress)


@pytest.mark.parametrize(
    ("file", "text", "saying"),
    [
        ("notes.txt", "hello", "an Outlive plan (.toml), a Markdown checklist, a Beads"),
        ("package.json", '{"name": "x"}', "outlive export"),
        ("README.md", "- buy milk", "lines like `- [ ] Create"),
        ("issues.json", '[{"number": 1}]', "gh issue list"),
        ("issues.jsonl", '{"id": "a", "title": "a"}\n<<<<<<< HEAD', "line 2 is not valid JSON"),
        ("tasks.json", '{"tasks": [\n{"id": 1},]}', "line 2"),
        ("README.md", "```\n- [ ] buy milk\n```", "Made no task of line 2"),
        ("issues.json", "[]\n", "is empty"),
        ("tasks.json", '{"tasks": []}', "has no tasks"),
        ("tasks.json", '{"tasks": ' + "[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_that_cannot_be_read_says_why(graph, workspace, file, text, saying):
    with refused("invalid_arguments", saying):
        load_text(graph, file, text)
    assert list(files_under(workspace)) == [file]


def test_the_command_names_all_that_is_held_or_dropped(cli, workspace):
    said = cli("load", FIXTURES / "issues.jsonl", "--dry-run", "--name", "shop").stdout
    assert said.startswith("Would load shop: 7 new tasks.\n")
    assert "From beads: 2 blocked, 1 ready, 1 running, 2 held, 1 done." in said
    assert "Held sh-4: its status is 'deferred'." in said and "Dropped sh-6" in said
    assert files_under(workspace) == {}
