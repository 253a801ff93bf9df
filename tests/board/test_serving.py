"""The command and its HTTP face."""

import os
import signal
import threading

import psutil
import pytest

import outlive
from outlive.board.feed import Feed
from support import wait_until
from support.graphs import NOBODY

one_store = pytest.mark.parametrize("store", ["files"], indirect=True)


@one_store
def test_only_its_own_page_with_the_token_is_answered(live, serve):
    task = live.create("secret")
    board = serve()
    listening = psutil.Process(board.process.pid).net_connections()
    assert {each.laddr.ip for each in listening} == {"127.0.0.1"}
    requests = [
        ("/", None),
        ("/api/changes", None),
        ("/api/task", None),
        ("/api/causes", None),
        ("/api/log", None),
        ("/api/review", None),
        ("/api/diff", None),
        ("/api/steer", {"action": "skip", "id": task.id}),
    ]
    for path, body in requests:
        for wrong in (
            {"token": None},
            {"token": board.token[:-1]},
            {"token": "é"},
            {"headers": {"Host": f"other.example:{board.port}"}},
            {"headers": {"Host": f"127.0.0.1.example:{board.port}"}},
            {"headers": {"Origin": "http://other.example"}},
            {"headers": {"Origin": f"http://127.0.0.1:{board.port + 1}"}},
            {"headers": {"Origin": "null"}},
        ):
            reply = board.request(path, body, id=task.id, **wrong)
            assert (reply.status, "secret" in reply.text) == (403, False), (path, wrong)
    assert live.get(task.id).status == "pending"
    assert board.request("/static/../app.py", token=None).status == 404

    tunnelled = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    page = board.request("/", headers=tunnelled)
    assert page.status == 200
    assert "default-src 'none'" in page.getheader("content-security-policy")


@one_store
def test_a_bad_request_is_refused_with_its_cause(live, serve):
    task = live.create("a")
    board = serve()
    for path, body, query, status, cause in [
        ("/api/task", None, {"id": NOBODY}, 404, NOBODY),
        ("/api/causes", None, {"seqs": [2**70]}, 400, "<="),
        ("/api/changes", None, {"since": "x"}, 400, "since"),
        ("/api/log", None, {"id": "../../x", "epoch": 1}, 404, "no task"),
        ("/api/log", None, {"id": task.id, "epoch": 1}, 400, "no attempt"),
        ("/api/steer", b"\xff{", {}, 400, "malformed"),
        ("/api/steer", {"action": "remove", "id": task.id}, {}, 400, "remove"),
        ("/api/steer", {"action": "retry", "id": task.id}, {}, 409, "is not held"),
        ("/api/steer", {"action": "hold", "id": task.id, "text": "\0"}, {}, 400, "NUL"),
        ("/api/steer", {"action": "land", "id": task.id}, {}, 409, "is not held"),
        ("/api/steer", {"action": "sync", "plan": "p"}, {}, 400, "has no branch"),
        ("/api/steer", b" " * 100_001, {}, 400, "larger"),
    ]:
        assert cause in board.json(path, body, status, **query)["error"]["message"]
    assert [event.kind for event in live.events()] == ["created"]


@one_store
def test_a_retry_meant_for_an_earlier_attempt_is_refused(live, serve):
    task, board = live.create("a"), serve()
    live.acquire("w").fail()
    retry = {"action": "retry", "id": task.id, "epoch": 1}
    board.json("/api/steer", retry)
    live.acquire("w").fail()
    assert "has run again" in board.json("/api/steer", retry, 409)["error"]["message"]
    assert live.entry(task.id).phase == "held"


def test_steering_is_recorded_under_the_boards_identity(live, serve):
    task = live.create("a")
    board = serve("--as", "ada")
    for action in ("hold", "retry", "skip"):
        board.json("/api/steer", {"action": action, "id": task.id, "text": "why not"})
    assert [(e.kind, e.actor, e.data) for e in live.events()[1:]] == [
        ("held", "ada", {"hold": "why not", "hold_kind": "person"}),
        ("message", "ada", {"text": "why not"}),
        ("retried", "ada", {}),
        ("skipped", "ada", {"reason": "why not"}),
    ]


@one_store
def test_a_huge_result_is_cut_and_a_large_number_is_exact(live, serve):
    task = live.create("a")
    lease = live.acquire("w")
    lease.save({"n": 2**63 - 1})
    lease.complete("x" * 1_000_000)
    detail = serve().json("/api/task", id=task.id)
    assert str(2**63 - 1) in detail["checkpoint"]
    assert len(detail["result"]) < 60_000
    assert "cut here" in detail["result"]


@one_store
def test_ctrl_c_ends_it_quietly_and_a_taken_port_is_named(cli, serve, workspace):
    board = serve()
    assert f"port {board.port}" in cli.error("board", "--port", board.port, status=2)["message"]
    assert board.json("/api/changes")["tasks"] == []
    board.process.send_signal(signal.SIGINT)
    assert (board.process.wait(30), board.process.stdout.read()) == (0, "")
    assert os.listdir(workspace) == []


def test_a_board_opened_first_follows_whichever_store_the_first_writer_picks(workspace, store):
    feed = Feed(lambda: outlive.open(workspace))
    try:
        with outlive.open(workspace, store=store) as graph:
            graph.create("a")
        wait_until(lambda: feed.changes(-1)["tasks"] and not feed.changes(-1)["problem"])
    finally:
        feed.close()


def test_a_writer_commits_while_the_board_is_in_the_middle_of_a_read(live, workspace, monkeypatch):
    live.create("a")
    feed = Feed(lambda: outlive.open(workspace))
    reading, written = threading.Event(), threading.Event()

    def stall(tx):
        tx.ledger.last_event()
        reading.set()
        written.wait(60)

    monkeypatch.setattr(feed._mirror, "refresh", stall)
    try:
        feed.changes(-1)  # it reads only when a page asks
        assert reading.wait(30)
        assert live.create("b").subject == "b"
    finally:
        written.set()
        feed.close()


@one_store
def test_a_damaged_task_file_is_named_until_it_is_mended(live, workspace, serve):
    file = workspace / ".agent_tutorial/.tasks" / f"{live.create('a').id}.json"
    board, sound = serve(), file.read_text()
    file.write_text("{")
    assert file.name in wait_until(lambda: board.json("/api/changes")["problem"])
    file.write_text(sound.replace('"a"', '"mended"'))
    wait_until(lambda: not board.json("/api/changes")["problem"])
    assert "mended" in board.json("/api/changes")["tasks"][0]
