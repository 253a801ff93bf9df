"""From Items to a Plan. Real files are untidy, and are not refused for it."""

from collections import Counter, defaultdict

from outlive.model.values import (
    MAX_BLOCKERS,
    MAX_NAME,
    MAX_SUBJECT,
    MAX_TEXT_BYTES,
    quoted,
    storable,
)
from outlive.plans.importers.edges import Acyclic, finish_order
from outlive.plans.importers.items import WIDE, Item, gate
from outlive.plans.plan import ImportedProgress, Plan, PlannedTask

Edges = dict[Item, list[Item]]

_MOST_CONTEXT = 20_000


def normalize(plan: Plan, items: list[Item]) -> None:
    """Fill in the plan's tasks, their progress, and notes on all that was dropped."""
    notes = plan.notes
    if len(plan.context) > _MOST_CONTEXT:
        notes.append("Cut the middle of the text around the tasks, which every agent is told.")
    plan.context = storable(plan.context, _MOST_CONTEXT)
    named: dict[str, list[Item]] = defaultdict(list)
    for item in items:
        named[item.id].append(item)
    notes += [f"Dropped {item.id}: it was deleted." for item in items if item.status == "deleted"]
    items = [item for item in items if item.status != "deleted"]
    _separate(items, notes)
    stated = {item: _stated(plan, item, named) for item in items}

    # Edges go in by importance. One that a finished task has can hold nothing up, so it is last.
    graph = Acyclic[Item]()
    for item, blocker in graph.admit(_of(stated, over=False)):
        item.park(f"its blocker {blocker.id} was cut to break a cycle")
    children, inherited = _families(items, stated, notes)
    implied = {item: item.follows + inherited.get(item, []) for item in items}
    left_out = graph.admit(_of(children, over=False)) + graph.admit(_of(implied, over=False))
    for edges in (stated, children, implied):
        left_out += graph.admit(_of(edges, over=True))
    notes += [
        f"Dropped the blocker {blocker.id} of {item.id}: it would close a cycle."
        for item, blocker in dict.fromkeys(left_out)
    ]

    for item in items:
        blockers = graph.blockers[item]
        # One that waits for none of its children would complete with nothing done.
        item.milestone |= any(child in blockers for child in children.get(item, ()))
        _add(plan, item, list(blockers))


def _of(edges: Edges, *, over: bool) -> Edges:
    return {item: blockers for item, blockers in edges.items() if item.is_over == over}


def _separate(items: list[Item], notes: list[str]) -> None:
    """Give each task that repeats an id one of its own."""
    taken, seen = {item.id for item in items}, Counter[str]()
    for item in items:
        shared = item.id
        seen[shared] += 1
        if seen[shared] > 1:
            while f"{shared}+{seen[shared]}" in taken:
                seen[shared] += 1
            item.id = f"{shared}+{seen[shared]}"
            notes.append(f"Renamed a repeat of {shared} to {item.id}.")


def _stated(plan: Plan, item: Item, named: dict[str, list[Item]]) -> list[Item]:
    found = []
    for name in dict.fromkeys(item.blockers):
        alive = [each for each in named.get(name, ()) if each.status != "deleted"]
        # A task that names an id that it shares means the others.
        found += [each for each in alive if each is not item] or alive
        if alive:
            continue
        if name in named:
            why = "it was deleted"
        elif plan.gone_is_finished:
            why = "its file is gone, so it counts as finished"
        elif item.is_over:
            why = "there is no such task"
        else:
            item.park(f"its blocker {quoted(name)} is not in the file")
            why = "there is no such task"
        plan.notes.append(f"Dropped the blocker {name} of {item.id}: {why}.")
    return found


def _families(items: list[Item], stated: Edges, notes: list[str]) -> tuple[Edges, Edges]:
    """Each container's children, and the blockers that each child inherits.

    Holds pass down too. Any gate that is needed joins `items`.
    """
    tree = Acyclic[Item]()
    parents = {item: [p for p in item.parents if p.status != "deleted"] for item in items}
    for item, parent in tree.admit(parents):
        notes.append(f"Dropped the parent {parent.id} of {item.id}: it would close a cycle.")
    children: Edges = defaultdict(list)
    for item in items:
        for parent in tree.blockers[item]:
            children[parent].append(item)

    inherited: Edges = {}
    passed_on: Edges = {}
    causes: dict[Item, str] = {}
    for item in finish_order(items, tree.blockers.__getitem__):
        above = tree.blockers[item]
        inherited[item] = [b for parent in above for b in passed_on[parent] if b is not item]
        cause = next((causes[parent] for parent in above if parent in causes), None)
        item.hold = item.hold or cause
        if item not in children:
            continue
        if item.holds_children:
            cause = f"it is part of {item.id}, and {item.holds_children}"
        if cause:
            causes[item] = cause
        passed_on[item] = list(dict.fromkeys(stated[item] + item.follows + inherited[item]))
        if len(passed_on[item]) > WIDE:
            items.append(gate(f"{item.id}+start", passed_on[item]))
            passed_on[item] = [items[-1]]
    return children, inherited


def _add(plan: Plan, item: Item, blockers: list[Item]) -> None:
    if len(blockers) > MAX_BLOCKERS:
        parts = [
            gate(f"{item.id}+part{number}", blockers[start : start + MAX_BLOCKERS])
            for number, start in enumerate(range(0, len(blockers), MAX_BLOCKERS), 1)
        ]
        for part in parts:
            _add(plan, part, part.follows)
        blockers = parts
    subject, description = " ".join(item.subject.split()) or item.id, item.description
    if len(subject) > MAX_SUBJECT:
        subject, description = f"{subject[:197]}...", f"{item.subject}\n\n{description}"
    description = storable(description, len(description))
    if len(description.encode()) > MAX_TEXT_BYTES:
        description = storable(description, MAX_TEXT_BYTES // 5)
        plan.notes.append(f"Cut the description of {item.id}: it is larger than 1 MiB.")
    plan.tasks.append(
        PlannedTask(
            item.id,
            storable(subject),
            description,
            tuple(blocker.id for blocker in blockers),
            priority=item.priority,
            milestone=item.milestone,
        )
    )
    owner = item.owner[:MAX_NAME].strip() or plan.tool
    if item.is_over:
        progress = ImportedProgress("completed", owner, skipped=item.status == "cancelled")
    elif item.status == "started" and not item.milestone:  # nobody holds a milestone
        progress = ImportedProgress("in_progress", owner, item.hold)
    else:
        progress = ImportedProgress(hold=item.hold)
    plan.progress[item.id] = progress
