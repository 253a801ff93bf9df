"""What a tool is, and how a call is checked and answered."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any, get_type_hints

import msgspec
from msgspec import Struct

from outlive.model.errors import InvalidArguments, OutliveError
from outlive.model.values import quoted, storable, suggest
from outlive.tools.replies import cut

_MAX_REFUSAL = 4_000


class Arguments(Struct, frozen=True, forbid_unknown_fields=True):
    """The base of each tool's arguments. Its fields are the tool's schema."""


class Reply(Struct, frozen=True):
    text: str
    code: str | None = None  # the error's, if the call was refused

    @classmethod
    def refusal(cls, error: OutliveError) -> Reply:
        message = cut(storable(str(error)), _MAX_REFUSAL)
        body = {"error": {"code": error.code, "message": message}}
        return cls(msgspec.json.encode(body).decode(), error.code)


class Tool[C]:
    """Made from a function `(context, arguments)`, which gives it its name and description."""

    def __init__(
        self, run: Callable[[C, Any], object], *, read_only: bool = False, idempotent: bool = True
    ) -> None:
        self.name = run.__name__
        self.description = " ".join((inspect.getdoc(run) or "").split())
        self.read_only = read_only
        self.idempotent = idempotent
        self._run = run
        self._arguments: type[Arguments] = get_type_hints(run)["arguments"]

    @property
    def schema(self) -> dict[str, Any]:
        """Flat and without titles: every character is paid for on every model call."""
        (whole,), parts = msgspec.json.schema_components([self._arguments], ref_template="{name}")

        def plain(schema: dict[str, Any]) -> dict[str, Any]:
            schema = parts[schema["$ref"]] if "$ref" in schema else schema
            schema = {k: v for k, v in schema.items() if k not in ("title", "default")}
            if "enum" in schema:
                schema["type"] = "string"  # some providers refuse an enum with no type
            if "items" in schema:
                schema["items"] = plain(schema["items"])
            if "properties" in schema:
                schema["properties"] = {k: plain(v) for k, v in schema["properties"].items()}
            return schema

        return plain(whole)

    @property
    def signature(self) -> str:
        fields = msgspec.structs.fields(self._arguments)
        return ", ".join(field.name + ("" if field.required else "?") for field in fields)

    def __call__(self, context: C, arguments: object) -> object:
        try:
            checked = msgspec.convert(arguments, self._arguments, strict=True)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise InvalidArguments(
                f"{storable(str(error), 300)}. Nothing was done; "
                f"{self.name} takes only: {self.signature}"
            ) from None
        return self._run(context, checked)


class Toolbox[C]:
    def __init__(self, tools: Iterable[Tool[C]]) -> None:
        self._tools = {tool.name: tool for tool in tools}

    def __iter__(self) -> Iterator[Tool[C]]:
        return iter(self._tools.values())

    def call(self, context: C, name: str, arguments: object) -> Reply:
        """A refusal is a reply too, so that the model can act on it."""
        try:
            if name not in self._tools:
                raise InvalidArguments(
                    f"there is no tool {quoted(name)}{suggest(name, self._tools)}; "
                    f"the tools are {', '.join(self._tools)}"
                )
            answer = self._tools[name](context, arguments)
        except OutliveError as error:
            return Reply.refusal(error)
        return Reply(answer if isinstance(answer, str) else msgspec.json.encode(answer).decode())
