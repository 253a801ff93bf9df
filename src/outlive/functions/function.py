"""A task function: its name, its options, and how a call of it is written down."""

import inspect
from annotationlib import Format
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

from msgspec import Raw, json
from msgspec.structs import replace

from outlive.functions.codecs import Codec, Misfit, annotated, codec_for
from outlive.model.errors import InvalidArguments
from outlive.model.task import Spec
from outlive.model.values import MAX_JSON_BYTES, quoted, storable

_SHOWN = 60  # characters of the arguments in a task's subject
_members = json.Decoder(dict[str, Raw]).decode


class Function:
    """`template` has the function's name and options, for each task that calls it."""

    def __init__(self, body: Callable[..., Awaitable[Any]], template: Spec) -> None:
        assert template.function is not None
        self.body, self.name, self._template = body, template.function, template
        if not inspect.iscoroutinefunction(body):
            raise InvalidArguments(f"{self.name} must be async; only a step may be plain")
        parameters = list(
            inspect.signature(body, annotation_format=Format.STRING).parameters.values()
        )
        if not parameters or parameters[0].kind > inspect.Parameter.POSITIONAL_OR_KEYWORD:
            raise InvalidArguments(f"{self.name} must take an outlive.Context first")
        self._signature = inspect.Signature(parameters[1:])
        for each in self._signature.parameters.values():
            if each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
                raise InvalidArguments(
                    f"{self.name} cannot take {each}, as each argument is stored under its name"
                )
        self._required = {
            name for name, each in self._signature.parameters.items() if each.default is each.empty
        }

    # Annotations are evaluated at first use, as they may name what is defined further down.

    @cached_property
    def result(self) -> Codec:
        return self._codec("return")

    @cached_property
    def _codecs(self) -> dict[str, Codec]:
        return {name: self._codec(name) for name in self._signature.parameters}

    def freeze(
        self, args: Sequence[object], named: Mapping[str, object]
    ) -> tuple[str, dict[str, Any]]:
        """A call's arguments as one JSON object, and as the function will get them."""
        try:
            given = self._signature.bind(*args, **named).arguments
        except TypeError as error:
            raise Misfit(f"{self.name} cannot be called so: {error}") from None
        members, values = [], {}
        for name, value in given.items():
            codec = self._codecs[name]
            try:
                doc, values[name] = codec.freeze(value)
            except Misfit as error:
                raise Misfit(
                    f"the argument {name} of {self.name} cannot be stored: {error}"
                ) from None
            members.append(f'"{name}":{doc}')
        arguments = f"{{{','.join(members)}}}"
        if len(arguments.encode()) > MAX_JSON_BYTES:
            raise Misfit(f"the arguments of {self.name} are larger than 16 MiB; name a file")
        return arguments, values

    def check_option(self, option: str, args: Sequence[object]) -> None:
        """Refuse one of the App's own options if it may have been meant for the function."""
        if option in list(self._signature.parameters)[len(args) :]:
            raise InvalidArguments(
                f"{option}= is the App's own, and {self.name} has a parameter of that name too; "
                "pass the function's by position, or rename it"
            )

    def thaw(self, arguments: str | None) -> dict[str, Any]:
        members, values = _members(arguments or "{}"), {}
        if missing := self._required - members.keys():
            raise Misfit(f"{self.name} now needs {min(missing)}, which this task was not given")
        for name, doc in members.items():
            if (codec := self._codecs.get(name)) is None:
                raise Misfit(f"{self.name} no longer takes {name}, which this task was given")
            try:
                values[name] = codec.thaw(bytes(doc))
            except Misfit as error:
                raise Misfit(
                    f"the stored argument {name} no longer fits {self.name}: {error}"
                ) from None
        return values

    def spec(self, task_id: str, arguments: str, **fields: Any) -> Spec:
        shown = ", ".join(str(doc, "utf-8") for doc in _members(arguments).values())
        shown = shown if len(shown) <= _SHOWN else f"{shown[: _SHOWN - 3]}..."
        subject = storable(f"{self.name}({shown})")
        return replace(self._template, id=task_id, subject=subject, arguments=arguments, **fields)

    def _codec(self, name: str) -> Codec:
        try:
            return codec_for(annotated(self.body, name))
        except Misfit as error:
            raise Misfit(f"the annotation of {name} in {self.name} is of no use: {error}") from None


class Functions:
    """An App's task functions."""

    def __init__(self) -> None:
        self.by_name: dict[str, Function] = {}
        self._by_body: dict[object, Function] = {}

    def add(self, function: Function) -> None:
        # The same definition again is a notebook's cell or a reloaded module, and replaces it.
        old = self.by_name.get(function.name)
        if old is not None and _place(old.body) != _place(function.body):
            raise InvalidArguments(
                f"this App already has a task named {quoted(function.name)}; "
                "give one of them another, with @app.task(name=...)"
            )
        self.by_name[function.name] = self._by_body[function.body] = function

    def find(self, body: object) -> Function:
        if not callable(body) or body not in self._by_body:
            name = getattr(body, "__name__", None) or quoted(body)
            raise InvalidArguments(f"{name} is no task of this App; put @app.task right above it")
        return self._by_body[body]


def _place(body: Callable[..., Any]) -> tuple[str, str]:
    return body.__module__, body.__qualname__
