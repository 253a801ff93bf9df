"""How far a task's work has got, as the ledger has it. It outlives each attempt."""

import os
from binascii import crc32
from typing import Any

from msgspec import json
from msgspec.structs import replace
lazy import psutil

from outlive.attempt import Attempt, Ended
from outlive.model.state import Outcome, Record
from outlive.store.records.landing import FINISHED, UNLANDED, Finished, Unlanded
from outlive.store.session import Tx
lazy from outlive.landing import trailers
lazy from outlive.landing.branch import Branch
lazy from outlive.landing.git import Git

# After these, the same work goes on from where it was. After any other, the worker runs again.
PAUSES = ("released", "deferred", "stopped")


class Progress:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt, spec = attempt, attempt.spec
        self.finished, unlanded = attempt.as_holder(
            lambda tx, _: (FINISHED.get(tx, spec.id), UNLANDED.get(tx, spec.id))
        )
        self.unlanded = unlanded = unlanded or Unlanded(spec.definition)
        if unlanded.definition != spec.definition:
            self.forget_attempts()
        self.accepted = self.unlanded.accepted == attempt.lease.record.state.messages

    def is_current(self) -> bool:
        """Whether the finished work was done to the task as it is now: to its definition, with
        all its messages, and on top of all its blockers."""
        finished, task = self.finished, self._attempt.lease.record
        as_format_1 = crc32(json.encode(task.spec))
        return (
            finished is not None
            and finished.definition in (task.spec.definition, as_format_1)
            and finished.messages == task.state.messages
            and (finished.blockers is None or finished.blockers.issuperset(task.spec.blocked_by))
        )

    def carries_on(self, *, intact: bool = True) -> bool:
        """Whether finished work goes on to its checks. If not, it is forgotten, and the worker is
        to run. That raises Ended if it would repeat a manual command unasked."""
        if self.finished is None:
            return False
        if intact and self._still_stands(self.finished):
            return True
        self.forget_work()
        self.refuse_to_repeat()
        return False

    def refuse_to_repeat(self) -> None:
        """Raises Ended if to run the worker now would repeat a manual command unasked."""
        spec, last = self._attempt.spec, self._attempt.lease.record.state.last
        asked = last is None or last.kind == "revoked" or "command" in last.changed
        if spec.command and spec.resume == "manual" and not asked:
            reason = "it has run, but that work cannot be carried on, and its resume is manual"
            raise Ended(Outcome("parked", reason, hold_kind="manual"))

    def forget_work(self) -> None:
        self.finished = None
        self.save()

    def finish(self, result: str | None, branch: str) -> None:
        """The worker has said that it is done. An agent's first summary stays its result."""
        spec, messages = self._attempt.spec, self._attempt.lease.record.state.messages

        def write(tx: Tx, task: Record) -> None:
            said = tx.ledger.payloads("result", [task.state.seq]).get(task.state.seq) or result
            summary = said if spec.command else _joined(self.unlanded.summary, said)
            self.unlanded = replace(self.unlanded, summary=summary)
            done = Finished(summary, spec.definition, self._place(), branch, messages=messages)
            self.finished = replace(done, blockers=frozenset(spec.blocked_by))
            self._write(tx, task)

        self._attempt.as_holder(write)

    def update(self, **fields: Any) -> Finished:
        """Change these fields of `finished`, for the next `save`."""
        assert self.finished is not None
        self.finished = replace(self.finished, **fields)
        return self.finished

    def save(self) -> None:
        """Refused if the lease has ended."""
        self._attempt.as_holder(self._write)

    def forget_attempts(self) -> None:
        """What they said is about work that no longer counts."""
        was = self.unlanded
        self.unlanded = Unlanded(
            self._attempt.spec.definition, place=was.place, earlier=was.earlier
        )

    def has_landed(self, git: Git, branch: Branch) -> bool:
        """Whether an earlier attempt's commit landed. If not, it now never will."""
        finished = self.finished
        if finished is None or finished.commit is None:
            return False
        branch.withdraw(git, finished.offer or finished.commit)
        branch.sync()
        others = [] if finished.branch == branch.name else [f"refs/heads/{finished.branch}"]
        for tip in filter(None, [branch.tip(git), *map(git.commit_of, others)]):
            if commit := trailers.find(git, tip, self._attempt.spec.id, finished.commit):
                self.update(commit=commit)
                return True
        self.update(commit=None, empty=False, offer=None)
        return False

    def _still_stands(self, finished: Finished) -> bool:
        """Whether the last attempt was cut off through no fault of the work."""
        state = self._attempt.lease.record.state
        if state.last is None or state.last.kind in ("failed", "timeout", "revoked"):
            return False
        return self.is_current() and finished.place == self._place()

    def _write(self, tx: Tx, task: Record) -> None:
        if self.finished is None:
            FINISHED.drop(tx, task.spec.id)
        else:
            FINISHED.put(tx, task.spec.id, self.finished)
            if self.finished.result and task.state.lease and task.state.lease.reported:
                tx.ledger.put_payload("result", task.state.seq, self.finished.result)
        UNLANDED.put(tx, task.spec.id, self.unlanded)

    def _place(self) -> str:
        # Nothing synced the worker's files, so after a reboot it has to look at them again.
        root = self._attempt.graph.workspace.root
        return f"{os.uname().nodename} {root!a} {psutil.boot_time():.0f}"


def _joined(first: str | None, later: str | None) -> str | None:
    """Text is added to text. Data replaces what came before, and no text replaces data."""
    if first is None or later is None:
        return first or later
    old, new = json.decode(first), json.decode(later)
    if not isinstance(new, str):
        return later
    return (
        json.encode(f"{old}\n\n{new}").decode()
        if isinstance(old, str) and new not in old
        else first
    )
