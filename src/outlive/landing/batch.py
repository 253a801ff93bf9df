"""One turn of the queue: stack what waits on the branch, check it once, and land it in one move."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from msgspec import Struct
from msgspec.structs import replace

from outlive.attempt import Attempt, Ended
from outlive.graph import leases
from outlive.landing import changes
from outlive.landing.branch import Branch
from outlive.landing.changes import Change
from outlive.landing.git import Git, GitFailed
from outlive.landing.reservations import Reservations
from outlive.landing.search import find_culprit
from outlive.landing.verifier import Verifier
from outlive.model.errors import LeaseLost
from outlive.model.state import Outcome
from outlive.store.records.landing import FINISHED, RESERVATIONS, Finished
from outlive.store.session import Session, Tx


class Landed(Struct, frozen=True):
    commit: str
    empty: bool  # the branch had it all already, and `commit` is what was checked


class MergeConflict(Struct, frozen=True):
    paths: Sequence[str]


Verdict = Landed | MergeConflict | Outcome


@dataclass(eq=False)
class QueueEntry:
    """A change that waits to land, under an attempt's lease."""

    attempt: Attempt
    change: Change
    tree: str  # of the change's commit
    files: frozenset[str]
    message: str
    finished: Finished | None = None  # the ledger is told of the commit through this
    conflicted: bool = False  # it is known to conflict, and waits only for its turn to resolve
    reserves: bool = False  # if it conflicts, it will be back
    patient: bool = True  # it waits while the branch itself is red
    verdict: Verdict | BaseException | None = None
    over: threading.Event = field(default_factory=threading.Event)  # also if its attempt gave up

    def settle(self, verdict: Verdict | BaseException) -> None:
        if not self.over.is_set():
            self.verdict = verdict
            self.over.set()


class Layer(Struct, frozen=True):
    commit: str
    tree: str
    empty: bool = False


class Interrupted(Exception):
    """The batch cannot go on as it is, through nobody's fault. The next turn starts afresh."""


class Batch:
    """`checking` is told whose work each check is for."""

    def __init__(
        self,
        git: Git,
        session: Session,
        branch: Branch,
        verifier: Verifier,
        checking: Callable[[Sequence[QueueEntry]], object],
    ) -> None:
        self._git, self._session, self._branch = git, session, branch
        self._verifier, self._checking = verifier, checking
        tip = branch.tip(git)
        self.tip = Layer(tip, git.tree_of(tip))
        self.has_landed = False
        self._first_tip = tip
        self._has_base: dict[str, bool] = {}
        self._layers: dict[tuple[str, QueueEntry], Layer | MergeConflict] = {}
        self._failures: dict[str, Outcome] = {}  # by tree

    def land(self, entries: Sequence[QueueEntry]) -> tuple[QueueEntry, Outcome] | None:
        """Land them, until one is found that fails alone. Those left unsettled go on waiting."""
        return find_culprit(self._admit(entries), self._try, lambda entry: entry.files)

    def check(
        self, layer: Layer, entries: Sequence[QueueEntry], *, again: bool = False
    ) -> Outcome | None:
        """No tree is checked twice, unless that is asked for."""
        if layer.tree in self._failures:
            return self._failures[layer.tree]
        if self._verifier.has_passed(layer.tree) and not again:
            return None
        self._checking(entries)
        if failure := self._verifier.verify(self._git.job, layer.commit, layer.tree):
            if failure.kind == "deferred":
                raise Ended(failure)
            self._failures[layer.tree] = failure
        return failure

    def _admit(self, entries: Sequence[QueueEntry]) -> list[QueueEntry]:
        """Those that stack cleanly. One that conflicts with what has landed is sent back."""
        reservations = self._session.run("read", Reservations, self._branch.name)
        top, admitted = self.tip, []
        stacked: set[str] = set()
        for entry in entries:
            if entry.over.is_set() or reservations.blocks(entry.attempt.spec.id, entry.files):
                continue
            layer = self._layer(top, entry)
            if isinstance(layer, Layer):
                top = layer
                admitted.append(entry)
                stacked |= entry.files
            elif stacked.isdisjoint(entry.files):  # else it would resolve, only to conflict again
                conflict = self._layer(self.tip, entry)
                if isinstance(conflict, MergeConflict) and not entry.over.is_set():
                    if entry.reserves:
                        task = entry.attempt.lease.record
                        self._session.run("lease", reservations.reserve, task, entry.files)
                    entry.settle(conflict)
        return admitted

    def _try(self, entries: list[QueueEntry]) -> Outcome | None:
        stack: dict[QueueEntry, Layer] = {}
        top = self.tip
        for entry in entries:
            if not entry.over.is_set() and isinstance(layer := self._layer(top, entry), Layer):
                stack[entry] = top = layer
        if not stack:
            return None
        if failure := self.check(top, list(stack)):
            return failure
        self._advance(stack, top)
        return None

    def _layer(self, below: Layer, entry: QueueEntry) -> Layer | MergeConflict:
        if (below.commit, entry) not in self._layers:
            try:
                self._layers[below.commit, entry] = self._stack(below, entry)
            except GitFailed as error:
                entry.settle(error.outcome)
                return MergeConflict(())
        return self._layers[below.commit, entry]

    def _stack(self, below: Layer, entry: QueueEntry) -> Layer | MergeConflict:
        git, change, tree = self._git, entry.change, entry.tree
        if entry.conflicted:
            return MergeConflict(())
        if change.base != below.commit:
            if change.base and change.base not in self._has_base:
                self._has_base[change.base] = git.contains(self._first_tip, change.base)
            has_base = self._has_base.get(change.base or "")
            merged = changes.merge(git, change, below.commit, has_base=has_base)
            if merged.conflicts:
                return MergeConflict(merged.conflicts)
            tree = merged.tree
        parents = [below.commit]
        if change.merges and not git.contains(below.commit, change.merges):
            parents.append(change.merges)
        elif tree == below.tree:
            return replace(below, empty=True)
        return Layer(git.commit(tree, parents, entry.message), tree)

    def _advance(self, stack: dict[QueueEntry, Layer], top: Layer) -> None:
        """Git and the ledger cannot commit together. So the ledger hears of each commit first,
        under its task's lease, and a successor asks git whether that commit landed."""
        git, branch, moves = self._git, self._branch, top.commit != self.tip.commit
        if moves:
            if not branch.remote and branch.in_use(git):
                raise Interrupted
            branch.offer(git, self.tip.commit, top.commit)
        if not self._session.run("lease", self._record, stack, top):
            branch.withdraw(git, top.commit)
            raise Interrupted
        if moves and not branch.land(git, self.tip.commit, top.commit):
            raise Interrupted
        self.tip, self.has_landed = top, True
        for entry, layer in stack.items():
            entry.settle(Landed(layer.commit, layer.empty))

    def _record(self, tx: Tx, stack: dict[QueueEntry, Layer], top: Layer) -> bool:
        held = leases.still_held(tx, [entry.attempt.lease.record for entry in stack])
        for entry in stack:
            task = entry.attempt.lease.record
            if task.state.seq not in held or held[task.state.seq].epoch != task.state.epoch:
                entry.settle(LeaseLost(f"the lease on task {task.spec.name} has ended"))
        if any(entry.over.is_set() for entry in stack):
            return False
        for entry, layer in stack.items():
            if entry.finished is not None:
                told = replace(entry.finished, commit=layer.commit, empty=layer.empty)
                FINISHED.put(tx, entry.attempt.spec.id, replace(told, offer=top.commit))
        RESERVATIONS.drop(tx, *(entry.attempt.spec.id for entry in stack))
        return True
