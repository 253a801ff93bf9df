import re
from zlib import crc32

import pytest

import outlive
from outlive.graph import steering
from outlive.store.records.plans import FORMAT_1_IMPORTS, LAST_LOADS
from support.graphs import everything, only, refused
from support.plans import do, issue, load_issues, load_tasks, lose_ledger, outline
from support.runs import shown


def hold(graph, key, kind):
    graph.session.run("write", steering.hold, f"p/{key}", "why", "me", kind)


def test_loading_the_same_plan_again_changes_nothing(graph, workspace):
    load_tasks(graph, workspace, a={}, b={})
    do(graph, "a")
    graph.hold(graph.resolve("b"))
    before = everything(graph)
    assert load_tasks(graph, workspace, a={}, b={}).unchanged == 2
    assert everything(graph) == before


def test_loading_again_adds_updates_releases_and_holds(graph, workspace):
    load_tasks(graph, workspace, a={}, fixed="false", gone={}, done={})
    do(graph, "done")
    hold(graph, "fixed", "failed")
    report = load_tasks(graph, workspace, a={"blocked_by": ["new"]}, fixed="true", new={})
    assert (report.added, report.updated) == (1, ["p/a", "p/fixed"])
    assert (report.released, list(report.held)) == (["p/fixed"], ["p/gone"])
    assert outline(graph) == {
        "a": "blocked new",
        "fixed": "ready",
        "gone": "held",
        "done": "done",
        "new": "ready",
    }
    assert load_tasks(graph, workspace, gone={}).released == ["p/gone"]


def test_a_changed_completed_task_refuses_and_names_the_ways_on(graph, workspace):
    load_tasks(graph, workspace, a={})
    do(graph, "a")
    changed = {"a": {"subject": "other"}, "b": {}}
    with refused("task_invalid_state", "'p/a' is completed, but its subject", graph) as caught:
        load_tasks(graph, workspace, **changed)
    assert re.findall("--[a-z-]+", str(caught.value)) == ["--redo", "--keep-done", "--name"]
    assert load_tasks(graph, workspace, keep_done=True, **changed).kept_done == ["p/a"]
    assert load_tasks(graph, workspace, name="again", **changed).added == 2
    assert (shown(graph, "p/a").phase, shown(graph, "again/a").phase) == ("done", "ready")


def test_an_attempt_at_an_old_definition_cannot_complete_the_new_one(graph, workspace):
    load_tasks(graph, workspace, a={})
    lease = graph.acquire("me")
    load_tasks(graph, workspace, a={"verify": "make test"})
    with refused("lease_lost"):
        lease.complete()


def test_after_a_lost_ledger_loading_again_repeats_no_finished_work(workspace):
    tasks = {"a": {"priority": 3}, "b": {"command": "true", "blocked_by": ["a"]}}
    with outlive.open(workspace) as graph:
        load_tasks(graph, workspace, **tasks)
        do(graph, "a")
    lose_ledger(workspace)
    with outlive.open(workspace) as graph:
        assert load_tasks(graph, workspace, **tasks).added == 0
        assert outline(graph) == {"a": "done", "b": "ready a"}
        assert shown(graph, "p/b").command == "true"


@only("sqlite")
@pytest.mark.parametrize(
    ("change", "released"),
    [({"subject": "new"}, ["failed"]), ({"command": "new"}, ["failed", "manual"])],
)
def test_a_change_releases_only_the_holds_that_it_may_mend(graph, workspace, change, released):
    kinds = ["failed", "manual", "person", "question"]
    load_tasks(graph, workspace, **{kind: {"command": "old"} for kind in kinds})
    for kind in kinds:
        hold(graph, kind, kind)
    load_tasks(graph, workspace, **{kind: {"command": "old"} | change for kind in kinds})
    assert [key for key, phase in outline(graph).items() if phase == "ready"] == released


@only("sqlite")
def test_leaving_the_file_and_coming_back_lifts_no_hold_that_needs_a_person(graph, workspace):
    tasks = {kind: {} for kind in ("failed", "manual", "person")}
    load_tasks(graph, workspace, **tasks)
    for kind in tasks:
        hold(graph, kind, kind)
    load_tasks(graph, workspace, other={})
    assert shown(graph, "failed").hold_kind == "source"  # or `retry --all` would run it
    assert load_tasks(graph, workspace, other={}, **tasks).released == ["p/failed"]


def test_an_edit_stays_until_the_file_changes_that_field(graph, workspace):
    load_tasks(graph, workspace, a="one", b={})
    graph.edit("p/a", command="mine", priority=5, blocked_by=[graph.resolve("p/b")])
    added = graph.create("joined", blocked_by=[graph.resolve("p/b")])
    assert load_tasks(graph, workspace, a="one", b={}).unchanged == 2
    load_tasks(graph, workspace, a={"command": "one", "priority": 1})
    task = shown(graph, "p/a")
    assert (task.command, task.priority, len(task.blocked_by)) == ("mine", 1, 1)
    assert graph.show(added.id).phase == "blocked"


@only("sqlite")
def test_a_task_that_was_edited_and_then_done_is_not_refused(graph, workspace):
    load_tasks(graph, workspace, a={})
    graph.edit("p/a", description="mine")
    do(graph, "p/a")
    assert load_tasks(graph, workspace, a={}).unchanged == 1
    assert load_tasks(graph, workspace, a={"timeout": 5, "retries": 2}).updated == ["p/a"]
    assert (shown(graph, "p/a").phase, shown(graph, "p/a").description) == ("done", "mine")


@pytest.mark.parametrize("change", [{"description": "new"}, {"priority": 1}])
def test_a_running_task_is_stopped_if_its_work_has_changed(graph, workspace, change):
    load_tasks(graph, workspace, a={})
    graph.acquire("me")
    report = load_tasks(graph, workspace, a=change)
    expected = (["p/a"], "requeued") if "description" in change else ([], "running")
    assert (report.stopped, shown(graph, "p/a").phase) == expected


CHAIN = {"a": {}, "b": {"blocked_by": ["a"]}, "c": {"blocked_by": ["b"]}, "other": {}}


def test_redo_does_again_what_changed_and_what_waited_for_it(graph, workspace):
    load_tasks(graph, workspace, **CHAIN)
    do(graph, "p/a", "p/b", "other")
    changed = CHAIN | {"a": {"description": "new"}, "d": {"blocked_by": ["a"]}}
    assert load_tasks(graph, workspace, redo=True, **changed).redone == ["p/a", "p/b"]
    assert outline(graph) == {
        "a@1": "done",
        "b@1": "done a@1",
        "other": "done",
        "a": "ready",
        "b": "blocked a",
        "c": "blocked b",
        "d": "blocked a",
    }
    assert (shown(graph, "p/a").description, shown(graph, "p/a@1").description) == ("new", "")
    assert load_tasks(graph, workspace, redo=True, **changed).unchanged == 5


@only("sqlite")
def test_a_change_that_was_left_done_is_settled_until_the_task_is_redone(graph, workspace):
    load_tasks(graph, workspace, **CHAIN)
    do(graph, "p/a", "p/b", "other")
    tasks = CHAIN | {key: CHAIN[key] | {"description": "new"} for key in ("b", "other")}
    load_tasks(graph, workspace, keep_done=True, **tasks)
    assert load_tasks(graph, workspace, **tasks).unchanged == 4

    tasks["a"] = {"subject": "new"}
    assert load_tasks(graph, workspace, redo=True, **tasks).redone == ["p/a", "p/b"]
    assert (shown(graph, "p/b").description, shown(graph, "other").description) == ("new", "")
    graph.redo("p/other")
    assert load_tasks(graph, workspace, **tasks).updated == ["p/other"]
    assert shown(graph, "p/other").description == "new"


def test_blockers_are_compared_by_key_also_after_a_lost_ledger(workspace):
    with outlive.open(workspace) as graph:
        load_tasks(graph, workspace, **CHAIN)
        do(graph, "p/a", "p/b")
        graph.redo("p/a")
    lose_ledger(workspace)
    with outlive.open(workspace) as graph:
        report = load_tasks(graph, workspace, **CHAIN, d={"blocked_by": ["a"]})
        assert (report.added, report.unchanged) == (1, 4)
        assert [shown(graph, f"p/{key}").phase for key in "abd"] == ["ready", "done", "blocked"]


@only("sqlite")
def test_with_no_record_of_the_last_load_the_file_is_compared_with_the_graph(graph, workspace):
    load_tasks(graph, workspace, a={}, b={}, gone={})
    do(graph, "p/a")
    hold(graph, "b", "failed")
    graph.session.run("write", LAST_LOADS.drop, "p")
    report = load_tasks(graph, workspace, a={}, b={})
    assert (report.unchanged, report.released, list(report.held)) == (2, [], ["p/gone"])


@only("sqlite")
def test_the_record_of_an_import_in_format_1_is_read(graph):
    load_issues(graph, issue("a"))
    graph.edit("p/a", subject="mine")
    task_id = graph.resolve("p/a")
    values = ('"a"', '""', "[]", "0", "false", '"p/a"', '"p"')
    with graph.session.transaction("write") as tx:
        LAST_LOADS.drop(tx, "p")
        FORMAT_1_IMPORTS.put(tx, "p", {task_id: [[crc32(v.encode()) for v in values], None]})
    load_issues(graph, issue("a", description="new"))
    assert (shown(graph, "p/a").subject, shown(graph, "p/a").description) == ("mine", "new")


@only("sqlite")
def test_an_import_that_was_done_here_keeps_its_old_text_or_is_done_again(graph):
    load_issues(graph, issue("a"))
    do(graph, "p/a")
    assert load_issues(graph, issue("a", title="new")).kept_done == ["p/a"]
    assert shown(graph, "p/a").subject == "a"
    assert load_issues(graph, issue("a", title="new"), redo=True).redone == ["p/a"]


def test_an_unchanged_plan_is_compared_with_its_tasks_only_after_one_is_removed(
    graph, workspace, monkeypatch
):
    load_tasks(graph, workspace, a={}, b={})
    with monkeypatch.context() as patch:
        patch.delattr("outlive.plans.loader.draft")
        assert load_tasks(graph, workspace, a={}, b={}).unchanged == 2
    graph.remove(graph.resolve("b"))
    assert load_tasks(graph, workspace, a={}, b={}).added == 1
