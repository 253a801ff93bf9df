"""A plan's `setup` and `verify`, and a task's own `verify`."""

from msgspec.structs import replace

from outlive.attempt.endings import unsuccessful
from outlive.model.state import CheckStep, Outcome
from outlive.model.task import Spec
from outlive.process import Job
from outlive.settings import RunSettings


class Checks:
    """With `capped`, a check that is no task's own keeps to the limits for coding agents."""

    def __init__(self, settings: RunSettings, *, capped: bool = False) -> None:
        self._settings, self._capped = settings, capped
        self.setup, self.plans = settings.setup, settings.verify
        self.identity = [settings.script(each or "") for each in (self.setup, self.plans)]

    def of(self, spec: Spec) -> list[str]:
        """What a task must pass in place. The plan's check is for its agent's work."""
        plans = None if spec.command else self.plans
        return list(dict.fromkeys(filter(None, (spec.verify, plans))))

    def limit(self, job: Job) -> None:
        """Every landing waits behind the plan's check, so it may not hang for ever."""
        job.restart_timeout()
        job.timeout = self._settings.timeout
        job.idle = self._settings.idle_timeout if self._capped else None

    def run(self, job: Job, step: CheckStep, command: str, folder: str) -> Outcome | None:
        """The reason has the end of the output, which an agent's next attempt needs to see."""
        job.note(f"{step}: {command}")
        exit = job.run(self._settings.script(command), cwd=folder)
        ending = unsuccessful(f"its {step} step", exit)
        if ending is None:
            return None
        reason = f"{ending.reason}\n\n{exit.output}" if exit.output else ending.reason
        return replace(ending, reason=reason, step=step)
