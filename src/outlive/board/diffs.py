"""A git diff, as files of numbered lines."""

import re

from msgspec import Struct
from unidiff.errors import UnidiffParseError
from unidiff.patch import PatchedFile, PatchSet

MOST_LINES = 50_000
_MOST_LINE = 10_000
_FILE = re.compile(r"^(?=diff --git )", re.MULTILINE)
# These would hide code from its reader, or show it in another order than it runs.
_UNSEEN = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class DiffLine(Struct, frozen=True, array_like=True, gc=False):
    sign: str  # "+", "-", " ", or "@" for a line that is about the others
    text: str
    old: int | None = None
    new: int | None = None


class FileDiff(Struct, frozen=True):
    path: str
    lines: list[DiffLine]
    left_out: int  # lines past MOST_LINES


def files_of(diff: str) -> list[FileDiff]:
    files, room = [], MOST_LINES
    for text in filter(str.strip, _FILE.split(diff)):
        path, lines = _parsed(text)
        files.append(FileDiff(_seen(path), lines[:room], max(0, len(lines) - room)))
        room = max(0, room - len(lines))
    return files


def _parsed(text: str) -> tuple[str, list[DiffLine]]:
    try:
        (file,) = PatchSet(text)
    except UnidiffParseError, ValueError:  # none of a change may go unseen for being odd
        first, *rest = text.removesuffix("\n").split("\n")
        return first, [DiffLine("@", _seen(line)) for line in rest]
    return file.path, [*_remarks(text), *_lines(file)]


def _remarks(text: str) -> list[DiffLine]:
    """What git says of a file before its lines: that it is new, renamed, binary or executable."""
    header = text.partition("\n@@")[0].split("\n")[1:]
    said = (line for line in header if line and not line.startswith(("index ", "--- ", "+++ ")))
    return [DiffLine("@", _seen(line)) for line in said]


def _lines(file: PatchedFile) -> list[DiffLine]:
    lines: list[DiffLine] = []
    for hunk in file:
        if lines or max(hunk.source_start, hunk.target_start) > 1:
            lines.append(DiffLine("@", f"⋯ {_seen(hunk.section_header)}"))
        for line in hunk:
            sign = "@" if line.line_type == "\\" else line.line_type
            text = _seen(line.value.removesuffix("\n"))
            lines.append(DiffLine(sign, text, line.source_line_no, line.target_line_no))
    return lines


def _seen(text: str) -> str:
    if len(text) > _MOST_LINE:
        text = f"{text[:_MOST_LINE]} [and {len(text) - _MOST_LINE:,} more characters]"
    return _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], text)
