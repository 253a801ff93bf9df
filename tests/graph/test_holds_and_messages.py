"""Why a task is held decides what releases it."""

import pytest

from outlive import LeaseLost
from outlive.graph import leases, shape, steering, steps
from outlive.graph.shape import create
from outlive.model.state import Outcome, Terms
from outlive.model.task import Spec, id_for
from outlive.store.records.coding import PAUSES, SPENT, Pause, Usage
from support.graphs import only, refused

one_store = only("sqlite")


def start(graph, key, **terms):
    """Lease any kind of task, as a runtime would."""

    def grant(tx):
        return graph.grant(tx, graph.entry(key).record, "w", Terms(**terms))

    return graph.session.run("write", grant)


def end(graph, lease, *outcome, **more):
    graph.session.run("write", leases.finish, [(lease.record, Outcome(*outcome, **more))])
    return graph.show(lease.task.id)


def add(graph, key, **fields):
    return graph.session.run("shape", create, Spec(id_for(key), key, key=key, **fields), "me")


def test_retry_all_releases_only_what_failed(graph):
    for key in ("failed", "person", "manual", "question", "source"):
        graph.create(key, key=key, resume="manual" if key == "manual" else "auto")
    start(graph, "failed").fail()
    graph.hold("person")
    end(graph, start(graph, "manual"), "crashed")
    with pytest.raises(LeaseLost):
        start(graph, "question").ask("Which?")
    graph.session.run("write", steering.hold, "source", "dropped", "file", "source")
    assert all(graph.show(task.id).hold_kind == task.subject for task in graph.list())

    assert graph.retry_all() == [graph.get("failed").id]
    assert graph.counts()["held"] == 4
    with refused("task_invalid_state", "outlive answer", graph):
        graph.retry("question")
    for key in ("person", "manual", "source"):
        graph.retry(key)
        assert graph.show(key).hold_kind is None


@only("postgres")
def test_retry_all_takes_no_more_round_trips_for_more_tasks(graph, monkeypatch):
    from outlive.store.postgres.wire import Wire

    trips, trip, counts = [], Wire.trip, []
    monkeypatch.setattr(Wire, "trip", lambda *a, **k: trips.append(1) or trip(*a, **k))
    for size in (2, 20):
        for _ in range(size):
            graph.create("task")
        while lease := graph.acquire(graph.agents.spawn().id):
            lease.fail()
        trips.clear()
        assert len(graph.retry_all()) >= size
        counts.append(len(trips))
    assert counts[0] == counts[1]


def test_a_question_costs_nothing_and_its_answer_is_kept(graph):
    graph.create("task", key="task")
    with pytest.raises(LeaseLost):
        graph.acquire("w").ask("Which region?")
    held = graph.show("task")
    assert (held.question, held.failures, held.restarts) == ("Which region?", 0, 0)
    graph.answer("task", "north", by="alice")
    with refused("task_invalid_state", "has asked nothing", graph):
        graph.answer("task", "south")
    lease = graph.acquire("w")
    assert lease.ask("Which region?") == "north"
    lease.fail()
    graph.retry("task", "try harder")
    told = [(m.by, m.question, m.text) for m in graph.acquire("w").messages]
    assert told == [("alice", "Which region?", "north"), ("user", None, "try harder")]


@one_store
def test_a_plain_claim_goes_on_after_its_answer(graph):
    graph.claim(graph.create("task", key="task").id, "alice")
    assert graph.ask("task", "alice", "May I?") is None
    graph.answer("task", "go on")
    assert graph.ask("task", "alice", "May I?") == "go on"
    graph.complete("task", "alice")
    assert [attempt.outcome for attempt in graph.attempts("task")] == ["completed"]


def test_an_approval_is_asked_for_when_it_is_ready_and_only_yes_completes_it(graph):
    graph.create("build", key="build")
    graph.create("Ship it?", key="ok", approve=True, blocked_by=["build"])
    graph.create("ship", key="ship", blocked_by=["ok"])
    with refused("task_invalid_state", graph=graph):
        graph.answer("ok", "yes")
    graph.acquire("w").complete()
    assert (graph.show("ok").hold_kind, graph.acquire("w")) == ("question", None)
    with refused("invalid_arguments", "yes or no", graph):
        graph.answer("ok", "perhaps")
    graph.answer("ok", "no")
    assert graph.show("ok").phase == "held"
    graph.answer("ok", "Yes")
    assert graph.acquire("w").task.subject == "ship"


@one_store
def test_an_approval_that_gains_a_blocker_cannot_be_given_early(graph):
    graph.create("Ship it?", key="ok", approve=True)
    graph.edit("ok", blocked_by=[graph.create("build").id])
    assert graph.show("ok").phase == "blocked"
    graph.acquire("w").complete()
    assert graph.show("ok").phase == "held"


@one_store
@pytest.mark.parametrize(
    "ending", [Outcome("deferred"), Outcome("sent_back"), Outcome("parked", question="Sure?")]
)
def test_a_manual_command_that_has_run_is_never_started_again_unasked(graph, ending):
    for key in ("ran", "check"):
        graph.create(key, key=key, command="true", resume="manual")
    graph.session.run("write", leases.finish, [(start(graph, "ran").record, ending)])
    if ending.question:
        graph.answer("ran", "yes")
    assert graph.show("ran").hold_kind == "manual"
    assert end(graph, start(graph, "check"), "deferred", repeats_nothing=True).phase == "requeued"


@one_store
def test_a_death_in_the_landing_queue_charges_nobody(graph, clock):
    graph.create("task", key="task", resume="manual")
    assert graph.session.run("write", leases.start_landing, start(graph, "task").record)
    assert graph.show("task").label == "landing"
    clock.advance(60)
    graph.requeue()
    assert (graph.show("task").phase, graph.show("task").restarts) == ("requeued", 0)


def test_retry_lifts_a_wait_and_a_pause_and_fresh_drops_all_progress(graph, clock):
    add(graph, "task", function="f")
    agent = graph.agents.spawn()
    graph.agents.extend_context(agent.id, ["a conversation"])
    lease = graph.session.run(
        "write",
        lambda tx: graph.grant(tx, graph.entry("task").record, agent.id, Terms(profile="p")),
    )
    lease.save({"row": 5})
    graph.session.run("lease", steps.save, [steps.FinishedStep(lease.record, "key", "one", "1")])
    graph.session.run("write", PAUSES.put, "p", Pause(clock() + 900, "rate limit", 1))
    assert end(graph, lease, "deferred", until=clock() + 900).steps == ["one"]

    graph.retry("task")
    kept = graph.show("task")
    assert (kept.not_before, kept.checkpoint) == (0, {"row": 5})
    assert graph.session.run("read", PAUSES.all) == {}
    graph.retry("task", fresh=True)
    assert (graph.show("task").checkpoint, graph.show("task").steps) == (None, [])
    assert graph.agents.get(agent.id).cognitive.context is None


def test_a_change_to_running_work_stops_it_and_tells_the_next_attempt(graph):
    graph.create("task", "old", key="task")
    lease = graph.acquire("w")
    graph.edit("task", priority=3)
    lease.save(1)
    graph.edit("task", description="new", by="alice")
    with pytest.raises(LeaseLost):
        lease.complete()
    graph.edit("task", subject="renamed")
    state = graph.acquire("w").record.state
    assert (state.last.changed, state.restarts) == (("description", "subject"), 0)


def test_a_parent_waits_for_its_children_and_takes_them_with_it_into_a_hold(graph):
    parent = add(graph, "parent", function="f")
    drafts = [
        shape.Draft(
            Spec(id_for(key), key, key=key, function="f", parent=parent.spec.id),
            caller=parent.state.seq,
        )
        for key in "ab"
    ]
    children = graph.session.run("shape", shape.reshape, drafts, "me")
    end(graph, start(graph, "parent"), "waiting", wakes_at=2)
    start(graph, "a").complete()
    assert graph.show("parent").phase == "blocked"

    lease = start(graph, "b")
    graph.hold("parent")
    with pytest.raises(LeaseLost):
        lease.complete()
    assert graph.counts()["held"] == 2
    graph.retry("parent")
    start(graph, "b").complete()
    assert graph.show("parent").phase == "requeued"
    assert graph.show("parent").children == [child.spec.id for child in children]


def test_a_tasks_records_go_with_it(graph):
    task = graph.create("task")
    graph.hold(task.id)
    graph.retry(task.id, "a message")
    graph.session.run("write", SPENT.put, task.id, Usage(5))
    graph.remove(task.id)
    count = "SELECT count(*) FROM documents WHERE kind <> 'store'"
    assert graph.session.run("read", lambda tx: tx.ledger.db.rows(count)) == [(0,)]


@one_store
def test_an_attempt_that_died_ends_when_it_was_last_known_alive(graph, clock):
    graph.create("task", key="task")
    lease = graph.acquire("w", tied=False)
    clock.advance(4)
    lease.renew(100)
    clock.advance(3600)
    graph.requeue()
    (attempt,) = graph.attempts("task")
    assert attempt.ended - attempt.started == 4


@one_store
def test_a_task_with_no_plan_joins_its_blockers_one_plan(graph):
    for key, plan in (("p/a", "p"), ("p/b", "p"), ("q/c", "q")):
        add(graph, key, plan=plan)
    assert graph.show(graph.create("one", blocked_by=["a", "p/b"]).id).plan == "p"
    assert graph.show(graph.create("two", blocked_by=["a", "c"]).id).plan is None
