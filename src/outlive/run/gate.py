"""Done means done: the worker said so, the checks passed, and with worktrees, the commit landed."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from outlive.attempt.attempt import Attempt, Interrupted, check
from outlive.coding import spending
from outlive.coding.budget import Brakes
from outlive.model.state import Outcome, Terms
from outlive.model.task import Spec
from outlive.settings import RunSettings

if TYPE_CHECKING:
    from outlive.landing import Integration


class Worker(Protocol):
    """What does a task's work. Several attempts use it at once."""

    def terms(self, usual: Terms) -> Terms: ...

    def work(self, attempt: Attempt, folder: str) -> Outcome:
        """`completed` means only that it says so."""


class Gate:
    """What every attempt of a run has to get through."""

    def __init__(self, settings: RunSettings) -> None:
        self.settings = settings
        self.brakes = Brakes(settings)
        self.integration: Integration | None = None  # set before the first attempt, if at all
        self.has_coding_agent = False  # likewise

    def checks(self, spec: Spec, *, lands: bool = False) -> Sequence[str]:
        """The run's check is for its agent's work, and for whatever changes its branch."""
        mine = self.settings.verify if lands or not spec.command else None
        return list(dict.fromkeys(filter(None, (spec.verify, mine))))

    def verify(self, attempt: Attempt, folder: str, *, lands: bool = False) -> Outcome | None:
        """How the attempt ends, unless every check passes."""
        if lands and self.has_coding_agent:  # even a command's: every landing waits behind it
            attempt.idle = self.settings.idle_timeout
        for command in self.checks(attempt.spec, lands=lands):
            if ending := check(attempt, "verify", command, folder):
                return ending
        return None


class GatedRunner:
    """A Runner. With `capped`, it keeps to the limits that are set for coding agents."""

    def __init__(self, worker: Worker, gate: Gate, *, capped: bool = False) -> None:
        self._worker, self._gate, self._capped = worker, gate, capped

    def terms(self, usual: Terms) -> Terms:
        return self._worker.terms(usual)

    def run(self, attempt: Attempt) -> Outcome:
        if not self._capped:
            return self._through(attempt)
        settings = self._gate.settings
        attempt.timeout = attempt.timeout or settings.timeout
        attempt.idle = settings.idle_timeout
        try:
            spending.show(attempt, attempt.as_holder(spending.unshown))
            outcome = self._through(attempt)
        except Interrupted as interruption:
            outcome = interruption.outcome
        self._gate.brakes.count(attempt.spec.id, outcome)
        return outcome

    def _through(self, attempt: Attempt) -> Outcome:
        if self._gate.integration is not None:
            from outlive.landing import Delivery

            return Delivery(attempt, self._gate, self._gate.integration).make(self._worker)
        outcome = self._worker.work(attempt, attempt.cwd)
        if outcome.kind != "completed":
            return outcome
        return self._gate.verify(attempt, attempt.cwd) or outcome
