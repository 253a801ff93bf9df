"""Noticing that a replay would give a step the value of a like step about another object.

An object that is not data is no part of a step's digest, since a client's state may change. But a
step's key ends in a mark of each such object. A mark that only differs proves nothing. One that
turns up at another step of the same digest shows a swap. And where each step has an object of its
own, that object's head, its first attribute, is taken to say which one it is.
"""

from collections import defaultdict, deque
from collections.abc import Buffer, Callable, Iterable
from contextlib import suppress
from itertools import islice
from types import FunctionType
from typing import Any, NoReturn
from weakref import WeakValueDictionary

from outlive.functions.identity import MARK, SCALARS, digest, inputs, unmarked

_MOST_MARKS = 8  # which keeps a key short enough for an index
_MOST_PARTS = 32  # of one object, so that a large one is no dearer than a small one
_MOST_BYTES = 4096
_DEPTH = 2
_REMEMBERED = 16  # of the objects that no weak reference can follow, such as dicts
_HEAD = "^"


class _Sightings:
    """The marks of the steps that have one digest and one function."""

    __slots__ = ("common", "in_place", "missed", "new_heads", "stored", "strayed")

    def __init__(self) -> None:
        self.stored: set[str] = set()
        self.common: set[str] = set()  # stored with every step, as a client's are
        self.new_heads: set[str] = set()  # met in place of a stored one
        self.in_place: set[str] = set()  # met at a step that was stored with them
        self.missed: set[str] = set()  # not met there
        self.strayed: set[str] = set()  # met at some other step

    def add_stored(self, marks: set[str]) -> None:
        self.common = self.common & marks if self.stored else marks
        self.stored |= marks

    def is_other_object(self, now: set[str], then: set[str]) -> bool:
        """A head may change only if its object is the same one at every step."""
        lost, new = _heads(then - now), _heads(now - then)
        if lost and new:
            self.new_heads |= new
        return bool((new and lost - self.common) or (_heads(now) and self.new_heads - now))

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
        self._first: dict[int, tuple[str, str]] = {}  # by id, for those in the next two
        self._alive = WeakValueDictionary[int, Any]()
        self._recent: deque[object] = deque(maxlen=_REMEMBERED)
        for key in self._keys.values():
            if MARK in key:
                self._sightings[_series(key)].add_stored(_marks_in(key))

    def key(self, name: str, function: object, objects: list[object], key: str) -> str:
        """The key that a step was stored under, or is to be.

        `objects` are those in its arguments. The first mark says which function it calls.
        """
        variables = inputs(function)
        which = digest(getattr(function, "__qualname__", None), len(variables))[:6]
        given, captured = list(map(self._marks, objects)), list(map(self._marks, variables))
        marks = {whole for whole, _ in given}
        marks |= {digest(n, whole)[:12] for n, (whole, _) in enumerate(captured)}
        if len(marks) > _MOST_MARKS:
            marks = {digest(marks)[:12]}
        if len(given) + len(captured) <= _MOST_MARKS:
            marks |= {head for _, head in (*given, *captured) if head}
        marked = MARK.join([key, which, *sorted(marks)]) if marks else key
        stored, sightings = self._keys.get(key), self._sightings.get(_series(marked))
        then = _marks_in(stored or key)
        if sightings and (sightings.is_swap(marks, then) or sightings.is_other_object(marks, then)):
            self._on_swap(name)
        return stored or marked

    def _marks(self, value: object) -> tuple[str, str]:
        """Of the whole and the head, as first met: a replay does not redo what steps did to it."""
        if type(value) in SCALARS:
            return digest(value)[:12], ""
        if id(value) not in self._alive and not any(each is value for each in self._recent):
            parts = _glance(value, _DEPTH)
            head = parts[:1] if isinstance(parts, list) else parts
            self._first[id(value)] = digest(parts)[:12], _HEAD + digest(head)[:12]
            try:
                self._alive[id(value)] = value
            except TypeError:
                self._recent.append(value)
        return self._first[id(value)]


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


def _heads(marks: set[str]) -> set[str]:
    return {mark for mark in marks if mark.startswith(_HEAD)}


def _series(key: str) -> str:
    key, *marks = key.split(MARK)
    return MARK.join([key.rpartition(".")[0], *marks[:1]])


def _marks_in(key: str) -> set[str]:
    return set(key.split(MARK)[2:])
