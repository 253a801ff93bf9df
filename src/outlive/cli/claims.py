"""claim, next, resume, complete, checkpoint"""

from collections.abc import Iterable

import click
from msgspec.structs import asdict

from outlive.cli.call import Call, command, print_json, read_json
from outlive.cli.text import compact, name_of, task_lines
from outlive.graph import Completion, Lease
from outlive.graph.views import TaskView
from outlive.model.errors import InvalidArguments, TaskNotFound
from outlive.model.values import check_seconds

_lease = click.option(
    "--lease",
    "ttl",
    type=float,
    metavar="SECONDS",
    callback=lambda _, __, ttl: None if ttl is None else check_seconds(ttl, "--lease"),
    help="Take a lease: if you go quiet for this long, the task is handed to someone else.",
)
_claim = click.option("--claim", help="The claim that came with a lease [default: $OUTLIVE_CLAIM].")


@command("claim", identity=True)
@click.argument("task")
@_lease
def claim_command(call: Call, task: str, ttl: float | None) -> None:
    """Take a ready task. Exactly one claimer wins.

    \b
    Example:
      outlive claim schema --as alice
    """
    graph, lease = call.graph, None
    with call.task(task) as task_id:
        if ttl is None:
            graph.claim(task_id, call.identity)
        else:
            lease = graph.acquire(call.identity, ttl, task_id=task_id, tied=False)
        taken = graph.entry(task_id).view
    _answer_taken(call, taken, lease)


@command("next", identity=True)
@_lease
@click.option("--capability", multiple=True, help="Take only tasks that need this, or nothing.")
def next_command(call: Call, ttl: float | None, capability: tuple[str, ...]) -> None:
    """Take the first ready or requeued task.

    \b
    Example:
      outlive next --as alice --lease 600
    """
    graph, able = call.graph, capability or None

    def take(_: object) -> tuple[TaskView, Lease | None] | None:
        if ttl is None:
            lease, task = None, graph.claim_next(call.identity, capabilities=able)
        else:
            lease = graph.acquire(call.identity, ttl, capabilities=able, tied=False)
            task = lease.task if lease else None
        return (graph.entry(task.id).view, lease) if task else None

    taken = graph.session.run("write", take) if graph.exists() else None
    if taken is None:
        raise TaskNotFound("no task can be taken now; `outlive status` says why")
    _answer_taken(call, *taken)


@command("resume", identity=True)
@click.argument("task")
@click.option("--force", is_flag=True, help="Take over a plain claim whose owner may be alive.")
def resume_command(call: Call, task: str, force: bool) -> None:
    """Take over an orphaned or requeued task.

    \b
    Example:
      outlive resume schema --as bob
    """
    graph = call.graph
    graph.requeue()  # in a commit of its own, so that a backoff runs even if this is refused
    with call.task(task) as task_id:
        resumed = graph.show(graph.resume(task_id, call.identity, force=force).id)

    def lines() -> Iterable[str]:
        yield from task_lines([resumed])
        if resumed.checkpoint is not None:
            yield f"checkpoint: {compact(resumed.checkpoint)}"

    call.answer(resumed, lines)


@command("complete", identity=True)
@click.argument("task", required=False)
@click.option("--result", metavar="JSON", help="What it produced. - reads standard input.")
@_claim
def complete_command(call: Call, task: str | None, result: str | None, claim: str | None) -> None:
    """Complete a task that you hold, and list what that unblocked.

    Inside an attempt, TASK is its own task, and this records the result for the supervisor.

    \b
    Example:
      outlive complete schema --as alice --result '{"tables": 4}'
    """
    call.claim = claim or call.claim
    value = None if result is None else read_json(result, "the result")
    graph, reference = call.graph, _named_or_own(call, task, "TASK")
    call.check_exists(reference)

    def complete(_: object) -> tuple[TaskView, list[TaskView]]:
        done = graph.complete(graph.resolve(reference), call.identity, value)
        return completion_views(call, done)

    # Unlike a `with` block, this is run again if the connection is lost.
    answer_completion(call, *graph.session.run("write", complete))


@command("checkpoint", identity=True, context_settings={"ignore_unknown_options": True})
@click.argument("state", metavar="[JSON]", required=False)
@click.option("--task", metavar="TASK", help="The task, when not inside an attempt.")
@_claim
def checkpoint_command(call: Call, state: str | None, task: str | None, claim: str | None) -> None:
    """Save a checkpoint, or print the last one.

    A successor starts from it. JSON may be -, to read standard input. Saving also renews a lease
    that was taken on the command line.

    \b
    Example:
      outlive checkpoint '{"row": 500}'
    """
    call.claim = claim or call.claim
    graph, reference = call.graph, _named_or_own(call, task, "--task")
    if state is None:
        saved = (
            graph.lease(call.claim)
            if call.claim and task is None
            else graph.show(graph.resolve(reference))
        )
        print_json(saved.checkpoint)
        return
    value = read_json(state, "the checkpoint")
    if task is not None:
        call.check_exists(task)
        reference = graph.session.run_despite_damage(lambda _: graph.resolve(task))
    graph.save_checkpoint(reference, call.identity, value)
    call.answer({"saved": True}, list)


def completion_views(call: Call, done: Completion) -> tuple[TaskView, list[TaskView]]:
    task, *unblocked = call.graph.views(each.id for each in (done.task, *done.unblocked))
    return task, unblocked


def answer_completion(call: Call, task: TaskView, unblocked: list[TaskView]) -> None:
    def lines() -> Iterable[str]:
        if task.status != "completed":
            yield f"Recorded. The supervisor completes {name_of(task)} when this attempt exits."
        else:
            yield from task_lines([task, *unblocked])

    call.answer({"task": task, "unblocked": unblocked}, lines)


def _answer_taken(call: Call, task: TaskView, lease: Lease | None) -> None:
    if lease is None:
        call.answer(task, lambda: task_lines([task]))
        return
    terms = {"claim": lease.claim, "epoch": lease.epoch, "checkpoint": lease.checkpoint}
    call.answer(asdict(task) | terms, lambda: [*task_lines([task]), f"claim: {lease.claim}"])


def _named_or_own(call: Call, task: str | None, how: str) -> str:
    if task is not None:
        return task
    if call.graph.ticket is None:
        raise InvalidArguments(f"this is not inside an attempt, so name the task with {how}")
    return call.graph.ticket.task_id
