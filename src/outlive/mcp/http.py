"""Serving several agents over HTTP, each under its own token."""

import socket
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor

import uvicorn
from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from outlive.graph import Graph
from outlive.mcp.server import Request, make_server
from outlive.mcp.tokens import AccessTokens
from outlive.model.errors import InvalidArguments
from outlive.model.values import MAX_JSON_BYTES, MIB
from outlive.tools import ToolContext

_IDENTITY = "outlive.identity"
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_EVERY_ADDRESS = ("0.0.0.0", "::", "")
_THREADS = 8


def serve_http(
    graph: Graph, host: str, port: int, names: Sequence[str], announce: Callable[[str], None]
) -> None:
    """`names` are what else clients may call this machine. `announce` is given the URL."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InvalidArguments(
            f"cannot listen on {host} port {port}: {error.strerror}; pick another --host or --port"
        ) from None
    with listener, ThreadPoolExecutor(_THREADS) as threads:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        port = listener.getsockname()[1]
        app = make_app(graph, host, port, names, threads)
        shown = host if host not in _EVERY_ADDRESS else next(iter(names), "localhost")
        announce(f"http://{_bracketed(shown)}:{port}/mcp")
        config = uvicorn.Config(app, log_level="warning", ws="none", timeout_graceful_shutdown=2)
        uvicorn.Server(config).run([listener])


def make_app(
    graph: Graph, host: str, port: int, names: Sequence[str], threads: Executor
) -> ASGIApp:
    def caller(request: Request) -> ToolContext:
        assert request.request is not None
        return ToolContext(graph, request.request.scope[_IDENTITY], tied=True)

    known = [_bracketed(n) for n in (*_LOOPBACK, host, *names) if n not in _EVERY_ADDRESS]
    inner = make_server(caller, threads).streamable_http_app(
        json_response=True,
        stateless_http=True,  # a session would be one more thing to lose in a restart
        max_request_body_size=MAX_JSON_BYTES + MIB,
        # Left to itself, the SDK checks these only when it is bound to loopback.
        transport_security=TransportSecuritySettings(
            allowed_hosts=[*known, *(f"{name}:*" for name in known)],
            allowed_origins=[f"http://{name}:{port}" for name in known],
        ),
    )
    tokens = AccessTokens(graph.workspace)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            scheme, _, token = Headers(scope=scope).get("authorization", "").partition(" ")
            identity = tokens.identity_of(token.strip()) if scheme.lower() == "bearer" else None
            if identity is None:
                message = "send `Authorization: Bearer TOKEN`, from `outlive mcp --new-token NAME`"
                body = {"error": {"code": "unauthorized", "message": message}}
                await JSONResponse(body, 401, {"WWW-Authenticate": "Bearer"})(scope, receive, send)
                return
            scope[_IDENTITY] = identity
        await inner(scope, receive, send)

    return app


def _bracketed(host: str) -> str:
    return f"[{host}]" if host.count(":") > 1 and not host.startswith("[") else host
