"""The file that a plan came from, and what it said about the plan as a whole."""

import os
lazy from hashlib import sha256

from outlive.graph import Graph
from outlive.model.errors import InvalidArguments
from outlive.model.values import storable
from outlive.plans.documents import read_text
from outlive.plans.plan import Plan, SweptTask
from outlive.store.records.plans import SOURCES, SWEEPS, Source, SweepSize
from outlive.store.session import Tx


def source_of(graph: Graph, plan: str) -> Source | None:
    return graph.session.run("read", SOURCES.get, plan)


def has_changed(graph: Graph, source: Source) -> bool | None:
    """Whether the file has changed since it was loaded. None if it cannot be read again."""
    path = os.path.join(graph.workspace.root, source.path or "")
    if source.digest is None or not os.path.isfile(path):
        return None
    try:
        return digest_of(read_text(path)) != source.digest
    except InvalidArguments:
        return None


def digest_of(text: str) -> str:
    return sha256(text.encode()).hexdigest()


def remember(tx: Tx, plan: Plan, workspace: str) -> None:
    path = plan.path and storable(plan.path.removeprefix(f"{workspace.rstrip('/')}/"))
    source = Source(plan.tool or "plan", path, plan.digest, plan.context)
    if SOURCES.get(tx, plan.name) != source:
        SOURCES.put(tx, plan.name, source)
    swept = [task for task in plan.tasks if isinstance(task, SweptTask)]
    uses = {task.sweep: task.uses for task in swept if task.item is not None}
    sweeps = {
        f"{plan.name}/{task.key}": SweepSize(len(task.blocked_by), uses[task.key])
        for task in swept
        if task.item is None
    }
    if (SWEEPS.get(tx, plan.name) or {}) != sweeps:
        SWEEPS.put(tx, plan.name, sweeps)
