"""show"""

import time
from collections.abc import Iterable

import click
from msgspec.structs import asdict

from outlive.cli.call import Call, command
from outlive.cli.text import compact, duration, one_line, printable, task_lines
from outlive.graph.views import Detail, TaskView
from outlive.model.events import AttemptRecord

_MOST_BLOCKERS = 20


@command("show")
@click.argument("task")
def show_command(call: Call, task: str) -> None:
    """Show a task with its attempts, checkpoint and result.

    TASK is an id, a key, or the start of an id.

    \b
    Example:
      outlive show words/count
    """
    graph = call.graph
    with call.task(task, "read") as task_id:
        detail, attempts = graph.show(task_id), graph.attempts(task_id)
        blockers = graph.views(detail.blocked_by[:_MOST_BLOCKERS])
    call.answer(asdict(detail) | {"history": attempts}, lambda: _lines(detail, blockers, attempts))


def _lines(task: Detail, blockers: list[TaskView], attempts: list[AttemptRecord]) -> Iterable[str]:
    yield from task_lines([task])
    if task.description:
        yield f"\n{printable(task.description)}"
    yield ""
    facts = {
        "id": task.id,
        "status": f"{task.status} (skipped)" if task.skipped else task.status,
        "owner": task.owner,
        "host": task.lease and task.lease.host,
        "held": task.reason,
        "backoff": task.not_before and f"until {_clock(task.not_before)}",
        "command": task.command,
        "verify": task.verify,
        "capability": task.capability,
        "priority": task.priority,
        "timeout": task.timeout and duration(task.timeout),
        "retries": task.retries,
        "resume": task.resume == "manual" and task.resume,
        "restarts": task.restarts,
        "checkpoint": task.checkpoint is not None and compact(task.checkpoint),
        "result": task.result is not None and compact(task.result),
    }
    yield from (f"{name:11} {one_line(str(fact), 2000)}" for name, fact in facts.items() if fact)
    if blockers:
        yield "\nBlockers"
        yield from (f"  {line}" for line in task_lines(blockers))
        if more := len(task.blocked_by) - len(blockers):
            yield f"  and {more:,} more"
    if attempts:
        yield "\nAttempts"
    for number, attempt in enumerate(attempts, 1):
        took = duration((attempt.ended or time.time()) - attempt.started)
        where = f" on {attempt.facts['host']}" if attempt.facts.get("host") else ""
        why = f": {attempt.facts['reason']}" if attempt.facts.get("reason") else ""
        outcome = attempt.outcome or "not ended"
        yield "  " + one_line(f"{number}. {_clock(attempt.started)}{where}, {took}, {outcome}{why}")


def _clock(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))
