"""What is kept of strategies, their scores, and the trial that compares them."""

from typing import Any, Literal, Self

from msgspec import Struct, field
from msgspec.structs import astuple

from outlive.store.records import Kind

NEUTRAL = 0.5  # the score of what has not been tried


class Strategy(Struct, frozen=True):
    """A named set-up. Its params reach every attempt that is made under it."""

    id: str
    params: dict[str, Any] = field(default_factory=dict)
    score: float = NEUTRAL

    @property
    def agent(self) -> str | None:
        return self._text("agent")

    @property
    def model(self) -> str | None:
        return self._text("model")

    @property
    def instructions(self) -> str | None:
        return self._text("instructions")

    def _text(self, name: str) -> str | None:
        value = self.params.get(name)  # format 1 allowed any value under these names
        return value if value and isinstance(value, str) else None


class _Totals(Struct, frozen=True):
    def __add__(self, other: Self) -> Self:
        return type(self)(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    def __sub__(self, other: Self) -> Self:
        return type(self)(*(a - b for a, b in zip(astuple(self), astuple(other), strict=True)))


class Tally(_Totals, frozen=True):
    """Sums over attempts."""

    attempts: int = 0
    successes: int = 0
    seconds: float = 0.0
    retries: int = 0  # attempts that came after a failure
    recoveries: int = 0  # and after a crash, a timeout or a lapse
    shortfall: float = 0.0  # how far the successes' quality fell short of 1
    dollars: float = 0.0


class Subject(Struct, frozen=True, array_like=True):
    """What an attempt is attributed to. Each part is empty where there was none."""

    strategy: str
    profile: str
    capability: str


class Sums(_Totals, frozen=True, array_like=True):
    """Sums over a trial's tasks. A task's value is its quality less its cost over `worth`."""

    tasks: int = 0
    quality: float = 0.0
    quality_squared: float = 0.0
    cost: float = 0.0
    value: float = 0.0
    value_squared: float = 0.0


Choice = tuple[int, ...]  # for each of a trial's factors, the place of one option in its list


class Entrant(Struct, frozen=True, array_like=True):
    """How one strategy has done in a trial."""

    choice: Choice
    ended: Sums = Sums()  # every task that is done, or has failed for good
    measured: Sums = Sums()  # those, without the successes that nobody has measured


class StrategyTrial(Struct, frozen=True, omit_defaults=True):
    """A trial chooses one option of each factor for each task.

    A trial of given strategies has one factor, whose options are their ids. One that evolves has a
    factor for each param, and adds its choices to `base`.
    """

    number: int
    factors: dict[str, list[Any]]
    seed: int
    base: dict[str, Any] | None = None
    worth: float | None = None
    max_tasks: int | None = None
    varied: tuple[str, ...] = ()  # the params in which its strategies differ
    measured: bool = False  # one of its tasks has a quality
    entrants: dict[str, Entrant] = field(default_factory=dict)  # by strategy
    ending: Literal["promoted", "stopped", "max_tasks"] | None = None
    winner: str | None = None


class Draw(Struct, frozen=True, array_like=True):
    """The strategy that a trial gave a task."""

    trial: int
    strategy: str
    choice: Choice


class Sample(Struct, frozen=True, omit_defaults=True):
    """What is known of a task that was drawn or measured, so that later news can correct it."""

    draw: Draw | None = None
    done_by: Subject | None = None
    failed: bool = False
    quality: float | None = None  # as last measured
    kept: float = 1.0  # the share of that which a rejection or a redo has left
    cost: float = 0.0


class Pointers(Struct, frozen=True):
    """The records of the kind `POINTERS`, which one read brings together."""

    active: str | None = None
    revision: int = 0  # a digest of the active strategy's params
    cursor: int = 0  # the last event that is in the sums
    trial: int = 0  # the number of the trial that is on, or 0
    drawn: int = 0  # how many tasks the latest trial has drawn


POINTERS: Kind[str | int] = Kind("evolution", str | int)  # type: ignore[arg-type]
STRATEGIES = Kind("strategy", Strategy)  # by id
RETIRED = Kind("retired", str)  # the strategy that was active, by the last event of its time
TALLIES = Kind("tally", Tally)  # by subject, as JSON
TRIALS = Kind("trial", StrategyTrial)  # only LATEST
SAMPLES = Kind("sample", Sample, of_task=True)

LATEST = "latest"
