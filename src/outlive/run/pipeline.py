"""One attempt, from top to bottom: prepare, work, check, land.

`Pipeline.run` takes one of three ways: `_in_place`, `_in_worktree` or `_chore`. Any step can end
the attempt by raising Ended with its outcome. A stop or a timeout raises Cancelled, and trouble
that would end every attempt raises Halt.
"""

from functools import partial

from msgspec.structs import replace

from outlive.attempt import Answerer, Attempt, Ended, Halt, Worker
from outlive.attempt.endings import outcome_of
from outlive.coding.budget import Budget
from outlive.landing import blockers
from outlive.landing.checks import Checks
from outlive.landing.progress import PAUSES, Progress
from outlive.model.state import Outcome
from outlive.process import Cancelled
from outlive.settings import RunSettings
from outlive.store import disk
lazy from outlive.coding import spending
lazy from outlive.landing import chores
lazy from outlive.landing.delivery import Delivery
lazy from outlive.landing.git import Git
lazy from outlive.landing.opening import Landing


class Pipeline:
    """It serves all the attempts of one plan. With no `landing`, they work in place."""

    def __init__(
        self, settings: RunSettings, budget: Budget, checks: Checks, landing: Landing | None
    ) -> None:
        self.settings, self.budget, self.landing = settings, budget, landing
        self.branch = landing.branch.name if landing else None
        self._checks, self._blockers = checks, blockers.Blockers()

    def run(self, attempt: Attempt, worker: Worker, *, coding: bool = False) -> Outcome:
        """A `coding` agent's attempt keeps to the limits that are set for those."""
        work = _WorkStep(worker, sync=self.settings.sync)
        try:
            self._prepare(attempt, coding)
            if attempt.spec.runner == "chore":
                outcome = self._chore(attempt)
            elif self.landing is None:
                outcome = self._in_place(attempt, work)
            else:
                with self.landing.queue.expecting(attempt):
                    outcome = self._in_worktree(attempt, work, self.landing)
        except (Ended, Cancelled) as ending:
            outcome = outcome_of(ending)
        except Halt as halt:
            self.budget.halt(str(halt))
            outcome = Outcome("released", str(halt))
        if coding:
            self.budget.count(attempt.spec.id, outcome)
        carries_on = outcome.kind in PAUSES and not work.would_repeat
        return replace(outcome, repeats_nothing=True) if carries_on else outcome

    def _prepare(self, attempt: Attempt, coding: bool) -> None:
        attempt.introduce()
        attempt.fence_slots()
        attempt.job.timeout = attempt.spec.timeout
        if coding:
            attempt.job.timeout = attempt.spec.timeout or self.settings.timeout
            attempt.job.idle = self.settings.idle_timeout
            spending.show(attempt, attempt.as_holder(spending.unshown))

    def _in_place(self, attempt: Attempt, work: _WorkStep) -> Outcome:
        """Work and check in the user's own folder, so there is nothing to land."""
        folder = self.settings.cwd
        self._require_blockers_work(attempt)
        earlier = _awaiting_its_check(attempt)
        if earlier and earlier.finished:
            outcome = Outcome("completed", result=earlier.finished.result)
        else:
            outcome = work.run(attempt, folder)
        for command in self._checks.of(attempt.spec):
            if ending := self._checks.run(attempt.job, "verify", command, folder):
                if ending.kind == "deferred":  # only the check is tried again
                    Progress(attempt).finish(outcome.result, branch="")
                    work.would_repeat = False
                elif earlier:
                    earlier.forget_work()
                return ending
        if self.settings.sync:
            disk.sync_file_system(folder)
        return outcome

    def _in_worktree(self, attempt: Attempt, work: _WorkStep, landing: Landing) -> Outcome:
        """Work and check in the task's own worktree, and land that on the plan's branch."""
        delivery = Delivery(attempt, landing)

        def ask(worker: Answerer, question: str) -> str:
            with delivery.worker_inside():
                return worker.follow_up(attempt, delivery.folder, question)

        follow_up = partial(ask, work.worker) if isinstance(work.worker, Answerer) else None
        try:
            if delivery.prepare():  # else an earlier attempt finished the work
                with delivery.worker_inside():
                    delivery.finish(work.run(attempt, delivery.folder))
                    work.would_repeat = False
            outcome = None
            while outcome is None:  # work that is moved to a newer branch is checked again
                outcome = delivery.land(delivery.check(follow_up))
        except (Ended, Cancelled) as ending:
            outcome = outcome_of(ending)
        if self.settings.sync and outcome.kind == "completed" and "worktree" in attempt.facts:
            disk.sync_file_system(attempt.facts["worktree"])  # it is kept for what it holds
        return delivery.conclude(outcome)

    def _chore(self, attempt: Attempt) -> Outcome:
        """A `reject` or a `sync` has no worker: git makes its commit, and the queue lands it."""
        if self.landing is None:
            return Outcome("gave_up", "it changes the plan's branch, and this run has no worktrees")
        chore = chores.revert if attempt.spec.chore == "reject" else chores.sync
        return chore(attempt, self.landing)

    def _require_blockers_work(self, attempt: Attempt) -> None:
        if needed := self._blockers.require(attempt):
            blockers.require_in_checkout(Git(attempt.job, self.settings.cwd), attempt.spec, needed)


def _awaiting_its_check(attempt: Attempt) -> Progress | None:
    """Work that an earlier attempt finished in place, if only its check is left to do."""
    if attempt.lease.record.state.last is None:
        return None
    progress = Progress(attempt)
    in_place = progress.finished is not None and not progress.finished.branch
    return progress if in_place and progress.carries_on() else None


class _WorkStep:
    """Runs the worker, and knows whether the next attempt would do again what it has done."""

    def __init__(self, worker: Worker, *, sync: bool) -> None:
        self.worker, self._sync = worker, sync
        self.would_repeat = False

    def run(self, attempt: Attempt, folder: str) -> Outcome:
        """Returns only if the worker says that it is done."""
        if self._sync:  # its checkpoints describe files in this folder
            attempt.job.env["OUTLIVE_SYNC"] = folder
        self.would_repeat = True
        outcome = self.worker.work(attempt, folder)
        if outcome.kind != "completed":
            raise Ended(outcome)
        return outcome
