"""agents"""

from collections.abc import Iterable

from outlive.cli.call import Call, command
from outlive.cli.text import name_of, one_line
from outlive.model.wording import duration, plural

_MOST_LINEAGES = 10


@command("agents")
def agents_command(call: Call) -> None:
    """Show who is alive and on what, and each lineage's restarts.

    \b
    Example:
      outlive agents
    """
    graph = call.graph
    with graph.session.transaction("read") as tx:
        now, restarts = tx.now(), dict(graph.agents.lineages())
        tasks = {entry.record.state.owner: entry.view for entry in graph.entries(phase="running")}
        # One whose lease is overdue is dead, although no recovery has written that down yet.
        living = [a for a in graph.agents.list() if a.task_id is None or a.id in tasks]
    rows = [
        {
            "id": agent.id,
            "profile": agent.profile,
            "capabilities": agent.capabilities,
            "host": agent.host,
            "born": agent.born,
            "task": tasks.get(agent.id),
            "lineage": agent.lineage,
            "restarts": restarts.get(agent.lineage, 0),
        }
        for agent in living
    ]

    def lines() -> Iterable[str]:
        if not living:
            yield "No agent is alive."
        for agent in living:
            task = name_of(tasks[agent.id]) if agent.id in tasks else "no task"
            used = plural(restarts.get(agent.lineage, 0), "restart")
            place = one_line(f"{agent.profile or 'agent'} on {agent.host or 'an unknown host'}")
            age = duration(now - agent.born)
            yield f"{agent.id[:8]}  {task}  {place}, {age}  (lineage {agent.lineage[:8]}, {used})"
        ended = restarts.keys() - {agent.lineage for agent in living}
        if ended:
            yield "\nLineages that restarted and have no living agent:"
        for name in sorted(ended, key=lambda name: -restarts[name])[:_MOST_LINEAGES]:
            yield f"{name[:8]}  {plural(restarts[name], 'restart')}"
        if len(ended) > _MOST_LINEAGES:
            yield f"and {len(ended) - _MOST_LINEAGES:,} more"

    lineages = [{"lineage": name, "restarts": count} for name, count in restarts.items()]
    call.answer({"agents": rows, "lineages": lineages}, lines)
