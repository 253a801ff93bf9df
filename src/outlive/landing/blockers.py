"""A task never starts on a tree that lacks its blockers' landed work."""

import shlex
from collections.abc import Sequence
from typing import Any

from msgspec import Struct, json

from outlive.attempt import Attempt, Ended
from outlive.model.reasons import NEEDS_WORK, TO_REDO
from outlive.model.state import Outcome, Record, Stage
from outlive.model.task import Spec
from outlive.store.records.landing import BASES, Revert
from outlive.store.session import Tx
lazy from outlive.landing import changes, trailers
lazy from outlive.landing.git import Git

_WAITING: tuple[Stage, ...] = ("ready", "leased", "requeued", "held")  # that a chore can be at


class Needed(Struct, frozen=True):
    """A blocker's landed work."""

    blocker: Spec
    commit: str
    branch: str
    through: str  # the task's own blocker that leads to it
    rejected: bool = False
    redone: bool = False  # a later generation has its key


class Blockers:
    """One that landed nothing, such as a milestone, stands for those that it waited for, and
    for its own earlier generation."""

    def __init__(self) -> None:
        self._found: dict[str, set[str]] = {}  # so that a chain of those is walked only once

    def require(self, attempt: Attempt) -> list[Needed]:
        """The work that a task must stand on. Raises Ended if a person has turned some down."""
        spec = attempt.spec

        def read(tx: Tx) -> tuple[list[Needed], set[str]]:
            return (self._needed(tx, spec), _being_rejected(tx)) if BASES.all(tx) else ([], set())

        if not (spec.blocked_by or spec.redoes):
            return []
        needed, going = attempt.graph.session.run("read", read)
        if spec.redoes in going:
            reason = "its earlier work has to be reverted first"
            raise Ended(Outcome("deferred", reason, repeats_nothing=True))
        for work in needed:
            if work.rejected or work.blocker.id in going:
                raise question(spec, work, "which was rejected", redo_advice(work))
        return needed

    def _needed(self, tx: Tx, spec: Spec) -> list[Needed]:
        needed, seen = [], set(spec.blocked_by)
        level = dict.fromkeys(spec.blocked_by, "")
        while level:
            below: dict[str, str] = {}
            for record in tx.ledger.find(level).values():
                blocker, through = record.spec, level[record.spec.id] or record.spec.name
                facts = completion_facts(tx, record)
                if record.state.rejected:  # even if it changed nothing
                    if not record.state.redone_by:
                        needed.append(Needed(blocker, "", "", through, rejected=True))
                elif commit := facts.get("commit"):
                    redone = record.state.redone_by is not None
                    needed.append(Needed(blocker, commit, facts["branch"], through, redone=redone))
                else:
                    further = [*self._found.get(blocker.id, blocker.blocked_by)]
                    further += filter(None, [blocker.redoes])
                    below |= {each: through for each in further if each not in seen}
            seen.update(below)
            level = below
        self._found[spec.id] = {each.blocker.id for each in needed}
        return needed


def _being_rejected(tx: Tx) -> set[str]:
    """The tasks whose revert has been ordered, and has not landed yet."""
    queues = [each for each in tx.ledger.queues(*_WAITING) if each.lane.runner == "chore"]
    plans = {each.lane.plan or "" for each in queues}
    specs = (record.spec for plan in plans for record in tx.ledger.page(_WAITING, plan=plan))
    orders = (json.decode(s.arguments or "", type=Revert) for s in specs if s.chore == "reject")
    return {task for order in orders for task in order.tasks}


def completion_facts(tx: Tx, record: Record) -> dict[str, Any]:
    """What its last attempt left in the history: `commit`, `branch`, `flags` and so on."""
    events = tx.ledger.history(record.state, checkpoints=False) if record.state.attempts else []
    return next((event.data for event in reversed(events) if event.kind == "completed"), {})


def lacking(git: Git, tip: str, needed: Sequence[Needed]) -> list[Needed]:
    if has_all(git, tip, needed):
        return []
    return [each for each in needed if not has(git, tip, each)]


def has_all(git: Git, tip: str, needed: Sequence[Needed]) -> bool:
    """By ancestry alone, in one call."""
    if not (commits := {each.commit for each in needed} - {tip}):
        return True
    answer = git.ask("rev-list", "-1", "--stdin", stdin="\n".join([*commits, f"^{tip}", ""]))
    return not (answer.code or answer.out)


def has(git: Git, tip: str, work: Needed) -> bool:
    """By ancestry, by its trailer, or else by content, as after a squash."""
    if not git.commit_of(work.commit):
        return work.blocker.id in trailers.landed_in(git, tip)
    found = trailers.find(git, tip, work.blocker.id, work.commit)
    return bool(found) or changes.is_in(git, work.commit, tip)


def question(spec: Spec, work: Needed, problem: str, remedy: str) -> Ended:
    task, through = shlex.quote(spec.name), shlex.quote(work.through)
    reason = (
        f"{NEEDS_WORK} {work.blocker.name}, {problem}. {remedy}, or go on without it: "
        f"`outlive edit {task} --not-after {through}`. Then `outlive retry {task}`"
    )
    return Ended(Outcome("parked", reason, hold_cause="lacks_work", repeats_nothing=True))


def redo_advice(work: Needed) -> str:
    key = work.blocker.key
    name = key.rpartition("@")[0] if key and work.redone else work.blocker.name
    between = "" if work.through == name else " --downstream"
    return f"{TO_REDO} `outlive redo {shlex.quote(name)}{between}`"


def require_in_checkout(git: Git, spec: Spec, needed: Sequence[Needed]) -> None:
    """For a task that has no worktree, and works on the user's own files."""
    head = git.commit_of("HEAD")
    for work in lacking(git, head, needed) if head else ():
        merge = f"Merge it with `git merge {shlex.quote(work.branch)}`"
        raise question(spec, work, f"which is on {work.branch} and not in your checkout", merge)
