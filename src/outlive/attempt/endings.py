"""How an attempt ends early, and what a process's exit means for its task."""

import signal

from outlive.model.state import Outcome
from outlive.process import Cancelled, Exit

TRY_LATER = 75  # EX_TEMPFAIL

_BROKEN_PIPE = (
    "a broken pipe (status 141): a stage such as `head` stopped reading before the one "
    "in front of it had finished. If that is meant, write `(producer || true) | head`"
)


class Ended(Exception):
    """A step has ended the attempt, with this outcome."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.reason)
        self.outcome = outcome


class Halt(Exception):
    """Something is wrong that would end every attempt. The run stops, and nothing is charged."""


def outcome_of(ending: Ended | Cancelled) -> Outcome:
    return ending.outcome if isinstance(ending, Ended) else Outcome(ending.cause, ending.reason)


def unsuccessful(what: str, exit: Exit) -> Outcome | None:
    """What a process's exit means for its task, unless it succeeded."""
    if not exit.started:
        return Outcome("failed", f"{what} could not be started: {exit.stderr}")
    if exit.code == 0:
        return None
    facts = {"exit": exit.code}
    if exit.signal == signal.SIGPIPE:
        return Outcome("failed", f"{what} failed with {_BROKEN_PIPE}", facts=facts)
    if number := exit.signal:
        name = next((known.name for known in signal.Signals if known == number), f"signal {number}")
        maybe = f", or exited with status {exit.code}" if exit.code > 0 else ""
        return Outcome("crashed", f"{what} was killed by {name}{maybe}", facts=facts)
    if exit.code == TRY_LATER:
        return Outcome("deferred", f"{what} asked to be run later", facts=facts)
    return Outcome("failed", f"{what} exited with status {exit.code}", facts=facts)
