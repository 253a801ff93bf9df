"""One attempt, from top to bottom: prepare, work, check, land."""

from msgspec.structs import replace

from outlive.attempt import Attempt, Ended, Halt, Worker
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
        watched = _Watched(worker, sync=self.settings.sync)
        try:
            self._prepare(attempt, coding)
            if attempt.spec.runner == "chore":
                outcome = self._chore(attempt)
            elif self.landing is None:
                outcome = self._in_place(attempt, watched)
            else:
                with self.landing.queue.expecting(attempt):
                    outcome = self._in_worktree(attempt, watched, self.landing)
        except (Ended, Cancelled) as ending:
            outcome = outcome_of(ending)
        except Halt as halt:
            self.budget.halt(str(halt))
            outcome = Outcome("released", str(halt))
        if coding:
            self.budget.count(attempt.spec.id, outcome)
        carries_on = outcome.kind in PAUSES and not watched.would_repeat
        return replace(outcome, repeats_nothing=True) if carries_on else outcome

    def _prepare(self, attempt: Attempt, coding: bool) -> None:
        attempt.introduce()
        attempt.job.timeout = attempt.spec.timeout
        if coding:
            attempt.job.timeout = attempt.spec.timeout or self.settings.timeout
            attempt.job.idle = self.settings.idle_timeout
            spending.show(attempt, attempt.as_holder(spending.unshown))

    def _in_place(self, attempt: Attempt, worker: _Watched) -> Outcome:
        folder, last = self.settings.cwd, attempt.lease.record.state.last
        self._require_blockers_work(attempt)
        earlier = Progress(attempt) if last else None
        said = earlier.finished if earlier else None
        if earlier and said and not said.branch and earlier.carries_on():
            outcome = Outcome("completed", result=said.result)
        else:
            earlier, outcome = None, worker.work(attempt, folder)
        for command in self._checks.of(attempt.spec):
            if ending := self._checks.run(attempt.job, "verify", command, folder):
                if ending.kind == "deferred":  # only the check is tried again
                    Progress(attempt).finish(outcome.result, branch="")
                    worker.would_repeat = False
                elif earlier:
                    earlier.forget_work()
                return ending
        if self.settings.sync:
            disk.sync_file_system(folder)
        return outcome

    def _in_worktree(self, attempt: Attempt, worker: _Watched, landing: Landing) -> Outcome:
        delivery = Delivery(attempt, landing)
        follow_up = getattr(worker.worker, "follow_up", None)  # only a coding agent has one

        def ask(question: str) -> str:
            assert follow_up is not None
            with delivery.worker_inside():
                return str(follow_up(attempt, delivery.folder, question))

        try:
            if delivery.prepare():
                with delivery.worker_inside():
                    said = worker.work(attempt, delivery.folder)
                    delivery.finish(said)
                    worker.would_repeat = False
            outcome = None
            while outcome is None:
                outcome = delivery.land(delivery.check(ask if follow_up else None))
        except (Ended, Cancelled) as ending:
            outcome = outcome_of(ending)
        if self.settings.sync and outcome.kind == "completed" and "worktree" in attempt.facts:
            disk.sync_file_system(attempt.facts["worktree"])  # it is kept for what it holds
        return delivery.conclude(outcome)

    def _chore(self, attempt: Attempt) -> Outcome:
        if self.landing is None:
            return Outcome("gave_up", "it changes the plan's branch, and this run has no worktrees")
        return (chores.revert if attempt.spec.chore == "reject" else chores.sync)(
            attempt, self.landing
        )

    def _require_blockers_work(self, attempt: Attempt) -> None:
        if needed := self._blockers.require(attempt):
            blockers.require_in_checkout(Git(attempt.job, self.settings.cwd), attempt.spec, needed)


class _Watched:
    """A worker, and whether the next attempt would do again what it has done in this one."""

    def __init__(self, worker: Worker, *, sync: bool) -> None:
        self.worker, self._sync = worker, sync
        self.would_repeat = False

    def work(self, attempt: Attempt, folder: str) -> Outcome:
        """Returns only if the worker says that it is done."""
        if self._sync:  # its checkpoints describe files in this folder
            attempt.job.env["OUTLIVE_SYNC"] = folder
        self.would_repeat = True
        outcome = self.worker.work(attempt, folder)
        if outcome.kind != "completed":
            raise Ended(outcome)
        return outcome
