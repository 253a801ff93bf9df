"""init"""

import os
from importlib.resources import files
from pathlib import Path

import click

from outlive.cli.call import Call, command
from outlive.cli.text import printable
from outlive.mcp.clients import CLIENTS
from outlive.settings import settings_path
from outlive.store import disk
from outlive.store.workspace import SETTINGS_FILE


@command("init")
@click.option(
    "--client",
    "clients",
    multiple=True,
    type=click.Choice(list(CLIENTS)),
    help="Register the MCP server with this client, for this project. May be repeated.",
)
def init_command(call: Call, clients: tuple[str, ...]) -> None:
    """Write a commented outlive.toml, and register the MCP server.

    What is already there is kept, so it is safe to run again.

    \b
    Example:
      outlive init --client claude --client cursor
    """
    call.people_only()
    workspace, root = call.graph.workspace.root, Path(call.checkout)
    wanted: dict[str, bytes | None] = {SETTINGS_FILE: None}  # None leaves a file as it is
    if not os.path.lexists(settings_path(workspace, call.checkout)):
        wanted[SETTINGS_FILE] = files("outlive.cli").joinpath("init.toml").read_bytes()
    for client in map(CLIENTS.__getitem__, clients):
        before = (root / client.path).read_bytes() if (root / client.path).exists() else b""
        after = client.registered(before)
        wanted[client.path] = None if after == before else after

    # Only now, so that a refusal has changed nothing.
    if call.store:
        with call.graph.transaction():
            pass  # the first write is what makes a workspace remember its store
    written = {name: data for name, data in wanted.items() if data is not None}
    for name, data in written.items():
        path = os.path.realpath(root / name)  # a link stays a link
        os.makedirs(os.path.dirname(path), exist_ok=True)
        disk.replace(path, data, private=False)

    kept = [name for name in wanted if name not in written]
    lines = [f"{'wrote' if n in written else 'kept '} {printable(str(root / n))}" for n in wanted]
    if not clients:
        lines.append(f"To give an agent the task tools: outlive init --client {'|'.join(CLIENTS)}")
    call.answer({"workspace": workspace, "written": list(written), "kept": kept}, lambda: lines)
