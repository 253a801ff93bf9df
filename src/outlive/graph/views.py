"""Reading the graph. Every face gets its phases from here, so that they all agree."""

from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct, json
from msgspec.structs import asdict

from outlive.graph import leases
from outlive.graph.lookup import require
from outlive.model.state import PHASES, HoldKind, LastAttempt, Message, Phase, Record, Stage, State
from outlive.model.task import Status
from outlive.store.session import Tx
lazy from outlive.graph import messages, steps

_STAGES_OF_STATUS: dict[Status, tuple[Stage, ...]] = {
    "pending": ("blocked", "ready", "held"),
    "in_progress": ("blocked", "claimed", "leased", "requeued", "held"),
    "completed": ("done",),
}
_STAGES_OF_PHASE: dict[Phase, tuple[Stage, ...]] = {
    "blocked": ("blocked",),
    "ready": ("ready",),
    "running": ("claimed", "leased"),
    "requeued": ("requeued", "leased"),
    "orphaned": ("claimed",),
    "held": ("held", "leased"),
    "done": ("done",),
}


class TaskView(Struct, frozen=True, omit_defaults=True, gc=False):
    """A task as the command line and the tools show it."""

    id: str
    subject: str
    description: str
    status: Status
    owner: str | None
    blocked_by: tuple[str, ...]
    key: str | None
    phase: Phase
    label: Literal["skipped", "rejected", "landing"] | None = None  # says more than the phase


class LeaseView(Struct, frozen=True):
    """A lease without its token."""

    started: float
    expires: float
    host: str | None
    worker: str | None
    profile: str | None


class Detail(TaskView, frozen=True, kw_only=True, gc=True):
    """A task with the rest of its ledger record."""

    priority: int
    capability: str | None
    command: str | None
    verify: str | None
    timeout: float | None
    retries: int | None
    resume: str
    milestone: bool
    plan: str | None
    parent: str | None
    agent: str | None
    model: str | None
    approve: bool
    uses: tuple[str, ...]
    sweep: str | None
    item: str | None
    function: str | None
    arguments: Any
    generation: int
    epoch: int
    attempts: int
    restarts: int
    failures: int
    skipped: bool
    rejected: bool
    reason: str | None  # why it is held
    hold_kind: HoldKind | None
    question: str | None
    messages: list[Message]
    steps: list[str]  # the names of those that are stored
    children: list[str]  # the ids of the tasks that it added
    not_before: float | None  # when its backoff ends
    last_attempt: LastAttempt | None
    lease: LeaseView | None
    checkpoint: Any
    result: Any


class Entry(Struct, frozen=True, gc=False):
    """A record as it stands now: an overdue lease reads as requeueing will leave it."""

    record: Record
    phase: Phase

    @property
    def view(self) -> TaskView:
        spec, state = self.record.spec, self.record.state
        return TaskView(
            spec.id,
            spec.subject,
            spec.description,
            state.status,
            state.owner,
            spec.blocked_by,
            spec.key,
            self.phase,
            self._label,
        )

    @property
    def _label(self) -> Literal["skipped", "rejected", "landing"] | None:
        state = self.record.state
        if state.lease is not None and state.lease.landing:
            return "landing"
        return "rejected" if state.rejected else "skipped" if state.skipped else None


def entries(tx: Tx, records: Iterable[Record]) -> list[Entry]:
    overdue: dict[int, State] | None = None
    found = []
    for record in records:
        stage = record.state.stage
        if stage == "leased":
            overdue = _overdue(tx) if overdue is None else overdue
            record = Record(record.spec, overdue.get(record.state.seq, record.state))
            stage = record.state.stage
        if stage == "claimed" or stage == "leased":
            orphaned = tx.holders.is_dead(record.state.claim_holder)
            found.append(Entry(record, "orphaned" if orphaned else "running"))
        else:
            found.append(Entry(record, stage))
    return found


def entry(tx: Tx, task_id: str) -> Entry:
    return entries(tx, [require(tx, task_id)])[0]


def select(
    tx: Tx,
    status: Status | None,
    phase: Phase | None,
    plan: str | None,
    after: int,
    limit: int | None,
) -> list[Entry]:
    """Tasks in creation order."""
    stages = set(_STAGES_OF_STATUS[status]) if status else None
    if phase:
        stages = set(_STAGES_OF_PHASE[phase]) & (stages or set(_STAGES_OF_PHASE[phase]))
    found: list[Entry] = []
    while True:
        page = tx.ledger.page(stages, plan=plan, after=after, limit=limit)
        found += [
            each
            for each in entries(tx, page)
            if status in (None, each.record.state.status) and phase in (None, each.phase)
        ]
        if limit is None or len(page) < limit or len(found) >= limit:
            return found[:limit]
        after = page[-1].state.seq


def counts(tx: Tx, plan: str | None) -> dict[Phase, int]:
    totals = dict.fromkeys(PHASES, 0)
    for stage, count in tx.ledger.count(plan).items():
        totals["running" if stage == "claimed" or stage == "leased" else stage] += count
    if totals["running"]:
        for each in entries(tx, (r for r in abandoned(tx) if plan in (None, r.spec.plan))):
            totals["running"] -= 1
            totals[each.phase] += 1
    return totals


def abandoned(tx: Tx) -> list[Record]:
    """Tasks that are stored as running but are not. No event says when a task joins these."""
    gone = [name for name, _ in tx.ledger.holders("claimed") if tx.holders.is_dead(name)]
    records = [record for record, _ in leases.overdue(tx)]
    return records + (tx.ledger.held_by("claimed", gone, -1, lock=False) if gone else [])


def detail(tx: Tx, task_id: str) -> Detail:
    found = entry(tx, task_id)
    spec, state = found.record.spec, found.record.state
    lease = None
    if (grant := state.lease) is not None:
        terms = grant.terms
        lease = LeaseView(grant.started, grant.expires, terms.host, terms.worker, terms.profile)
    checkpoint, result = (
        json.decode(tx.ledger.payloads(name, [state.seq]).get(state.seq, "null"))
        for name in ("checkpoint", "result")
    )
    return Detail(
        **asdict(found.view),
        priority=spec.priority,
        capability=spec.capability,
        command=spec.command,
        verify=spec.verify,
        timeout=spec.timeout,
        retries=spec.retries,
        resume=spec.resume,
        milestone=spec.milestone,
        plan=spec.plan,
        parent=spec.parent,
        agent=spec.agent,
        model=spec.model,
        approve=spec.approve,
        uses=spec.uses,
        sweep=spec.sweep,
        item=spec.item,
        function=spec.function,
        arguments=json.decode(spec.arguments or "null"),
        generation=spec.generation,
        epoch=state.epoch,
        attempts=state.attempts,
        restarts=state.restarts,
        failures=state.failures,
        skipped=state.skipped,
        rejected=state.rejected,
        reason=state.hold,
        hold_kind=state.hold_kind,
        question=state.question,
        messages=messages.of(tx, state),
        steps=[step.name for step in steps.of(tx, state)] if spec.function else [],
        children=tx.ledger.child_ids(spec.id) if state.attempts else [],
        not_before=state.not_before if found.phase == "requeued" else None,
        last_attempt=state.last,
        lease=lease,
        checkpoint=checkpoint,
        result=result,
    )


class BlockerResult(Struct, frozen=True):
    id: str
    key: str | None
    subject: str
    status: Status
    skipped: bool
    result: Any
    sweep: str | None = None  # its key, if it stands for a sweep's items


def blocker_results(tx: Tx, record: Record) -> list[BlockerResult]:
    if not record.spec.blocked_by:
        return []
    later = tx.ledger.results_of(record.spec.blocked_by)
    found, results = tx.ledger.find(record.spec.blocked_by), later()
    return [
        BlockerResult(
            each.spec.id,
            each.spec.key,
            each.spec.subject,
            each.state.status,
            each.state.skipped,
            json.decode(results.get(each.spec.id, "null")),
            each.spec.key if each.spec.is_sweep else None,
        )
        for each in map(found.__getitem__, record.spec.blocked_by)
    ]


def _overdue(tx: Tx) -> dict[int, State]:
    now = tx.now()
    return {r.state.seq: leases.interrupted(tx, r, end, now)[0] for r, end in leases.overdue(tx)}
