"""A program's output, as a terminal with a long scrollback would leave it.

pyte reads the control sequences and keeps the colours. Its own screen is not used, because a log
has no height, and because clearing the screen must not wipe what a person came to read.
"""

import re
from collections.abc import Callable

import pyte
from msgspec import Struct

COLUMNS = 10_000  # a longer line is broken here, which bounds what one overwrite can cost
MOST_LINES = 5000
MOST_TEXT = 1_000_000
_CHUNK = 64 * 1024
_PLAIN = "\0"
_MOST_STYLES = 4096
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_SAME_INK = re.compile(r"(.)\1*", re.DOTALL)


class Style(Struct, frozen=True, omit_defaults=True):
    colour: str = "default"  # one of pyte's names, or six hex digits
    background: str = "default"
    bold: bool = False
    italic: bool = False
    underline: bool = False
    reverse: bool = False


Run = str | tuple[str, Style]


class Line(Struct, gc=False):
    version: int  # of the terminal, when the line last changed
    text: str = ""
    inks: str = ""  # for each character, one whose code is the number of its style


class Terminal:
    def __init__(self) -> None:
        self.version = 0
        self.dropped = 0  # lines that have left the scrollback
        self.lines = [Line(0)]
        self._x = self._y = 0
        self._saved = 0, 0
        self._pen = pyte.Screen(1, 1)
        self._styles, self._inks, self._ink = [Style()], {Style(): _PLAIN}, _PLAIN
        self._stream = pyte.Stream(self)  # type: ignore[arg-type]

    def feed(self, output: str) -> None:
        self.version += bool(output)
        for start in range(0, len(output), _CHUNK):
            self._stream.feed(output[start : start + _CHUNK])
            self._trim()

    def changed(self, since: int) -> list[tuple[int, list[Run]]]:
        """The lines that changed after a version, each with its number."""
        numbered = enumerate(self.lines, self.dropped)
        return [(number, self._runs(line)) for number, line in numbered if line.version > since]

    def _runs(self, line: Line) -> list[Run]:
        if not line.inks.strip(_PLAIN):
            return [line.text]
        pieces = ((line.text[m.start() : m.end()], m[1]) for m in _SAME_INK.finditer(line.inks))
        return [text if ink == _PLAIN else (text, self._styles[ord(ink)]) for text, ink in pieces]

    def _trim(self) -> None:
        first, size = len(self.lines), 0
        while first > max(0, len(self.lines) - MOST_LINES) and size < MOST_TEXT:
            first -= 1
            size += len(self.lines[first].text)
        del self.lines[:first]
        self.dropped += first
        self._y = max(0, self._y - first)

    def _write(self, start: int, text: str, ink: str, *, keep_rest: bool = True) -> None:
        line, end = self.lines[self._y], start + len(text) if keep_rest else COLUMNS
        line.text = line.text[:start].ljust(start) + text + line.text[end:]
        line.inks = line.inks[:start].ljust(start, _PLAIN) + ink * len(text) + line.inks[end:]
        line.version = self.version

    def _move(self, x: int, y: int) -> None:
        self._x, self._y = min(max(x, 0), COLUMNS), min(max(y, 0), len(self.lines) - 1)

    # What pyte's stream calls. A sequence may come with any number of parameters.

    def __getattr__(self, event: str) -> Callable[..., None]:
        """Titles, modes, bells and the like leave no mark on a log."""
        return lambda *parameters, **private: None

    def draw(self, text: str) -> None:
        text = _UNPRINTABLE.sub("", text)
        while text:
            if self._x == COLUMNS:
                self.linefeed()
            piece, text = text[: COLUMNS - self._x], text[COLUMNS - self._x :]
            self._write(self._x, piece, self._ink)
            self._x += len(piece)

    def linefeed(self) -> None:
        if self._y + 1 == len(self.lines):
            self.lines.append(Line(self.version))
        self._x, self._y = 0, self._y + 1

    def carriage_return(self) -> None:
        self._x = 0

    def tab(self) -> None:
        self.cursor_forward(8 - self._x % 8)

    def cursor_forward(self, count: int = 1, *_: int, **__: bool) -> None:
        self._move(self._x + (count or 1), self._y)

    def cursor_back(self, count: int = 1, *_: int, **__: bool) -> None:
        self._move(self._x - (count or 1), self._y)

    def cursor_up(self, count: int = 1, *_: int, **__: bool) -> None:
        self._move(self._x, self._y - (count or 1))

    def cursor_down(self, count: int = 1, *_: int, **__: bool) -> None:
        self._move(self._x, self._y + (count or 1))

    def cursor_up1(self, count: int = 1, *_: int, **__: bool) -> None:
        self._move(0, self._y - (count or 1))

    def cursor_down1(self, count: int = 1, *_: int, **__: bool) -> None:
        self._move(0, self._y + (count or 1))

    def cursor_to_column(self, column: int = 1, *_: int, **__: bool) -> None:
        self._move(column - 1, self._y)

    backspace, reverse_index = cursor_back, cursor_up

    def cursor_position(self, *_: int, **__: bool) -> None:
        """A log has no top to go back to, so a program that starts its screen afresh goes below."""
        self._move(0, len(self.lines))
        if self.lines[-1].text:
            self.linefeed()

    def save_cursor(self) -> None:
        self._saved = self._x, self.dropped + self._y

    def restore_cursor(self) -> None:
        self._move(self._saved[0], self._saved[1] - self.dropped)

    def erase_in_line(self, how: int = 0, *_: int, **__: bool) -> None:
        if how == 1:
            self._write(0, " " * (self._x + 1), _PLAIN)
        else:
            self._write(0 if how else self._x, "", _PLAIN, keep_rest=False)

    def erase_in_display(self, how: int = 0, *_: int, **__: bool) -> None:
        if how:
            self.cursor_position()
            return
        self.erase_in_line()
        for below in range(self._y + 1, len(self.lines)):
            self.lines[below] = Line(self.version)

    def select_graphic_rendition(self, *codes: int, private: bool = False) -> None:
        self._pen.select_graphic_rendition(*codes)
        pen = self._pen.cursor.attrs
        style = Style(pen.fg, pen.bg, pen.bold, pen.italics, pen.underscore, pen.reverse)
        if style not in self._inks and len(self._styles) < _MOST_STYLES:
            self._inks[style] = chr(len(self._styles))
            self._styles.append(style)
        self._ink = self._inks.get(style, _PLAIN)


def plain_lines(output: str) -> list[str]:
    """The lines that a terminal would be left showing, less their colours and the empty ones."""
    terminal = Terminal()
    terminal.feed(output)
    return [line.text.rstrip() for line in terminal.lines if line.text.strip()]
