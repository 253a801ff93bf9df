"""The `outlive` command. A command's module is imported only when it is used.

GROUPS names each command's module. The others are shared:

call       a command's options, its graph, and how it answers
text       laying out text for a terminal
progress   what a run prints as it goes
report     what it prints of a coding agent's work at the end
review_text, review_markdown   the two layouts of a review
"""

import io
import os
import sys
from importlib import import_module

import click

from outlive.cli.call import fail
from outlive.cli.text import printable, without_passwords
from outlive.model.errors import InvalidArguments, OutliveError
from outlive.model.values import suggest

# The commands, by what a person is doing. Each is `<name>_command` in the module named here.
GROUPS = {
    "Every day": {
        "plan": "plan",
        "run": "run",
        "status": "status",
        "review": "review",
        "answer": "questions",
        "stop": "stop",
    },
    "In the morning": {
        "redo": "steering",
        **dict.fromkeys(("reject", "land", "sync"), "decisions"),
    },
    "Watching": {
        "board": "board",
        "logs": "logs",
        "show": "show",
        "list": "tasks",
        "results": "results",
        "graph": "graph",
        "events": "events",
        "agents": "agents",
    },
    "Changing tasks": {
        "load": "load",
        "add": "tasks",
        **dict.fromkeys(("edit", "retry", "hold", "skip", "remove"), "steering"),
    },
    "Working on a task, as an agent or a script": {
        "ready": "tasks",
        **dict.fromkeys(("claim", "next", "resume", "checkpoint", "complete"), "claims"),
        "ask": "questions",
        "work": "work",
        "mcp": "mcp",
        "tool": "tool",
        "agent": "agent",
    },
    "Finding what works": {"strategy": "strategy", "measure": "measure", "chaos": "chaos"},
    "Looking after the workspace": {
        name: name for name in ("init", "prune", "check", "export", "migrate", "completion")
    },
}
COMMANDS = {name: module for group in GROUPS.values() for name, module in group.items()}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for title, names in GROUPS.items():
            commands = filter(None, (self.get_command(ctx, name) for name in names))
            with formatter.section(title):
                formatter.write_dl(
                    [(f"{each.name:{width}}", each.get_short_help_str(200)) for each in commands]
                )

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing:
                return None
            ctx.fail(f"there is no command {cmd_name!r}{suggest(cmd_name, COMMANDS)}")
        module = import_module(f"outlive.cli.{COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, f"{cmd_name}_command")
        if ctx.resilient_parsing:  # a shell is asking what could come next
            import_module("outlive.cli.completion").offer_tasks(command)
        return command


@click.group(
    "outlive",
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="outlive", message="%(package)s %(version)s")
def outlive() -> None:
    """Run a graph of tasks to the end, through crashes.

    \b
    Example:
      outlive run plan.toml

    Options go after the command. Every command takes --json.
    """


def main() -> None:
    _prepare_streams()
    try:
        status = _answer(sys.argv[1:])
        sys.stdout.flush()
    except OSError as error:  # a command reports any other as a refusal
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or the exit would try to flush again
        if not isinstance(error, BrokenPipeError):
            click.echo(f"outlive: cannot write the answer: {error.strerror}", err=True)
        status = 1
    sys.exit(status)


def _prepare_streams() -> None:
    """Neither a closed stream nor a character that the locale lacks may end a run."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _answer(arguments: list[str]) -> int | None:
    as_json = "--json" in arguments[: arguments.index("--") if "--" in arguments else None]
    try:
        status: int | None = outlive.main(arguments, "outlive", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return 2
    except click.UsageError as error:
        message = error.format_message()
        if isinstance(error, click.NoSuchOption) and isinstance(
            error.ctx and error.ctx.command, click.Group
        ):
            message = f"options go after the command, so {error.option_name} cannot stand here"
        if as_json:
            return fail(InvalidArguments(message), as_json=True)
        click.UsageError(printable(without_passwords(message)), error.ctx).show()
        return 2
    except OutliveError as error:
        return fail(error, as_json=as_json)
    except click.Abort:
        return 130
    return status
