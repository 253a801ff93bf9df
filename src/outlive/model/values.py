"""The limits, and the checks that every id, text and JSON value passes on its way in."""

import math
import re
import reprlib
from collections.abc import Iterable
from typing import Any
lazy from difflib import get_close_matches

import msgspec

from outlive.model.errors import InvalidArguments

MIB = 1 << 20
MAX_SUBJECT = 1_000
MAX_NAME = 500
MAX_REASON = 8_000
MAX_TEXT_BYTES = MIB
MAX_BLOCKERS = 10_000
MAX_ITEMS = 300_000  # of a sweep, whose task file names them all as blockers
MAX_MESSAGE = 100_000
MAX_JSON_BYTES = 16 * MIB
MAX_JSON_DEPTH = 100
MAX_FILE_BYTES = 256 * MIB
MAX_SECONDS = 10 * 365 * 86_400
MAX_INTEGER = 2**31 - 1
_MAX_JSON_BITS = 14_000  # Python reads back no number of more than 4,300 digits

ID_PATTERN = "[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}"
is_id = re.compile(ID_PATTERN).fullmatch


def quoted(value: object, limit: int = 80) -> str:
    """A user's value, short and escaped enough to stand in a message."""
    try:
        text = repr(value[:limit]) if isinstance(value, str) else reprlib.repr(value)
    except ValueError:  # Python will not spell out a number of thousands of digits
        text = "so large a number"
    return text if len(text) <= limit else text[: limit - 3] + "..."


def suggest(word: str, known: Iterable[str]) -> str:
    """The tail of a message about a misspelt word, or nothing."""
    close = get_close_matches(word[:MAX_NAME], list(known), n=1)
    return f" (did you mean {quoted(close[0])}?)" if close else ""


def check_id(value: object, field: str = "id") -> str:
    if type(value) is not str or not is_id(value):
        raise InvalidArguments(
            f"{field} must be a UUID in lowercase 8-4-4-4-12 form, not {quoted(value)}"
        )
    return value


def check_text(value: object, field: str) -> str:
    """Trimmed text that every store can hold."""
    if not isinstance(value, str):
        raise InvalidArguments(f"{field} must be text, not {quoted(value)}")
    text = value.strip()
    try:
        too_long = len(text) > MAX_TEXT_BYTES or len(text.encode()) > MAX_TEXT_BYTES
    except UnicodeEncodeError:
        raise InvalidArguments(f"{field} holds a lone surrogate, which is not text") from None
    if too_long:
        raise InvalidArguments(f"{field} is larger than 1 MiB; put the bulk in a file")
    if "\0" in text:
        raise InvalidArguments(f"{field} holds a NUL character; remove it")
    return text


def check_name(value: object, field: str, limit: int = MAX_NAME) -> str:
    """Trimmed text that is short and not blank."""
    if isinstance(value, str):
        if len(text := value.strip()) > limit:
            raise InvalidArguments(f"{field} is longer than {limit:,} characters; shorten it")
        if text and text.isascii() and "\0" not in text:  # nearly all are, so spare them a call
            return text
    text = check_text(value, field)
    if not text:
        raise InvalidArguments(f"{field} must not be blank")
    return text


def check_names(values: object, field: str) -> tuple[str, ...]:
    """A list of names, in order, without repeats."""
    if not isinstance(values, list | tuple | set | frozenset):
        raise InvalidArguments(f"{field} must be a list of names, not {quoted(values)}")
    return tuple(dict.fromkeys(check_name(value, field) for value in values))


def check_integer(value: object, field: str, least: int = 0) -> int:
    if type(value) is not int or not least <= value <= MAX_INTEGER:
        raise InvalidArguments(
            f"{field} must be a whole number from {least:,} to {MAX_INTEGER:,}, not {quoted(value)}"
        )
    return value


def check_cursor(value: object, field: str) -> int:
    """The number of a task or an event, which may outgrow `MAX_INTEGER`."""
    if type(value) is not int or not 0 <= value < 2**62:
        raise InvalidArguments(f"{field} must be a whole number, 0 or more, not {quoted(value)}")
    return value


def check_kind(value: object, field: str, kind: type) -> None:
    if not isinstance(value, kind):
        raise InvalidArguments(f"{field} must be a {kind.__name__}, not {quoted(value)}")


def check_function(value: object, field: str) -> None:
    if not callable(value):
        raise InvalidArguments(f"{field} must be a function, not {quoted(value)}")


def check_seconds(value: object, field: str, *, zero: bool = False) -> float:
    if (
        not isinstance(value, int | float)
        or isinstance(value, bool)
        or not 0 <= value <= MAX_SECONDS
        or (value == 0 and not zero)
    ):
        least = "0 or more" if zero else "more than 0"
        raise InvalidArguments(
            f"{field} must be {least} seconds, and at most ten years, not {quoted(value)}"
        )
    return float(value)


def check_choice(value: object, field: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InvalidArguments(f"{field} must be one of {', '.join(choices)}, not {quoted(value)}")


def storable(text: str, limit: int = MAX_REASON) -> str:
    """Text that a process or an exception made. It is mended and cut, never refused."""
    if len(text) > limit:
        text = f"{text[: limit // 4]}\n[cut]\n{text[-(limit * 3 // 4) :]}"
    return text.encode(errors="replace").decode().replace("\0", "\ufffd").strip()


def to_json(value: object, field: str) -> str:
    """Encode a value that will read back as it was written, or refuse it."""
    _check_plain(value, field)
    try:
        data = msgspec.json.encode(value)
    except (TypeError, ValueError) as error:
        raise InvalidArguments(f"{field} is not JSON: {error}") from None
    if len(data) > MAX_JSON_BYTES:
        raise _too_large(field)
    return data.decode()


def from_json(text: str | bytes, field: str) -> Any:
    """Decode JSON that a user typed or piped."""
    if len(text) > MAX_JSON_BYTES:
        raise _too_large(field)
    try:
        return msgspec.json.decode(text)
    except RecursionError:
        raise _too_deep(field) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InvalidArguments(f"{field} is not valid JSON: {error}") from None


def blank_comments(text: str) -> str:
    """JSON as some programs' settings allow it, with spaces where its comments were."""
    string_or_comment = r"""(?s)"(?:[^"\\]|\\.)*"|//[^\n]*|/\*.*?\*/"""
    return re.sub(string_or_comment, lambda m: m[0] if m[0][0] == '"' else " " * len(m[0]), text)


def _check_plain(value: object, field: str) -> None:
    # The encoder would quietly turn NaN into null, a set into a list and a key of 1 into "1",
    # and a successor would then resume from something that was never saved.
    # `size` is the least that the text could take, so that shared parts cannot blow up in it.
    level, size = [value], 0
    for depth in range(MAX_JSON_DEPTH + 1):
        below: list[object] = []
        for item in level:
            if isinstance(item, str):
                size += len(item)
            elif isinstance(item, dict | list | tuple):
                if depth == MAX_JSON_DEPTH:
                    raise _too_deep(field)
                size += 2 * len(item)
                if size > MAX_JSON_BYTES:
                    raise _too_large(field)
                if isinstance(item, dict):
                    if not all(isinstance(key, str) for key in item):
                        raise InvalidArguments(f"{field} is not JSON: object keys must be text")
                    size += sum(map(len, item))
                    below.extend(item.values())
                else:
                    below.extend(item)
            elif isinstance(item, int):
                if (bits := item.bit_length()) > _MAX_JSON_BITS:
                    raise InvalidArguments(f"{field} holds too long a number; save it as text")
                size += bits >> 3
            elif not (item is None or (isinstance(item, float) and math.isfinite(item))):
                raise InvalidArguments(f"{field} is not JSON: it holds {quoted(item)}")
        if size > MAX_JSON_BYTES:
            raise _too_large(field)
        if not below:
            return
        level = below


def _too_large(field: str) -> InvalidArguments:
    return InvalidArguments(f"{field} is larger than 16 MiB; store the bulk in a file and name it")


def _too_deep(field: str) -> InvalidArguments:
    return InvalidArguments(f"{field} is nested more than {MAX_JSON_DEPTH} levels deep")
