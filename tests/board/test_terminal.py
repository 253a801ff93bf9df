"""A log reads as a terminal would leave it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from outlive.board import terminal as terminal_module
from outlive.board.terminal import Style, Terminal, plain_lines


@pytest.mark.parametrize(
    ("output", "lines"),
    [
        ("a\r\nb\n", ["a", "b"]),
        ("10%\r100%\n", ["100%"]),
        ("longer\rab", ["abnger"]),
        ("longer\r\x1b[Kab", ["ab"]),
        ("work |\b/\b-\b\\\bdone", ["work done"]),
        ("\x1b[?25l\x1b[31mred\x1b(B\x1b[m\x1b[?25h", ["red"]),
        ("\x1b]0;title\x07a\tb\x00\x01", ["a       b"]),
        ("outer 1\ninner 1\x1b[A\router 2\ninner 2", ["outer 2", "inner 2"]),
        ("kept\n\x1b[H\x1b[2Jafter a clear", ["kept", "after a clear"]),
        ("a\nb\nc\x1b[2F\x1b[Jd", ["d"]),
        ("⚠️ all of 👩‍🔬 it", ["⚠️ all of 👩‍🔬 it"]),
    ],
)
def test_what_is_left_on_the_screen(output, lines):
    assert plain_lines(output) == lines


def test_colours_survive_being_partly_overwritten():
    terminal = Terminal()
    terminal.feed("\x1b[1;31mabcd\x1b[0m\r\x1b[Cx")
    red = Style("red", bold=True)
    assert terminal.changed(0) == [(0, [("a", red), "x", ("cd", red)])]


def test_only_changed_lines_are_handed_out_and_old_ones_leave(monkeypatch):
    monkeypatch.setattr(terminal_module, "MOST_LINES", 3)
    terminal = Terminal()
    terminal.feed("a\nb\nc\n1%")
    seen = terminal.version
    terminal.feed("\r2%")
    assert (terminal.changed(seen), terminal.dropped) == ([(3, ["2%"])], 1)


PIECES = [*"\x1b\r\n\b\t;?ABCDEFGHJKm78x", "\x1b[", "\x1b[", "1", "38;5", "38;2", "9999", "²"]


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join), st.integers(0, 60))
def test_any_output_reads_the_same_wherever_it_is_cut(output, cut):
    whole, parts = Terminal(), Terminal()
    whole.feed(output)
    parts.feed(output[:cut])
    parts.feed(output[cut:])
    assert parts.changed(-1) == whole.changed(-1)
