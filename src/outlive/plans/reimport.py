"""Bringing the graph into line with another tool's file.

Both sides move on between loads. So the ledger keeps what the file said last time, and only what
has changed there since is applied: what a person did here stays.
"""

from zlib import crc32

from msgspec import json
from msgspec.structs import replace

from outlive.graph import claims, steering
from outlive.graph.completion import unblock
from outlive.graph.lookup import require
from outlive.graph.shape import Draft
from outlive.model import rules
from outlive.model.state import Record
from outlive.model.task import Spec
from outlive.plans.changes import LEFT_THE_PLAN, hold, left_out, redefine, release
from outlive.plans.plan import Plan
from outlive.plans.report import LoadReport
from outlive.store.records.plans import LAST_LOADS, Said
from outlive.store.session import Tx

# All that an import sets. A command or a timeout that was given here is not the file's to take.
_FIELDS = ("subject", "description", "blocked_by", "priority", "milestone", "key", "plan")


def apply_import(
    tx: Tx, plan: Plan, drafts: list[Draft], stored: dict[str, Record], report: LoadReport, by: str
) -> None:
    before = LAST_LOADS.get(tx, plan.name) or {}
    now = {draft.spec.id: _said(draft) for draft in drafts}
    changes, started, released, finished = [], [], [], []
    for draft in drafts:
        spec, old = draft.spec, stored.get(draft.spec.id)
        if old is None:
            changes.append(draft)
            if draft.hold is not None:
                report.held[spec.name] = draft.hold
            continue
        was, state = before.get(spec.id), old.state
        merged = _merged(old.spec, spec, was, now[spec.id])
        if merged != old.spec:
            changes.append(Draft(merged))
            report.updated.append(spec.name)
        if state.status == "completed":
            continue
        if draft.status == "completed":
            finished.append(draft)
            continue
        if draft.status == "in_progress" and state.status == "pending":
            started.append(draft)
        last_hold = was.hold if was else None
        held_by_file = state.hold is not None and state.hold in (last_hold, LEFT_THE_PLAN)
        if draft.hold is None and held_by_file:
            released.append(spec)
        elif draft.hold and draft.hold != last_hold and (held_by_file or state.hold is None):
            hold(tx, spec, draft.hold, report, by)

    for spec in left_out(tx, plan, drafts, held=plan.gone_is_finished):
        if plan.gone_is_finished and spec.id in before:  # or deleted, so it counts as skipped
            finished.append(Draft(spec, "completed", plan.tool, skipped=True))
        elif spec.id in before or not before:
            hold(tx, spec, LEFT_THE_PLAN, report, by)
    # New children go in before old ones finish, or their container would complete too early.
    redefine(tx, changes, stored, report, by)
    _finish(tx, plan, finished, report, by)
    for spec in released:
        release(tx, spec, report, by)
    for draft in started:
        record = require(tx, draft.spec.id)
        if record.spec.runner == "anyone" and not record.spec.milestone:
            claims.take(tx, record, draft.owner or by, None)
            report.updated.append(draft.spec.name)
    report.updated = list(dict.fromkeys(report.updated))
    touched = {*report.updated, *report.completed, *report.released, *report.held}
    report.unchanged = sum(d.spec.id in stored and d.spec.name not in touched for d in drafts)
    if now != before:
        LAST_LOADS.put(tx, plan.name, now)


def _said(draft: Draft) -> Said:
    sums = tuple(crc32(json.encode(getattr(draft.spec, name))) for name in _FIELDS)
    return Said(sums, draft.hold)


def _merged(here: Spec, there: Spec, was: Said | None, now: Said) -> Spec:
    changed = {
        name: getattr(there, name)
        for n, name in enumerate(_FIELDS)
        if was is None or was.sums[n] != now.sums[n]
    }
    merged = replace(here, **changed)
    return replace(merged, milestone=False) if merged.runner != "anyone" else merged


def _finish(tx: Tx, plan: Plan, drafts: list[Draft], report: LoadReport, by: str) -> None:
    records, states = tx.ledger.find(draft.spec.id for draft in drafts), []
    for draft in drafts:
        record = records[draft.spec.id]
        report.completed.append(draft.spec.name)
        if record.state.status == "completed":  # a milestone that has just been reached
            continue
        reason = f"it is {'closed' if draft.skipped else 'finished'} in {plan.tool}"
        state = steering.revoke(tx, record, reason, by)
        states.append(rules.close(state, draft.owner or by, skipped=draft.skipped))
        tx.log("skipped" if draft.skipped else "completed", states[-1], by, {"reason": reason})
    tx.ledger.save(states)
    unblock(tx, states)
