"""Finding the change at fault in a batch that fails, with as few checks as can be."""

import os
import re
from collections.abc import Callable, Collection

from outlive.model.reasons import details
from outlive.model.state import Outcome

_COMPLAINT = re.compile(r"fail|error|panic|not ok", re.I)
_NAME = re.compile(r"[\w@+-]+(?:\.[\w-]+)*")


def find_culprit[T](
    suspects: list[T],
    attempt_landing: Callable[[list[T]], Outcome | None],
    files_of: Callable[[T], Collection[str]],
) -> tuple[T, Outcome] | None:
    """Land all of these, or else find one that fails alone on what has landed by then.

    `attempt_landing` lands those that it is given or says why not, and does not check a tree twice.
    So each round costs one check: when the first part lands, the rest make the tree that failed.
    Those that a round leaves out wait for the next batch.
    """
    guesses = len(suspects).bit_length()  # after that many, the output is no guide
    failure = attempt_landing(suspects)
    while failure and len(suspects) > 1:
        first = suspects[: len(suspects) // 2]
        if guesses and (unnamed := _unnamed(suspects, failure.reason, files_of)):
            first, guesses = unnamed, guesses - 1
        if found := attempt_landing(first):
            suspects, failure = first, found
        else:
            suspects = [each for each in suspects if each not in first]
            failure = attempt_landing(suspects)
    return (suspects[0], failure) if failure else None


def is_named(files: Collection[str], reason: str) -> bool:
    """Whether a check's output has the name of one of these files."""
    return not set(_NAME.findall(details(reason))).isdisjoint(map(os.path.basename, files))


def _unnamed[T](
    suspects: list[T], reason: str, files_of: Callable[[T], Collection[str]]
) -> list[T]:
    """A failing check tends to name a file. If that points at a few, these are the others."""
    lines = details(reason).splitlines()
    for chosen in (filter(_COMPLAINT.search, lines), lines):
        names = set(_NAME.findall("\n".join(chosen)))
        others = [s for s in suspects if names.isdisjoint(map(os.path.basename, files_of(s)))]
        if len(suspects) / 2 <= len(others) < len(suspects):
            return others
    return []
