"""Granting, renewing, ending and requeueing leases."""

import os
from binascii import crc32
from collections.abc import Container, Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct

from outlive import agents
from outlive.graph import limits
from outlive.graph.completion import unblock, wake_parents
from outlive.model import rules
from outlive.model.errors import InvalidArguments, LeaseLost
from outlive.model.state import CHARGED, Outcome, Record, State, Terms
from outlive.model.values import is_id
from outlive.store import disk
from outlive.store.contract import Row
from outlive.store.session import Tx, event

_TOKEN_LENGTH = 24


class Ticket(Struct, frozen=True, gc=False):
    """What proves that a write comes from one particular lease. As text, it is `Lease.claim`."""

    task_id: str
    epoch: int
    token: str

    def __str__(self) -> str:
        return f"{self.task_id}.{self.epoch}.{self.token}"

    @classmethod
    def parse(cls, text: object) -> Ticket:
        parts = text.strip().split(".") if isinstance(text, str) else []
        if len(parts) != 3 or not is_id(parts[0]) or not _is_count(parts[1]):
            raise InvalidArguments("that is not a claim; pass the one that came with the lease")
        return cls(parts[0], int(parts[1]), parts[2])


def _is_count(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 19


def require_held(tx: Tx, ticket: Ticket) -> Record:
    record = tx.ledger.find([ticket.task_id]).get(ticket.task_id)
    if record is None or not rules.holds(record.state, ticket.epoch, ticket.token):
        name = record.spec.name if record else ticket.task_id
        raise LeaseLost(f"the lease on task {name} (epoch {ticket.epoch}) has ended; stop the work")
    return record


def still_held(tx: Tx, granted: Sequence[Record]) -> dict[int, State]:
    """The present states of those tasks whose leases are still the ones that were granted."""
    present = {s.seq: s for s in tx.ledger.states([record.state.seq for record in granted])}
    return {
        was.seq: present[was.seq]
        for was in (record.state for record in granted)
        if was.lease and rules.holds(present.get(was.seq), was.epoch, was.lease.token)
    }


def grant(
    tx: Tx, records: Sequence[Record], owner: str, terms: Terms
) -> list[tuple[Record, str | None]]:
    """Lease tasks that are ready or requeued. Returns each with its checkpoint, as JSON."""
    users = [record.spec for record in records if record.spec.uses]
    # A rate counts a start at the very time that the history gives for it.
    now, slots = limits.take(tx, users, terms.host) if users else (tx.now(), {})
    ledger = tx.ledger
    started = [record.state.seq for record in records if record.state.status != "pending"]
    checkpoints = ledger.payloads("checkpoint", started)
    tokens = os.urandom(_TOKEN_LENGTH // 2 * len(records)).hex()
    labels = _labels(terms) | {"host": terms.host}
    granted, events = [], []
    for n, record in enumerate(records):
        token = tokens[n * _TOKEN_LENGTH : (n + 1) * _TOKEN_LENGTH]
        state = rules.lease(record.state, owner, terms, token, now, slots.get(record.spec.id))
        checkpoint = checkpoints.get(state.seq)
        facts = labels if checkpoint is None else labels | {"checkpoint": digest(checkpoint)}
        granted.append((Record(record.spec, state), checkpoint))
        events.append(event(now, "acquired", state, owner, facts))
    ledger.save([record.state for record, _ in granted])
    ledger.append(events)
    return granted


def renew(tx: Tx, granted: Sequence[Record], ttl: float | None = None) -> dict[int, State]:
    """Renew those that are still held, and return them by `seq`."""
    held = still_held(tx, granted)
    now = tx.now()
    renewed = {seq: rules.renew(state, now, ttl) for seq, state in held.items()}
    tx.ledger.save(list(renewed.values()))
    return renewed


def start_landing(tx: Tx, granted: Record) -> bool:
    """Mark a lease as being in the landing queue. False if it has ended."""
    if (state := still_held(tx, [granted]).get(granted.state.seq)) is None:
        return False
    tx.ledger.save([rules.start_landing(state)])
    tx.log("landing", state, state.owner or rules.ENGINE)
    return True


def sync_attempt_files() -> None:
    """Under `outlive run`, put the attempt's files on disk before a checkpoint speaks of them.

    Call it outside any transaction, since it can be slow.
    """
    if folder := os.environ.get("OUTLIVE_SYNC"):
        with disk.storage_errors(), suppress(FileNotFoundError):
            disk.sync_file_system(folder)


def save_checkpoint(tx: Tx, state: State, doc: str) -> None:
    tx.ledger.put_payload("checkpoint", state.seq, doc)
    tx.log("checkpoint", state, state.owner or rules.ENGINE, {"checkpoint": digest(doc)})


def digest(doc: str) -> int:
    """What the history keeps of a checkpoint: enough to show that a successor got the last one."""
    return crc32(doc.encode())


def finish(tx: Tx, reports: Sequence[tuple[Record, Outcome]]) -> dict[int, State]:
    """End those leases that are still held, and return the tasks' new states by `seq`."""
    return finish_unblocking(tx, reports)[0]


def finish_unblocking(
    tx: Tx, reports: Sequence[tuple[Record, Outcome]]
) -> tuple[dict[int, State], list[Record]]:
    """As `finish`, and also the tasks that it unblocked."""
    held = still_held(tx, [record for record, _ in reports])
    ended, unblocked = end(
        tx,
        [
            (Record(record.spec, held[record.state.seq]), outcome)
            for record, outcome in reports
            if record.state.seq in held and held[record.state.seq].epoch == record.state.epoch
        ],
    )
    return {state.seq: state for state in ended}, unblocked


def end(
    tx: Tx, endings: Sequence[tuple[Record, Outcome]], actor: str | None = None
) -> tuple[list[State], list[Record]]:
    """End the leases on locked tasks. Returns their new states, and the tasks that it unblocked."""
    if not endings:
        return [], []
    now, ledger = tx.now(), tx.ledger
    states, events, results, retired = [], [], {}, []
    for record, outcome in endings:
        if outcome.kind == "completed":
            state = rules.complete(record.state)
            if outcome.result is not None and not _gave_result(tx, record.state):
                results[state.seq] = outcome.result
            if record.state.lease and record.state.lease.terms.dedicated and state.owner:
                retired.append(state.owner)
        else:
            state = _interrupt(tx, record, outcome, now)
        states.append(state)
        events.append(_end_event(now, record, state, outcome, actor))
    if results:
        ledger.put_results(results)
    ledger.save(states)
    ledger.append(events)
    wake_parents(tx, [state for state in states if state.hold is not None])
    completed = [state for state in states if state.status == "completed"]
    if not retired:
        return states, unblock(tx, completed)
    with agents.retiring(tx, retired):
        return states, unblock(tx, completed)


def overdue(
    tx: Tx, *, by_expiry: bool = True, spare: Container[int] = ()
) -> list[tuple[Record, Outcome]]:
    """Leases whose holder is dead or whose time is up, each with the ending that it has earned."""
    ledger = tx.ledger
    holders = ledger.holders("leased")
    now = tx.now()
    dead = [name for name, _ in holders if tx.holders.is_dead(name)]
    by_expiry = by_expiry and any(expires <= now for _, expires in holders)
    if not dead and not by_expiry:
        return []
    found = []
    for record in ledger.held_by("leased", dead, now if by_expiry else -1, lock=tx.mode != "read"):
        lease = record.state.lease
        assert lease is not None
        facts = {"ended": lease.last_alive}
        if lease.terms.holder in dead:
            found.append((record, Outcome("crashed", "its holder died", facts=facts)))
        # After an outage, every holder gets one lease period in which to renew.
        elif record.state.seq not in spare and ledger.db.up_since() + lease.terms.ttl <= now:
            found.append((record, Outcome("lapsed", "its lease lapsed", facts=facts)))
    return found


def requeue(tx: Tx, *, by_expiry: bool = True, spare: Container[int] = ()) -> list[State]:
    """The one path by which a dead holder's task is requeued or held."""
    return end(tx, overdue(tx, by_expiry=by_expiry, spare=spare), rules.ENGINE)[0]


def ended_at(state: State, outcome: Outcome, now: float) -> float:
    """A backoff runs from the death or the expiry, not from when somebody noticed."""
    assert state.lease is not None
    return min(now, state.lease.expires) if outcome.kind in CHARGED else now


def interrupted(
    tx: Tx, record: Record, outcome: Outcome, now: float
) -> tuple[State, agents.Agent | None]:
    """The state that this ending leaves, and the agent that ends with it. It writes nothing."""
    was, charged = record.state, rules.is_charged(record.state, outcome)
    assert was.lease is not None
    agent = agents.find(tx, was.owner) if charged or was.lease.terms.dedicated else None
    spent = agents.spent_before(tx, agent) if agent and charged else 0
    return rules.interrupt(record.spec, was, outcome, ended_at(was, outcome, now), spent), agent


def _interrupt(tx: Tx, record: Record, outcome: Outcome, now: float) -> State:
    was = record.state
    assert was.lease is not None
    state, agent = interrupted(tx, record, outcome, now)
    if agent is not None:
        agents.set_alive(tx, agent, False, ended_at(was, outcome, now))
        if rules.is_charged(was, outcome) and state.hold is None:
            agents.charge_death(tx, agent, was.lease.terms.policy, state.restarts)
    if was.lease.reported:
        tx.ledger.drop_payload("result", was.seq)  # it belonged to an attempt that did not count
    return state


def _gave_result(tx: Tx, state: State) -> bool:
    """What a supervised agent reported stands, whatever it printed."""
    return bool(state.lease and state.lease.reported and tx.ledger.payloads("result", [state.seq]))


def _labels(terms: Terms) -> dict[str, Any]:
    if not (terms.profile or terms.strategy or terms.worker):
        return {}
    labels = {"profile": terms.profile, "strategy": terms.strategy, "worker": terms.worker}
    return {name: label for name, label in labels.items() if label is not None}


def _end_event(now: float, was: Record, state: State, outcome: Outcome, actor: str | None) -> Row:
    """All that scoring needs is here, so that it never has to look further back."""
    lease = was.state.lease
    assert lease is not None
    facts = _labels(lease.terms)
    facts["started"] = lease.started
    if was.spec.capability:
        facts["capability"] = was.spec.capability
    if state.restarts or state.failures:
        facts["restarts"], facts["failures"] = state.restarts, state.failures
    if was.state.last is not None:
        facts["after"] = was.state.last.kind
    if outcome.question is not None:
        facts["question"] = outcome.question
    if outcome.kind != "completed":
        facts["reason"] = outcome.reason
        if state.hold:
            facts["hold"], facts["hold_kind"] = state.hold, state.hold_kind
            if state.hold_cause:
                facts["hold_cause"] = state.hold_cause
        else:
            facts["not_before"] = max(now, state.not_before)
    if outcome.facts:
        facts |= outcome.facts
    return event(now, outcome.kind, state, actor or state.owner or rules.ENGINE, facts)
