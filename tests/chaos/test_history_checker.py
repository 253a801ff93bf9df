"""The checker accepts what real graphs do, and each of its checks can fail."""

import json
import random
from contextlib import suppress

import pytest
from msgspec.structs import replace

import outlive
from outlive.chaos import check_graph, check_history
from outlive.chaos.history import check_limits
from outlive.chaos.repository import check_landings, clone
from outlive.graph.shape import Draft, reshape
from outlive.model.events import Event
from outlive.model.task import Spec, id_for
from support.repositories import git, new_repository


@pytest.fixture
def history(workspace, clock):
    """`a` lapses after two checkpoints and is resumed. Then `b` runs, and `end` is reached."""
    with outlive.open(workspace, store="sqlite", clock=clock) as graph:
        a = graph.create("a")
        b = graph.create("b", blocked_by=[a.id])
        graph.create("end", blocked_by=[b.id], milestone=True)
        first = graph.acquire("first")
        first.save(1)
        first.save(2)
        clock.advance(60)
        graph.acquire("second").complete()
        graph.claim(b.id, "third")
        graph.complete(b.id, "third")
        events = graph.events()
        blockers = {task.id: task.blocked_by for task in graph.list()}
    names = "a b end first save1 save2 lapsed second a_done third b_done end_done"
    return dict(zip(names.split(), events, strict=True)), blockers


def checks_failed(history, script, **changes):
    """Replay the named events in this order, with some of their fields changed."""
    events, blockers = history
    played = [
        replace(events[name], seq=seq, **changes.get(name, {}))
        for seq, name in enumerate(f"a b end {script}".split(), 1)
    ]
    return {violation.check for violation in check_history(played, blockers, finished=True)}


TRUE = "first save1 save2 lapsed second a_done third b_done end_done"


def test_the_true_history_passes(history):
    assert checks_failed(history, TRUE) == set()


@pytest.mark.parametrize(
    ("check", "script"),
    [
        ("finished", "first save1 save2 lapsed second a_done third"),
        ("once", "first save1 save2 lapsed second a_done a_done third b_done end_done"),
        ("once", "first save1 save2 lapsed second a_done third b_done third end_done"),
        ("once", f"{TRUE} end_done"),
        ("once", f"{TRUE} a"),
        ("order", "first save1 save2 lapsed second third a_done b_done end_done"),
        ("order", "first save1 save2 lapsed second a_done third end_done b_done"),
        ("holder", "first save1 save2 second a_done third b_done end_done"),
        ("stale", "first save1 save2 lapsed save2 second a_done third b_done end_done"),
        ("stale", "first save1 save2 lapsed second save1 a_done third b_done end_done"),
        ("stale", "first save1 save2 lapsed second lapsed a_done third b_done end_done"),
        ("stale", "first save1 save2 lapsed second a_done b_done end_done"),
        ("checkpoint", "first save2 save1 lapsed second a_done third b_done end_done"),
        ("checkpoint", "first lapsed second a_done third b_done end_done"),
    ],
)
def test_a_reordered_history_fails_one_check(history, check, script):
    assert checks_failed(history, script) == {check}


@pytest.mark.parametrize(
    ("check", "changes"),
    [
        ("epoch", {"second": {"epoch": 1}, "a_done": {"epoch": 1}}),
        ("stale", {"a_done": {"epoch": 1}}),
        ("stale", {"a_done": {"actor": "first"}}),
        ("checkpoint", {"second": {"data": {}}}),
    ],
)
def test_an_altered_history_fails_one_check(history, check, changes):
    assert checks_failed(history, TRUE, **changes) == {check}


def test_two_claimers_that_both_win_are_caught(history):
    assert checks_failed(history, TRUE.replace("third", "third third")) == {"holder", "epoch"}


def test_a_start_is_judged_by_the_blockers_of_its_time(graph):
    a, b = graph.create("a"), graph.create("b")
    graph.acquire("w", task_id=b.id).release()
    graph.edit(b.id, blocked_by=[a.id])
    assert check_graph(graph) == []

    *created, acquired, released, edited = graph.events()
    blockers = {a.id: (), b.id: (a.id,)}
    [violation] = check_history([*created, edited, acquired, released], blockers)
    assert (violation.check, violation.task_id, violation.seq) == ("order", b.id, acquired.seq)


def imported(graph, key, status, blocked_by=()):
    draft = Draft(Spec(id_for(key), key, key=key, blocked_by=tuple(blocked_by)), status, "x")
    return graph.session.run("shape", reshape, [draft], "user")[0].task


@pytest.mark.parametrize("seed", range(3))
def test_whatever_a_graph_accepts_passes(graph, clock, workspace, seed):
    rng, leases = random.Random(seed), []
    graph.create("first")

    def edit_file(task, **changes):
        path = workspace / ".agent_tutorial" / ".tasks" / f"{task.id}.json"
        if path.exists():
            before = path.read_text()
            path.write_text(json.dumps(json.loads(before) | changes))
            try:
                graph.requeue()
            except outlive.OutliveError:
                path.write_text(before)

    def act():
        tasks = graph.list()
        task = rng.choice([t for t in tasks if t.status != "completed"] or [None])
        some = [t.id for t in rng.sample(tasks, min(len(tasks), rng.randrange(3)))]
        key, who = f"k{rng.randrange(60)}", rng.choice("xy")
        actions = [
            lambda: graph.create(key, key=key, blocked_by=some, milestone=rng.random() < 0.2),
            lambda: graph.create(key),
            lambda: imported(
                graph, f"i{rng.random()}", rng.choice(["in_progress", "completed"]), some
            ),
            lambda: leases.extend(filter(None, [graph.acquire(who)])),
            lambda: graph.claim_next(who),
            lambda: clock.advance(6),
        ]
        if task:
            actions += [
                lambda: graph.claim(task.id, who),
                lambda: graph.resume(task.id, who, force=True),
                lambda: graph.save_checkpoint(task.id, who, rng.random()),
                lambda: graph.complete(task.id, who),
                lambda: graph.edit(task.id, blocked_by=some),
                lambda: graph.remove(task.id),
                lambda: graph.hold(task.id),
                lambda: graph.retry(task.id),
                lambda: graph.skip(task.id),
                lambda: edit_file(task, blocked_by=some),
                lambda: edit_file(task, status=rng.choice(["in_progress", "completed"]), owner=who),
            ]
        if leases:
            lease = rng.choice(leases[-3:])
            actions += [lambda: lease.save(rng.random())] * 2
            actions += [lease.complete, lease.release, lambda: lease.fail("no")]
        rng.choice(actions)()

    for _ in range(300):
        with suppress(outlive.OutliveError):
            act()
    kinds = {event.kind for event in graph.events()}
    assert kinds >= {"acquired", "claimed", "completed", "edited", "held", "skipped"}
    assert check_graph(graph) == []


def test_a_start_that_passes_a_limit_is_caught():
    def over(script):
        steps = (step.split() for step in script.split(","))
        events = [Event(n, 0, kind, task, 1, "", {}) for n, (task, kind) in enumerate(steps)]
        return [each.task_id for each in check_limits(events, {"a": ["x"], "b": ["x"]}, {"x": 1})]

    assert over("a acquired,c acquired,a crashed,b acquired,b landing,a acquired") == []
    assert over("a acquired,b acquired") == ["b"]


def test_work_that_is_not_on_its_branch_once_is_caught(workspace, tmp_path):
    copy = clone(str(new_repository(workspace)), str(tmp_path))

    def commit():
        git(copy, "commit", "-q", "--allow-empty", "-m", "Work\n\nOutlive-Task: a")
        return git(copy, "rev-parse", "HEAD").strip()

    def found(commit):
        done = Event(1, 0, "completed", "a", 1, "", {"commit": commit, "branch": "chaos"})
        return [each.message for each in check_landings(copy, [done])]

    landed = commit()
    assert found(landed) == []
    assert found("0" * 40) == ["its commit is not on chaos"]
    commit()
    assert found(landed) == ["it is on chaos 2 times"]
