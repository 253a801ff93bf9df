"""How to start a coding agent."""

import os
import re
import shlex
from collections.abc import Iterable, Mapping

from msgspec import Struct, field
from msgspec.structs import asdict, replace

from outlive.coding.stream import Stream, Trouble
from outlive.model.errors import InvalidArguments
from outlive.settings import ProfileSettings, Words


class Preset(Struct, frozen=True):
    """A command line, in the order that its parts are given. The prompt is on standard input.

    `{name}` in a word is filled in. Any word may use `{variables}`, a JSON list of the names that
    `outlive mcp` needs from the environment. Their values can be secret, and are never written.
    """

    command: Words
    args: Words = ()
    model_args: Words = ("--model", "{model}")
    command_args: Words = ()  # for each shell `{command}` that it may run
    tool_args: Words = ()  # for each `{tool}` that it may use, in the program's own terms
    shell_args: Words = ()  # under --allow-shell, if it has no shell otherwise
    budget_args: Words = ()  # `{dollars}` that this process may spend
    extra_args: Words = ()
    start_args: Words = ()  # `{conversation}` is a new id, unless the stream names its own
    resume_args: Words = ()  # none if the program keeps its place by itself, or cannot
    env: dict[str, str] = field(default_factory=dict)  # unless the user has set them
    stream: type[Stream] = Stream
    exits: dict[int, Trouble] = field(default_factory=dict)  # statuses with a known meaning
    mcp_file: str | None = None  # JSON in its folder, if no flag can name an MCP server
    needs: tuple[str, str] = ("mcp", "mcp")  # a module that it cannot do without, and its extra

    def overridden(self, table: ProfileSettings, where: str) -> "Preset":
        given = asdict(table)
        changes = {n: given[n] for n in given if n.endswith("args") and given[n] is not None}
        command = table.command or self.command
        try:
            words = tuple(shlex.split(command)) if isinstance(command, str) else command
        except ValueError as error:
            raise InvalidArguments(f"{where}: command: {error}") from None
        env = {name: os.environ.get(name, value) for name, value in self.env.items()}
        return replace(self, command=words, env=env | table.env, **changes)


def fill(words: Iterable[str], values: Mapping[str, str]) -> list[str]:
    """In one pass, so that a value is never taken for a placeholder."""
    return [re.sub(r"\{(\w+)\}", lambda m: values.get(m[1], m[0]), word) for word in words]
