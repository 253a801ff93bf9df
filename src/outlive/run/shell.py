"""The worker for a plain program, which says that it is done by exiting with status 0."""

import os
from collections.abc import Sequence

from outlive.attempt.attempt import Attempt, unsuccessful
from outlive.attempt.brief import as_text
from outlive.coding.budget import Brakes
from outlive.model.state import Outcome, Terms
from outlive.model.values import to_json


class Command:
    """Runs the task's own command, or else this agent, with the brief on its standard input."""

    def __init__(self, agent: Sequence[str] = (), brakes: Brakes | None = None) -> None:
        self._agent, self._brakes = agent, brakes

    def terms(self, usual: Terms) -> Terms:
        return usual

    def work(self, attempt: Attempt, folder: str) -> Outcome:
        if attempt.spec.command:
            what, exit = "its command", attempt.shell(attempt.spec.command, cwd=folder)
        else:
            argv = program_in(attempt.cwd, self._agent)
            what, exit = "its agent", attempt.run(argv, cwd=folder, stdin=as_text(attempt.brief))
            if self._brakes and not exit.started:  # it would be the same for every task
                return self._brakes.halt(
                    f"the agent could not be started: {why_unstarted(attempt)}"
                )
        result = to_json(exit.stdout, "the result") if exit.stdout else None
        return unsuccessful(what, exit) or Outcome("completed", result=result)


def why_unstarted(attempt: Attempt) -> str:
    return attempt.log_tail.rpartition("outlive: ")[2]


def program_in(folder: str, argv: Sequence[str]) -> list[str]:
    """A relative path to a program starts at the run's folder: a worktree may lack it."""
    return [os.path.join(folder, argv[0]) if os.sep in argv[0] else argv[0], *argv[1:]]
