from support import is_gone, wait_until
from support.graphs import only
from support.runs import UNTIL_GO, finish, outcomes, pids, shown, words, write_plan


def test_edit_remove_hold_retry_and_skip_all_work_during_a_run(cli, live, workspace):
    plan = write_plan(
        workspace,
        anchor=UNTIL_GO,
        slow=f"echo $$ >> slow; {UNTIL_GO}",
        stuck="echo $$ >> stuck; sleep 600",
        next={"command": "echo old >> next", "blocked_by": ["stuck"]},
        needless={"command": "touch needless", "blocked_by": ["anchor"]},
    )
    run = cli.start("run", plan, "--workers", 4)
    (slow,), (stuck,) = pids(workspace / "slow"), pids(workspace / "stuck")

    assert cli.json("hold", "slow", "--reason", "not now")["phase"] == "held"
    wait_until(lambda: is_gone(slow))
    cli("retry", "slow")
    pids(workspace / "slow", 2)

    cli("remove", "needless")
    cli("edit", "next", "--command", "echo new >> next")
    assert [task["key"] for task in cli.json("skip", "stuck")["unblocked"]] == ["plan/next"]
    wait_until(lambda: is_gone(stuck) and words(workspace / "next"))

    (workspace / "go").touch()
    finish(run)
    assert words(workspace / "next") == ["new"]
    assert not (workspace / "needless").exists()
    assert (outcomes(live, "slow"), shown(live, "slow").restarts) == (["revoked", "completed"], 0)


@only("sqlite")
def test_edit_changes_blockers_and_clears_fields(cli, live):
    old, new = live.create("old", key="old"), live.create("new", key="new")
    task = live.create("task", key="task", blocked_by=[old.id], timeout=5)
    cli("edit", "task", "--after", "new", "--not-after", "old", "--clear", "timeout")
    assert (live.get(task.id).blocked_by, live.show(task.id).timeout) == ((new.id,), None)
    assert "new -> task" in cli.error("edit", "new", "--after", "task")["message"]


@only("sqlite")
def test_steering_refuses_what_would_lose_work(cli, live):
    running, first = live.create("running"), live.create("first")
    live.create("second", blocked_by=[first.id])
    live.claim(running.id, "me")
    assert "outlive hold" in cli.error("edit", running.id, "--subject", "other")["message"]
    assert cli.error("remove", running.id)["code"] == "task_invalid_state"
    assert cli.error("remove", first.id)["code"] == "task_graph_error"


@only("sqlite")
def test_retry_all_releases_what_failed_and_says_what_it_left(cli, live):
    live.hold(live.create("parked by a person").id)
    live.create("fails", key="fails")
    live.acquire("w").fail()
    assert cli("retry", "--all").stdout.splitlines() == [
        "fails  requeued  fails  (w)",
        "Left held, since no failure is the cause: 1 task. `outlive status` says why.",
    ]


@only("sqlite")
def test_show_says_who_held_or_skipped_a_task_and_why(cli, live):
    live.create("task", key="task")
    live.acquire(live.agents.spawn().id)
    live.hold("task", "lunch", by="alice")
    shown = cli("show", "task").stdout
    assert "held by alice: lunch" in shown and "hold kind   person" in shown
    assert "revoked" not in shown + cli("events").stdout and live.get("task").owner not in shown
    cli("retry", "task", "-m", "use the mirror")
    assert cli("skip", "task").stdout == "task  skipped   task\n"
    assert "user: use the mirror" in cli("show", "task").stdout


@only("sqlite")
def test_add_takes_a_limit_from_the_settings_and_show_says_that_a_task_waits_for_it(cli, live):
    (cli.folder / "outlive.toml").write_text("[limits]\ngpu = 1\n")
    assert "no limit" in cli.error("add", "a", "--uses", "tpu", status=2)["message"]
    assert not live.exists()
    for key in "ab":
        cli("add", key, "--key", key, "--uses", "gpu")
    live.acquire("w", 600)
    assert "waits for   the limit gpu (1 at once)" in cli("show", "b").stdout
    assert cli.json("edit", "b", "--clear", "uses") and live.acquire("w").task.subject == "b"


@only("sqlite")
def test_ask_outside_a_run_ends_the_lease_and_says_so(cli, live):
    live.create("task", key="task")
    assert cli.error("ask", "Why?", status=2)["code"] == "invalid_arguments"
    inside = {"OUTLIVE_CLAIM": live.acquire("w", 600).claim}
    assert cli.error("ask", "Why?", env=inside)["code"] == "lease_lost"
    cli("answer", "task", "because")
    inside = {"OUTLIVE_CLAIM": live.acquire("w", 600).claim}
    assert cli("ask", "Why?", env=inside).stdout == "because\n"
