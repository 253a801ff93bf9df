import http.client
import json
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest

from support import missing
from support.browser import chromium, find_chromium


class Board:
    """A real `outlive board`, and a plain HTTP client for it."""

    def __init__(self, cli, *options, **settings):
        self.process = cli.start("board", "--json", *options, **settings)
        self.url = json.loads(self.process.stdout.readline())["url"]
        parts = urlsplit(self.url)
        self.port, self.token = parts.port, dict(parse_qsl(parts.query))["token"]

    def request(self, path, body=None, headers=None, **query):
        query = {k: v for k, v in ({"token": self.token} | query).items() if v is not None}
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            method = "GET" if body is None else "POST"
            body = json.dumps(body) if isinstance(body, dict) else body
            connection.request(method, f"{path}?{urlencode(query)}", body, headers or {})
            reply = connection.getresponse()
            reply.text = reply.read().decode()
            return reply
        finally:
            connection.close()

    def json(self, path, body=None, status=200, **query):
        reply = self.request(path, body, **query)
        assert reply.status == status, reply.text
        return json.loads(reply.text)


@pytest.fixture
def diamond(live):
    """The ids of five tasks, by subject."""
    start = live.create("start")
    short = live.create("short", blocked_by=[start.id])
    long = live.create("long", blocked_by=[start.id])
    longer = live.create("longer", blocked_by=[long.id])
    live.create("end", blocked_by=[short.id, longer.id])
    return {task.subject: task.id for task in live.list()}


@pytest.fixture
def serve(cli):
    return lambda *options, **settings: Board(cli, *options, **settings)


# No wider than a module: Playwright keeps an event loop running, which other tests cannot share.
@pytest.fixture(scope="module")
def browser():
    if not find_chromium():
        missing("Chromium")
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Open a board. The test fails if its page throws, breaks its policy or asks anyone else."""
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    context = browser.new_context(viewport={"width": 1440, "height": 860})
    faults = []

    def visit(board, place="", width=None):
        page = context.new_page()
        if width:
            page.set_viewport_size({"width": width, "height": 760})
        origin = f"http://127.0.0.1:{board.port}/"
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda m: "Failed to load" in m.text or faults.append(m.text))
        page.on("request", lambda r: r.url.startswith(origin) or faults.append(r.url))
        page.goto(f"{board.url}#{place}" if place else board.url)
        return page

    yield visit
    context.close()
    assert faults == []
