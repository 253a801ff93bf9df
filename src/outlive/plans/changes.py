"""What a file has changed in a task since it was last loaded.

The graph moves on between loads too. So the ledger keeps a checksum of each field as the file had
it, and a field that the file has not touched stays as a person left it.
"""

from collections import defaultdict
from operator import attrgetter
from zlib import crc32

from msgspec import Struct, json
from msgspec.structs import replace

from outlive.graph.shape import Draft
from outlive.model.state import Record
from outlive.model.task import Spec, id_for
from outlive.plans.plan import Plan, SweptTask
from outlive.store.records.plans import FORMAT_1_IMPORTS, LAST_LOADS, Said
from outlive.store.session import Tx

# Checksums are stored in this order. A command that a person gave an import is not the file's.
_IMPORTED = ("subject", "description", "blocked_by", "priority", "milestone", "key", "plan")
_PLANNED = (
    *_IMPORTED,
    *("command", "verify", "capability", "timeout", "retries", "resume"),
    *("agent", "model", "approve", "uses", "sweep", "item"),
)
ITEMS = "items"  # no field of a task, but the sets of items that it waits for

# When and how often a task runs. Work that is done is as good under other values.
_SCHEDULING = frozenset({"priority", "capability", "timeout", "retries", "resume", "uses"})


class TaskChange(Struct, frozen=True, gc=False):
    spec: Spec  # the stored definition, with the file's changes
    fields: tuple[str, ...]  # those that differ from the stored ones
    in_file: tuple[
        str, ...
    ]  # those that the file changed, though a person may have got there first

    def outdates(self, *, imported: bool) -> list[str]:
        """The fields whose change means that finished work is not what the file now asks for."""
        if imported:  # the order of another tool's tasks shifts as they are ticked
            text = () if self.spec.milestone else ("subject", "description")
            return [name for name in self.fields if name in text]
        return [name for name in self.fields if name not in _SCHEDULING]


class Generations:
    """Turns the ids of first generations, which drafts have, into the newest, and back."""

    def __init__(self, stored: dict[str, Record]) -> None:
        self._newest: dict[str, str] = {}
        self._first: dict[str, str] = {}
        for key, record in stored.items():
            if record.spec.generation > 1 and (first := id_for(key)) != record.spec.id:
                self._newest[first] = record.spec.id
                later = range(2, record.spec.generation + 1)
                self._first |= {id_for(key, generation): first for generation in later}

    def newest(self, spec: Spec) -> Spec:
        if not self._newest:
            return spec
        blockers = tuple(self._newest.get(each, each) for each in spec.blocked_by)
        return replace(spec, blocked_by=blockers)

    def same_blockers(self, here: Spec, there: Spec) -> bool:
        return {self._first.get(each, each) for each in here.blocked_by} == set(there.blocked_by)


def last_load(tx: Tx, plan: str) -> dict[str, Said]:
    if (groups := LAST_LOADS.get(tx, plan)) is None:
        return FORMAT_1_IMPORTS.get(tx, plan) or {}
    return {task_id: each for each, ids in groups for task_id in ids}


def record_load(tx: Tx, plan: str, by_id: dict[str, Said]) -> None:
    groups: dict[Said, list[str]] = defaultdict(list)
    for task_id, each in by_id.items():
        groups[each].append(task_id)
    LAST_LOADS.put(tx, plan, list(groups.items()))
    FORMAT_1_IMPORTS.drop(tx, plan)


def said(plan: Plan, drafts: list[Draft], outside: dict[str, Spec]) -> dict[str, Said]:
    """What the file says now. `outside` are the tasks of other plans that it waits for."""
    sets = {each.spec.id: each.spec.description for each in drafts if each.spec.is_sweep}
    sets |= {id_for(key): spec.description for key, spec in outside.items() if spec.is_sweep}

    values_of, encode = attrgetter(*(_IMPORTED if plan.tool else _PLANNED)), json.Encoder().encode

    def of(spec: Spec, hold: str | None) -> Said:
        values = values_of(spec)
        if not plan.tool:
            values += (sorted(filter(None, map(sets.get, spec.blocked_by))),)
        return Said(tuple(map(crc32, map(encode, values))), hold)

    by_id, by_sweep = {}, {}
    for task, each in zip(plan.tasks, drafts, strict=True):
        if not (isinstance(task, SweptTask) and (template := task.template)):
            by_id[each.spec.id] = of(each.spec, each.hold)
            continue
        if task.sweep not in by_sweep:
            text = {"subject": template.subject, "description": template.description}
            by_sweep[task.sweep] = of(replace(each.spec, key=None, item="", **text), None)
        by_id[each.spec.id] = by_sweep[task.sweep]
    return by_id


def reopened(was: Said) -> Said:
    """Once a task is to be done again, the changes that were waived are changes once more."""
    sums = zip((*_PLANNED, ITEMS), was.sums, strict=False)
    return Said(tuple(-1 if name in was.waived else each for name, each in sums), was.hold)


def change(here: Spec, there: Spec, was: Said | None, now: Said, ids: Generations) -> TaskChange:
    """With no record of the last load, whatever differs counts as the file's change."""
    if was and was.sums == now.sums:
        return TaskChange(here, (), ())
    before = was.sums if was else ()
    names = (*_PLANNED, ITEMS)[: len(now.sums)]
    moved = [name for n, name in enumerate(names) if before[n : n + 1] != now.sums[n : n + 1]]

    def differs(name: str) -> bool:
        if name == ITEMS:
            return len(before) == len(names)
        if name == "blocked_by":
            return not ids.same_blockers(here, there)
        return bool(getattr(here, name) != getattr(there, name))

    fields = [name for name in moved if differs(name)]
    newest = ids.newest(there)
    spec = replace(here, **{name: getattr(newest, name) for name in fields if name != ITEMS})
    if spec.milestone and spec.runner != "anyone":  # a person gave it something to run
        spec = replace(spec, milestone=False)
    spec = spec.checked(stored=True) if fields else spec  # the two may not go together
    return TaskChange(spec, tuple(fields), tuple(moved if was else fields))
