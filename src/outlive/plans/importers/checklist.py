"""Markdown checklists: Spec Kit, Kiro, OpenSpec and plain ones. Their order is mostly implied."""

import json
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise

from outlive.model.errors import InvalidArguments
from outlive.model.values import quoted
from outlive.plans.importers import markdown, mentions
from outlive.plans.importers.edges import Acyclic
from outlive.plans.importers.items import Item, in_order, key_from
from outlive.plans.importers.markdown import Box, Section
from outlive.plans.importers.normalize import normalize
from outlive.plans.plan import Plan

_T_TASK = re.compile(rf"[*`~\[]*+({mentions.T_ID})(?![-\u2013]T[0-9])[*`~\]:.]*+\s*+(.*)")
_NUMBERED = re.compile(rf"\**+(?=[0-9]++[a-z]?[.)])({mentions.NUMBER})[.):*]*+\s++(.*)")
_LABELS = re.compile(r"(?>(?:[*`]*+[\[(](?:P|US ?[0-9]++)[\])][*`]*+\s*+)*)", re.I)
_PHASE = re.compile(r"\W*+phase\s++(\w++(?>(?:\.\w++)*))", re.I)
_STORY = re.compile(r"\buser story\b|\bUS ?[0-9]", re.I)
_WAVES = re.compile(r'\{\s*+"waves"')
_MOST_INTRO = 2000


@dataclass(eq=False)
class _Task:
    box: Box
    item: Item
    labels: str
    parent: _Task | None = None
    children: list[_Task] = field(default_factory=list)

    @property
    def parallel(self) -> bool:
        return "P" in self.labels.upper() or "[P]" in self.box.text

    @property
    def is_work(self) -> bool:
        """Kiro hangs optional tests under a task that is work itself. Other parents only group."""
        return all(child.box.starred for child in self.children)


@dataclass(eq=False)
class _Phase:
    title: str
    intro: list[str] = field(default_factory=list)
    tasks: list[_Task] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "\n".join([self.title, *self.intro])[:_MOST_INTRO].strip()


def fits(path: str, text: str) -> bool:
    lines = text.split("\n")
    return path.lower().endswith((".md", ".markdown")) or any(map(markdown.BOX.match, lines))


def read(plan: Plan, text: str) -> None:
    lines = re.split("\r|\n", text)
    sections = markdown.sections(lines, plan.notes)
    boxes = [box for section in sections for box in section.boxes]
    if not boxes:
        shape = "A checklist has lines like `- [ ] Create the model`"
        raise InvalidArguments(" ".join([f"{plan.source} has no tasks.", *plan.notes, shape]))
    spec_kit = _uses(_T_TASK, boxes, enough=2)
    plan.tool = "spec-kit" if spec_kit else "checklist"
    tasks = _spec_kit_tasks(plan, boxes, lines) if spec_kit else _tasks(plan, boxes)
    phases, prose = _phases(sections, tasks, spec_kit)
    plan.context = re.sub(r"\n{3,}", "\n\n", "\n".join(prose))
    for phase in phases:
        for task in phase.tasks:
            _describe(task, phase)
    items = [task.item for task in tasks.values()]
    if spec_kit:
        items = _order_phases(plan, phases, prose)
    else:
        known = {item.id for item in items}
        for task in tasks.values():
            own_text = f"{task.item.subject}\n{task.box.details}"
            task.item.blockers = list(mentions.numbered_blockers_in(own_text, known))
        work = [task for task in tasks.values() if task.is_work]
        items += in_order(_waves(plan, work) or _steps(work))
    normalize(plan, items)


def _uses(style: re.Pattern[str], boxes: list[Box], enough: float = float("inf")) -> bool:
    """Whether the file gives its tasks ids of this style, or one only happens to start so."""
    outer = sum(box.parent is None for box in boxes)
    return sum(bool(style.match(box.text)) for box in boxes) >= min(enough, outer / 2)


def _task(box: Box, task_id: str, text: str) -> _Task:
    labels = found[0] if (found := _LABELS.match(text)) else ""
    item = Item(task_id or key_from(text[len(labels) :]), text[len(labels) :])
    if box.mark in ("x", "X", "✓", "✔", "✅"):
        item.status = "finished"
    elif box.mark:
        item.hold = f"its box holds {quoted(box.mark)}"
    return _Task(box, item, labels)


def _tasks(plan: Plan, boxes: list[Box]) -> dict[Box, _Task]:
    """Every box is a task. Its parent is the box that it is under, or `2` for `2.1`."""
    tasks: dict[Box, _Task] = {}
    latest: dict[str, _Task] = {}
    numbered = _uses(_NUMBERED, boxes)
    for box in boxes:
        found = _NUMBERED.match(box.text) if numbered else None
        task = tasks[box] = _task(box, *(found.groups() if found else ("", box.text)))
        task.parent = tasks[box.parent] if box.parent else None
        task.parent = latest.get(task.item.id.rpartition(".")[0], task.parent)
        latest[task.item.id] = task
        if task.parent:
            task.parent.children.append(task)
    for task in tasks.values():
        if task.parent and not task.parent.is_work:
            task.item.parents.append(task.parent.item)
            task.parent.item.holds_children = task.parent.item.hold
    if optional := [t.item.id for t in tasks.values() if t.box.starred and not t.item.is_over]:
        plan.notes.append(f"Optional, but run unless you `outlive skip` them: {' '.join(optional)}")
    return tasks


def _spec_kit_tasks(plan: Plan, boxes: list[Box], lines: list[str]) -> dict[Box, _Task]:
    """Only a box with an id is a task. One that is under a task is part of its text."""
    tasks: dict[Box, _Task] = {}
    owners: dict[Box | None, Box] = {}
    for box in boxes:
        if found := _T_TASK.match(box.text):
            tasks[box], owners[box] = _task(box, found[1], found[2]), box
        elif owner := owners.get(box.parent):
            owners[box] = owner
            bullet = lines[box.line - 1].partition("]")[0]
            owner.body += [(box.line, f"{bullet}] {box.text}"), *box.body]
        else:
            plan.notes.append(f"Dropped line {box.line}: its box has no task id.")
    in_headings = {task.item.id: task.item for task in tasks.values() if task.box.heading}
    for box, task in list(tasks.items()):
        if not box.heading and (full := in_headings.get(task.item.id)):
            plan.notes.append(f"Took line {box.line} for a summary of {full.id}.")
            full.status = "finished" if tasks.pop(box).item.is_over else full.status
    known = {task.item.id for task in tasks.values()}
    for number, line in enumerate(lines, 1):
        found = _T_TASK.match(line.lstrip("#").lstrip()) if line.startswith("#") else None
        if found and found[1] not in known:
            plan.notes.append(f"Dropped line {number}: {found[1]} has no box.")
    return tasks


def _phases(
    sections: list[Section], tasks: dict[Box, _Task], spec_kit: bool
) -> tuple[list[_Phase], list[str]]:
    """The tasks under their headings, and the lines that describe no task or heading of theirs."""
    groups: list[list[Section]] = []
    for section in sections:
        if not (groups and spec_kit) or section.level == 2 or _PHASE.match(section.title):
            groups.append([])
        groups[-1].append(section)
    phases, prose = [], []
    for group in groups:
        phase = _Phase(group[0].title)
        introduced = phase.title and any(box in tasks for s in group for box in s.boxes)
        for section in group:
            if introduced and not phase.tasks:
                phase.intro += [line for line in section.intro if line.strip("- \t")]
            else:
                prose += [f"{'#' * section.level} {section.title}", *section.intro]
            prose += section.rest
            phase.tasks += [tasks[box] for box in section.boxes if box in tasks]
        if sum(map(len, phase.intro)) > _MOST_INTRO:
            prose += phase.intro
        if phase.tasks:
            phases.append(phase)
    return phases, prose


def _describe(task: _Task, phase: _Phase) -> None:
    parts, parent = [task.box.details], task.parent
    while parent and len(parts) < 5:
        parts.append(f"Part of: {parent.item.subject}\n{parent.box.details}"[:_MOST_INTRO].strip())
        parent = parent.parent
    parts.append(phase.text and f"Part of {phase.text}")
    task.item.description = "\n\n".join(filter(None, parts))


def _steps(tasks: list[_Task]) -> list[list[Item]]:
    """One task after another, but a run of [P] side by side.

    A heading ends the run, so that a story's tests come before its code.
    """
    steps = [[task.item] for task in tasks[:1]]
    for last, task in pairwise(tasks):
        together = (last.box.part, last.parent) == (task.box.part, task.parent)
        if not (last.parallel and task.parallel and together):
            steps.append([])
        steps[-1].append(task.item)
    return steps


def _waves(plan: Plan, tasks: list[_Task]) -> list[list[Item]]:
    """The steps of Kiro's dependency graph. A task that it leaves out follows all above it."""
    if not (found := _WAVES.search(plan.context)):
        return []
    wave_of: dict[str, int] = {}
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        waves = json.JSONDecoder(parse_float=str).raw_decode(plan.context, found.start())[0]
        wave_of = {str(t): n for n, wave in enumerate(waves["waves"]) for t in wave["tasks"]}
    steps: dict[tuple[int, int], list[Item]] = defaultdict(list)
    if not any(task.item.id in wave_of for task in tasks):
        plan.notes.append("Could not read the waves, so the tasks go in the order of the file.")
        return []
    latest = -1
    for number, task in enumerate(tasks, 1):
        wave = wave_of.get(task.item.id)
        steps[(latest, number) if wave is None else (wave, 0)].append(task.item)
        latest = max(latest, -1 if wave is None else wave)
    return [steps[place] for place in sorted(steps)]


def _order_phases(plan: Plan, phases: list[_Phase], prose: list[str]) -> list[Item]:
    """Spec Kit's order: phase after phase, but stories that are neighbours side by side."""
    ids = mentions.TaskIds(task.item.id for phase in phases for task in phase.tasks)
    items: list[Item] = []
    stages: list[list[Item]] = []
    named: dict[str, Item] = {}
    places: dict[Item, tuple[int, Item, int]] = {}  # its stage, its phase, and its step in that
    sentences: list[tuple[str, str | None]] = [(line, None) for line in prose]
    in_stories = False
    for phase in phases:
        container, steps = _container(phase), _steps(phase.tasks)
        labelled = all("US" in task.labels.upper() for task in phase.tasks)
        story = bool(_STORY.search(phase.title)) or labelled
        if not (story and in_stories):
            stages.append([])
        stages[-1].append(container)
        in_stories = story
        for task in phase.tasks:
            task.item.blockers = list(ids.blockers_in(f"{task.item.subject}\n{task.box.details}"))
        for number, step in enumerate([[container], *steps]):
            places |= dict.fromkeys(step, (len(stages), container, number))
            named |= {item.id: item for item in step if item.id not in named}
        if story:
            names = mentions.groups_in(f"{phase.title} {phase.tasks[0].labels}")
            named |= {name: container for name in names if name.startswith("US")}
        sentences += [(line, container.id) for line in phase.intro]
        items += [*(task.item for task in phase.tasks), *in_order(steps), container]
    items += in_order(stages)
    stated = [
        (named[waiter], named[blocker])
        for line, about in sentences
        for waiters, blockers in mentions.stated_order(line, ids, about)
        for waiter in waiters[:100]
        for blocker in blockers[:100]
        if waiter in named and blocker in named
    ]
    _add_stated(plan, list(dict.fromkeys(stated)), places)
    return items


def _add_stated(
    plan: Plan, stated: list[tuple[Item, Item]], places: dict[Item, tuple[int, Item, int]]
) -> None:
    """Prose may put in order what would run side by side. It never overturns the file's order."""
    order = Acyclic[Item]()
    added: list[str] = []
    rank = {item: number for number, item in enumerate(places)}
    for waiter, blocker in sorted(stated, key=lambda pair: rank[pair[0]] < rank[pair[1]]):
        (stage, phase, step), (its_stage, its_phase, its_step) = places[waiter], places[blocker]
        within = phase is its_phase
        if waiter is blocker or stage > its_stage or (within and phase in (waiter, blocker)):
            continue
        if within and step > its_step:
            continue
        later, earlier = (waiter, blocker) if within else (phase, its_phase)
        if stage < its_stage or (within and step < its_step) or order.admit({later: [earlier]}):
            if not waiter.is_over:
                plan.notes.append(
                    f"Kept the file's order, though its text puts {waiter.id} after {blocker.id}."
                )
        else:
            waiter.follows = [*waiter.follows, blocker]
            added += [] if waiter.is_over else [f"{waiter.id} after {blocker.id}"]
    if added:
        plan.notes.append(f"From the file's text: {', '.join(added)}.")


def _container(phase: _Phase) -> Item:
    named = _PHASE.match(phase.title)
    slug = named[1] if named else "-".join(re.findall(r"\w+", phase.title))[:40] or "0"
    item = Item(f"phase-{slug.lower()}", phase.title or "Tasks", phase.text)
    if all(task.item.is_over for task in phase.tasks):
        item.status = "finished"
    for task in phase.tasks:
        task.item.parents.append(item)
    return item
