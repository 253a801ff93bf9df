"""Noticing that a replay has come to like steps in another order, and would swap their values.

An object that is not data is no part of a step's digest, since a client's state may change. But a
step's key ends in a mark of each such object. A mark that only differs proves nothing. One that
turns up at another step of the same digest does.
"""

from collections import defaultdict, deque
from collections.abc import Buffer, Callable, Iterable
from contextlib import suppress
from itertools import islice
from types import FunctionType
from typing import NoReturn

from outlive.functions.identity import MARK, SCALARS, digest, inputs, unmarked

_MOST_MARKS = 8  # which keeps a key short enough for an index
_MOST_PARTS = 32  # of one object, so that a large one is no dearer than a small one
_MOST_BYTES = 4096
_DEPTH = 2
_REMEMBERED = 16


class _Sightings:
    """The marks of the steps of one digest."""

    __slots__ = ("in_place", "missed", "stored", "strayed")

    def __init__(self) -> None:
        self.stored: set[str] = set()
        self.in_place: set[str] = set()  # met at a step that was stored with them
        self.missed: set[str] = set()  # not met there
        self.strayed: set[str] = set()  # met at some other step

    def is_swap(self, now: set[str], then: set[str]) -> bool:
        self.in_place |= now & then
        strayed, missed = now - then - self.in_place, then - now
        self.strayed |= strayed
        self.missed |= missed
        return bool(strayed & (self.stored if missed else self.missed) or missed & self.strayed)


class Marks:
    """`stored` has the keys of finished steps."""

    def __init__(self, stored: Iterable[str], on_swap: Callable[[str], NoReturn]) -> None:
        self._on_swap = on_swap  # which gets the step's name
        self._keys = {unmarked(key): key for key in stored}
        self._sightings: defaultdict[str, _Sightings] = defaultdict(_Sightings)
        self._recent: dict[int, tuple[object, str]] = {}
        for key in self._keys.values():
            if MARK in key:
                self._sightings[_series(key)].stored |= _marks_in(key)

    def key(self, name: str, objects: list[object], variables: list[object], key: str) -> str:
        """The key that a step was stored under, or is to be.

        `objects` are those in its arguments, and `variables` what its function has besides.
        """
        marks = {self._mark(each) for each in objects}
        marks |= {digest(n, self._mark(each))[:12] for n, each in enumerate(variables)}
        if len(marks) > _MOST_MARKS:
            marks = {digest(marks)[:12]}
        stored, sightings = self._keys.get(key), self._sightings.get(_series(key))
        if sightings and sightings.is_swap(marks, _marks_in(stored or key)):
            self._on_swap(name)
        return stored or MARK.join([key, *sorted(marks)])

    def _mark(self, value: object) -> str:
        """Of the object as it was first met: a replay does not redo what steps did to it."""
        if type(value) in SCALARS:
            return digest(value)[:12]
        met = self._recent.pop(id(value), None) or (value, digest(_glance(value, _DEPTH))[:12])
        self._recent[id(value)] = met
        if len(self._recent) > _REMEMBERED:
            del self._recent[next(iter(self._recent))]
        return met[1]


def _glance(value: object, depth: int) -> object:
    """The start of what is in a value, private attributes too."""
    parts: Iterable[object]
    if isinstance(value, Buffer):
        with suppress(TypeError, ValueError), memoryview(value) as view:  # it must be contiguous
            return [view.nbytes, bytes(view.cast("B")[:_MOST_BYTES])]
        return None
    if isinstance(value, FunctionType):
        parts = inputs(value)
    elif isinstance(value, list | tuple | deque | set | frozenset):
        parts = value
    elif isinstance(value, dict):
        parts = dict.values(value)
    elif isinstance(value, str | int | float) or hasattr(type(value), "__fspath__"):
        return value
    elif hasattr(value, "__dict__"):
        parts = vars(value).values()
    elif slots := getattr(type(value), "__slots__", None):
        parts = (getattr(value, name, None) for name in slots)
    else:
        return value if depth == _DEPTH else None
    first = list(islice(parts, _MOST_PARTS if depth else 0))
    return [_glance(part, depth - 1) for part in first]


def _series(key: str) -> str:
    return key.rpartition(".")[0]


def _marks_in(key: str) -> set[str]:
    return set(key.split(MARK)[1:])
