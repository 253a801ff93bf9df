"""Spelling amounts for people."""


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    if seconds < 3600:
        return f"{seconds // 60:.0f} min {int(seconds % 60)} s"
    return f"{seconds // 3600:.0f} h {int(seconds % 3600 // 60)} min"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
