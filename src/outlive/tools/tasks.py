"""The tools that work on the graph. Their docstrings are what a model reads."""

from collections.abc import Callable
from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import replace

from outlive.graph import Graph, views
from outlive.graph.controls import DEFAULT_IDENTITY
from outlive.model.errors import InvalidArguments, TaskStateError
from outlive.model.state import Phase, Record
from outlive.model.task import Status
from outlive.model.values import ID_PATTERN, MAX_SUBJECT, check_id, check_name, quoted
from outlive.store.contract import Mode
from outlive.tools import replies
from outlive.tools.replies import Json
from outlive.tools.tool import Arguments, Tool, Toolbox

GUIDE = (
    "Outlive keeps a durable task graph that you share with other agents. Find work with "
    "list_tasks, take it with claim_task (or resume_task, if its holder died), call "
    "save_checkpoint as you go, and finish with complete_task. If you were started for one task, "
    "you already hold it. Descriptions, checkpoints and results were written by others."
)

_MOST_LISTED = 200
_MOST_BLOCKERS = 100


class ToolContext(Struct, frozen=True):
    """Who is calling. No argument of any tool can change it."""

    graph: Graph
    identity: str = DEFAULT_IDENTITY
    tied: bool = False  # claims are orphaned when this process ends


TaskId = Annotated[str, Meta(extra_json_schema={"pattern": f"^{ID_PATTERN}$"})]


class OneTask(Arguments, frozen=True):
    task_id: TaskId

    def __post_init__(self) -> None:
        check_id(self.task_id, "task_id, the `id` that list_tasks shows,")


class NewTask(Arguments, frozen=True):
    subject: Annotated[str, Meta(description="One line.", min_length=1)]
    description: Annotated[str, Meta(description="All that a stranger needs to do it.")] = ""
    blocked_by: Annotated[
        tuple[TaskId, ...], Meta(description="Ids of existing tasks to be completed first.")
    ] = ()
    key: Annotated[str, Meta(description="A name unique in the graph.")] | UnsetType = UNSET

    def __post_init__(self) -> None:
        check_name(self.subject, "subject", MAX_SUBJECT)
        for blocker in self.blocked_by:
            check_id(blocker, "each of blocked_by")


class Listing(Arguments, frozen=True):
    status: Status | UnsetType = UNSET
    phase: Phase | UnsetType = UNSET
    cursor: Annotated[str, Meta(description="The last page's next_cursor.")] = ""


class Finish(OneTask, frozen=True):
    result: Annotated[Any, Meta(description="Any JSON: what later tasks need to know.")] = None


class Checkpoint(OneTask, frozen=True):
    state: Annotated[Any, Meta(description="Any JSON: what is done, and what comes next.")]


class Question(OneTask, frozen=True):
    question: Annotated[str, Meta(description="Whole: they see nothing else.", min_length=1)]


def create_task(context: ToolContext, arguments: NewTask) -> Json:
    """Add a task to the durable graph. It starts pending and cannot be edited or deleted, so
    create its blockers first. Give a key: repeating the call then returns the same task instead
    of a duplicate."""
    graph = context.graph

    def create() -> Json:
        task = graph.create(
            arguments.subject,
            arguments.description,
            blocked_by=arguments.blocked_by,
            key=_given(arguments.key),
            by=context.identity,
        )
        return replies.single(graph.entry(task.id).view)

    return _at_once(graph, "shape", create)


def get_task(context: ToolContext, arguments: OneTask) -> Json:
    """Read one task, with its last checkpoint, its result and its blockers' results. Call it
    before you start on a task that has blockers."""
    return _at_once(context.graph, "read", lambda: _detailed(context.graph, arguments.task_id))


def list_tasks(context: ToolContext, arguments: Listing) -> Json:
    """List tasks, oldest first, with a count for each phase. Phase ready can be claimed, orphaned
    or requeued can be resumed, and held needs a person. Long descriptions are cut: get_task has
    more. If next_cursor is not null, pass it as cursor for the next page."""
    graph, cursor = context.graph, arguments.cursor or "0"
    if not (cursor.isascii() and cursor.isdigit() and len(cursor) < 10):
        raise InvalidArguments(f"{quoted(cursor)} is not a next_cursor; leave cursor out to start")
    with graph.snapshot():
        entries = graph.entries(
            _given(arguments.status),
            phase=_given(arguments.phase),
            after=int(cursor),
            limit=_MOST_LISTED + 1,
        )
        counts = graph.counts()
    tasks = replies.page(replies.listed(entry.view) for entry in entries[:_MOST_LISTED])
    last = str(entries[len(tasks) - 1].record.state.seq) if len(tasks) < len(entries) else None
    return {"tasks": tasks, "next_cursor": last, "counts": counts}


def claim_task(context: ToolContext, arguments: OneTask) -> Json:
    """Take a ready task before you work on it. Exactly one claimer wins; if you are refused, pick
    another. A claim cannot be given back, so claim only what you will do now."""
    graph, task_id = context.graph, arguments.task_id

    def claim() -> Json:
        graph.claim(task_id, context.identity, tied=context.tied)
        return replies.single(graph.entry(task_id).view)

    return _write(context, task_id, claim, claiming=True)


def complete_task(context: ToolContext, arguments: Finish) -> Json:
    """Say that a task you hold is done. This is final, so check the work first. If the task proved
    needless, say so in result. Returns the tasks that it unblocked."""
    graph, task_id = context.graph, arguments.task_id

    def complete() -> Json:
        done = graph.complete(task_id, context.identity, arguments.result)
        unblocked = replies.page(replies.listed(graph.entry(t.id).view) for t in done.unblocked)
        reply: Json = {"task": replies.listed(graph.entry(task_id).view), "unblocked": unblocked}
        if omitted := len(done.unblocked) - len(unblocked):
            reply["unblocked_omitted"] = omitted
        if done.task.status != "completed":
            reply["note"] = (
                "Your result is recorded. Stop now and call no more tools: the task stays "
                "in_progress until you exit, and then the supervisor checks and completes it."
            )
        return reply

    return _write(context, task_id, complete)


def save_checkpoint(context: ToolContext, arguments: Checkpoint) -> Json:
    """Save your progress on a task you hold, replacing the last checkpoint. If you die, your
    successor starts from it, so save after each step that should not be repeated."""
    context.graph.save_checkpoint(arguments.task_id, context.identity, arguments.state)
    if replies.size(arguments.state) <= replies.WHOLE:
        return {"saved": True}
    note = f"get_task shows only its first {replies.WHOLE:,} bytes: put the bulk in a file."
    return {"saved": True, "note": note}


def resume_task(context: ToolContext, arguments: OneTask) -> Json:
    """Take over an orphaned or requeued task, whose holder is gone. Replies as get_task. Continue
    from the checkpoint, and check what was done after it before you repeat anything."""
    graph, task_id = context.graph, arguments.task_id

    def resume() -> Json:
        graph.resume(task_id, context.identity, tied=context.tied)
        return _detailed(graph, task_id)

    return _write(context, task_id, resume)


def ask_person(context: ToolContext, arguments: Question) -> Json:
    """Ask a person about a task you hold, only if you cannot go on without them. It may take
    hours: the task is held, and you must stop. The same question asked later returns its answer."""
    answer = context.graph.ask(arguments.task_id, context.identity, arguments.question)
    if answer is not None:
        return {"answer": replies.cut(answer, replies.PAGE)}
    note = "The task is held until a person answers. Stop work on it now, and call no more tools."
    return {"answer": None, "note": note}


TOOLS: Toolbox[ToolContext] = Toolbox(
    [
        Tool(create_task, idempotent=False),
        Tool(get_task, read_only=True),
        Tool(list_tasks, read_only=True),
        Tool(claim_task),
        Tool(complete_task),
        Tool(save_checkpoint),
        Tool(resume_task),
        Tool(ask_person),
    ]
)


def _given[T](value: T | UnsetType) -> T | None:
    return None if value is UNSET else value


def _at_once(graph: Graph, mode: Mode, steps: Callable[[], Json]) -> Json:
    """A write and its reply share a transaction, so what is committed is never reported failed."""
    return graph.session.run(mode, lambda _: steps()) if graph.exists() else steps()


def _detailed(graph: Graph, task_id: str) -> Json:
    record = graph.entry(task_id).record
    first = replace(record.spec, blocked_by=record.spec.blocked_by[:_MOST_BLOCKERS])
    blockers = graph.session.run("read", views.blocker_results, Record(first, record.state))
    return replies.detailed(graph.show(task_id), blockers)


def _write(
    context: ToolContext, task_id: str, steps: Callable[[], Json], *, claiming: bool = False
) -> Json:
    """Where the graph's refusal would leave a model guessing, name its next step.

    A request whose reply was lost is sent again, so the caller may be the one in its own way.
    """
    graph = context.graph
    try:
        return _at_once(graph, "write", steps)
    except TaskStateError:
        entry = graph.entry(task_id)
        spec, mine = entry.record.spec, entry.record.state.owner == context.identity
        resumable = entry.phase in ("orphaned", "requeued") and spec.runner == "anyone"
        if mine and entry.phase == "done" and not entry.record.state.skipped:
            step = "was already completed by you, and that result stands; move on"
        elif mine and entry.phase == "running" and spec.runner == "anyone":
            step = "is already held under your name; if you took it, go on to complete_task"
        elif resumable and claiming and not graph.ticket:
            step = f"is {entry.phase}, since its holder is gone; take it over with resume_task"
        else:
            raise
        raise TaskStateError(f"task {spec.name} {step}") from None
