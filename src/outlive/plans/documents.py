"""Reading a user's file, with errors that name the file and the field."""

import re
from typing import Any

import msgspec
lazy import tomli  # the standard library's parser, compiled: a large plan spends most time here

from outlive.model.errors import InvalidArguments
from outlive.model.values import MAX_FILE_BYTES, quoted, suggest


def read_text(path: str) -> str:
    """The file's text, without a BOM and with plain newlines."""
    too_large = InvalidArguments(f"{path} is larger than 256 MiB; split it")
    try:
        with open(path, "rb") as file:
            if file.seekable() and file.seek(0, 2) > MAX_FILE_BYTES:
                raise too_large
            if file.seekable():
                file.seek(0)
            data = bytearray()
            while chunk := file.read(1 << 20):
                data += chunk
                if len(data) > MAX_FILE_BYTES:
                    raise too_large
        return data.decode("utf-8-sig").replace("\r\n", "\n")
    except OSError as error:
        raise InvalidArguments(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise InvalidArguments(f"{path} is not UTF-8 (byte {error.start}); save it so") from None


def parse_toml(path: str, text: str) -> dict[str, Any]:
    try:
        return tomli.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidArguments(f"{path} is not valid TOML: {error}") from None


def convert[S: msgspec.Struct](table: object, shape: type[S], where: str) -> S:
    """A table as a struct, strictly. `where` opens the message if it does not fit."""
    try:
        return msgspec.convert(table, shape)
    except msgspec.ValidationError as error:
        fields = shape.__struct_fields__
        for name in table if isinstance(table, dict) else ():
            if name not in fields:
                hint = suggest(name, fields) or f" (the fields are {', '.join(fields)})"
                raise InvalidArguments(f"{where}: unknown field {quoted(name)}{hint}") from None
        raise InvalidArguments(f"{where}: {_plainly(str(error))}") from None


def _plainly(message: str) -> str:
    if missing := re.fullmatch(r"Object missing required field `(.*)`", message):
        return f"the field '{missing[1]}' is missing"
    cause, _, path = message.partition(" - at `$.")
    if "matching regex" in cause:
        cause = "it is blank, or holds a character that it may not"
    cause = cause[0].lower() + cause[1:].replace(" | null", "").replace("`", "")
    return f"{path.rstrip('`')}: {cause}" if path else cause
