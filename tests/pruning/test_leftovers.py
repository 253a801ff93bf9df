"""`prune` with no plan: what finished work left goes, and all that the graph knows stays."""

import os
from pathlib import Path

from outlive import agents
from outlive.agents import CognitiveState, SpawnSpec
from outlive.assistant.conversation import begin_solo
from outlive.recovery import Recovery
from outlive.run.prune import Pruned, prune
from support import wait_until
from support.graphs import NOBODY, everything, files_under, only, refused
from support.runs import UNTIL_GO, finish, outcomes, write_plan


def leave_log(graph, task_id):
    path = f"{graph.workspace.folder('logs')}/{task_id}.1.log"
    with open(path, "w") as log:
        log.write("printed")
    return path


def dead_agent(graph, task_id=None):
    state = CognitiveState(context=[os.urandom(500_000).hex()])
    agent = graph.agents.spawn(SpawnSpec(cognitive=state, task_id=task_id))
    graph.agents.kill(agent.id)
    return agent.id


def has_agent(graph, agent_id):
    return graph.session.run("read", agents.find, agent_id) is not None


def test_a_finished_tasks_leftovers_go_and_the_disk_gets_the_space_back(graph):
    done, unfinished = graph.create("done"), graph.create("unfinished")
    graph.acquire("ann").complete("result")
    logs = [leave_log(graph, task.id) for task in (done, unfinished)]
    spent, needed = [dead_agent(graph, done.id) for _ in range(6)], dead_agent(graph, unfinished.id)
    steps = {(1, "spent"): "1", (2, "needed"): "2"}
    graph.session.run("write", lambda tx: tx.ledger.put_steps(steps))
    before, size = (graph.show(done.id).result, graph.events()), graph.session.store.size()

    planned = prune(graph, dry_run=True)
    assert has_agent(graph, spent[0]) and os.path.exists(logs[0])
    pruned = prune(graph)
    for each in (planned, pruned):
        assert (each.tasks, each.logs, each.agents, each.steps) == (0, 1, 6, 1)
    assert list(map(os.path.exists, logs)) == [False, True]
    assert not has_agent(graph, spent[0]) and graph.agents.get(needed).cognitive.context
    assert graph.session.run("read", lambda tx: tx.ledger.steps([1, 2])) == {2: {"needed": "2"}}
    assert (graph.show(done.id).result, graph.events()) == before
    assert graph.session.store.size() < size / 3 < pruned.bytes
    assert prune(graph, dry_run=True) == Pruned()


def test_only_what_is_old_enough_goes(graph, clock):
    old, new = graph.create("old"), graph.create("new")
    logs = [leave_log(graph, task_id) for task_id in (old.id, new.id, NOBODY)]
    strays = []
    for _ in (old, new):
        clock.advance(100)
        graph.acquire("ann").complete()
        strays.append(dead_agent(graph))
    prune(graph, older_than=50)
    assert list(map(os.path.exists, logs)) == [False, True, True]
    assert [has_agent(graph, each) for each in strays] == [False, True]
    prune(graph)
    assert not any(map(os.path.exists, logs))


@only("sqlite", "postgres")
def test_recovery_keeps_its_agent_and_budget_and_a_person_their_conversation(graph, clock):
    recovery = Recovery(graph)
    first = graph.agents.spawn(SpawnSpec(cognitive=CognitiveState(decision="left")))
    holder = recovery.restart_agent(first.id)
    task = graph.create("task")
    graph.acquire(holder.id, ttl=1)
    solo = begin_solo(graph, "model", ".", "user")
    ended = recovery.restart_agent(graph.agents.spawn().id)
    graph.agents.kill(ended.id)
    clock.advance(100)
    recovery.requeue_expired_leases()

    assert prune(graph).agents == 3
    assert has_agent(graph, solo.id)
    assert graph.agents.lineages() == [(first.id, 2)]
    successor = recovery.recover_task_checkpoint(task.id).owner
    assert graph.agents.get(successor).cognitive.decision == "left"


@only("sqlite")
def test_a_name_that_held_an_unfinished_task_twice_is_still_fenced(graph, clock):
    task = graph.create("task")
    for _ in range(2):
        clock.advance(100)
        graph.acquire("ann", ttl=1)
    prune(graph)
    with refused("lease_lost"):
        graph.complete(task.id, "ann")


@only("sqlite")
def test_a_detached_runs_log_goes_once_its_process_has_ended(live, children):
    live.create("task")
    (ended := children.fork(lambda me: None)).join()
    logs = Path(live.workspace.folder("logs"))
    for name in (f"run-20270104-1200-{pid}.log" for pid in (ended.pid, os.getpid())):
        (logs / name).touch()
    assert prune(live).logs == 1
    assert os.listdir(logs) == [name]


def test_pruning_an_empty_workspace_creates_nothing(graph, workspace):
    assert (prune(graph), files_under(workspace)) == (Pruned(), {})


@only("files", "postgres")
def test_a_live_run_goes_on_and_loses_only_its_finished_tasks_logs(cli, live, workspace):
    flaky = {"command": "echo old words; test -e tried || { touch tried; exit 1; }", "retries": 1}
    slow = {"command": f"echo still here; touch began; {UNTIL_GO}", "blocked_by": ["flaky"]}
    run = cli.start("run", write_plan(workspace, flaky=flaky, slow=slow), "--backoff", "0")
    wait_until((workspace / "began").exists)
    assert "2 logs" in cli("prune").stdout
    with refused("task_invalid_state", "is running"):
        prune(live, plan="plan", force=True)
    (workspace / "go").touch()
    finish(run)
    assert outcomes(live, "flaky") == ["failed", "completed"]
    assert not any("log" in attempt.facts for attempt in live.attempts(live.resolve("flaky")))
    assert "still here" in cli("logs", "slow").stdout


@only("sqlite")
def test_bad_options_remove_nothing(cli, live):
    live.create("task")
    before = everything(live)
    assert "such as 30d" in cli.error("prune", "--older-than", "7", status=2)["message"]
    assert "--plan" in cli.error("prune", "--force", status=2)["message"]
    assert everything(live) == before
