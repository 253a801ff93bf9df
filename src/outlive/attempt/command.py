"""The worker for a plain program, which says that it is done by exiting with status 0."""

import os
from collections.abc import Sequence

from outlive.attempt.attempt import Attempt
from outlive.attempt.brief import as_text
from outlive.attempt.endings import Halt, unsuccessful
from outlive.model.state import Outcome, Terms
from outlive.model.values import to_json
from outlive.process import Exit
from outlive.settings import RunSettings

CUT = "[cut: this is only the end of the output]"


class CommandWorker:
    """Runs the task's own command, or else this agent, with the brief on its standard input."""

    def __init__(self, settings: RunSettings, agent: Sequence[str] = ()) -> None:
        self._settings, self._agent = settings, agent

    def terms(self, usual: Terms) -> Terms:
        return usual

    def work(self, attempt: Attempt, folder: str) -> Outcome:
        if command := attempt.spec.command:
            argv = self._settings.script(command)
            what, exit = "its command", attempt.job.run(argv, cwd=folder, drains=True)
        elif not self._agent:  # as under `outlive land`, if the task is edited meanwhile
            raise Halt("the task needs an agent again, which `outlive run` gives it")
        else:
            argv = program_in(self._settings.cwd, self._agent)
            what, exit = (
                "its agent",
                attempt.job.run(argv, cwd=folder, stdin=as_text(attempt.brief, attempt.notes)),
            )
            if not exit.started:
                raise Halt(f"the agent could not be started: {exit.stderr}")
        return unsuccessful(what, exit) or Outcome("completed", result=_result_of(exit))


def program_in(folder: str, argv: Sequence[str]) -> list[str]:
    """A relative path to a program starts at the run's folder: a worktree may lack it."""
    return [os.path.join(folder, argv[0]) if os.sep in argv[0] else argv[0], *argv[1:]]


def _result_of(exit: Exit) -> str | None:
    text = exit.stdout
    if exit.stdout_cut:  # its first line is a part of one, and goes unless there is no other
        text = CUT + "\n" + text.split("\n", 1)[-1]
    return to_json(text, "the result") if text else None
