"""Spec Kit: `tasks.md`, a checklist under phase headings, in an order that is mostly implied."""

import re
import textwrap
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field

from outlive.model.errors import InvalidArguments
from outlive.model.values import quoted
from outlive.plans.importers.items import WIDE, Item, gate
from outlive.plans.importers.normalize import normalize
from outlive.plans.plan import Plan

# Repeated groups are atomic, not possessive: before 3.11.5, Python matches those wrongly.
# T012, T011a, T-012, T012.1 or T012-b. In T012-T014, the tail is another id.
_TAIL = r"[._-](?!T-?[0-9])(?:[0-9]{1,3}[a-z]?|[A-Za-z][0-9]?)(?!\w)"
_ID = rf"T-?[0-9]{{1,9}}+[A-Za-z]{{0,3}}[0-9]{{0,3}}(?>(?:{_TAIL}){{0,3}})(?!\w)"
_BOX = re.compile(r"\s*+(?:[-*+]|[0-9]++[.)]|#++)\s++\[(.?)\]\s*+(.*)")
_TASK = re.compile(rf"[*`~\[]*+({_ID})(?![-\u2013]T[0-9])[*`~\]:.]*+\s*+(.*)")
_LABELS = re.compile(r"(?>(?:[*`]*+[\[(](?:P|US ?[0-9]++)[\])][*`]*+\s*+)*)", re.I)
_HEADING = re.compile(r" {0,3}(#{1,6})\s++(.*)")
_PHASE = re.compile(r"\W*+phase\s++(\w++(?>(?:\.\w++)*))", re.I)
_STORY = re.compile(r"\buser story\b|\bUS ?[0-9]", re.I)
_DEPENDS = re.compile(
    r"\b(?:depends(?: on)?|dependenc(?:y|ies)(?=\**:)|deps|blocked by)[*:\s]*+"
    rf"((?>(?:{_ID}|[\s,&+/*`\u2013-]|\.\.|(?:and|to|through)\b|\([^()]{{0,80}}\))+))",
    re.I,
)
_RANGE = re.compile(rf"({_ID})(?:\s*(?:[-\u2013]|\.\.|to|through)\s*({_ID}))?")
_MOST_INTRO = 2000


@dataclass
class _Task:
    item: Item
    parallel: bool
    story: bool
    section: int
    details: list[str] = field(default_factory=list)


@dataclass
class _Phase:
    title: str
    intro: list[str] = field(default_factory=list)
    tasks: list[_Task] = field(default_factory=list)


def fits(path: str, text: str) -> bool:
    return path.lower().endswith((".md", ".markdown"))


def read(plan: Plan, text: str) -> None:
    plan.tool = "spec-kit"
    phases = [phase for phase in _phases(plan, text) if phase.tasks]
    if not phases:
        raise InvalidArguments(
            f"{plan.source} has no task ids. A Spec Kit tasks.md has lines like "
            "`- [ ] T012 [P] Create the model`, under headings like `## Phase 1: Setup`"
        )
    ids = sorted({task.item.id for phase in phases for task in phase.tasks}, key=_rank)
    items: list[Item] = []
    stages: list[list[Item]] = []
    in_stories = False
    for phase in phases:
        intro = "\n".join([phase.title, *phase.intro])[:_MOST_INTRO].strip()
        steps: list[list[Item]] = []
        for last, task in zip([None, *phase.tasks], phase.tasks, strict=False):
            item, details = task.item, textwrap.dedent("\n".join(task.details)).strip()
            item.blockers = list(_depends_on(f"{item.subject}\n{details}", ids))
            item.description = f"{details}\n\nPart of {intro}" if intro else details
            # A subheading ends a run of [P]: a story's tests come before its code.
            if not (last and last.parallel and task.parallel and last.section == task.section):
                steps.append([])
            steps[-1].append(item)
            items.append(item)
        items += _in_order(steps)
        items.append(_container(phase, intro))
        story = bool(_STORY.search(phase.title)) or all(task.story for task in phase.tasks)
        if not (story and in_stories):
            stages.append([])
        stages[-1].append(items[-1])
        in_stories = story
    normalize(plan, items + _in_order(stages))


def _phases(plan: Plan, text: str) -> list[_Phase]:
    phases, task, section = [_Phase("")], None, 0
    for number, line, literal in _lines(text):
        phase = phases[-1]
        box = None if literal else _BOX.match(line)
        if box and (found := _TASK.match(box[2])):
            task = _task(box[1], found[1], found[2], section)
            phase.tasks.append(task)
        elif not literal and (heading := _HEADING.match(line)):
            task, section = None, section + 1
            if len(heading[1]) == 2 or _PHASE.match(heading[2]):
                phases.append(_Phase(heading[2].strip()))
        elif task and (literal or not line[:1].strip()):
            task.details.append(line)
        else:
            task = None
            if box:
                plan.notes.append(f"Dropped line {number}: its box has no task id.")
            elif phase.title and not phase.tasks and line.strip("- \t"):
                phase.intro.append(line)
    return phases


def _lines(text: str) -> Iterator[tuple[int, str, bool]]:
    """Numbered lines, less comments, and whether each is part of a code block."""
    fence, comment = "", False
    for number, line in enumerate(text.split("\n"), 1):
        bare = line.strip()
        if fence:
            fence = "" if bare.startswith(fence) and not bare.strip("`~") else fence
            yield number, line, True
        elif comment or bare.startswith("<!--"):
            comment = "-->" not in line
        else:
            opened = re.fullmatch("(`{3,}+|~{3,}+)[^`]*", bare)
            fence = opened[1] if opened else ""
            yield number, line.rstrip(), bool(opened)


def _task(mark: str, task_id: str, rest: str, section: int) -> _Task:
    labels = found[0] if (found := _LABELS.match(rest)) else ""
    item = Item(task_id, rest[len(labels) :])
    if mark in ("x", "X", "✓", "✔", "✅"):
        item.standing = "finished"
    elif mark.strip():
        item.hold = f"its box holds {quoted(mark)}"
    parallel = "P" in labels.upper() or "[P]" in rest
    return _Task(item, parallel, "US" in labels.upper(), section)


def _container(phase: _Phase, intro: str) -> Item:
    named = _PHASE.match(phase.title)
    slug = named[1] if named else "-".join(re.findall(r"\w+", phase.title))[:40] or "0"
    item = Item(f"phase-{slug.lower()}", phase.title or "Tasks", intro)
    if all(task.item.is_over for task in phase.tasks):
        item.standing = "finished"
    for task in phase.tasks:
        task.item.parents.append(item)
    return item


def _in_order(steps: list[list[Item]]) -> list[Item]:
    """Make each step follow the one before. Returns any gates that this took."""
    gates: list[Item] = []
    before: list[Item] = []
    for step in steps:
        if len(before) > WIDE:
            gates.append(gate(f"{step[0].id}+after", before))
            before = gates[-1:]
        for item in step:
            item.follows = before
        # A step that was ticked out of turn must not let later ones pass what is still open.
        passed = all(item.is_over for item in step)
        before = step + [item for item in before if passed and not item.is_over]
    return gates


def _depends_on(text: str, ids: list[str]) -> Iterator[str]:
    for clause in _DEPENDS.findall(text):
        for first, last in _RANGE.findall(re.sub(r"\([^()T]*\)", "", clause)):
            yield first
            if last:
                start = bisect_left(ids, _rank(first), key=_rank)
                yield from ids[start : bisect_right(ids, _rank(last), key=_rank)]


def _rank(task_id: str) -> tuple[int, str]:
    return int(re.findall("[0-9]+", task_id)[0]), task_id
