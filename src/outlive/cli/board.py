"""board"""

from contextlib import suppress

import click

from outlive.cli.call import Call, command, extra
from outlive.graph import open_graph
lazy from outlive.run.decisions import Caller


@command("board", identity=True)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="[default: the same one each time for this workspace, if it is free]",
)
def board_command(call: Call, port: int | None) -> None:
    """Serve a live page of the graph, to this machine only.

    It prints an address to open, and runs until Ctrl-C. Whoever has that address can read every
    task and log, and press every button: retry, skip, reject, land and so on.

    \b
    Example:
      outlive board --port 7070
    """
    call.people_only()
    with extra("board"):
        from outlive.board.server import serve

    def announce(url: str) -> None:
        call.answer({"url": url}, lambda: [f"The board is at {url}", "Ctrl-C stops it."])

    caller = Caller(call.identity, call.checkout, call.store)
    with suppress(KeyboardInterrupt):
        serve(lambda: open_graph(call.workspace, call.store), port, caller, announce)
