"""Loading a plan. Loading it again never repeats or undoes work."""

from contextlib import nullcontext

from outlive.graph import Graph, leases
from outlive.graph.shape import Draft
from outlive.model.cycles import find_cycle, spell_cycle
from outlive.model.errors import InvalidArguments, TaskGraphError
from outlive.model.task import Spec, id_for
from outlive.model.values import check_name, quoted, suggest
from outlive.plans.changes import apply_plan
from outlive.plans.dry_run import rolled_back
from outlive.plans.plan import Plan, PlannedTask, Progress
from outlive.plans.reimport import apply_import
from outlive.plans.report import LoadReport
from outlive.store.session import Tx

_NOT_STARTED = Progress()


def load(
    graph: Graph, plan: Plan, *, keep_done: bool = False, dry_run: bool = False, by: str = "user"
) -> LoadReport:
    """Add the plan's new tasks and update its unfinished ones, in one commit."""
    with rolled_back(graph) if dry_run else nullcontext(graph) as target:
        return _load(target, plan, keep_done, dry_run, check_name(by, "by"))


def _load(graph: Graph, plan: Plan, keep_done: bool, dry_run: bool, by: str) -> LoadReport:
    drafts = _drafts(graph, plan)

    def apply(tx: Tx) -> LoadReport:
        graph.check_person(tx)
        leases.requeue(tx, by_expiry=False)
        report = LoadReport(plan.name, plan.tool or "plan", dry_run, notes=list(plan.notes))
        stored = tx.ledger.find(draft.spec.id for draft in drafts)
        for old in stored.values():
            # One with no key was rebuilt from its file after the ledger was lost.
            if old.spec.key is not None and old.spec.plan != plan.name:
                raise plan.placed(
                    TaskGraphError("key: a task outside the plan has it"), old.spec.key
                )
        report.added = len(drafts) - len(stored)
        if plan.tool is None:
            apply_plan(tx, plan, drafts, stored, report, by, keep_done=keep_done)
        else:
            apply_import(tx, plan, drafts, stored, report, by)
        report.counts = graph.counts(plan.name)
        return report

    return graph.session.run("shape", apply)


def _drafts(graph: Graph, plan: Plan) -> list[Draft]:
    """Check the whole plan before anything is written."""
    plan.name = check_name(plan.name, f"{plan.source}: name")
    ids: dict[str, str] = {}
    drafts = []
    task = None
    try:
        for task in plan.tasks:
            task.key = check_name(task.key, "key")
            if task.key in ids:
                raise TaskGraphError("key: another task has the same one")
            ids[task.key] = id_for(f"{plan.name}/{task.key}")
        for task in plan.tasks:
            start = plan.progress.get(task.key, _NOT_STARTED)
            spec = _spec(graph, plan.name, task, ids)
            drafts.append(Draft(spec, start.status, start.owner, start.hold, start.skipped))
    except (InvalidArguments, TaskGraphError) as error:
        raise plan.placed(error, task.key if task else "") from None
    if cycle := find_cycle({draft.spec.id: draft.spec.blocked_by for draft in drafts}):
        keys = {task_id: key for key, task_id in ids.items()}
        path = spell_cycle([keys[task_id] for task_id in cycle])
        raise plan.placed(TaskGraphError(f"blocked_by makes a cycle: {path}"), keys[cycle[0]])
    return drafts


def _spec(graph: Graph, name: str, task: PlannedTask, ids: dict[str, str]) -> Spec:
    blockers: dict[str, None] = {}
    for key in map(str.strip, task.blocked_by):
        blocker = ids.get(key) or _elsewhere(graph, key, ids)
        if key == task.key:
            raise TaskGraphError(f"blocked_by makes a cycle: {key} -> {key}")
        if blocker in blockers:
            raise TaskGraphError(f"blocked_by names {quoted(key)} twice")
        blockers[blocker] = None
    return Spec(
        ids[task.key],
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
    ).checked()


def _elsewhere(graph: Graph, key: str, ids: dict[str, str]) -> str:
    """A blocker that is not in the file must be the whole key of a task in the graph."""
    check_name(key, "each of blocked_by")
    if task_id := graph.session.run("read", lambda tx: tx.ledger.id_of_key(key)):
        return task_id
    raise TaskGraphError(f"blocked_by names {quoted(key)}, which is no task{suggest(key, ids)}")
