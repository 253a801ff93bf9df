"""Loading a plan, all or nothing. Loading it again never repeats or undoes work unasked."""

from collections.abc import Callable
from contextlib import nullcontext
from hashlib import sha256

from outlive.graph import Graph, leases, limits
from outlive.graph.lookup import newest
from outlive.model.errors import InvalidArguments
from outlive.model.values import check_name
from outlive.plans import sources, toml_plan
from outlive.plans.drafting import draft
from outlive.plans.plan import Plan
from outlive.plans.reloading import IfDone, Reload
from outlive.plans.report import LoadReport
from outlive.store.records.graph import LIMITS
from outlive.store.records.plans import SETTLED_LOADS
from outlive.store.session import Tx
lazy from outlive.plans.dry_run import rolled_back


def load(
    graph: Graph,
    plan: Plan,
    *,
    keep_done: bool = False,
    redo: bool = False,
    dry_run: bool = False,
    by: str = "user",
) -> LoadReport:
    """Apply what is new in the plan since its last load, in one commit.

    `keep_done` and `redo` say what becomes of a completed task that the file has changed.
    """
    if keep_done and redo:
        raise InvalidArguments("--redo and --keep-done are opposites; give one of them")
    if_done: IfDone = "redo" if redo else "keep" if keep_done else "refuse"
    with rolled_back(graph) if dry_run else nullcontext(graph) as target:
        report = _load(target, plan, if_done, check_name(by, "by"))
    report.dry_run = dry_run
    return report


def check_plan(text: str, source: str = "plan.toml", folder: str = ".") -> Plan:
    """Refuse the text of a TOML plan as loading it into an empty graph would."""
    plan = Plan(source, "plan", folder=folder)
    toml_plan.read(plan, text)
    draft(plan, lambda key: False, ())
    return plan


def _load(graph: Graph, plan: Plan, if_done: IfDone, by: str) -> LoadReport:
    run, digest = graph.session.run, _digest(plan)
    plan.name = check_name(plan.name, f"{plan.source}: name")

    def apply(tx: Tx, change_tasks: Callable[[], LoadReport]) -> LoadReport:
        graph.check_person(tx)
        leases.requeue(tx, by_expiry=False)
        limits.define(tx, plan.limits)
        report = change_tasks()
        sources.remember(tx, plan, graph.workspace.root)
        report.counts = graph.counts(plan.name)
        return report

    def is_settled(tx: Tx) -> bool:
        return SETTLED_LOADS.get(tx, plan.name) == digest

    def apply_settled(tx: Tx) -> LoadReport | None:
        """Carrying on a large sweep then costs no comparison of each item with its task."""
        unchanged = LoadReport(plan.name, "plan", unchanged=len(plan.tasks))
        return apply(tx, lambda: unchanged) if is_settled(tx) else None

    if run("read", is_settled) and (report := run("shape", apply_settled)):
        return report

    known = run("read", LIMITS.all)
    drafts, outside = draft(plan, lambda key: bool(run("read", newest, [key])), known)

    def apply_changes(tx: Tx) -> LoadReport:
        report = apply(tx, lambda: Reload(tx, plan, if_done, by).apply(drafts, outside))
        # What an import does depends on how far its tasks have got, and other plans' tasks change.
        if plan.tool or outside:
            SETTLED_LOADS.drop(tx, plan.name)
        else:
            SETTLED_LOADS.put(tx, plan.name, digest)
        return report

    return run("shape", apply_changes)


def _digest(plan: Plan) -> str:
    digest = sha256(repr((plan.tool, plan.progress)).encode())
    for task in () if plan.tool else plan.tasks:  # an import is never settled
        digest.update(repr(task).encode())
    return digest.hexdigest()
