import asyncio
import os
import signal
import threading

import pytest

import outlive
from outlive import RestartPolicy, TaskStorageError
from outlive.graph.heartbeat import Heartbeat
from support import wait_until
from support.graphs import kinds, only, phase, refused

AT_ONCE = RestartPolicy(backoff=0)


def subjects(graph, names, **options):
    return [graph.create(name, **options) for name in names]


@pytest.mark.parametrize("batch", [1, 3])
def test_work_runs_every_task_once_after_its_blockers(live, batch):
    top = live.create("top")
    middle = subjects(live, "abcd", blocked_by=[top.id])
    last = live.create("last", blocked_by=[task.id for task in middle])
    ran = []

    def handler(lease):
        ran.append(lease.task.subject)
        if lease.task.id == last.id:
            live.create("added")
        return {"was": lease.task.subject}

    assert live.work(handler, batch=batch) == 7
    assert ran == ["top", *"abcd", "last", "added"]
    assert live.show(last.id).result == {"was": "last"}
    assert "outlive-renew" not in [thread.name for thread in threading.enumerate()]


def test_an_exception_or_a_result_that_is_not_json_is_a_failure(live):
    raises, returns, _ = subjects(live, ["raises", "returns", "fine"])
    after = live.create("after", blocked_by=[raises.id])
    steps = {"raises": lambda: 1 / 0, "returns": object, "fine": list}
    assert live.work(lambda lease: steps[lease.task.subject]()) == 1
    assert "ZeroDivisionError" in live.show(raises.id).reason
    assert "not JSON" in live.show(returns.id).reason
    assert phase(live, after) == "blocked"


def test_a_cancellation_is_a_failure_and_a_note_does_not_hide_the_cause(live):
    def handler(lease):
        error = asyncio.CancelledError("the cause")
        error.add_note("a note")
        raise error

    task = live.create("task")
    assert live.work(handler) == 0
    assert live.attempts(task.id)[0].facts["reason"].endswith("CancelledError: the cause\na note")
    assert phase(live, task) == "held"


def test_work_inside_a_handler_is_refused_rather_than_wait_for_itself(live):
    def handler(lease):
        with refused("invalid_arguments", "inside a handler"):
            live.work(handler)

    live.create("task")
    assert live.work(handler) == 1


def test_a_handlers_forked_child_that_returns_reports_nothing(live, children):
    def handler(lease):
        if child := os.fork():
            os.waitpid(child, 0)
        return "parent" if child else "child"

    def work(child):
        parent = os.getpid()
        try:
            return live.work(handler)
        finally:
            if os.getpid() != parent:
                os._exit(0)

    task = live.create("task")
    assert children.fork(work).hear() == 1
    assert live.show(task.id).result == "parent"


def test_an_async_handler_is_refused_before_it_can_fail_every_task(live):
    live.create("task")

    async def handler(lease):
        return 1

    with refused("invalid_arguments", "async", live):
        live.work(handler)


def test_work_waits_out_a_backoff_and_resumes_from_the_checkpoint(workspace, store):
    def handler(lease):
        if lease.checkpoint is None:
            lease.save("half")
            raise OSError
        return lease.checkpoint

    with outlive.open(workspace, store, policy=RestartPolicy(backoff=0.05)) as graph:
        task = graph.create("task", retries=1)
        assert graph.work(handler) == 1
        assert graph.show(task.id).result == "half"


def test_a_handler_may_end_its_own_lease(live):
    done, failed = subjects(live, "ab")
    live.work(lambda it: it.complete(1) and 2 if it.task.id == done.id else it.fail("no"))
    assert (live.show(done.id).result, live.show(failed.id).reason) == (1, "no")


def test_a_silent_handler_outlasts_ten_leases_and_runs_once(graph, workspace, clock):
    task = graph.create("task")

    def handler(lease):
        with outlive.open(workspace, clock=clock) as rival:
            for _ in range(14):
                clock.advance(0.075)
                wait_until(lambda: rival.show(task.id).lease.expires == clock.now + 0.1)
                assert rival.acquire("rival") is None

    assert graph.work(handler, ttl=0.1) == 1
    assert kinds(graph, task) == ["created", "acquired", "completed"]


def test_an_interrupt_keeps_what_is_finished_and_frees_the_rest_for_nothing(live):
    tasks = subjects(live, "abc")

    def handler(lease):
        if lease.task.subject == "b":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        live.work(handler, batch=3)
    assert [kinds(live, task)[-1] for task in tasks] == ["completed", "stopped", "released"]
    assert [live.acquire("next").record.state.restarts for _ in "bc"] == [0, 0]


def test_a_killed_worker_repeats_at_most_its_batch(live, children):
    subjects(live, "abcde")

    def until_d(graph, me):
        graph.work(lambda it: it.task.subject == "d" and me.hang(it.save("half")), 2, ttl=3600)

    child = children.start(until_d, policy=AT_ONCE)
    child.hear()
    child.kill()
    ran = []
    live.work(lambda lease: ran.append((lease.task.subject, lease.checkpoint)))
    assert sorted(ran) == [("c", None), ("d", "half"), ("e", None)]


def test_a_task_that_kills_its_worker_does_not_spend_the_budgets_of_its_batch(live, children):
    tasks = subjects(live, "abc")

    def work(graph, me):
        graph.work(lambda it: it.task.subject == "b" and os.kill(os.getpid(), signal.SIGKILL), 3)

    exits = [children.start(work, policy=RestartPolicy(2, 0)).join() for _ in range(4)]
    assert exits == [-signal.SIGKILL] * 3 + [0]
    assert [phase(live, task) for task in tasks] == ["done", "held", "done"]


def test_work_waits_for_another_holder_and_takes_over_when_it_dies(live, children):
    first = live.create("first")
    live.create("second", blocked_by=[first.id])
    holder = children.start(
        lambda graph, me: me.hang(graph.acquire("a", 3600).epoch), policy=AT_ONCE
    )
    holder.hear()
    waiter = children.start(lambda graph, me: me.tell() or graph.work(lambda lease: None))
    waiter.hear()
    holder.kill()
    assert waiter.hear() == 2


def test_a_worker_that_was_replaced_neither_reports_nor_starts_the_rest_of_its_batch(
    graph, workspace, clock
):
    tasks = subjects(graph, "abc")
    ran = []

    def sleeps_through_its_lease(lease):
        ran.append(lease.task.subject)
        clock.advance(4000)
        with outlive.open(workspace, clock=clock) as other:
            assert other.work(lambda lease: "successor") == 3
        return "stale"

    assert graph.work(sleeps_through_its_lease, batch=3, ttl=3600) == 0
    assert ran == ["a"]
    assert [graph.show(task.id).result for task in tasks] == ["successor"] * 3


def test_after_a_sleep_a_worker_requeues_neither_its_own_lease_nor_a_peers(
    graph, clock, monkeypatch
):
    monkeypatch.setattr("outlive.graph.worker.SURVEY_EVERY", 0)
    tasks = subjects(graph, ["peer's", "sleeps", "wakes"])
    peer = graph.acquire("peer", 3600)

    def handler(lease):
        if lease.task.subject == "sleeps":
            clock.advance(86_400)
        else:
            peer.renew()
            peer.complete()

    assert graph.work(handler, ttl=3600) == 2
    assert [graph.show(task.id).attempts for task in tasks] == [1, 1, 1]


@only("sqlite")
def test_the_wait_after_an_outage_is_one_lease_period(graph, monkeypatch):
    graph.create("task")
    elapsed = [0.0]
    monkeypatch.setattr("outlive.graph.heartbeat.time.monotonic", lambda: elapsed[0])
    heartbeat = Heartbeat(graph.session, 10)
    waits = []
    for pause in (2, 60, 5, 5):
        elapsed[0] += pause
        heartbeat.beat()
        waits.append(heartbeat.wariness())
    assert waits == [0, 10, 5, 0]


def test_finished_work_waits_for_a_store_that_is_away(live, monkeypatch):
    task = live.create("task")
    store, ran = live.session.store, []

    def away(*args):
        monkeypatch.undo()
        raise TaskStorageError("away")

    def handler(lease):
        ran.append(lease.epoch)
        monkeypatch.setattr(store, "begin", away)

    assert live.work(handler, ttl=3600) == 1
    assert (ran, phase(live, task)) == ([1], "done")


def test_a_handlers_forked_child_does_not_give_the_lease_back(live, children):
    task = live.create("task")

    def handler(lease):
        if not (pid := os.fork()):
            raise SystemExit
        os.waitpid(pid, 0)

    def work(graph, me):
        try:
            return graph.work(handler)
        except SystemExit:
            os._exit(0)

    assert children.start(work).hear() == 1
    assert kinds(live, task) == ["created", "acquired", "completed"]
