"""How to start a coding agent."""

import json
import os
import re
import shlex
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct, field
from msgspec.structs import asdict, replace

from outlive.coding.permissions import Access, Grant
from outlive.coding.stream import Stream, Trouble
from outlive.model.errors import InvalidArguments
from outlive.process import Job
from outlive.settings import ProfileSettings, Words

Environment = Mapping[str, str]  # the user's, with the profile's `env` over it


class AccessSetup(Struct, frozen=True):
    """What a program needs in order to keep to an Access."""

    values: dict[str, str] = field(default_factory=dict)  # for its preset's placeholders
    env: dict[str, str] = field(default_factory=dict)  # it outranks a profile's `env`
    login: dict[str, str] = field(default_factory=dict)  # the user's variables, which do not


class Preset(Struct, frozen=True):
    """A command line, in the order that its parts are given. The prompt is on standard input.

    `{name}` in a word is filled in. Any word may use what `set_up` gives, and `{variables}`, a JSON
    list of the names that `outlive mcp` needs from the environment. Their values can be secret,
    and are never written.
    """

    command: Words
    args: Words = ()
    access_args: Words = ()  # they hand it the run's rules, in place of the user's own
    work_args: Words = ()  # for a task: it may edit, and it has the task tools
    sandbox_args: Words = ()  # for a task, where its sandbox starts
    read_only_args: Words = ()  # for a plan or a review, in place of those two
    model_args: Words = ("--model", "{model}")
    command_args: Words = ()  # for each shell `{command}` that it may run
    tool_args: Words = ()  # for each `{tool}` that it may use, in the program's own terms
    shell_args: Words = ()  # under --allow-shell, if it has no shell otherwise
    budget_args: Words = ()  # `{dollars}` that this process may spend
    extra_args: Words = ()
    start_args: Words = ()  # `{conversation}` is a new id, unless the stream names its own
    resume_args: Words = ()  # none if the program keeps its place by itself, or cannot

    env: dict[str, str] = field(default_factory=dict)  # unless the user has set them
    set_up: Callable[[Access, Job, Environment], AccessSetup] = lambda access, job, env: (
        AccessSetup()
    )
    takes: tuple[Grant, ...] = ()  # the forms of --allow that have an effect
    probe: Callable[[list[str]], list[str]] | None = None  # succeeds if its sandbox can start
    advice: str = ""  # for the brief: what the program itself refuses
    stream: type[Stream] = Stream
    exits: dict[int, Trouble] = field(default_factory=dict)  # statuses with a known meaning
    mcp_file: str | None = None  # JSON in its folder, if no flag can name an MCP server
    bridged: bool = False  # it speaks the Agent Client Protocol, and the bridge starts it
    needs: tuple[tuple[str, str], ...] = (("mcp", "mcp"),)  # modules, each with its extra

    @property
    def resumes(self) -> bool:
        return self.bridged or bool(self.resume_args)

    def overridden(self, table: ProfileSettings, where: str) -> Preset:
        given = asdict(table)
        changes = {n: given[n] for n in given if n.endswith("args") and given[n] is not None}
        if table.sandbox_args is not None:
            changes["probe"] = None  # it would try another sandbox than the one that is used
        if not table.sandbox:
            if self.sandbox_args and "command" not in self.takes:
                raise InvalidArguments(
                    f"{where} has no allow-list to use in place of its sandbox; drop "
                    "`sandbox = false`, and give sandbox_args if you want it confined otherwise"
                )
            changes["sandbox_args"] = ()
        command = table.command or self.command
        try:
            words = tuple(shlex.split(command)) if isinstance(command, str) else command
        except ValueError as error:
            raise InvalidArguments(f"{where}: command: {error}") from None
        if not words:
            raise InvalidArguments(f"{where}: the field 'command' is missing")
        env = {name: os.environ.get(name, value) for name, value in self.env.items()}
        return replace(self, command=words, env=env | table.env, **changes)


def home_in(env: Environment) -> Path:
    return Path(env.get("HOME") or Path.home())


def fill(words: Iterable[str], values: Mapping[str, str]) -> list[str]:
    """In one pass, so that a value is never taken for a placeholder."""
    return [re.sub(r"\{(\w+)\}", lambda m: values.get(m[1], m[0]), word) for word in words]


def inline_toml(value: Any) -> str:
    """TOML on one line, which differs from JSON only in its tables."""
    if isinstance(value, dict):
        return f"{{{','.join(f'{inline_toml(k)}={inline_toml(v)}' for k, v in value.items())}}}"
    if isinstance(value, list):
        return f"[{','.join(map(inline_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)
