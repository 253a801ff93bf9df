"""What is taken next, by whom, and within which limits."""

import os

import pytest

from outlive.graph import dispatch
from outlive.graph.shape import Draft, reshape
from outlive.model.limits import parse_limits
from outlive.model.state import Outcome, Want
from outlive.model.task import Spec, id_for
from outlive.recovery import EvolutionAwareSpawner, Recovery, SpawnPolicy
from support.graphs import only, refused


def add(graph, **tasks):
    drafts = [Draft(Spec(id_for(key), key, key=key, **fields)) for key, fields in tasks.items()]
    return graph.session.run("shape", reshape, drafts, "me")


def chosen(graph, want, room=10):
    return [record.spec.key for record in graph.session.run("write", dispatch.choose, want, room)]


def test_priority_orders_every_lane_and_requeued_tasks_alike(graph, clock):
    add(graph, old={}, asleep={"priority": 9, "retries": 1})
    graph.acquire("w").fail()
    graph.acquire("w").release()
    add(graph, high={"priority": 5, "plan": "p"}, late={"capability": "c"}, low={"priority": -1})
    assert chosen(graph, Want()) == ["high", "old", "late", "low"]
    assert chosen(graph, Want(), 2) == ["high", "old"]
    assert [entry.view.key for entry in graph.ready(2)] == ["high", "late"]
    clock.advance(1)
    assert chosen(graph, Want(), 1) == ["asleep"]


def test_a_taker_passes_over_what_is_not_for_it(graph):
    p, q, _, f, _, _ = add(
        graph,
        p={"plan": "p"},
        q={"plan": "q"},
        codex={"plan": "p", "agent": "codex"},
        f={"function": "f"},
        g={"function": "g"},
        chore={"chore": "sync"},
    )
    assert chosen(graph, Want()) == ["p", "q", "codex"]
    assert chosen(graph, Want(plan="p", accepts=lambda lane: lane.agent is None)) == ["p"]
    assert chosen(graph, Want(plan="p", also=(q.state.seq,))) == ["p", "q", "codex"]
    assert chosen(graph, Want((), functions=frozenset("f"))) == ["f"]
    assert chosen(graph, Want(only=(p.state.seq, f.state.seq))) == ["p"]


@only("sqlite")
def test_only_recovery_from_a_death_passes_the_spawn_cap(graph, clock):
    class Source:
        cap = 0

        def active_spawn_policy(self):
            return SpawnPolicy(max_concurrent=self.cap)

    source = Source()
    recovery = Recovery(graph, spawner=EvolutionAwareSpawner(graph.agents, source))
    turn = dispatch.Dispatcher(recovery.start).turn
    add(graph, deferred={"priority": 2}, stays={"priority": 1}, died={})
    deferred, _, died = graph.session.run("write", turn, [], Want(), 3).granted
    source.cap = 1
    add(graph, new={"priority": 3})
    reports = [(deferred.record, Outcome("deferred")), (died.record, Outcome("crashed"))]
    graph.session.run("write", turn, reports, Want(), 0)
    clock.advance(5)
    after = graph.session.run("write", turn, [], Want(), 2)
    assert [lease.task.subject for lease in after.granted] == ["died"]
    assert after.refusal.code == "spawn_limit_reached"


def test_a_count_hands_out_slots_holds_up_nothing_else_and_outlives_a_holder(graph, clock):
    graph.set_limits({"gpu": 2})
    for key in "abc":
        graph.create(key, key=key, uses=["gpu"], priority=1)
    graph.create("free")
    first, second, free = (graph.acquire("w", ttl, tied=False) for ttl in (5, 100, 100))
    assert [each.slots for each in (first, second, free)] == [{"gpu": 0}, {"gpu": 1}, {}]
    assert graph.acquire("w") is graph.claim_next("w") is None
    with refused("task_invalid_state", "limit gpu", graph):
        graph.acquire("w", task_id="c")
    assert graph.session.run("read", dispatch.outlook, Want()).limits == ("gpu",)
    clock.advance(6)
    assert graph.acquire("w").slots == {"gpu": 0}


@only("sqlite")
def test_each_machine_counts_apart(graph, monkeypatch):
    graph.set_limits({"gpu": {"each_machine": 1}})
    for _ in range(3):
        graph.create("task", uses=["gpu"])
    for host in ("one", "two"):
        monkeypatch.setattr(os, "uname", lambda host=host: os.uname_result(("", host, "", "", "")))
        assert graph.acquire("w").slots == {"gpu": 0}
        assert graph.acquire("w") is None


@only("sqlite")
def test_a_rate_is_used_in_full_and_never_passed(graph, clock):
    graph.set_limits({"api": "20/s"})
    add(graph, **{f"t{n}": {"uses": ("api",)} for n in range(100)})
    starts = []
    while len(starts) < 100:
        if lease := graph.acquire("w"):
            starts.append(clock())
            lease.complete()
            clock.advance(0.003)
        else:
            clock.advance(graph.session.run("read", dispatch.outlook, Want()).wait + 1e-6)
    assert all(later - start >= 1 for start, later in zip(starts, starts[20:], strict=False))
    assert starts[-1] - starts[0] < 4.2


def test_processes_never_pass_a_count(live, children):
    live.set_limits({"gpu": 2})
    add(live, **{f"t{n}": {"uses": ("gpu",), "plan": f"p{n % 2}"} for n in range(8)})

    def take(graph, _):
        lease = graph.acquire("w", 600, tied=False)
        return lease and lease.slots["gpu"]

    (slots,) = children.race([take] * 5)
    assert sorted(slot for slot in slots if slot is not None) == [0, 1]


@only("sqlite")
def test_the_next_task_costs_the_same_behind_a_full_limit_and_many_sleepers(graph):
    def steps():
        count = []
        graph.create("free", priority=-1)
        db = graph.session.store.db._db
        db.set_progress_handler(lambda: count.append(1), 1)
        assert graph.acquire("w").complete().task.subject == "free"
        db.set_progress_handler(None, 1)
        return len(count)

    def crowd(size):
        add(graph, **{f"s{size}.{n}": {"priority": 5, "retries": 1} for n in range(size)})
        with graph.transaction():
            for _ in range(size):
                graph.acquire("w").fail()
        add(graph, **{f"t{size}.{n}": {"uses": ("gpu",)} for n in range(size)})

    graph.set_limits({"gpu": 1})
    crowd(3)
    graph.acquire("w")
    few = steps()
    crowd(300)
    assert steps() < few * 1.1


@only("sqlite")
@pytest.mark.parametrize(
    "table", [{"a": 0}, {"a": "2/d"}, {"a": True}, {"a b": 1}, {"a": 1, "A": 1}]
)
def test_a_bad_or_unknown_limit_is_refused(graph, table):
    with refused("invalid_arguments"):
        parse_limits(table)
    with refused("invalid_arguments", "no limit"):
        graph.create("task", uses=["a"])
    assert not graph.exists()
