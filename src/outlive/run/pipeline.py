"""One attempt, from top to bottom: prepare, work, check, land."""

from outlive.attempt import Attempt, Ended, Halt, Worker
from outlive.attempt.endings import outcome_of
from outlive.coding import spending
from outlive.coding.budget import Budget
from outlive.coding.settings_patch import give_back
from outlive.landing import Delivery, Integration
from outlive.landing.checks import Checks
from outlive.model.state import Outcome
from outlive.process import Cancelled
from outlive.settings import RunSettings
from outlive.store import disk


class Pipeline:
    """It serves all the attempts of one plan. With no `integration`, they work in place."""

    def __init__(
        self, settings: RunSettings, budget: Budget, checks: Checks, integration: Integration | None
    ) -> None:
        self.settings, self.budget, self.integration = settings, budget, integration
        self._checks = checks

    def run(self, attempt: Attempt, worker: Worker, *, coding: bool = False) -> Outcome:
        """A `coding` agent's attempt keeps to the limits that are set for those."""
        try:
            self._prepare(attempt, coding)
            if self.integration is None:
                outcome = self._in_place(attempt, worker)
            else:
                outcome = self._in_worktree(attempt, worker, self.integration)
        except (Ended, Cancelled) as ending:
            outcome = outcome_of(ending)
        except Halt as halt:
            self.budget.halt(str(halt))
            outcome = Outcome("released", str(halt))
        if coding:
            self.budget.count(attempt.spec.id, outcome)
        return outcome

    def _prepare(self, attempt: Attempt, coding: bool) -> None:
        attempt.introduce()
        attempt.job.timeout = attempt.spec.timeout
        if coding:
            attempt.job.timeout = attempt.spec.timeout or self.settings.timeout
            attempt.job.idle = self.settings.idle_timeout
            spending.show(attempt, attempt.as_holder(spending.unshown))

    def _in_place(self, attempt: Attempt, worker: Worker) -> Outcome:
        folder = self.settings.cwd
        outcome = self._work(attempt, worker, folder)
        if ending := self._checks.verify(attempt, folder):
            return ending
        if self.settings.sync:
            disk.sync_file_system(folder)
        return outcome

    def _in_worktree(self, attempt: Attempt, worker: Worker, integration: Integration) -> Outcome:
        delivery = Delivery(attempt, self._checks, integration)
        finished = delivery.prepare()
        if finished is None:
            give_back(attempt.graph.workspace, delivery.folder)
            finished = delivery.finish(self._work(attempt, worker, delivery.folder))
        return delivery.land(finished)

    def _work(self, attempt: Attempt, worker: Worker, folder: str) -> Outcome:
        """Returns only if the worker says that it is done."""
        if self.settings.sync:  # its checkpoints describe files in this folder
            attempt.job.env["OUTLIVE_SYNC"] = folder
        outcome = worker.work(attempt, folder)
        if outcome.kind != "completed":
            raise Ended(outcome)
        return outcome
