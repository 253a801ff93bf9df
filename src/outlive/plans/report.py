"""What a load did."""

from msgspec import Struct, field

from outlive.model.state import Phase


class LoadReport(Struct):
    """Tasks are named by their keys."""

    name: str
    kind: str  # "plan", or the tool that wrote the file
    dry_run: bool = False
    added: int = 0
    unchanged: int = 0
    updated: list[str] = field(default_factory=list)
    completed: list[str] = field(default_factory=list)  # since the other tool had finished them
    released: list[str] = field(default_factory=list)
    held: dict[str, str] = field(default_factory=dict)  # with the reason
    redone: list[str] = field(default_factory=list)
    stopped: list[str] = field(default_factory=list)  # attempts at the old definition
    kept_done: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    counts: dict[Phase, int] = field(default_factory=dict)  # of the whole plan, afterwards
