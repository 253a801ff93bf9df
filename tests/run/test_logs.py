import os

import psutil

from outlive.attempt import logs
from outlive.process.guardian.log import Log
from support import wait_until
from support.runs import UNTIL_GO, finish, one_store, shown, write_plan


@one_store
def test_a_gigabyte_of_output_leaves_memory_flat_and_the_log_capped(cli, live, workspace):
    flood = f"head -c 1000000000 /dev/zero; echo the end; touch printed; {UNTIL_GO}"
    run = cli.start("run", write_plan(workspace, a=flood))
    wait_until((workspace / "printed").exists, timeout=100)
    supervisor = psutil.Process(run.pid)
    assert all(p.memory_info().rss < 80e6 for p in (supervisor, *supervisor.children()))
    (workspace / "go").touch()
    finish(run)
    logs = (workspace / ".agent_tutorial/logs").iterdir()
    assert sum(log.stat().st_size for log in logs) <= 10 * 2**20
    assert shown(live, "a").result.endswith("the end")


@one_store
def test_following_goes_from_one_attempt_to_the_next(cli, workspace):
    command = f"echo try $OUTLIVE_ATTEMPT; {UNTIL_GO}; [ $OUTLIVE_ATTEMPT = 2 ] || kill -9 $$"
    plan = write_plan(workspace, a=command)
    cli("load", plan)
    follower = cli.start("logs", "a", "-f")
    run = cli.start("run", plan, "--backoff", 0)
    assert any("try 1" in line for line in follower.stdout)
    (workspace / "go").touch()
    assert "try 2" in follower.stdout.read()
    finish(run)
    assert [log["text"] for log in cli.json("logs", "a")["logs"]] == ["try 1\n", "try 2\n"]


def test_the_end_of_a_log_is_in_the_ledger_for_other_machines(cli, workspace):
    cli("run", write_plan(workspace, a="echo last words; exit 1"), status=1)
    for log in (workspace / ".agent_tutorial/logs").iterdir():
        log.unlink()
    assert "last words" in cli("logs", "a").stdout


@one_store
def test_a_reader_keeps_its_place_as_the_log_turns_over(graph):
    graph.workspace.folder("logs")
    reader = logs.reader(graph, "task", 1)
    log, written, read = Log(reader.path, cap=40), b"", b""
    for n in range(50):
        line = f"line {n}\n".encode()
        log.write(line)
        written, read = written + line, read + reader.read()
    log.close()
    assert read == written


@one_store
def test_following_one_attempt_ends_with_it(cli, workspace):
    command = "echo try $OUTLIVE_ATTEMPT; [ $OUTLIVE_ATTEMPT = 2 ] || kill -9 $$"
    cli("run", write_plan(workspace, a=command), "--backoff", 0)
    printed = cli("logs", "a", "--attempt", 1, "-f").stdout
    assert "try 1" in printed and "try 2" not in printed


@one_store
def test_a_log_that_turns_over_during_a_read_is_not_repeated(graph, monkeypatch):
    graph.workspace.folder("logs")
    reader = logs.reader(graph, "task", 1)
    log, usual = Log(reader.path, cap=8), os.open
    log.write(b"aaaabb")
    read = reader.read()

    def open_then_turn_over(*arguments):
        monkeypatch.setattr(os, "open", usual)
        fd = usual(*arguments)
        log.write(b"ccd")
        return fd

    monkeypatch.setattr(os, "open", open_then_turn_over)
    read += reader.read() + reader.read()
    log.close()
    assert read == b"aaaabbccd"
