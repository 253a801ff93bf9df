"""Write tests/proofs/formats/<version>: a small workspace that every later version must open.

Run it once for each new format. A released format's fixture is never made again.
"""

import os
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import msgspec

import outlive
from outlive.agents import CognitiveState, SpawnSpec
from outlive.evolution import StrategyStore
from outlive.plans import Plan, PlannedTask, load
from outlive.recovery import Recovery
from outlive.store.contract import FORMAT_VERSION

NOW = 1_800_000_000.0


def furnish(graph, clock):
    """Something in every table and phase. Returns the claim of a live lease."""

    def lease(key, owner="bob", ttl=10, **options):
        task = graph.create(f"a task that is {key}", key=key, **options)
        return graph.acquire(owner, ttl, task_id=task.id, tied=False)

    done = lease("done", description="naïve 🙂\nand a second line").complete({"rows": 900}).task
    graph.create("a milestone", key="milestone", blocked_by=[done.id], milestone=True)
    graph.skip(graph.create("skipped", key="skipped").id)
    graph.remove(graph.create("removed").id)
    lease("failed").fail("no such table")
    agent = graph.agents.spawn(SpawnSpec(["code"], CognitiveState(["hello"], decision="go on")))
    graph.agents.extend_context(agent.id, ["world"])
    lease("requeued", agent.id).save({"row": 500})
    clock[0] += 11
    graph.requeue()
    Recovery(graph).restart_agent(agent.id)
    running = lease("leased", ttl=3600, priority=2, capability="gpu", retries=1, resume="manual")
    graph.create("blocked", key="blocked", blocked_by=[running.task.id, done.id])
    build = PlannedTask("build", command="make", verify="make test", timeout=60)
    load(graph, Plan("plan.toml", "plan", [build]))
    strategies = StrategyStore(graph)
    strategies.bootstrap()
    strategies.add("careful", {"spawn.max_concurrent": 2})
    graph.set_limits({"gpu": {"each_machine": 2}, "api": "20/s"})
    asking = lease("asking", uses=["api"])
    graph.ask(asking.task.id, asking.owner, "Which region?")
    graph.answer("asking", "north")
    graph.hold("asking", "wait for Monday")
    lease("on a slot", ttl=3600, uses=["gpu"], agent="codex", model="small")
    graph.create("an approval", key="approval", approve=True)
    lease("redone").complete()
    graph.redo("redone", "use tabs")
    graph.hold("redone")
    claimed = graph.create("claimed", key="claimed")
    with patch("outlive.store.staging.publish"):  # as if the writer had died after its commit
        graph.claim(claimed.id, "alice")
    return running.claim


def main():
    target = Path(__file__).parent.parent / "tests/proofs/formats" / str(FORMAT_VERSION)
    if target.exists():
        sys.exit(f"{target} exists; delete it first, if that format was never released")
    clock = [NOW]
    anonymous = os.uname_result(("", "example", "", "", ""))
    with tempfile.TemporaryDirectory() as workspace, patch("os.uname", lambda: anonymous):
        with outlive.open(workspace, clock=lambda: clock[0]) as graph:
            claim = furnish(graph, clock)
        # Under another name and with no .gitignore, or git would not keep it.
        left_out = shutil.ignore_patterns(".gitignore", ".tasks.lock")
        shutil.copytree(Path(workspace, ".agent_tutorial"), target / "state", ignore=left_out)
        with closing(sqlite3.connect(target / "state/ledger.db", isolation_level=None)) as db:
            db.executescript("UPDATE stamps SET stamp = 0; VACUUM")  # they describe this disk
        with outlive.open(workspace, clock=lambda: clock[0]) as graph:
            expected = {
                "now": clock[0],
                "claim": claim,
                "tasks": [graph.show(task.id) for task in graph.list()],
                "events": graph.events(),
                "agents": graph.agents.list(),
                "strategies": StrategyStore(graph).list(),
            }
    (target / "expected.json").write_bytes(msgspec.json.encode(expected) + b"\n")


if __name__ == "__main__":
    main()
