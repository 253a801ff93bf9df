"""completion"""

import os
from collections import Counter

import click
from click.shell_completion import CompletionItem, get_completion_class

from outlive.cli.call import Call, command
from outlive.cli.text import one_line
from outlive.graph.views import Entry
from outlive.model.errors import InvalidArguments, OutliveError
from outlive.model.state import Phase
from outlive.run.status import to_type

_SHELLS = ("bash", "zsh", "fish")
_ONLY: dict[str | None, Phase] = {"retry": "held", "claim": "ready"}


@command("completion")
@click.argument("shell", required=False, type=click.Choice(_SHELLS))
def completion_command(call: Call, shell: str | None) -> None:
    """Print the script for tab completion in a shell.

    \b
    Example, as a line of the shell's start-up file:
      eval "$(outlive completion bash)"    # ~/.bashrc
      eval "$(outlive completion zsh)"     # ~/.zshrc, after compinit
      outlive completion fish | source     # ~/.config/fish/config.fish
    """
    shell = shell or os.path.basename(os.environ.get("SHELL", ""))
    completer = get_completion_class(shell)
    if completer is None:
        raise InvalidArguments(f"name the shell: {', '.join(_SHELLS)}")
    root = click.get_current_context().find_root().command
    script = completer(root, {}, "outlive", "_OUTLIVE_COMPLETE").source()
    call.answer({"shell": shell, "script": script}, lambda: [script])


def offer_tasks(command: click.Command) -> None:
    """Complete task names wherever this command takes a TASK."""
    for param in command.params:
        if param.name == "task" or param.metavar == "TASK":
            param.shell_complete = _tasks  # type: ignore[method-assign]


def _tasks(ctx: click.Context, incomplete: str) -> list[CompletionItem]:
    try:
        call = Call(False, ctx.params.get("store"), ctx.params.get("workspace"), None)
        with call.graph as graph:
            entries = graph.entries()
    except OutliveError, OSError:
        return []  # the command itself will say what is wrong
    endings = Counter(_ending(entry.record.spec.key or "") for entry in entries)
    only = _ONLY.get(ctx.command.name)

    def names(entry: Entry) -> list[str]:
        # A shell pastes these as they are, so only names that need no quoting are offered.
        whole = to_type(entry.view)
        short = [_ending(whole)] if endings[_ending(whole)] == 1 else []
        return [whole, *short, entry.record.spec.id[: 8 if len(incomplete) <= 8 else None]]

    return [
        CompletionItem(name, help=one_line(f"{entry.phase}: {entry.record.spec.subject}", 60))
        for entry in entries
        if only in (None, entry.phase)
        for name in [name for name in names(entry) if name.startswith(incomplete)][:1]
    ]


def _ending(key: str) -> str:
    return key.rpartition("/")[2]
