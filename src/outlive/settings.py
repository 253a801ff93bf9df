"""outlive.toml. A run reads it once, at its start, and flags override it."""

import os
import shlex
from functools import cache
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from outlive.evolution.scorer import DEFAULT_SCALE
from outlive.model.errors import InvalidArguments
from outlive.model.limits import Limit, parse_limits
from outlive.model.policy import DEFAULT_POLICY, RestartPolicy
from outlive.model.state import DEFAULT_TTL
from outlive.model.values import MAX_INTEGER, MAX_SECONDS, MIB, quoted
from outlive.plans.documents import convert, parse_toml, read_text
from outlive.store.workspace import SETTINGS_FILE

Seconds = Annotated[float, Meta(ge=0, le=MAX_SECONDS)]
Period = Annotated[float, Meta(gt=0, le=MAX_SECONDS)]
Count = Annotated[int, Meta(ge=0, le=MAX_INTEGER)]
Text = Annotated[str, Meta(pattern=r"^[^\x00]*[^\s\x00][^\x00]*$")]
Word = Annotated[str, Meta(pattern=r"^[^\x00]*$")]
Dollars = Annotated[float, Meta(gt=0, le=1e9)]
Choices = dict[Text, Annotated[list[Any], Meta(min_length=1)]]
Words = tuple[Word, ...]


_words = cache(shlex.split)


class RunSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """The [run] table."""

    workers: Annotated[int, Meta(ge=1, le=1024)] = 4
    agent: Text | None = None  # the one profile to use; by default, all of them
    cwd: Text = "."  # where commands run, from the workspace
    shell: Text = "bash -e -o pipefail -c"  # runs commands, setup and verify
    sync: bool = True  # what an attempt wrote is on disk before its checkpoint or completion is
    lease: Annotated[float, Meta(ge=0.1, le=MAX_SECONDS)] = DEFAULT_TTL
    max_restarts: Count = DEFAULT_POLICY.max_restarts
    backoff: Seconds = DEFAULT_POLICY.backoff
    max_backoff: Seconds = DEFAULT_POLICY.max_backoff
    grace: Seconds = 10.0  # between asking an agent to stop and killing it
    log_bytes: Annotated[int, Meta(ge=1024)] = 10 * MIB  # for each attempt
    notify: Text | None = None  # a command that hears of questions, holds and the end
    score_scale: Period = DEFAULT_SCALE
    worth: Dollars | None = None  # of a finished task, for trials

    verify: Text | None = None
    allow_red: bool = False
    setup: Text | None = None
    worktrees: bool | None = None  # by default, for a coding agent in a git repository
    worktrees_dir: Text | None = None  # by default, under $XDG_STATE_HOME/outlive
    protect: tuple[Text, ...] | None = None  # by default, what defines the checks
    remote: Annotated[str, Meta(pattern=r"^[^\s\x00-][^\s\x00]*$")] | None = None

    # For coding agents
    model: Text | None = None  # in place of each profile's
    allow: tuple[Text, ...] = ()
    allow_shell: bool = False  # for the built-in agent
    timeout: Period = 2 * 3600.0  # for a task that states none
    idle_timeout: Period = 20 * 60.0
    max_new_tasks: Count = 20
    max_depth: Count = 2
    max_failures: Annotated[int, Meta(ge=1)] = 5  # different tasks in a row
    max_cost: Dollars | None = None
    review: Text | None = None  # the agent that reads each change before it lands

    @property
    def policy(self) -> RestartPolicy:
        return RestartPolicy(self.max_restarts, self.backoff, self.max_backoff)

    def script(self, command: str) -> list[str]:
        """The words that run a command under the shell."""
        return [*_words(self.shell), command]


class ProfileSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """An [agents.NAME] table: a plain command, or a preset and what to change in it."""

    command: Text | Annotated[Words, Meta(min_length=1)] | None = None  # text, or a program's argv
    capabilities: tuple[Text, ...] = ()

    preset: Text | None = None  # by default, the one with this table's name
    protocol: Literal["acp"] | None = None
    sandbox: bool = True
    model: Text | None = None
    allow: tuple[Text, ...] = ()
    env: dict[Annotated[str, Meta(pattern=r"^[^=\x00]+$")], Word] = field(default_factory=dict)
    args: Words | None = None
    sandbox_args: Words | None = None
    access_args: Words | None = None
    work_args: Words | None = None
    read_only_args: Words | None = None
    extra_args: Words | None = None
    model_args: Words | None = None
    command_args: Words | None = None
    tool_args: Words | None = None
    budget_args: Words | None = None
    start_args: Words | None = None
    resume_args: Words | None = None


class Settings(Struct, frozen=True):
    run: RunSettings = RunSettings()
    agents: dict[str, ProfileSettings] = field(default_factory=dict)
    evolve: Choices = field(default_factory=dict)
    limits: dict[str, Limit] = field(default_factory=dict)


class _File(Struct, forbid_unknown_fields=True):
    run: dict[str, Any] = field(default_factory=dict)
    agents: dict[Text, Any] = field(default_factory=dict)
    evolve: Choices = field(default_factory=dict)
    limits: dict[str, Any] = field(default_factory=dict)


def settings_path(workspace: str, checkout: str) -> str:
    """A linked git worktree has no copy of a file that was never committed."""
    own, shared = os.path.join(checkout, SETTINGS_FILE), os.path.join(workspace, SETTINGS_FILE)
    return shared if os.path.lexists(shared) and not os.path.lexists(own) else own


def read_settings(workspace: str, checkout: str | None = None, **flags: Any) -> Settings:
    """The workspace's settings, with each flag that is not None in place of its [run] value.

    `cwd` is made a full path from the `checkout`, if one is given.
    """
    path = settings_path(workspace, checkout or workspace)
    file = convert(parse_toml(path, read_text(path)) if os.path.lexists(path) else {}, _File, path)
    convert(file.run, RunSettings, f"{path}: [run]")
    given = {name: value for name, value in flags.items() if value is not None}
    run = convert(file.run | given, RunSettings, "a flag is out of range")
    try:
        limits = parse_limits(file.limits)
        shlex.split(run.shell)
    except (InvalidArguments, ValueError) as error:
        what = "[run] shell: " if isinstance(error, ValueError) else ""
        raise InvalidArguments(f"{path}: {what}{error}") from None
    return Settings(
        replace(run, cwd=os.path.normpath(os.path.join(checkout, run.cwd))) if checkout else run,
        {
            name: convert(table, ProfileSettings, f"{path}: the agent {quoted(name)}")
            for name, table in file.agents.items()
        },
        file.evolve,
        limits,
    )
