"""Serving the board on loopback."""

import asyncio
import os
import secrets
import socket
import zlib
from collections.abc import Callable
from contextlib import closing

import uvicorn

from outlive.board.app import make_app
from outlive.board.decisions import Decisions
from outlive.board.feed import Feed
from outlive.graph import Graph
from outlive.model.errors import InvalidArguments
from outlive.run.decisions import Caller

_USUAL_PORTS = range(20_000, 26_000)  # below those that systems hand out as free ones


class _Server(uvicorn.Server):
    def __init__(
        self, config: uvicorn.Config, feed: Feed, decisions: Decisions, ready: Callable[[], None]
    ) -> None:
        super().__init__(config)
        self._feed, self._decisions, self._ready = feed, decisions, ready

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._ready()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._feed.stop()  # or every open page's request would be waited for
        await asyncio.to_thread(self._decisions.close)
        await super().shutdown(sockets)


def serve(
    open_graph: Callable[[], Graph],
    port: int | None,
    caller: Caller,
    announce: Callable[[str], None],
) -> None:
    """Serve until a signal comes. `announce` gets the address, once it answers."""
    token = secrets.token_urlsafe(24)
    with closing(Feed(open_graph)) as feed, _listen(port, feed.graph.workspace.root) as listening:
        url = f"http://127.0.0.1:{listening.getsockname()[1]}/?token={token}"
        decisions = Decisions(open_graph, caller, feed.wake_pages)
        config = uvicorn.Config(
            make_app(feed, decisions, token),
            ws="none",
            lifespan="off",
            log_level="error",
            access_log=False,  # it would hold the token
            proxy_headers=False,
            server_header=False,
        )
        _Server(config, feed, decisions, lambda: announce(url)).run([listening])


def _listen(port: int | None, workspace: str) -> socket.socket:
    """With no port given, the workspace's own, so that an open page finds a restarted board."""
    usual = _USUAL_PORTS[zlib.crc32(os.fsencode(workspace)) % len(_USUAL_PORTS)]
    try:
        listening = socket.create_server(("127.0.0.1", usual if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0, workspace)
        cause = os.strerror(error.errno or 0).lower()
        raise InvalidArguments(f"cannot listen on port {port}: {cause}; pick another") from error
    # Connections inherit this. Without it, each reply waits 40 ms for an acknowledgement.
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening
