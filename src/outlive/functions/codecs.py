"""Turning arguments, step values and results into JSON and back, by their annotations."""

import inspect
from collections.abc import Awaitable, Callable, Coroutine
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import msgspec
lazy from pydantic import TypeAdapter

from outlive.model.errors import InvalidArguments
from outlive.model.values import to_json

_UNANNOTATED = (Any, object, inspect.Parameter.empty)


class Misfit(Exception):
    """A value that its annotation does not describe, or that JSON cannot hold."""


class Codec:
    """Plain JSON, for a value that has no annotation."""

    def freeze(self, value: object) -> tuple[str, Any]:
        """The value as JSON, and what that reads back as, which is all that a caller may use."""
        try:
            doc = self._dump(value)
            return doc, self._load(doc)
        except Exception as error:  # a user's validator or serializer may raise anything
            raise Misfit(str(error)) from error

    def thaw(self, doc: str | bytes) -> Any:
        try:
            return self._load(doc)
        except Exception as error:
            raise Misfit(str(error)) from error

    def _dump(self, value: object) -> str:
        try:
            return to_json(value, "it")
        except InvalidArguments as error:
            if "it holds" not in str(error):
                raise
            raise Misfit(f"{error}, and no annotation gives its type") from None

    def _load(self, doc: str | bytes) -> Any:
        return msgspec.json.decode(doc)


class _MsgspecCodec(Codec):
    def __init__(self, annotation: Any) -> None:
        self._decode = msgspec.json.Decoder(annotation, dec_hook=_load_model).decode

    def _dump(self, value: object) -> str:
        if value is None:
            return "null"
        return to_json(msgspec.to_builtins(value, str_keys=True, enc_hook=_dump_model), "it")

    def _load(self, doc: str | bytes) -> Any:
        return self._decode(doc)


class _PydanticCodec(Codec):
    def __init__(self, annotation: Any) -> None:
        self._adapter: TypeAdapter[Any] = TypeAdapter(annotation)
        self._plain = partial(
            self._adapter.dump_python, by_alias=False, round_trip=True, warnings="error"
        )

    def _dump(self, value: object) -> str:
        doc = to_json(self._plain(value, mode="json"), "it")
        # Pydantic writes a secret as stars, which would come back as the secret.
        if self._plain(self._load(doc)) != self._plain(value):
            raise Misfit("it does not read back as it was written")
        return doc

    def _load(self, doc: str | bytes) -> Any:
        return self._adapter.validate_json(doc, by_alias=False, by_name=True)


PLAIN = Codec()


def codec_for(annotation: Any) -> Codec:
    if annotation in _UNANNOTATED or isinstance(annotation, TypeVar):
        return PLAIN
    try:
        return _cached_codec(annotation)
    except TypeError:  # `Annotated` may carry something that has no hash
        return _new_codec(annotation)


def annotated(function: Callable[..., Any], name: str) -> Any:
    """The annotation of one parameter, or of "return", with the names in it looked up.

    Only that one is looked up: another may name something that only a type checker imports.
    """
    function = inspect.unwrap(function)
    written = getattr(function, "__annotations__", {}).get(name, Any)
    holder = SimpleNamespace(__annotations__={name: written})
    names = getattr(function, "__globals__", {})
    return get_type_hints(holder, names, include_extras=True)[name]


def result_codec(function: Callable[..., Any]) -> Codec:
    """For what calling this, and awaiting the call if need be, gives."""
    while isinstance(function, partial):
        function = function.func
    if isinstance(function, type):
        return codec_for(function)
    if not inspect.isroutine(function) and not hasattr(function, "__wrapped__"):
        function = type(function).__call__
    if "return" not in getattr(function, "__annotations__", ()):
        return PLAIN
    return _result_codec(getattr(function, "__func__", function))


@lru_cache(maxsize=1024)
def _result_codec(function: Callable[..., Any]) -> Codec:
    try:
        annotation = annotated(function, "return")
    except NameError, AttributeError:
        return PLAIN
    if get_origin(annotation) in (Awaitable, Coroutine):
        annotation = get_args(annotation)[-1]
    return codec_for(annotation)


def _new_codec(annotation: Any) -> Codec:
    try:
        return (_PydanticCodec if _is_pydantic(annotation) else _MsgspecCodec)(annotation)
    except Exception as error:
        raise Misfit(str(error)) from error


_cached_codec = lru_cache(maxsize=1024)(_new_codec)


def _is_pydantic(annotation: Any) -> bool:
    marks = ("__get_pydantic_core_schema__", "__pydantic_fields__")
    return any(hasattr(annotation, mark) for mark in marks) or any(
        map(_is_pydantic, get_args(annotation))
    )


def _dump_model(value: object) -> Any:
    """A pydantic model inside a dataclass or a Struct."""
    if not _is_pydantic(type(value)):
        raise TypeError(f"JSON cannot hold a {type(value).__name__}")
    return msgspec.json.decode(codec_for(type(value)).freeze(value)[0])


def _load_model(annotation: Any, plain: object) -> Any:
    if not _is_pydantic(annotation):
        raise TypeError(f"JSON cannot hold a {getattr(annotation, '__name__', annotation)}")
    return codec_for(annotation).thaw(msgspec.json.encode(plain))
