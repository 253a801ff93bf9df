"""mcp"""

import os
import signal

import click
from click.core import ParameterSource

from outlive.cli.call import Call, command, extra
from outlive.cli.text import one_line
from outlive.mcp.tokens import AccessTokens
from outlive.model.errors import InvalidArguments
from outlive.model.values import check_name, quoted
from outlive.tools import ToolContext


@command("mcp", identity=True)
@click.option("--http", is_flag=True, help="Serve several agents over HTTP, each with a token.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8766, show_default=True, help="0 picks one."
)
@click.option(
    "--allow-host",
    multiple=True,
    metavar="NAME",
    help="A name or address by which clients reach this machine. May be repeated.",
)
@click.option("--new-token", metavar="NAME", help="Print a token for NAME, ending its last one.")
@click.option("--revoke", metavar="NAME", help="End NAME's token.")
def mcp_command(
    call: Call,
    http: bool,
    host: str,
    port: int,
    allow_host: tuple[str, ...],
    new_token: str | None,
    revoke: str | None,
) -> None:
    """Serve the task tools over MCP, on standard input and output.

    Each server has an identity of its own, unless --as gives it one. `outlive init` registers it
    with a client.

    \b
    Examples:
      outlive mcp
      outlive mcp --new-token alice && outlive mcp --http
    """
    if http + (new_token is not None) + (revoke is not None) > 1:
        raise InvalidArguments("--http, --new-token and --revoke each need a call of their own")
    source = click.get_current_context().get_parameter_source
    for name in ("host", "port", "allow_host"):
        if not http and source(name) is ParameterSource.COMMANDLINE:
            raise InvalidArguments(f"--{name.replace('_', '-')} needs --http")
    if not http and new_token is None and revoke is None:
        _serve_stdio(call)
        return

    call.people_only()
    if source("as_name") is ParameterSource.COMMANDLINE:
        raise InvalidArguments("over HTTP a token gives the identity; use --new-token, not --as")
    tokens = AccessTokens(call.graph.workspace)
    if new_token is not None:
        token = tokens.issue(new_token)
        call.answer({"identity": new_token.strip(), "token": token}, lambda: [token])
    elif revoke is not None:
        if not tokens.revoke(revoke.strip()):
            raise InvalidArguments(f"{quoted(revoke)} has no token")
        call.answer({"revoked": revoke.strip()}, list)
    else:
        _serve_http(call, sorted(tokens.issued().values()), host, port, allow_host)


def _serve_stdio(call: Call) -> None:
    with extra("mcp"):
        from outlive.mcp.server import serve_stdio

    identity = check_name(call.given_identity or f"mcp-{os.urandom(4).hex()}", "the identity")
    # The SDK's thread that reads input cannot be interrupted, and nothing here needs a clean end.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    serve_stdio(ToolContext(call.graph, identity, tied=True))


def _serve_http(
    call: Call, identities: list[str], host: str, port: int, names: tuple[str, ...]
) -> None:
    with extra("mcp"):
        from outlive.mcp.http import serve_http

    if not identities:
        raise InvalidArguments("nobody has a token yet; run `outlive mcp --new-token NAME` first")

    def announce(url: str) -> None:
        line = f"Serving {url} to {one_line(', '.join(identities))}"
        call.answer({"url": url, "identities": identities}, lambda: [line])

    serve_http(call.graph, host, port, names, announce)
