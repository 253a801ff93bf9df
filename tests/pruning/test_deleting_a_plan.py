"""`prune --plan`"""

import pytest

from outlive.evolution import Attribution
from outlive.graph.plan_removal import PlanRemoval
from outlive.run.prune import prune
from outlive.store import pruning as queries
from outlive.store.records import declared
from support.graphs import only, refused
from support.plans import load_text, outline

CHAIN = """
    [[task]]
    key = "last"
    blocked_by = ["middle"]
    [[task]]
    key = "first"
    [[task]]
    key = "middle"
    blocked_by = ["first"]
"""


@pytest.fixture(autouse=True)
def _one_task_a_batch(monkeypatch):
    monkeypatch.setattr(queries, "PAGE", 1)


def load_chain(graph, name="p", *, finish=True):
    load_text(graph, "plan.toml", CHAIN, name=name)
    if finish:
        graph.work(lambda lease: "result")


def records(graph):
    def read(tx):
        return [name for kind in declared().values() for name in kind.all(tx)]

    return graph.session.run("read", read)


def test_a_finished_plan_goes_whole_and_can_be_run_afresh(graph):
    load_chain(graph, "other")
    others = graph.list(), graph.events()
    load_chain(graph)
    gone, last = {"p", *(task.id for task in graph.list()[3:])}, graph.events()[-1].seq
    assert prune(graph, plan="p", dry_run=True).tasks == 3
    assert len(graph.list()) == 6

    assert prune(graph, plan="p").tasks == 3
    assert (graph.list(), [event for event in graph.events() if event.task_id]) == others
    assert [event.kind for event in graph.events(last)] == ["pruned"] * 3
    assert gone.isdisjoint(records(graph)) and graph.check() == []
    load_chain(graph, finish=False)
    assert graph.counts("p")["ready"] == 1
    assert [event.kind for event in graph.history(graph.resolve("p/first"))] == ["created"]


def test_scores_count_the_pruned_attempts_once_and_later_ones_too(graph):
    scores = Attribution(graph)
    for attempts in (3, 6):
        load_chain(graph)
        prune(graph, plan="p")
        scores.catch_up()
        assert sum(tally.attempts for tally in scores.tallies().values()) == attempts


@only("sqlite")
def test_an_unfinished_plan_needs_force_and_nothing_running(graph, clock):
    load_chain(graph, finish=False)
    with refused("task_not_found", "no plan", graph):
        prune(graph, plan="typo")
    with refused("task_invalid_state", "--force", graph):
        prune(graph, plan="p")
    lease = graph.acquire("ann", ttl=10)
    with refused("task_invalid_state", "is running", graph):
        prune(graph, plan="p", force=True)
    clock.advance(100)
    with refused("task_invalid_state", "active", graph):
        prune(graph, plan="p", force=True, older_than=200)
    assert prune(graph, plan="p", force=True, older_than=50).tasks == 3
    assert graph.list() == []
    with refused("lease_lost"):
        lease.complete()


def test_what_a_remaining_task_names_stays_with_all_that_it_names(graph):
    load_chain(graph)
    load_text(graph, "q.toml", '[[task]]\nkey = "outside"', name="q")
    graph.edit("outside", blocked_by=[graph.resolve("middle")])
    pruned = prune(graph, plan="p")
    assert outline(graph) == {"first": "done", "middle": "done first", "outside": "ready middle"}
    assert (pruned.tasks, "outside" in pruned.kept[0]) == (1, True)
    assert graph.blocker_results(graph.resolve("outside"))[0].result == "result"


@only("sqlite", "postgres")
def test_a_worker_that_lost_a_pruned_task_cannot_write_to_its_successor_by_name(graph, clock):
    load_chain(graph, finish=False)
    task = graph.acquire("ann", ttl=1).task
    clock.advance(100)
    prune(graph, plan="p", force=True)
    load_chain(graph, finish=False)
    lease = graph.acquire("ann")
    with refused("lease_lost"):
        graph.complete(task.id, "ann")
    assert lease.complete().task.id == task.id


@only("sqlite", "postgres")
def test_a_task_that_is_added_meanwhile_keeps_its_blocker(graph):
    load_chain(graph)
    removal = PlanRemoval(graph.session, "p", force=False)
    graph.create("late", blocked_by=[graph.resolve("last")])
    with refused("task_invalid_state", "prune it again", graph):
        removal.run("user", lambda: None)


@pytest.mark.parametrize("batch", [0, 2])
def test_a_prune_that_is_killed_leaves_a_whole_graph_for_the_next(live, children, batch):
    load_chain(live)

    def die_in_a_batch(graph, me):
        begun = iter(range(3))
        removal = PlanRemoval(graph.session, "p", force=False)
        removal.run("user", lambda: next(begun) == batch and me.hang())

    child = children.start(die_in_a_batch)
    child.hear()
    child.kill()
    assert (live.check(), set(outline(live))) == ([], set(["last", "middle", "first"][batch:]))
    prune(live, plan="p")
    assert (live.list(), "p" in records(live)) == ([], False)


@only("files")
def test_the_command_clears_a_stuck_night(cli, workspace):
    (workspace / "plan.toml").write_text('[[task]]\nkey = "a"\ncommand = "ls nothing"\nretries = 0')
    cli("run", "plan.toml", status=1)
    said = cli("prune", "--plan", "plan", "--force").stdout
    assert "Removed 1 task, 1 log, 1 dead agent." in said
    assert cli.json("status")["state"] == "empty"
    assert not list(workspace.glob(".agent_tutorial/*/*.json"))
