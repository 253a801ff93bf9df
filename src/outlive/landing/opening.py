"""What the attempts of one plan share, and how a run sets that up before the first of them."""

import os
import shlex
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Protocol

from outlive.attempt import Attempt, Halt
from outlive.graph import Graph, leases
from outlive.landing import changes, trailers
from outlive.landing.batch import QueueEntry, Verdict
from outlive.landing.blockers import Blockers
from outlive.landing.branch import Branch, branch_for, is_merged
from outlive.landing.changes import Change
from outlive.landing.checks import Checks
from outlive.landing.git import Git, listed
from outlive.landing.protection import Protection
from outlive.landing.queue import Queue
from outlive.landing.repository import Repository
from outlive.landing.verifier import Verifier
from outlive.landing.worktree import drop_half_made
from outlive.model.errors import InvalidArguments
from outlive.model.state import UNFINISHED, Record
from outlive.model.task import Spec
from outlive.process import Job, Site
from outlive.settings import RunSettings
from outlive.store import disk
from outlive.store.records.landing import BASES, PLACES, UNLANDED
from outlive.store.session import Tx
from outlive.store.workspace import Workspace, is_url


class Reviewer(Protocol):
    def review(self, attempt: Attempt, folder: str, diff: str) -> str | None:
        """Comments to send back, or None to approve. It raises Ended if it can say neither."""


class Landing:
    """Where one plan's work lands. Making it starts the branch, or moves it up to the base."""

    def __init__(
        self,
        job: Job,
        graph: Graph,
        site: Site,
        plan: str | None,
        settings: RunSettings,
        checks: Checks,
        reviewer: Reviewer | None,
        notice: Callable[[str], None],
    ) -> None:
        self._graph, self._plan, self._settings = graph, plan, settings
        self.checks, self.reviewer, self.blockers = checks, reviewer, Blockers()
        self.repository = Repository(job, graph.workspace, settings.cwd, settings.worktrees_dir)
        git, session = self.repository.git(job), graph.session
        self.branch = self.branch_named(branch_for(plan))
        self.place = _this_place(graph.workspace) if is_url(session.store.name) else None
        if self.place:
            session.run("lease", _take_a_place, self.branch, self.place)
        drop_half_made(self.repository)
        self.branch.base = self._choose_base(git)
        self._base = self.branch.base_tip(git)
        tip = self.branch.begin(git, self._base)
        session.run("lease", BASES.put, plan or "", self.branch.base or "")
        self._is_behind = not git.contains(tip, self._base)
        self.unmerged = trailers.landed_in(git, tip, f"^{self._base}")
        self._own_checks = {r.spec.verify for r in session.run("read", self._unfinished)}
        self._protection: Protection | None = None
        self.verifier = Verifier(self.repository, checks, self.branch.name)
        parts = self.repository, self.branch, self.verifier
        self.queue = Queue(site, session, plan, *parts, notice, allow_red=settings.allow_red)

    def branch_named(self, name: str) -> Branch:
        return Branch(self.repository, name, None, self._settings.remote)

    def protection(self, git: Git, spec: Spec) -> Protection:
        """It covers every task's own check, since one task could weaken another's."""
        if self._protection is None or spec.verify not in self._own_checks:
            known = self._own_checks | {spec.verify}
            checks = filter(None, [self.checks.plans, *known])
            prefix, patterns = self.repository.prefix, self._settings.protect
            self._protection = Protection(git, self._base, prefix, patterns, checks)
            self._own_checks = known
        return self._protection

    def start_landing(self, attempt: Attempt) -> None:
        """Its worker takes the next task, and from here on a crash costs it nothing."""
        if attempt.needs_worker:
            if attempt.lease.slots:  # first, or their next user would end this attempt
                attempt.job.free_slots()
            attempt.as_holder(leases.start_landing)
            attempt.free_worker()

    def submit_merge(
        self, attempt: Attempt, git: Git, commit: str, message: str, *, patient: bool = True
    ) -> Verdict:
        """Land a merge commit. To do it twice is harmless, so the ledger need not hear of it."""
        change = Change(commit, merges=commit)
        files = changes.paths_of_merge(git, change, self.branch.tip(git))
        return self.queue.submit(QueueEntry(attempt, change, "", files, message, patient=patient))

    def introduce(self, git: Git, inputs: Iterable[str]) -> Iterable[str]:
        """What a person should know as the run starts. `inputs` need not be committed."""
        name, base = self.branch.name, self.branch.base or "HEAD"
        sync = shlex.join(["outlive", "sync", *(["--plan", self._plan] if self._plan else [])])
        if self._is_behind and self._graph.session.run("read", self._gets_new_tasks):
            raise Halt(
                f"this plan had finished, and {base} has moved on without all of {name}, so the "
                f"new tasks would build on work that you may have turned down. To keep that work, "
                f"`{sync}`. To leave it, put the new tasks in a file of their own, or keep only "
                "them in this one, and run it with `--name NEW`."
            )
        yield f"Each task gets a worktree, and lands on {name}."
        if self._is_behind:
            yield f"That branch lacks commits that {base} has. To bring them in: {sync}"
        own = {os.path.relpath(os.path.realpath(path), self.repository.top) for path in inputs}
        status = git.names("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
        if unseen := [line[3:] for line in status if line[3:] not in own]:
            yield f"Not committed, so no task sees it: {listed(unseen, 3)}."

    def has_a_persons_order(self, tx: Tx) -> bool:
        """Whether `reject`, `sync` or `land` has put something in the plan that is ready to go."""
        due = {r.spec.id: r.spec for r in self._unfinished(tx) if r.state.hold is None}
        accepted = (each.accepted is not None for each in UNLANDED.some(tx, due).values())
        return any(spec.runner == "chore" for spec in due.values()) or any(accepted)

    def _choose_base(self, git: Git) -> str | None:
        """The branch that the plan started from, until a fresh start on another loses nothing."""
        session = self._graph.session
        current = git.ask("symbolic-ref", "-q", "HEAD").out.strip().removeprefix("refs/heads/")
        stored = session.run("read", BASES.get, self._plan or "")
        if current == self.branch.name or current == stored:
            return stored or None
        if stored is not None:
            tip, head = git.commit_of(f"refs/heads/{self.branch.name}"), git.commit_of("HEAD")
            loses_nothing = head and (not tip or is_merged(git, tip, head))
            if not (loses_nothing and session.run("read", self._is_between_rounds)):
                return stored or None
        return current or None

    def _unfinished(self, tx: Tx) -> list[Record]:
        return tx.ledger.page(UNFINISHED, plan=self._plan or "")

    def _gets_new_tasks(self, tx: Tx) -> bool:
        """Whether tasks have joined a plan that had finished, other than by `redo` or a chore."""
        specs = [record.spec for record in self._unfinished(tx)]
        if any(spec.chore for spec in specs) or all(spec.redoes for spec in specs):
            return False
        return bool(tx.ledger.page(["done"], plan=self._plan or "", limit=1)) and (
            self._is_between_rounds(tx)
        )

    def _is_between_rounds(self, tx: Tx) -> bool:
        """Whether all that is unfinished is untouched, and came after the last task that ran."""
        unfinished = self._unfinished(tx)
        if not unfinished or any(r.state.attempts or r.spec.chore for r in unfinished):
            return False
        added = tx.ledger.history(unfinished[0].state)[0].seq
        return all(
            event.seq < added
            for record in tx.ledger.page(["done"], plan=self._plan or "")
            if record.state.attempts and record.spec.chore != "reject"
            for event in tx.ledger.history(record.state, checkpoints=False)
            if event.kind == "completed"
        )


def _this_place(workspace: Workspace) -> str:
    """Not the host's name alone: a laptop's changes, and containers share theirs."""
    file = Path(workspace.path("place"))
    if not file.exists():
        disk.replace(str(file), f"{os.uname().nodename} ({os.urandom(4).hex()})".encode())
    return file.read_text()


def _take_a_place(tx: Tx, branch: Branch, here: str) -> None:
    """Two clones that each kept a branch of their own would each hold half of the work."""
    name, shared = branch.name, branch.remote is not None
    PLACES.lock(tx, name)
    places = PLACES.get(tx, name) or {}
    for place, shares in places.items():
        if place != here and not (shared and shares):
            raise InvalidArguments(
                f"{name} is also built on {place}, so the two need a git remote: on both, "
                'set remote = "origin" under [run] in outlive.toml, and start that one first'
            )
    PLACES.put(tx, name, places | {here: shared})
