"""What a run keeps for later runs, and tells other processes and machines."""

from typing import Any

from msgspec import Struct, field

from outlive.store.records import Kind


class PlanSettings(Struct, frozen=True):
    """Both have only settings that are set, by their names under [run]."""

    values: dict[str, Any] = field(default_factory=dict)
    in_file: dict[str, Any] = field(default_factory=dict)  # outlive.toml then, to notice a change


class LiveRun(Struct, frozen=True):
    host: str
    pid: int
    plan: str | None
    workers: int
    waiting_for: str | None
    seen: float
    started: float | None = None
    suspended: bool = False  # as a reader finds it. It is never stored so


class SharedTail(Struct, frozen=True):
    """The end of a running attempt's log, for machines that cannot read its file."""

    epoch: int
    text: str


PLAN_SETTINGS = Kind("plan-settings", PlanSettings, of_plan=True)
HALTS = Kind("halt", str, of_plan=True)  # why the plan's last run started nothing more
RUNS = Kind("run", LiveRun)  # by holder
STOP_ORDERS = Kind("stop", bool)  # by holder: `outlive stop` has asked this run to end
LOG_TAILS = Kind("log", SharedTail, of_task=True)
NOTIFIED = Kind("notified", int)  # named "events": the last that `notify` has been told of
