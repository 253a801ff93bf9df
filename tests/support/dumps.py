"""Graphs with something in every table, and a way to compare two without using a dump."""

from contextlib import suppress

from outlive import OutliveError, RestartPolicy
from outlive.agents import CognitiveState, SpawnSpec
from outlive.evolution import StrategyStore
from outlive.recovery import Recovery

TABLES = {
    "tasks": "seq, id, key, parent, doc",
    "states": "seq, priority, lane, plan, stage, due, holder, doc",
    "edges": "blocker, task",
    "payloads": "task, name, doc",
    "events": "seq, time, kind, task, task_id, epoch, actor, doc",
    "agents": "id, alive, doc",
    "cognition": "agent, part, doc",
    "documents": "kind, name, doc",
}
STEPS = (
    "create",
    "rewire",
    "remove",
    "claim",
    "finish",
    "fail",
    "lapse",
    "hold",
    "skip",
    "agent",
    "ask",
    "redo",
)


def rows_of(graph):
    def read(tx):
        rows = tx.ledger.db.rows
        found = {name: sorted(rows(f"SELECT {c} FROM {name}")) for name, c in TABLES.items()}
        found["agents in order"] = rows("SELECT id FROM agents ORDER BY seq")
        found["documents"] = [row for row in found["documents"] if row[0] != "store"]
        return found

    return graph.session.run("read", read)


def act(graph, clock, step, number, text, value):
    """One step that leaves no lease live. One that the graph refuses is skipped."""
    ids = [task.id for task in graph.list()]
    task = ids[number % len(ids)] if ids else None
    with suppress(OutliveError):
        if step == "create" or task is None:
            key = f"{text}{number}" if number % 2 else None
            graph.create(f"t{text}", text, blocked_by=ids[number::2], key=key, priority=number % 3)
        elif step == "rewire":
            graph.edit(task, blocked_by=ids[-1:])
        elif step in ("remove", "hold", "skip", "redo"):
            getattr(graph, step)(task)
        elif step == "claim":
            graph.claim(task, f"o{text}")
        elif step == "agent":
            agent = graph.agents.spawn(SpawnSpec(["a"], CognitiveState([value], value)))
            graph.agents.extend_context(agent.id, [text])
            Recovery(graph, RestartPolicy(2)).restart_agent(agent.id)
        elif lease := graph.acquire(f"w{text}", tied=False):
            lease.save(value)
            if step == "ask":
                graph.ask(lease.task.id, lease.owner, f"{text}?")
                graph.answer(lease.task.id, f"{text}!")
            elif step == "lapse":
                clock.advance(11.3)
                graph.requeue()
            else:
                lease.complete(value) if step == "finish" else lease.fail(text)


def fill(graph, clock):
    StrategyStore(graph).bootstrap()
    steps = ["create"] * 9 + ["finish", "lapse", "fail", "agent", "claim", "rewire", "skip"]
    for number, step in enumerate(steps):
        act(graph, clock, step, number, 'é"\\\n{,}', {"z": "\0", "a": [1.5, None]})
    graph.create("waits", blocked_by=[graph.create("free", key="free").id], key="waits")
    assert all(rows_of(graph).values())
