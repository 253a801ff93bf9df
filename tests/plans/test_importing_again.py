import shutil

import outlive
from support.graphs import everything, refused
from support.plans import FIXTURES, do, issue, load_issues, load_path, lose_ledger, outline
from support.runs import shown


def test_the_same_file_changes_nothing(graph):
    for name in ("issues.jsonl", "tasks.json", "tasks.md", "claude"):
        first = load_path(graph, FIXTURES / name, name)
        before = everything(graph)
        again = load_path(graph, FIXTURES / name, name)
        assert (again.added, again.unchanged, again.held) == (0, first.added, {})
        assert everything(graph) == before


def test_what_was_closed_there_completes_here_and_ends_its_attempt(graph):
    load_issues(graph, issue("a"), issue("b", after="a"), issue("c"))
    lease = graph.acquire("me")
    report = load_issues(
        graph, issue("a", "closed"), issue("b", after="a"), issue("c", "cancelled")
    )
    assert report.completed == ["p/a", "p/c"]
    assert outline(graph) == {"a": "done", "b": "ready a", "c": "done"}
    assert shown(graph, "p/c").skipped
    with refused("lease_lost"):
        lease.complete()


def test_nothing_is_undone_and_a_changed_finished_task_is_not_refused(graph):
    load_issues(graph, issue("a"), issue("b", "closed", after="c"), issue("c", "in_progress"))
    do(graph, "p/a")
    load_issues(graph, issue("a", title="new"), issue("b"), issue("c", after="b"))
    assert outline(graph) == {"a": "done", "b": "done", "c": "running b"}


def test_what_was_started_there_is_claimed_here(graph):
    load_issues(graph, issue("a", "deferred"))
    load_issues(graph, issue("a", "in_progress", assignee="them"))
    assert (shown(graph, "p/a").phase, shown(graph, "p/a").owner) == ("running", "them")


def test_the_file_holds_and_releases(graph):
    load_issues(graph, issue("a"), issue("b", "deferred"), issue("c"))
    load_issues(graph, issue("a", "deferred"), issue("b"), issue("c", "tombstone"))
    assert outline(graph) == {"a": "held", "b": "ready", "c": "held"}


def test_what_a_person_did_here_stays(graph):
    load_issues(graph, issue("a", "deferred"), issue("b"), issue("c"), issue("d"))
    graph.retry(graph.resolve("p/a"))
    graph.hold(graph.resolve("p/b"), "mine")
    graph.edit(graph.resolve("p/c"), command="make", priority=9)
    renamed = [issue("a", "deferred", title="new"), *(issue(key, title="new") for key in "bc")]
    assert list(load_issues(graph, *renamed).held) == ["p/d"]
    graph.retry(graph.resolve("p/d"))
    load_issues(graph, *renamed)
    assert outline(graph) == {"a": "ready", "b": "held", "c": "ready", "d": "ready"}
    edited = shown(graph, "p/c")
    assert (edited.subject, edited.command, edited.priority) == ("new", "make", 9)


def test_a_started_task_that_gains_children_completes_with_them(graph):
    load_issues(graph, issue("e", "in_progress"))
    load_issues(graph, issue("e", "in_progress"), issue("a", parent="e"))
    do(graph, "p/a")
    assert outline(graph)["e"] == "done a"


def test_a_container_waits_for_a_child_that_came_as_the_last_one_closed(graph):
    load_issues(graph, issue("e"), issue("a", parent="e"))
    load_issues(graph, issue("e"), issue("a", "closed", parent="e"), issue("b", parent="e"))
    assert outline(graph)["e"] == "blocked a b"


def test_a_finished_container_may_gain_a_child(graph):
    load_issues(graph, issue("e"), issue("a", "closed", parent="e"))
    load_issues(graph, issue("e"), issue("a", "closed", parent="e"), issue("b", parent="e"))
    do(graph, "p/b")
    assert outline(graph) == {"e": "done a b", "a": "done", "b": "done"}


def test_a_claude_code_task_whose_file_is_gone_is_over(graph, workspace):
    folder = shutil.copytree(FIXTURES / "claude", workspace / "claude")
    load_path(graph, folder)
    (folder / "2.json").unlink()
    load_path(graph, folder)
    assert outline(graph) == {"2": "done", "3": "done", "10": "ready 3"}


def test_after_a_lost_ledger_holds_and_milestones_come_back(workspace):
    with outlive.open(workspace) as graph:
        load_path(graph, FIXTURES / "issues.jsonl")
        do(graph, "sh-1")
        before = outline(graph)
    lose_ledger(workspace)
    with outlive.open(workspace) as graph:
        load_path(graph, FIXTURES / "issues.jsonl")
        assert outline(graph) == before
        assert shown(graph, "sh-2").milestone
