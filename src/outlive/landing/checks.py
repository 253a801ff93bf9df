"""A plan's `setup` and `verify`, and a task's own `verify`."""

from msgspec.structs import replace

from outlive.attempt import Attempt
from outlive.attempt.endings import unsuccessful
from outlive.model.state import Outcome
from outlive.model.task import Spec
from outlive.process import Job
from outlive.settings import RunSettings


class Checks:
    """With `capped`, a check that a landing waits for may not fall silent for long."""

    def __init__(self, settings: RunSettings, *, capped: bool = False) -> None:
        self._settings, self._capped = settings, capped
        self.setup = settings.setup

    def of(self, spec: Spec, *, lands: bool = False) -> list[str]:
        """The plan's check is for its agent's work, and for whatever changes its branch."""
        plans = self._settings.verify if lands or not spec.command else None
        return list(dict.fromkeys(filter(None, (spec.verify, plans))))

    def verify(self, attempt: Attempt, folder: str, *, lands: bool = False) -> Outcome | None:
        """How the attempt ends, unless every check passes."""
        if lands and self._capped:
            attempt.job.idle = self._settings.idle_timeout
        for command in self.of(attempt.spec, lands=lands):
            if ending := self.run(attempt.job, "verify", command, folder):
                return ending
        return None

    def run(self, job: Job, step: str, command: str, folder: str) -> Outcome | None:
        """The reason has the end of the output, which an agent's next attempt needs to see."""
        job.note(f"{step}: {command}")
        exit = job.run(self._settings.script(command), cwd=folder)
        ending = unsuccessful(f"its {step} step", exit)
        if ending is None or not exit.output:
            return ending
        return replace(ending, reason=f"{ending.reason}\n\n{exit.output}")
