"""From a Plan to checked definitions, before anything is written.

A draft has the ids of its keys' first generations, whatever has been done again since.
"""

from collections.abc import Callable, Collection

from outlive.graph.shape import Draft
from outlive.model.cycles import find_cycle, spell_cycle
from outlive.model.errors import InvalidArguments, TaskGraphError
from outlive.model.task import Spec, id_for
from outlive.model.values import check_name, quoted, suggest
from outlive.plans.plan import ImportedProgress, Plan, PlannedTask, SweptTask

_NOT_STARTED = ImportedProgress()


def draft(
    plan: Plan, exists: Callable[[str], bool], limits: Collection[str]
) -> tuple[list[Draft], set[str]]:
    """A draft for each of the plan's tasks, and the keys outside it that they wait for.

    `exists` says whether the graph has a key, and `limits` are those that it has already.
    """
    plan.name = check_name(plan.name, f"{plan.source}: name")
    ids: dict[str, str] = {}
    outside: dict[str, str] = {}

    def id_of(key: str) -> str:
        if found := ids.get(key) or outside.get(key):
            return found
        if not exists(check_name(key, "each of blocked_by")):
            hint = suggest(key, [task.key for task in plan.tasks if _label(task) == task.key])
            raise TaskGraphError(f"blocked_by names {quoted(key)}, which is no task{hint}")
        return outside.setdefault(key, id_for(key))

    drafts, known = [], {*limits, *plan.limits}
    task = None
    try:
        for task in plan.tasks:
            task.key = check_name(task.key, "key")
            if task.key in ids:
                raise TaskGraphError("key: another task has the same one")
            ids[task.key] = id_for(f"{plan.name}/{task.key}")
        for task in plan.tasks:
            start, spec = plan.progress.get(task.key, _NOT_STARTED), _spec(plan.name, task, id_of)
            _check_uses(spec, known)
            drafts.append(Draft(spec, start.status, start.owner, start.hold, start.skipped))
    except (InvalidArguments, TaskGraphError) as error:
        raise plan.placed(error, _label(task) if task else "") from None
    if cycle := find_cycle({each.spec.id: each.spec.blocked_by for each in drafts}):
        keys = {task_id: key for key, task_id in ids.items()}
        path = spell_cycle([keys[task_id] for task_id in cycle])
        raise plan.placed(TaskGraphError(f"blocked_by makes a cycle: {path}"), keys[cycle[0]])
    return drafts, set(outside)


def _label(task: PlannedTask) -> str:
    """The key of its table in the file."""
    return task.sweep if isinstance(task, SweptTask) else task.key


def _spec(name: str, task: PlannedTask, id_of: Callable[[str], str]) -> Spec:
    blockers: dict[str, None] = {}
    for key in map(str.strip, task.blocked_by):
        blocker = id_of(key)
        if key == task.key:
            raise TaskGraphError(f"blocked_by makes a cycle: {key} -> {key}")
        if blocker in blockers:
            raise TaskGraphError(f"blocked_by names {quoted(key)} twice")
        blockers[blocker] = None
    swept = task if isinstance(task, SweptTask) else None
    return Spec(
        id_of(task.key),
        task.key if task.subject is None else task.subject,
        task.description,
        tuple(blockers),
        f"{name}/{task.key}",
        task.priority,
        task.capability,
        task.command,
        task.verify,
        task.timeout,
        task.retries,
        task.resume,
        task.milestone,
        plan=name,
        agent=task.agent,
        model=task.model,
        approve=task.approve,
        uses=task.uses,
        sweep=f"{name}/{swept.sweep}" if swept else None,
        item=swept.item if swept else None,
    ).checked()


def _check_uses(spec: Spec, known: set[str]) -> None:
    for name in spec.uses:
        if name not in known:
            raise InvalidArguments(
                f"uses names {quoted(name)}, which is no limit{suggest(name, known)}; "
                "define it under [limits]"
            )
