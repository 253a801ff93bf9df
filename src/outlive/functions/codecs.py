"""Turning arguments, step values and results into JSON and back, by their annotations."""

import dataclasses
import inspect
from annotationlib import Format, get_annotations
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from functools import lru_cache, partial
from pathlib import PurePath
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any, Self, TypeAliasType, TypeVar, get_args, get_origin, get_type_hints
from weakref import WeakKeyDictionary

import msgspec
lazy from pydantic import TypeAdapter

from outlive.model.errors import InvalidArguments
from outlive.model.values import to_json

_UNANNOTATED = (Any, object)
_SCALARS = (str, int, float, type(None))


class Misfit(Exception):
    """A value that its annotation does not describe, or that JSON cannot hold."""


class Codec:
    """Plain JSON, for a value that has no annotation."""

    def __init__(self, why_plain: str = "no annotation gives its type") -> None:
        self._why_plain = why_plain

    def freeze(self, value: object) -> tuple[str, Any]:
        """The value as JSON, and what that reads back as, which is all that a caller may use."""
        try:
            doc = self._dump(value)
            back = self._load(doc)
            _check_whole(value, back)
            return doc, back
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
            raise Misfit(f"{error}, and {self._why_plain}") from None

    def _load(self, doc: str | bytes) -> Any:
        return msgspec.json.decode(doc)


class _MsgspecCodec(Codec):
    def __init__(self, annotation: Any) -> None:
        self._decode = msgspec.json.Decoder(annotation, dec_hook=_load_other).decode

    def _dump(self, value: object) -> str:
        if value is None:
            return "null"
        return to_json(msgspec.to_builtins(value, str_keys=True, enc_hook=_dump_other), "it")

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
_OF_SELF = Codec()  # stands for the codec of whatever a method is bound to
_result_codecs: WeakKeyDictionary[FunctionType, Codec] = WeakKeyDictionary()


def codec_for(annotation: Any) -> Codec:
    if annotation in _UNANNOTATED or isinstance(annotation, TypeVar):
        return PLAIN
    try:
        return _cached_codec(annotation)
    except TypeError:  # `Annotated` may carry something that has no hash
        return _new_codec(annotation)


def annotated(function: Callable[..., Any], name: str) -> Any:
    """The annotation of one parameter, or of "return", with the names in it looked up.

    Only that one need exist: another may name something that only a type checker imports.
    """
    function = inspect.unwrap(function)
    names = getattr(function, "__globals__", {})
    variables = {each.__name__: each for each in getattr(function, "__type_params__", ())}
    try:
        written = get_annotations(function, format=Format.FORWARDREF).get(name, Any)
        holder = SimpleNamespace(__annotations__={name: written})
        return get_type_hints(holder, names, variables, include_extras=True)[name]
    except Exception as error:  # an annotation is code, and may import lazily
        raise Misfit(f"{error}; it must exist when the program runs") from error


def result_codec(function: Callable[..., Any]) -> Codec:
    """For what calling this, and awaiting the call if need be, gives."""
    if isinstance(function, FunctionType):
        if (codec := _result_codecs.get(function)) is None:
            codec = _result_codecs[function] = _result_codec(function)
        return codec
    if isinstance(function, partial):
        return result_codec(function.func)
    if isinstance(function, type):
        return codec_for(function)
    if isinstance(function, MethodType):
        if (codec := result_codec(function.__func__)) is not _OF_SELF:
            return codec
        owner = function.__self__
        return codec_for(owner if isinstance(owner, type) else type(owner))
    if hasattr(function, "__wrapped__"):
        return result_codec(function.__wrapped__)
    called = type(function).__call__
    return result_codec(MethodType(called, function)) if inspect.isfunction(called) else PLAIN


def _result_codec(function: FunctionType) -> Codec:
    if function.__annotate__ is None and not function.__annotations__:  # as in any lambda
        return PLAIN
    try:
        annotation = annotated(function, "return")
    except Misfit as error:  # plain JSON needs no annotation, so only another value is refused
        return Codec(f"its annotation is of no use: {error}")
    if get_origin(annotation) in (Awaitable, Coroutine):
        annotation = get_args(annotation)[-1]
    return _OF_SELF if annotation is Self else codec_for(annotation)


def equal(one: object, other: object) -> bool:
    try:
        return bool(one == other)
    except Exception:  # arrays, for one, refuse to be compared
        return False


def _new_codec(annotation: Any) -> Codec:
    try:
        return (_PydanticCodec if _is_pydantic(annotation) else _MsgspecCodec)(annotation)
    except Exception as error:
        # Pydantic reads more than msgspec: an alias that names itself, or a union of dataclasses.
        try:
            return _PydanticCodec(annotation)
        except ImportError:
            raise Misfit(f"{error}; with pydantic installed, more types can be stored") from error
        except Exception:
            raise Misfit(str(error)) from error


_cached_codec = lru_cache(maxsize=1024)(_new_codec)


def _is_pydantic(annotation: Any, within: tuple[object, ...] = ()) -> bool:
    if isinstance(annotation, TypeAliasType):  # which may name itself
        inner = (*within, annotation)
        return annotation not in within and _is_pydantic(annotation.__value__, inner)
    if any(hasattr(annotation, m) for m in ("__get_pydantic_core_schema__", "__pydantic_fields__")):
        return True
    parts = (origin, *get_args(annotation)) if (origin := get_origin(annotation)) else ()
    return any(_is_pydantic(part, within) for part in parts)


def _dump_other(value: object) -> Any:
    """What msgspec does not know: a path, or a pydantic model inside a dataclass or a Struct."""
    if isinstance(value, PurePath):
        return str(value)
    if not _is_pydantic(type(value)):
        raise TypeError(f"JSON cannot hold a {type(value).__name__}")
    return msgspec.json.decode(codec_for(type(value)).freeze(value)[0])


def _load_other(annotation: Any, plain: Any) -> Any:
    if isinstance(annotation, type) and issubclass(annotation, PurePath):
        return annotation(plain)
    if not _is_pydantic(annotation):
        raise TypeError(f"JSON cannot hold a {getattr(annotation, '__name__', annotation)}")
    return codec_for(annotation).thaw(msgspec.json.encode(plain))


def _check_whole(value: object, back: object) -> None:
    """Refuse a value of which its annotation keeps only a part, as of a subclass or under `Any`.

    Plain data may come back as the richer type that the annotation names.
    """
    if isinstance(value, _SCALARS) or equal(value, back):
        return
    pairs: Iterable[tuple[object, object]] = ()
    if isinstance(value, Mapping):
        if isinstance(back, Mapping):
            if len(back) < len(value):
                raise Misfit(
                    f"its annotation has no place for {min(map(repr, value - back.keys()))}"
                )
            pairs = [(each, back[name]) for name, each in value.items() if name in back]
    elif isinstance(value, list | tuple):
        pairs = zip(value, back, strict=False) if isinstance(back, list | tuple) else ()
    elif not isinstance(back, type(value)):
        kind, other = type(value).__name__, type(back).__name__
        raise Misfit(f"a {kind} would come back as a {other}; name {kind} in its annotation")
    else:
        pairs = [(getattr(value, n, None), getattr(back, n, None)) for n in _field_names(value)]
    for pair in pairs:
        _check_whole(*pair)


def _field_names(value: object) -> Iterable[str]:
    if dataclasses.is_dataclass(value):
        return [field.name for field in dataclasses.fields(value) if field.init]
    return getattr(value, "__struct_fields__", None) or getattr(value, "__pydantic_fields__", ())
