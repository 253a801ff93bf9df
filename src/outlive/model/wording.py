"""Spelling amounts and lists for people."""

from collections.abc import Callable, Sequence


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    if seconds < 3600:
        return f"{seconds // 60:.0f} min {int(seconds % 60)} s"
    return f"{seconds // 3600:.0f} h {int(seconds % 3600 // 60)} min"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_few[T](items: Sequence[T], most: int, spell: Callable[[T], str] = str) -> str:
    """Such as "a, b and 3 more"."""
    shown = ", ".join(map(spell, items[:most]))
    return f"{shown} and {len(items) - most:,} more" if len(items) > most else shown
