"""What only people do: edit, remove, hold, retry, redo, skip"""

from collections.abc import Iterable
from typing import Any

import click

from outlive.cli.call import Call, command
from outlive.cli.claims import answer_completion, completion_views
from outlive.cli.tasks import define_limits, definition_options, resolve_blockers
from outlive.cli.text import name_of, task_lines
from outlive.model.errors import InvalidArguments
from outlive.model.wording import plural
lazy from outlive.cli.status import carry_on_lines

_CLEARABLE = ("command", "verify", "capability", "timeout", "retries", "agent", "model", "uses")
_message = click.option("--message", "-m", metavar="TEXT", help="Tell every later attempt this.")


@command("edit", identity=True)
@click.argument("task")
@click.option("--subject")
@click.option("--after", multiple=True, metavar="TASK", help="Add a blocker. May be repeated.")
@click.option("--not-after", multiple=True, metavar="TASK", help="Drop a blocker. May be repeated.")
@definition_options
@click.option("--clear", multiple=True, type=click.Choice(_CLEARABLE), help="Unset a field.")
def edit_command(
    call: Call,
    task: str,
    after: tuple[str, ...],
    not_after: tuple[str, ...],
    clear: tuple[str, ...],
    **options: Any,
) -> None:
    """Change an unfinished task.

    A change to the subject, description, command or check of a running task stops its attempt.

    \b
    Example:
      outlive edit deploy --after test --timeout 600
    """
    graph = call.graph
    changes: dict[str, Any] = {name: () if name == "uses" else None for name in clear}
    changes |= {name: value for name, value in options.items() if value not in (None, ())}
    if not (changes or after or not_after):
        raise InvalidArguments("say what to change; see `outlive edit --help`")
    with call.task(task, "shape") as task_id:
        if after or not_after:
            blockers = dict.fromkeys(
                [*graph.get(task_id).blocked_by, *resolve_blockers(call, after)]
            )
            for reference in not_after:
                if blockers.pop(graph.resolve(reference), False) is False:
                    raise InvalidArguments(f"{reference} is not one of the task's blockers")
            changes["blocked_by"] = list(blockers)
        define_limits(call, options["uses"])
        graph.edit(task_id, by=call.identity, **changes)
        edited = graph.entry(task_id).view
    call.answer(edited, lambda: task_lines([edited]))


@command("remove", identity=True)
@click.argument("task")
def remove_command(call: Call, task: str) -> None:
    """Delete a pending task that nothing waits for.

    \b
    Example:
      outlive remove old-idea
    """
    with call.task(task, "shape") as task_id:
        removed = call.graph.entry(task_id).view
        call.graph.remove(task_id, by=call.identity)
    call.answer(removed, lambda: [f"Removed {name_of(removed)}."])


@command("hold", identity=True)
@click.argument("task")
@click.option("--reason", default="put on hold", help="Why, for whoever looks next.")
def hold_command(call: Call, task: str, reason: str) -> None:
    """Park a task, and stop its attempt.

    \b
    Example:
      outlive hold deploy --reason "wait for Monday"
    """
    with call.task(task) as task_id:
        held = call.graph.entry(call.graph.hold(task_id, reason, by=call.identity).id).view
    call.answer(held, lambda: task_lines([held]))


@command("retry", identity=True)
@click.argument("task", required=False)
@click.option("--all", "every", is_flag=True, help="Every task that is held because it failed.")
@_message
@click.option("--fresh", is_flag=True, help="Drop its checkpoint, conversation and steps.")
def retry_command(
    call: Call, task: str | None, every: bool, message: str | None, fresh: bool
) -> None:
    """Release a task that is held or waiting, with a new budget.

    It keeps its checkpoint. A live run takes it up at once; otherwise run again.

    \b
    Example:
      outlive retry words/count -m "The file is in data/ now"
    """
    graph = call.graph
    if (task is None) != every:
        raise InvalidArguments("name one task, or pass --all")
    if task is not None:
        with call.task(task) as task_id:
            one = graph.entry(graph.retry(task_id, message, fresh=fresh, by=call.identity).id).view
        call.answer(one, lambda: [*task_lines([one]), *carry_on_lines(call)])
        return
    if message is not None:
        raise InvalidArguments("a message goes to one task; name it, in place of --all")
    tasks = graph.views(graph.retry_all(fresh=fresh, by=call.identity))

    def lines() -> Iterable[str]:
        yield from task_lines(tasks)
        if others := graph.counts()["held"]:
            yield (
                f"Left held, since no failure is the cause: {plural(others, 'task')}. "
                "`outlive status` says why."
            )
        elif not tasks:
            yield "No task is held."
        yield from carry_on_lines(call)

    call.answer({"tasks": tasks}, lines)


@command("redo", identity=True)
@click.argument("task")
@_message
@click.option("--downstream", is_flag=True, help="Also redo the finished tasks that depend on it.")
def redo_command(call: Call, task: str, message: str | None, downstream: bool) -> None:
    """Do a completed task again.

    A new task takes over the key, and the old one stays as KEY@1. A live run takes it up at once;
    otherwise run again.

    \b
    Example:
      outlive redo words/count --downstream
    """
    graph = call.graph
    with call.task(task, "shape") as task_id:
        made = graph.redo(task_id, message, downstream=downstream, by=call.identity)
        tasks = graph.views(each.id for each in made)
    call.answer({"tasks": tasks}, lambda: [*task_lines(tasks), *carry_on_lines(call)])


@command("skip", identity=True)
@click.argument("task")
@click.option("--reason", default="skipped", help="Why, for the history.")
def skip_command(call: Call, task: str, reason: str) -> None:
    """Complete a task without doing it.

    \b
    Example:
      outlive skip flaky-check --reason "done by hand"
    """
    with call.task(task) as task_id:
        answer = completion_views(call, call.graph.skip(task_id, reason, by=call.identity))
    answer_completion(call, *answer)
