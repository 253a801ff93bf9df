"""show"""

import os
import time
from collections.abc import Iterable, Sequence

import click
from msgspec.structs import asdict

from outlive.cli.call import Call, command
from outlive.cli.text import compact, one_line, owner_of, printable, task_lines
from outlive.graph import limits
from outlive.graph.views import Detail
from outlive.model.events import AttemptRecord, ending_in_words
from outlive.model.wording import duration

_MOST_LISTED = 20


@command("show")
@click.argument("task")
def show_command(call: Call, task: str) -> None:
    """Show a task with its attempts, messages, checkpoint and result.

    TASK is an id, a key, or the start of an id.

    \b
    Example:
      outlive show words/count
    """
    graph, full = call.graph, []
    with call.task(task, "read") as task_id:
        detail, attempts = graph.show(task_id), graph.attempts(task_id)
        blockers = graph.views(detail.blocked_by[:_MOST_LISTED])
        children = graph.views(detail.children[:_MOST_LISTED])
        if detail.uses and detail.phase in ("ready", "requeued"):
            found = graph.session.run("read", limits.full, os.uname().nodename)
            full = [f"the limit {name} ({found[name]})" for name in detail.uses if name in found]

    def lines() -> Iterable[str]:
        yield from task_lines([detail])
        if detail.description:
            yield f"\n{printable(detail.description)}"
        yield ""
        yield from _facts(detail, full)
        yield from _section("Blockers", [*task_lines(blockers)], len(detail.blocked_by))
        yield from _section("Children", [*task_lines(children)], len(detail.children))
        steps = [one_line(name) for name in detail.steps[:_MOST_LISTED]]
        yield from _section("Steps", steps, len(detail.steps))
        yield from _section("Messages", [*_messages(detail)])
        yield from _section("Attempts", [*_attempts(attempts)])

    call.answer(asdict(detail) | {"history": attempts}, lines)


def _facts(task: Detail, full: list[str]) -> Iterable[str]:
    facts = {
        "id": task.id,
        "status": f"{task.status} ({task.label})" if task.label else task.status,
        "owner": owner_of(task),
        "host": task.lease and task.lease.host,
        "held": task.reason,
        "hold kind": task.hold_kind,
        "question": task.question,
        "waits": task.not_before and f"until {_clock(task.not_before)}",
        "waits for": ", ".join(full),
        "command": task.command,
        "function": task.function,
        "arguments": task.arguments is not None and compact(task.arguments),
        "item": task.item,
        "verify": task.verify,
        "agent": task.agent,
        "model": task.model,
        "capability": task.capability,
        "uses": ", ".join(task.uses),
        "priority": task.priority,
        "timeout": task.timeout and duration(task.timeout),
        "retries": task.retries,
        "resume": task.resume == "manual" and task.resume,
        "restarts": task.restarts,
        "checkpoint": task.checkpoint is not None and compact(task.checkpoint),
        "result": task.result is not None and compact(task.result),
    }
    return (f"{name:11} {one_line(str(fact), 2000)}" for name, fact in facts.items() if fact)


def _section(title: str, lines: Sequence[str], total: int = 0) -> Iterable[str]:
    if lines:
        yield f"\n{title}"
        yield from (f"  {line}" for line in lines)
    if total > len(lines):
        yield f"  and {total - len(lines):,} more"


def _messages(task: Detail) -> Iterable[str]:
    for message in task.messages:
        about = f', to "{one_line(message.question, 80)}"' if message.question else ""
        yield one_line(f"{_clock(message.time)}, {message.by}{about}: {message.text}", 2000)


def _attempts(attempts: list[AttemptRecord]) -> Iterable[str]:
    for number, attempt in enumerate(attempts, 1):
        took = duration((attempt.ended or time.time()) - attempt.started)
        where = f" on {attempt.facts['host']}" if attempt.facts.get("host") else ""
        why = f": {attempt.facts['reason']}" if attempt.facts.get("reason") else ""
        ending = ending_in_words(attempt.outcome or "not ended", attempt.facts)
        yield one_line(f"{number}. {_clock(attempt.started)}{where}, {took}, {ending}{why}")


def _clock(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))
