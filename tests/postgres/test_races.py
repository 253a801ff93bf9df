"""Two connections, scripted: one stops before its commit, until the other really waits for it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from outlive import OutliveError, RestartPolicy
from outlive.chaos import check_graph
from outlive.recovery import Recovery
from support import wait_until
from support.graphs import kinds, phase


@pytest.fixture
def other():
    """Another thread, and so another connection."""
    with ThreadPoolExecutor(1) as thread:
        yield thread


@pytest.fixture
def race(graph, cluster, other):
    def race(mode, first, second, *, waits=True):
        """Both answers. A refusal of the second is its code."""
        with graph.session.transaction(mode) as tx:
            answer = first()
            tx.ledger.db.flush()
            pending = other.submit(second)
            if waits:
                wait_until(lambda: pending.done() or is_blocked(cluster))
                assert not pending.done()
            else:
                pending.exception()
        error = pending.exception()
        assert check_graph(graph) == []
        return answer, error.code if isinstance(error, OutliveError) else pending.result()

    return race


def is_blocked(cluster):
    return cluster.sql("SELECT 1 FROM pg_locks WHERE NOT granted")


def test_two_parents_finishing_together_unblock_the_child_once(graph, race):
    parents = [graph.create("one").id, graph.create("two").id]
    child = graph.create("child", blocked_by=parents)
    one, two = graph.acquire("ann"), graph.acquire("bob")
    first, second = race("write", one.complete, two.complete)
    assert (first.unblocked, second.unblocked) == ((), (child,))
    assert phase(graph, child) == "ready"


@pytest.mark.parametrize("added_first", [True, False])
def test_a_task_added_while_its_blocker_completes_is_ready(graph, race, added_first):
    blocker = graph.create("blocker")
    complete = graph.acquire("ann").complete

    def add():
        return graph.create("late", blocked_by=[blocker.id])

    task = race("shape", add, complete)[0] if added_first else race("write", complete, add)[1]
    assert phase(graph, task) == "ready"


def test_two_edits_cannot_form_a_cycle_together(graph, race):
    # The two edits have no task in common, so no row lock could keep them apart.
    b, d = graph.create("b").id, graph.create("d").id
    a, c = graph.create("a", blocked_by=[b]).id, graph.create("c", blocked_by=[d]).id
    _, second = race(
        "shape", lambda: graph.edit(b, blocked_by=[c]), lambda: graph.edit(d, blocked_by=[a])
    )
    assert second == "task_graph_error"


def test_a_task_that_is_being_completed_is_not_requeued(graph, clock, race):
    task = graph.create("slow")
    lease = graph.acquire("ann")
    clock.advance(11)
    assert race("write", lease.complete, graph.requeue, waits=False)[1] == []
    assert kinds(graph, task) == ["created", "acquired", "completed"]


def test_a_task_that_is_being_requeued_is_not_completed(graph, clock, race):
    task = graph.create("slow")
    lease = graph.acquire("ann")
    clock.advance(11)
    assert race("write", graph.requeue, lease.complete) == ([task.id], "lease_lost")


def test_two_recoverers_charge_a_task_once(graph, clock, race):
    task = graph.create("crashes")
    graph.acquire("ann")
    clock.advance(20)
    recover = Recovery(graph).recover_from_agent_death
    assert race("write", recover, recover, waits=False) == (1, 0)
    assert (graph.show(task.id).restarts, len(graph.agents.list())) == (1, 1)


def test_two_recoverers_cannot_both_spend_a_lineages_last_restart(graph, race):
    restart = Recovery(graph, RestartPolicy(max_restarts=2)).restart_agent
    ancestor = graph.agents.spawn()
    heir = restart(ancestor.id)
    _, second = race("write", lambda: restart(heir.id), lambda: restart(ancestor.id))
    assert (second, graph.agents.restart_count(ancestor.id)) == ("recovery_exhausted", 2)


def test_a_claim_does_not_queue_behind_another(graph, race):
    tasks = [graph.create("one"), graph.create("two")]
    taken = race("write", lambda: graph.acquire("ann"), lambda: graph.acquire("bob"), waits=False)
    assert [lease.task.id for lease in taken] == [task.id for task in tasks]


def test_a_deadlock_is_run_again(graph, cluster, store, other):
    one, two = graph.create("one").id, graph.create("two").id
    runs, rivals_work = [], []

    def claim_both(tx):
        for pending in rivals_work:  # or a slow rival could lose the row a second time
            pending.result()
        runs.append(tx.ledger.db.run("SET LOCAL deadlock_timeout = 10"))
        graph.claim(two, "ann")
        if len(runs) == 1:
            sql = "SELECT 1 FROM states WHERE seq = 2 FOR UPDATE; COMMIT"
            rivals_work.append(other.submit(rival.execute, sql))
            wait_until(lambda: is_blocked(cluster))
        graph.claim(one, "ann")

    with cluster.connect(store) as rival:
        rival.execute("BEGIN; SET deadlock_timeout = '60s'")
        rival.execute("SELECT 1 FROM states WHERE seq = 1 FOR UPDATE")
        graph.session.run("write", claim_both)
    assert len(runs) >= 2
    assert [event.kind for event in graph.events()].count("claimed") == 2


def test_a_follower_misses_no_event_that_commits_late(graph, other):
    one, two = graph.create("one").id, graph.create("two").id
    with graph.session.transaction("write") as tx:
        graph.claim(one, "early number")
        tx.ledger.db.flush()
        other.submit(graph.claim, two, "early commit").result()
        seen = other.submit(graph.events).result()
    seen += graph.events(after=seen[-1].seq)
    assert [event.actor for event in seen] == ["user", "user", "early number", "early commit"]


def test_a_snapshot_never_reads_past_an_event_that_it_cannot_see(graph, other):
    one, two = graph.create("one").id, graph.create("two").id
    late = graph.session.transaction("write")
    db = other.submit(late.__enter__).result().ledger.db
    other.submit(lambda: (graph.claim(one, "early number"), db.flush())).result()
    graph.claim(two, "early commit")
    with graph.snapshot():
        graph.list()
        other.submit(late.__exit__, None, None, None).result()
        assert [event.kind for event in graph.events()] == ["created", "created"]


def test_a_follower_waits_neither_for_a_dropped_event_nor_for_a_stranger(graph, cluster):
    task = graph.create("one")
    with cluster.connect() as stranger:
        stranger.execute("BEGIN; SELECT pg_current_xact_id()")
        with pytest.raises(ZeroDivisionError), graph.transaction():
            graph.claim(task.id, "dropped")
            assert graph.events()[-1].actor == "dropped"
            raise ZeroDivisionError
        graph.claim(task.id, "kept")
        assert [(event.seq, event.actor) for event in graph.events()] == [(1, "user"), (3, "kept")]
