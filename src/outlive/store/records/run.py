"""What a run tells other processes and machines."""

from msgspec import Struct

from outlive.store.records import Kind


class LiveRun(Struct, frozen=True):
    host: str
    pid: int
    plan: str | None
    workers: int
    waiting_for: str | None
    seen: float


class SharedTail(Struct, frozen=True):
    """The end of a running attempt's log, for machines that cannot read its file."""

    epoch: int
    text: str


RUNS = Kind("run", LiveRun)  # by holder
LOG_TAILS = Kind("log", SharedTail, of_task=True)
