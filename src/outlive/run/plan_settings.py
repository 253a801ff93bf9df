"""The settings that decide a plan's result are stored with it, so any run carries it on alike."""

import shlex
from typing import Any

from msgspec import Struct, convert, to_builtins
from msgspec.structs import replace

from outlive.settings import RunSettings, Settings
from outlive.store.records.run import PLAN_SETTINGS, PlanSettings
from outlive.store.session import Tx

STORED = (
    *("agent", "model", "allow", "allow_shell", "max_cost", "review"),
    *("worktrees", "setup", "verify", "allow_red", "protect", "shell"),
)
_DEFAULTS = to_builtins(RunSettings())


class Resolved(Struct, frozen=True):
    settings: Settings
    command: tuple[str, ...]  # the agent, if it is a program that was given after --
    record: PlanSettings  # to store once the plan starts
    notices: list[str]


def resolve(
    stored: PlanSettings | None, file: Settings, flags: dict[str, Any], *, own: bool
) -> Resolved:
    """In the plan's `own` run, a flag or a change to the file replaces what is stored. In any
    other run they only fill in what is not. A flag's `agent` may be a program's words.
    """
    in_file, stored = _set_in(to_builtins(file.run)), stored or PlanSettings()
    given = {name: value for name, value in flags.items() if name in STORED and value is not None}
    if "allow" in given:
        given["allow"] = [*file.run.allow, *given["allow"]] if all(given["allow"]) else []
    edited = {n: in_file.get(n) for n in STORED if in_file.get(n) != stored.in_file.get(n)}
    offered = edited | given
    values = _set_in(stored.values | offered if own else offered | stored.values)
    was = stored.values
    if was.get("agent") != values.get("agent") and "model" in was and "model" not in offered:
        del values["model"]  # it was the old agent's
    notices = [
        f"{name} is now {_spelt(values.get(name))}, in place of {_spelt(old)}."
        for name, old in was.items()
        if values.get(name) != old
    ]
    if kept := [name for name, old in was.items() if values.get(name) == old != offered.get(name)]:
        kept_values = ", ".join(f"{n} = {_spelt(was[n])}" for n in kept if n != "worktrees")
        notices += [f"Carrying on as it was started: {kept_values}."] if kept_values else []
    command = tuple(agent) if isinstance(agent := values.get("agent"), list) else ()
    fields = to_builtins(file.run) | {name: values.get(name, _DEFAULTS[name]) for name in STORED}
    run = convert(fields | ({"agent": None} if command else {}), RunSettings)
    # An edit that this run passed over is still news to the plan's own next run.
    seen = in_file if own else stored.in_file | {n: v for n, v in in_file.items() if n not in was}
    return Resolved(replace(file, run=run), command, PlanSettings(values, seen), notices)


def store_settings(tx: Tx, plan: str | None, record: PlanSettings) -> PlanSettings:
    """Returns what it replaced."""
    earlier = PLAN_SETTINGS.get(tx, plan or "") or PlanSettings()
    if record != earlier:
        PLAN_SETTINGS.put(tx, plan or "", record)
    return earlier


def _set_in(values: dict[str, Any]) -> dict[str, Any]:
    """An empty text clears a setting."""
    listed = {n: list(v) if isinstance(v, tuple) else v for n, v in values.items() if n in STORED}
    return {
        name: value
        for name, value in listed.items()
        if value not in (None, "", _DEFAULTS[name]) and (value != [] or name == "protect")
    }


def _spelt(value: object) -> str:
    if isinstance(value, list):
        return f"`{shlex.join(value)}`"
    return (
        "unset" if value is None else f"`{value}`" if isinstance(value, str) else str(value).lower()
    )
