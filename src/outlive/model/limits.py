"""Limits: how many tasks may run at once, or start in a period."""

import re

from msgspec import Struct

from outlive.model.errors import InvalidArguments
from outlive.model.values import check_integer, quoted

_PERIODS = {"s": 1.0, "m": 60.0, "h": 3600.0}
_GRAIN = 100  # starts are kept to this fraction of a period, so that a high rate takes no more room

Starts = list[tuple[float, int]]  # when, and how many; oldest first


class Limit(Struct, frozen=True, omit_defaults=True):
    count: int
    period: float | None = None  # it counts the starts in this many seconds, not the tasks running
    each_machine: bool = False

    def __str__(self) -> str:
        unit = {seconds: unit for unit, seconds in _PERIODS.items()}.get(self.period or 0)
        amount = f"{self.count}/{unit}" if unit else f"{self.count} at once"
        return f"{amount} on each machine" if self.each_machine else amount


def parse_limits(table: object) -> dict[str, Limit]:
    """A `[limits]` table, such as `{"gpu": {"each_machine": 2}, "api": "20/s", "db": 4}`."""
    if not isinstance(table, dict):
        raise InvalidArguments(f"limits must be a table of names, not {quoted(table)}")
    limits = {name: _parse(name, value) for name, value in table.items()}
    if len(set(map(slot_variable, limits))) < len(limits):
        raise InvalidArguments("two limits have names that differ only in case, or in - and _")
    return limits


def slot_variable(name: str) -> str:
    """The environment variable in which an attempt finds its slot of a limit."""
    return f"OUTLIVE_SLOT_{name.upper().replace('-', '_')}"


def started(starts: Starts, now: float, period: float) -> Starts:
    """Add a start. Those within one grain share the latest time, so the rate is never passed."""
    if starts and starts[-1][0] // (period / _GRAIN) >= now // (period / _GRAIN):
        return [*starts[:-1], (max(now, starts[-1][0]), starts[-1][1] + 1)]
    return [*starts, (now, 1)]


def _parse(name: object, value: object) -> Limit:
    if not isinstance(name, str) or not re.fullmatch("[A-Za-z0-9_-]{1,100}", name):
        raise InvalidArguments(f"a limit's name has letters, digits, - and _, not {quoted(name)}")
    each_machine = False
    if isinstance(value, dict) and value.keys() == {"each_machine"}:
        each_machine, value = True, value["each_machine"]
    if isinstance(value, str) and (rate := re.fullmatch(r" *([0-9]{1,9}) */ *([smh]) *", value)):
        count = check_integer(int(rate[1]), f"the limit {name}", 1)
        return Limit(count, _PERIODS[rate[2]], each_machine)
    if type(value) is not int:
        raise InvalidArguments(
            f'the limit {name} must be a count such as 2, a rate such as "20/s" (or /m, /h), '
            f"or {{ each_machine = 2 }}, not {quoted(value)}"
        )
    return Limit(check_integer(value, f"the limit {name}", 1), None, each_machine)
