"""What is kept of strategies and their scores."""

from msgspec import Struct
from msgspec.structs import astuple

from outlive.store.records import Kind


class Tally(Struct, frozen=True):
    """Sums over attempts."""

    attempts: int = 0
    successes: int = 0
    seconds: float = 0.0
    retries: int = 0  # failures that the task had behind it when the attempt ended
    recoveries: int = 0  # and restarts

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))


TALLIES = Kind("tally", Tally)  # by subject, as JSON
