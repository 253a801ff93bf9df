"""How a replay knows a step again: by its name, a digest of its arguments, and its occurrence.

Keys are stored, so a change to how they are made would repeat the steps of unfinished tasks.
"""

import asyncio
import dataclasses
import dis
from collections import deque
from collections.abc import (
    Buffer,
    Callable,
    Hashable,
    Iterator,
    Mapping,
    MutableMapping,
    MutableSequence,
    MutableSet,
)
from contextlib import suppress
from functools import lru_cache, partial
from hashlib import blake2b
from types import CodeType, FunctionType, MethodType
from typing import Any

import msgspec

from outlive.functions.codecs import equal

MARK = "~"  # what comes before each of the marks at the end of a key
SCALARS = frozenset((str, int, float, bool, type(None)))
_MUTABLE = (MutableMapping, MutableSequence, MutableSet)


class Scope:
    """Where occurrences are counted: a whole function, or the inside of one step.

    A replay skips what a finished step did inside, so that must not shift the counts outside it.
    """

    __slots__ = ("_counts", "_prefix", "_raised", "lookalikes", "mark", "outer", "taken", "task")

    def __init__(self, outer: Scope | None = None, key: str | None = None) -> None:
        self.outer = outer
        self.task = asyncio.current_task()  # any other that comes here is a branch
        self.taken = 0  # how many keys it has given out
        self._prefix = "" if key is None else f"{unmarked(key)}/"
        self.mark: Callable[[str], str] | None = None  # for the key of the step that is starting
        self.lookalikes: dict[str, Lookalikes] = {}
        self._counts: dict[str, int] = {}
        self._raised: dict[tuple[str, object], tuple[str, list[object]]] = {}

    def next_key(self, digest: str, call: partial[Any] | None = None) -> str:
        mark, self.mark = self.mark, None
        if self._raised and (last := self._raised.pop((digest, _caller(call)), None)):
            key, parts = last
            if equal(parts, _parts(call)):
                return key
        occurrence = self._counts.get(digest, 0)
        self._counts[digest] = occurrence + 1
        self.taken += 1
        key = f"{self._prefix}{digest}.{occurrence}"
        return mark(key) if mark else key

    def give_back(self, key: str, call: partial[Any] | None) -> None:
        """Keep the key of a step that raised, so that a replay of a retry loop finds the good try.

        Only the very same call gets it. Another with that digest may be about another object.
        """
        self._raised[digest_in(key), _caller(call)] = key, _parts(call)

    def outward(self) -> Iterator[Scope]:
        """This scope, and those around it."""
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.outer


class Lookalikes:
    """Steps of one digest that start together, each with an object of its own.

    Their order may differ on a replay, as under `asyncio.as_completed`. So what is in those objects
    counts too. An object that they share, such as a client, does not: its state may change.
    """

    def __init__(self) -> None:
        self._first: list[object] = []
        self._differing: set[int] = set()
        self._settled = False

    async def digest(self, known_as: str, call: partial[Any]) -> str:
        if not (objects := _objects(call)):
            return known_as
        if not self._settled:
            self._first = self._first or objects
            pairs = enumerate(zip(self._first, objects, strict=False))
            self._differing.update(n for n, (first, own) in pairs if first is not own)
        await asyncio.sleep(0)  # in which the others get here
        self._settled, self._first = True, []
        own = [_state(each) for n, each in enumerate(objects) if n in self._differing]
        return digest(known_as, *own) if own else known_as


def _objects(call: partial[Any]) -> list[object]:
    given = (*inputs(call.func), *call.args, *call.keywords.values())
    return [each for each in given if type(each) not in SCALARS]


def _state(value: object) -> object:
    if isinstance(value, Buffer):
        with suppress(TypeError, ValueError):  # not every array can be read so
            return blake2b(bytes(memoryview(value))).hexdigest()
    if isinstance(value, list | tuple):
        return [each if isinstance(each, list | tuple) else _state(each) for each in value]
    if isinstance(value, Mapping) or not hasattr(value, "__dict__"):
        return value
    return {name: each for name, each in vars(value).items() if name[0] != "_"}


def outer_keys(key: str) -> Iterator[str]:
    """The keys of the steps that contain this one."""
    while key := key.rpartition("/")[0]:
        yield key


def unmarked(key: str) -> str:
    return key.partition(MARK)[0]


def digest_in(key: str) -> str:
    return key.rpartition("/")[2].partition(".")[0]


def digest(*values: object, met: list[object] | None = None) -> str:
    """The same in every process for equal data.

    Of any other object only the type counts, and it is added to `met`.
    """
    text = ascii([value if type(value) in SCALARS else _data(value, (), met) for value in values])
    return blake2b(text.encode(), digest_size=12).hexdigest()


def captured(function: object, *, in_branch: bool) -> list[object]:
    """What stands in for the arguments of a call that has none: defaults, `self`, and variables.

    Lists, dicts and sets are left out. They are as likely to be where it puts its work, and would
    then differ on a replay. So is whatever else can change, unless branches must be told apart.
    """
    return [
        value
        for value in inputs(function)
        if isinstance(value, Hashable) or (in_branch and not isinstance(value, _MUTABLE))
    ]


def inputs(function: object) -> list[object]:
    """All that a function has besides its arguments, but for the variables that it assigns."""
    found: list[object] = []
    if isinstance(function, MethodType):
        found, function = [function.__self__], function.__func__
    if isinstance(function, FunctionType):
        found += [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        for n in _read_only(function.__code__):
            with suppress(ValueError):  # it has no value yet
                found.append((function.__closure__ or ())[n].cell_contents)
    return found


def _caller(call: partial[Any] | None) -> object:
    return call and asyncio.current_task()


def _parts(call: partial[Any] | None) -> list[object]:
    if call is None:
        return []
    code = getattr(call.func, "__code__", call.func)  # a lambda is a new object for each try
    return [code, *inputs(call.func), *call.args, call.keywords]


@lru_cache(maxsize=1024)
def _read_only(code: CodeType) -> list[int]:
    assigned = {each.argval for each in dis.get_instructions(code) if each.opname == "STORE_DEREF"}
    return [n for n, name in enumerate(code.co_freevars) if name not in assigned]


def _data(value: object, within: tuple[int, ...], met: list[object] | None) -> object:
    """Scalars and lists of them. `within` holds the ids of what contains the value."""
    kind = type(value)
    if kind in SCALARS:
        return value
    if id(value) in within:
        return None
    inner = partial(_data, within=(*within, id(value)), met=met)
    if isinstance(value, list | tuple | deque):
        return [item if type(item) in SCALARS else inner(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(inner, value), key=ascii)
    if (fields := _fields(value)) is not None:
        pairs = [[inner(name), inner(field)] for name, field in fields.items()]
        return ["{}", *sorted(pairs, key=lambda pair: ascii(pair[0]))]
    if isinstance(value, type | FunctionType):
        if met is not None and isinstance(value, FunctionType):
            met.append(value)
        return ["object", value.__qualname__]
    for scalar in (str, int, float):
        if isinstance(value, scalar):
            return ["scalar", scalar.__repr__(value)]
    if kind is range or hasattr(kind, "__fspath__"):
        return str(value)
    with suppress(TypeError, ValueError):  # dates, UUIDs, decimals, bytes and enums
        return msgspec.to_builtins(value)
    if met is not None:
        met.append(value)
    return ["object", kind.__qualname__]


def _fields(value: object) -> Mapping[object, object] | Mapping[str, object] | None:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    if isinstance(value, type):
        return None
    if dataclasses.is_dataclass(value):
        # Private fields are a live object's working state, which differs on every replay.
        names = (field.name for field in dataclasses.fields(value) if field.name[0] != "_")
        return {name: getattr(value, name, None) for name in names}
    if hasattr(value, "__pydantic_fields_set__"):
        return dict(value)  # type: ignore[call-overload, no-any-return]
    return None
