import asyncio
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from starlette.testclient import TestClient

from outlive.mcp.http import make_app
from outlive.mcp.tokens import AccessTokens
from support.mcp_client import over_http, use

pytestmark = pytest.mark.anyio


async def test_each_token_is_one_identity_until_it_is_revoked(cli, live, workspace):
    tasks = [live.create(f"t{n}").id for n in range(10)]
    ann_token = cli("mcp", "--new-token", "ann").stdout.strip()
    server = cli.start("mcp", "--http", "--port", "0", "--json")
    url = json.loads(server.stdout.readline())["url"]
    assert url.startswith("http://127.0.0.1:")
    bob_token = AccessTokens(live.workspace).issue("bob")  # while it runs

    async with over_http(url, ann_token) as ann, over_http(url, bob_token, "legacy") as bob:
        clients = {"ann": ann, "bob": bob}
        for task in tasks:
            replies = await asyncio.gather(
                *(use(c, "claim_task", task_id=task) for c in (ann, bob))
            )
            won = {name: r["owner"] for name, r in zip(clients, replies, strict=True) if "id" in r}
            owner = live.get(task).owner
            assert won == {owner: owner}
        big = "x" * 5_000_000  # more than the SDK takes by default
        assert (await use(clients[owner], "save_checkpoint", task_id=task, state=big))["saved"]

    cli("mcp", "--revoke", "ann")
    AccessTokens(live.workspace).issue("bob")
    for token in (ann_token, bob_token, ""):
        headers = {"Authorization": f"Bearer {token}".strip()}
        refused = httpx2.post(url, json={}, headers=headers, trust_env=False)
        assert (refused.status_code, refused.headers["WWW-Authenticate"]) == (401, "Bearer")
    stored = [path.name.encode() + path.read_bytes() for path in workspace.rglob("tokens/*")]
    assert len(stored) == 1 and b"outlive_" not in stored[0]

    server.kill()
    assert "Traceback" not in server.communicate()[0]
    assert live.counts()["orphaned"] == 10


@pytest.mark.parametrize("bound", ["127.0.0.1", "0.0.0.0", "::"])
@pytest.mark.parametrize("revision", ["2025-11-25", "2026-07-28"])
def test_host_and_origin_are_checked_on_every_bind_address(live, bound, revision):
    """In process: `bound` only configures the app, and nothing listens."""
    params = {"name": "create_task", "arguments": {"subject": "s"}}
    headers = {
        "Authorization": f"Bearer {AccessTokens(live.workspace).issue('ann')}",
        "Accept": "application/json, text/event-stream",
        "MCP-Protocol-Version": revision,
    }
    if revision >= "2026":
        headers |= {"Mcp-Method": "tools/call", "Mcp-Name": "create_task"}
        params["_meta"] = {
            "io.modelcontextprotocol/protocolVersion": revision,
            "io.modelcontextprotocol/clientCapabilities": {},
        }
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    with (
        ThreadPoolExecutor(1) as threads,
        TestClient(make_app(live, bound, 8766, ["box.test"], threads)) as client,
    ):

        def status(**more):
            return client.post("/mcp", json=request, headers=headers | more).status_code

        assert status(Host="other.test:8766") == status(Host="0.0.0.0:8766") == 421
        for origin in ("http://other.test", "http://localhost:3000", "null"):
            assert status(Host="localhost:8766", Origin=origin) == 403
        assert not live.list()
        assert status(Host="box.test:8766") == status(Host="[::1]:8766") == 200
        assert len(live.list()) == 2


def test_a_server_that_could_not_work_is_refused_with_the_reason(cli, live):
    assert "--new-token" in cli.error("mcp", "--http", status=2)["message"]
    assert "needs --http" in cli.error("mcp", "--port", "1", status=2)["message"]
    AccessTokens(live.workspace).issue("ann")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "in use" in cli.error("mcp", "--http", "--port", port, status=2)["message"]
