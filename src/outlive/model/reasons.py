"""The parts of a reason, which says why an attempt ended or why a task is held.

A reason is a headline for people, then a blank line, then details for the next attempt, such as a
check's output. A hold's headline may end with advice.
"""

import re

# Landing writes a hold with these phrases, and `problem_in` finds its advice by them.
NEEDS_WORK = "it needs the work of"
TO_REDO = "Have it done again with"
TO_ACCEPT = "To accept it:"

# A reason may quote an agent, so only a command of this shape is ever taken from one.
_REDO = re.compile(r"`(outlive redo [\w.][\w./:@+-]*( --downstream)?)`", re.ASCII)


def headline(reason: str) -> str:
    return reason.partition("\n\n")[0]


def details(reason: str) -> str:
    return reason.partition("\n\n")[2]


def redo_command_in(reason: str) -> str | None:
    found = _REDO.search(reason)
    return found[1] if found else None


def problem_in(reason: str) -> str:
    """A hold's headline without its advice, for a view that shows the next command by itself."""
    problem = headline(reason)
    if problem.startswith(NEEDS_WORK) and redo_command_in(problem):
        return problem.partition(f". {TO_REDO}")[0]
    return problem.rpartition(f". {TO_ACCEPT} `outlive land")[0] or problem
