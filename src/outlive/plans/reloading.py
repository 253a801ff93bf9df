"""Bringing the graph into line with what a file has changed, for plans and imports alike."""

from typing import Literal

from msgspec.structs import replace

from outlive.graph import claims, redo, steering
from outlive.graph.completion import unblock
from outlive.graph.lookup import newest
from outlive.graph.shape import Draft, reshape
from outlive.model import rules
from outlive.model.errors import OutliveError, TaskGraphError, TaskStateError
from outlive.model.state import HoldCause, HoldKind, Record, Stage
from outlive.model.task import Spec, id_for
from outlive.model.values import quoted
from outlive.plans import changes
from outlive.plans.changes import ITEMS, Generations, TaskChange
from outlive.plans.plan import Plan
from outlive.plans.report import LoadReport
from outlive.store.records.plans import Said
from outlive.store.session import Tx

# What becomes of a completed task whose work the file has outdated.
IfDone = Literal["refuse", "keep", "redo"]

_LEFT = "it is no longer in its plan's file"
_UNFINISHED: tuple[Stage, ...] = ("blocked", "ready", "claimed", "leased", "requeued", "held")


class Reload:
    """One load. It decides about every task first, and then writes."""

    def __init__(self, tx: Tx, plan: Plan, if_done: IfDone, by: str) -> None:
        self._tx, self._plan, self._if_done, self._by = tx, plan, if_done, by
        self._report = LoadReport(plan.name, plan.tool or "plan", notes=list(plan.notes))
        self._drafts: list[Draft] = []
        self._redo: list[str] = []
        self._refused: list[tuple[Spec, list[str]]] = []
        self._running: list[tuple[Record, TaskChange]] = []
        self._hold: list[tuple[Spec, str, HoldCause | None]] = []
        self._release: list[Spec] = []
        self._finish: dict[str, Draft] = {}  # by key, as is the next
        self._start: dict[str, Draft] = {}

    def apply(self, drafts: list[Draft], outside: set[str]) -> LoadReport:
        tx, plan, report = self._tx, self._plan, self._report
        stored = self._stored(drafts, outside)
        ids = Generations(stored)
        before = changes.last_load(tx, plan.name)
        now = changes.said(plan, drafts, {key: stored[key].spec for key in outside})
        for draft in drafts:
            if (old := stored.get(draft.spec.name)) is None:
                self._add(replace(draft, spec=ids.newest(draft.spec)))
                continue
            first = draft.spec.id
            if old.state.status == "completed":
                now[first] = self._completed(old, draft, before.get(first), now[first], ids)
            else:
                self._unfinished(old, draft, before.get(first), now[first], ids)
        self._check_refusals()
        if plan.tool and report.kept_done and self._if_done != "keep":
            report.notes.append("--redo does those again, and --keep-done stops this reminder.")
        self._left_out(before, now)
        self._write()
        self._end_waivers(drafts, outside, now)
        if now != before:
            changes.record_load(tx, plan.name, now)
        report.updated = list(dict.fromkeys(report.updated))
        touched = {*report.updated, *report.completed, *report.released, *report.held}
        touched |= {*report.redone, *report.kept_done}
        report.unchanged = sum(d.spec.name in stored and d.spec.name not in touched for d in drafts)
        return report

    def _stored(self, drafts: list[Draft], outside: set[str]) -> dict[str, Record]:
        """The newest generation of each key."""
        tx, plan = self._tx, self._plan
        keys = [*(draft.spec.name for draft in drafts), *outside]
        stored, rebuilt = newest(tx, keys), []
        for key in outside - stored.keys():
            raise TaskGraphError(f"{plan.source}: the blocker {quoted(key)} has just been removed")
        for spec in (draft.spec for draft in drafts if draft.spec.name in stored):
            old = stored[spec.name].spec
            if old.key is None:  # the ledger was lost, and this is all that its task file knew
                known = ("id", "generation", "subject", "description", "blocked_by")
                earlier = id_for(spec.key, old.generation - 1) if old.generation > 1 else None
                spec = replace(spec, redoes=earlier, **{n: getattr(old, n) for n in known})
                rebuilt.append(Draft(spec))
            elif old.plan != plan.name:
                raise plan.placed(TaskGraphError("key: a task outside the plan has it"), old.key)
        if not rebuilt:
            return stored
        self._hold_if_started(reshape(tx, rebuilt, self._by))
        return newest(tx, keys)

    def _add(self, draft: Draft) -> None:
        self._drafts.append(draft)
        self._report.added += 1
        if draft.hold is not None:
            self._report.held[draft.spec.name] = draft.hold

    def _update(self, old: Record, change: TaskChange) -> None:
        if change.spec != old.spec or ITEMS in change.fields:
            self._drafts.append(Draft(change.spec))
            self._report.updated.append(old.spec.name)

    def _change(
        self, old: Record, draft: Draft, was: Said | None, now: Said, ids: Generations
    ) -> TaskChange:
        try:
            return changes.change(old.spec, draft.spec, was, now, ids)
        except OutliveError as error:
            raise self._plan.placed(error, old.spec.name) from None

    def _completed(
        self, old: Record, draft: Draft, was: Said | None, now: Said, ids: Generations
    ) -> Said:
        """Returns what the next load is to compare the file with."""
        change, waived = self._change(old, draft, was, now, ids), was.waived if was else ()
        outdated = change.outdates(imported=self._plan.tool is not None)
        if not outdated or draft.status == "completed":
            self._update(old, change)
        elif self._if_done == "redo" or (old.spec.is_sweep and change.spec.is_sweep):
            # A sweep's milestone is no work, so it needs nobody's leave to wait for other items.
            self._drafts.append(Draft(change.spec))
            self._redo.append(old.spec.id)
        elif self._if_done == "keep":
            self._report.kept_done.append(old.spec.name)
            waived = tuple(sorted({*waived, *change.fields}))
        elif self._plan.tool:  # nobody has decided, so the next load finds the change again
            self._report.kept_done.append(old.spec.name)
            return was or Said((), None)
        else:
            self._refused.append((old.spec, outdated))
        return replace(now, waived=waived) if waived else now

    def _end_waivers(self, drafts: list[Draft], outside: set[str], now: dict[str, Said]) -> None:
        """A task that this load does again gets the changes that an earlier one waived."""
        redone = set(self._report.redone)
        waived = [d for d in drafts if d.spec.name in redone and now[d.spec.id].waived]
        if not waived:
            return
        stored, specs = self._stored(drafts, outside), []
        ids = Generations(stored)
        for draft in waived:
            said = now[draft.spec.id]
            old = stored[draft.spec.name]
            specs.append(self._change(old, draft, changes.reopened(said), said, ids).spec)
            now[draft.spec.id] = replace(said, waived=())
        reshape(self._tx, [Draft(spec) for spec in specs], self._by)

    def _unfinished(
        self, old: Record, draft: Draft, was: Said | None, now: Said, ids: Generations
    ) -> None:
        key, state = old.spec.name, old.state
        was = changes.reopened(was) if was and was.waived else was
        change = self._change(old, draft, was, now, ids)
        self._update(old, change)
        if draft.status == "completed":
            self._finish[key] = draft
            return
        if state.stage in ("claimed", "leased") and change.fields:
            self._running.append((old, change))
        if draft.status == "in_progress" and state.status == "pending":
            self._start[key] = draft
        if draft.hold is None:
            if _releases(state.hold_kind, change):
                self._release.append(old.spec)
        elif draft.hold not in (was and was.hold, state.hold) and _file_may_hold(old):
            self._hold.append((old.spec, draft.hold, None))

    def _left_out(self, before: dict[str, Said], now: dict[str, Said]) -> None:
        """Deal with the unfinished tasks that the last load had, and this one has not."""
        plan, gone = self._plan, before.keys() - now.keys()
        if before and not gone:
            return
        for record in self._tx.ledger.page(_UNFINISHED, plan=plan.name):
            spec = record.spec
            if spec.parent or spec.chore or not spec.name.startswith(f"{plan.name}/"):
                continue
            first = id_for(spec.key) if spec.generation > 1 else spec.id
            if first in now or (before and first not in gone):
                continue
            if plan.gone_is_finished and before:  # or deleted, so it counts as skipped
                self._finish[spec.name] = Draft(spec, "completed", plan.tool, skipped=True)
            elif not _file_may_hold(record):
                self._report.notes.append(f"{spec.name} has left the file; `outlive skip` ends it.")
            elif record.state.hold != _LEFT:
                self._hold.append((spec, _LEFT, "left_file"))

    def _check_refusals(self) -> None:
        if not self._refused:
            return
        (spec, fields), others = self._refused[0], len(self._refused) - 1
        what = " and ".join("sweep's set of items" if name == ITEMS else name for name in fields)
        more = f" (and {others:,} more like it)" if others else ""
        raise TaskStateError(
            f"{self._plan.source}: task {quoted(spec.name)} is completed, but its {what} "
            f"changed{more}. Pass --redo to do it again, with all that waited for it; "
            "--keep-done to leave it done; or --name NEW to run the plan afresh"
        )

    def _write(self) -> None:
        tx, by, report = self._tx, self._by, self._report
        for spec, reason, cause in self._hold:  # first, so that no milestone among them completes
            steering.hold(tx, spec.id, reason, by, "source", cause)
            report.held[spec.name] = reason
        # New children go in before old ones finish, or their container would complete too early.
        self._redefine()
        self._close()
        steering.release(tx, list(tx.ledger.find(spec.id for spec in self._release).values()), by)
        report.released = [spec.name for spec in self._release]
        for key, record in newest(tx, self._start).items():
            if record.spec.runner == "anyone" and not record.spec.milestone:
                claims.take(tx, record, self._start[key].owner or by, None)
                report.updated.append(key)

    def _redefine(self) -> None:
        tx, by, report = self._tx, self._by, self._report
        for old, change in self._running:
            if old.state.stage == "claimed" and change.spec.milestone:
                # Nobody holds a milestone, and a claim left on one would keep it from completing.
                tx.ledger.save([replace(old.state, requeued=True, claim_holder=None)])
            elif ITEMS in change.fields:
                steering.revoke(tx, old, "the items that it waits for changed", by, "changed")
        if self._redo:
            downstream = self._if_done == "redo"
            made = redo.redo(tx, self._redo, by, downstream=downstream, drafts=self._drafts)
            names = {record.spec.name: record.spec.is_sweep for record in made.values()}
            report.redone = [name for name, is_sweep in names.items() if not is_sweep]
            report.updated = [name for name in report.updated if name not in names]
            report.updated += [name for name, is_sweep in names.items() if is_sweep]
        else:
            reshape(tx, self._drafts, by)
        now = tx.ledger.find(old.spec.id for old, _ in self._running)
        self._hold_if_started(list(now.values()))
        for old, _ in self._running:
            state = now[old.spec.id].state
            if old.state.lease and not state.lease:
                report.stopped.append(old.spec.name)
                report.held |= {old.spec.name: state.hold} if state.hold else {}

    def _hold_if_started(self, records: list[Record]) -> None:
        """A plain claim cannot complete a task that has a command or a check."""
        reason = "it was already started, and nothing says how far it got"
        for spec, state in ((record.spec, record.state) for record in records):
            if state.stage == "claimed" and spec.runner != "anyone":
                kind: HoldKind = "manual" if spec.resume == "manual" else "failed"
                steering.hold(self._tx, spec.id, reason, self._by, kind)
                self._report.held[spec.name] = reason

    def _close(self) -> None:
        """Complete what the other tool has finished."""
        tx, by, states = self._tx, self._by, []
        for key, record in newest(tx, self._finish).items():
            draft = self._finish[key]
            self._report.completed.append(key)
            if record.state.status == "completed":  # a milestone that has just been reached
                continue
            reason = f"it is {'closed' if draft.skipped else 'finished'} in {self._plan.tool}"
            state = steering.revoke(tx, record, reason, by)
            states.append(rules.close(state, draft.owner or by, skipped=draft.skipped))
            tx.log("skipped" if draft.skipped else "completed", states[-1], by, {"reason": reason})
        tx.ledger.save(states)
        unblock(tx, states)


def _releases(kind: HoldKind | None, change: TaskChange) -> bool:
    """Whether a hold ends, now that the file has the task and does not hold it."""
    if kind == "manual":
        return "command" in change.in_file
    return kind == "source" or (kind == "failed" and bool(change.in_file))


def _file_may_hold(record: Record) -> bool:
    """Other holds need a person, and would be lost when the file took its own away."""
    return record.state.hold_kind in (None, "source", "failed")
