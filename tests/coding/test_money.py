import shutil
import time
from contextlib import ExitStack

import pytest

from outlive.attempt import Attempt
from outlive.coding import pauses
from outlive.coding.budget import Budget
from outlive.settings import RunSettings
from support import wait_until
from support.coding import works
from support.runs import finish, outcomes, shown


def limit_until(when):
    info = f'{{"status":"rejected","resetsAt":{when:.0f}}}'
    return f'echo \'{{"type":"rate_limit_event","rate_limit_info":{info}}}\''


def test_a_quota_error_with_any_status_completes_nothing_and_costs_no_restart(folder, live):
    limits = {
        "a": "begin; refuse 429 'Slow down'; exit 1",
        "b": "begin; refuse 429 'Slow down'; exit 0",
        "c": "echo 'Claude AI usage limit reached|1'; exit 0",
        "d": "begin; refuse 529 Overloaded; exit 1",
    }
    folder.plan(**{k: f"if [ $n = 1 ]; then {v}; fi\n{works()}" for k, v in limits.items()})

    folder.run("--max-restarts", 0)

    for key in limits:
        assert outcomes(live, key) == ["deferred", "completed"]


def test_a_limit_pauses_that_profile_alone_across_restarts(folder, live):
    lifts = round(time.time() + 3600)
    folder.plan(a=f"begin; {limit_until(lifts)}; refuse 429 Later; exit 1", b=works())
    run = folder.start("--workers", 1)
    wait_until(lambda: live.exists() and live.counts()["requeued"])
    run.kill()
    run.wait()
    other = live.create("Needs no agent", command="true")

    run = folder.cli.start("run", "--agent", "claude")
    wait_until(lambda: live.get(other.id).status == "completed")
    wait_until(lambda: "paused until" in folder.cli("status").stdout)
    run.terminate()
    finish(run, 1)

    assert folder.starts() == ["a"]
    assert shown(live, "a").restarts == 0
    pause = live.session.run("read", pauses.in_force)["claude"]
    assert pause.until == pytest.approx(lifts, abs=1)
    assert time.strftime("%d %b %H:%M", time.localtime(lifts)) in str(pause)

    folder.settings('[agents.claude]\n[agents.spare]\npreset = "claude"')
    folder.cli.start("run", "--name", "plan", "--agent", "")
    wait_until(lambda: shown(live, "b").phase == "done")
    wait_until(lambda: folder.noted("a.2.args"))  # the task that met the limit waits no longer
    assert live.attempts(live.resolve("b"))[0].facts["profile"] == "spare"


def test_a_limit_on_one_model_holds_back_no_other_and_retry_lifts_it(folder, live):
    limited = f"begin; {limit_until(time.time() + 3600)}; refuse 429 Later; exit 1"
    script = f'if grep -qx big "$STAGE/$task.$n.args" && [ $n != 2 ]; then {limited}; fi\n{works()}'
    folder.plan(
        a=script, b={"script": works(), "model": "small"}, c={"script": limited, "model": "big"}
    )
    run = folder.start("--workers", 1, "--model", "big")

    wait_until(lambda: live.exists() and live.counts()["done"])
    assert folder.starts() == ["a", "b"]
    assert list(live.session.run("read", pauses.in_force)) == ["claude (big)"]

    folder.cli("hold", "c")
    folder.cli("retry", "a")
    finish(run, 1)
    assert outcomes(live, "a") == ["deferred", "completed"]


def test_a_run_with_another_model_takes_a_task_that_met_a_limit(folder, live):
    limited = f"begin; {limit_until(time.time() + 3600)}; refuse 429 Later; exit 1"
    folder.plan(a=f"if [ $n = 1 ]; then {limited}; fi\n{works()}")
    run = folder.start("--model", "big")
    wait_until(lambda: live.exists() and live.counts()["requeued"])
    run.terminate()
    finish(run, 1)

    folder.run("--model", "small")

    assert "--model\nsmall\n" in folder.noted("a.2.args")


def test_a_pause_doubles_to_15_minutes_and_starts_again_after_a_success(graph, clock):
    def pause():
        return graph.session.run("lease", pauses.pause, "claude", None, "why", None) - clock.now

    waits = []
    for _ in range(12):
        waits.append(pause())
        assert pause() == waits[-1], "another attempt meeting the same limit adds nothing"
        clock.advance(waits[-1])
    assert waits == [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 900, 900]
    graph.session.run("lease", pauses.forget, "claude")
    assert pause() == 1


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("begin; refuse 401 'Invalid API key'; exit 1", "Invalid API key"),
        ("begin; refuse 400 'Credit balance is too low'; exit 1", "Credit balance is too low"),
        ("begin; refuse 429 'You have hit your spend limit'; exit 1", "spend limit"),
        ("echo \"error: unknown option '--verbose'\" >&2; exit 1", "unknown option '--verbose'"),
        ("printf '  --%s  A flag\\n' a b c d >&2; exit 1", "it rejected a flag"),
        (None, "No such file or directory: 'claude'"),
    ],
)
def test_a_broken_agent_stops_the_run_with_its_message_and_charges_no_task(
    folder, live, script, message
):
    folder.plan(a=script or "", b=works())
    if script is None:
        (folder.bin / "claude").unlink()

    assert message in folder.run("--workers", 1, "--max-restarts", 0, status=1)["reason"]

    assert (outcomes(live, "a"), outcomes(live, "b")) == (["released"], [])
    assert shown(live, "a").phase == "requeued"


def test_a_missing_plain_agent_stops_the_run_too(folder, live):
    folder.plan(a={}, b={})
    assert "nonesuch" in folder.run("--workers", 1, "--", "nonesuch", status=1)["reason"]
    assert (outcomes(live, "a"), outcomes(live, "b")) == (["released"], [])


def test_a_broken_agent_stops_the_others_at_once(folder, live):
    folder.plan(
        a="until_there b.1.args; begin; refuse 401 No; exit 1", b="begin; until_there never"
    )
    folder.run(status=1)
    assert outcomes(live, "b") == ["stopped"]


def test_a_resumed_conversation_is_not_counted_twice(folder, live):
    total = """end '"total_cost_usd":'$n.25"""
    folder.plan(a=f"begin; [ $n = 1 ] || report; [ $n != 3 ] || echo >ok; {total}")

    (row,) = folder.run("--verify", "[ -e ok ]", "--allow-red")["report"]

    facts = [attempt.facts for attempt in live.attempts(live.resolve("a"))]
    assert [(each["cost"], each["tokens"]) for each in facts] == [(2.25, 200), (1.0, 100)]
    assert (row["cost"], row["tokens"], row["attempts"]) == (3.25, 300, 2)


# A million tokens in, which cost a dollar at this model's list price.
A_DOLLAR = (
    """echo '{"type":"assistant","message":{"id":"'$n'","model":"claude-haiku-4-5","""
    """"usage":{"input_tokens":1000000},"content":[]}}'"""
)


@pytest.mark.parametrize(("total", "due"), [(0.5, 2.5), (2.75, 2.75)], ids=["lost", "saved"])
def test_what_killed_processes_spent_is_counted_once(folder, live, total, due):
    """The program's last total has the killed ones' cost only if they had time to save it."""
    own = '"model_usage_since_last_result":{"m":{"costUSD":0.5}}'
    killed = f"{A_DOLLAR}; [ $n = 2 ] || until_there never; kill -9 $$"
    ending = f"""report; end '"total_cost_usd":{total},{own}'"""
    folder.plan(a=f"begin; if [ $n -lt 3 ]; then {killed}; fi; {ending}")
    run = folder.start()
    wait_until(lambda: folder.noted("a.1.args"))
    (attempt,) = live.attempts(live.resolve("a"))
    wait_until(lambda: "haiku" in str(live.agents.get(attempt.owner).cognitive.tool_state))
    run.kill()
    run.wait()

    (row,) = folder.run()["report"]

    assert (row["cost"], row["tokens"]) == (due, 2_000_100)


def test_max_cost_lands_what_was_paid_for_and_starts_no_more(project):
    project.plan(**{key: works(f"echo >{key}", cost=0.6) for key in "abc"})

    answer = project.run("--workers", 1, "--max-cost", 1, status=1)

    assert "$1.20" in answer["reason"]
    assert project.landed() == ["a", "b"]
    assert "--max-budget-usd\n0.4000" in project.noted("b.1.args")
    assert project.run("--max-cost", 1, status=1)["attempts"] == 0  # the cap is the plan's
    project.run("--max-cost", 2)


# It spends all that it is allowed, and reports the conversation's total, as Claude Code does.
SPENDS_ITS_BUDGET = r"""begin
grep -A1 -e --max-budget-usd "$STAGE/$task.$n.args" | sed 1d >>"$STAGE/$task.budgets"
total=$(awk '{ sum += $1 + 0.05 } END { print sum }' "$STAGE/$task.budgets")
echo '{"type":"result","subtype":"error_max_budget_usd","is_error":true,"total_cost_usd":'$total'}'
exit 1
""".replace("awk", shutil.which("awk") or "awk")


def test_workers_share_max_cost_and_each_passes_it_by_one_request_at_most(folder, live):
    together = "".join(f"until_there {key}.1.args\n" for key in "abcd")
    folder.plan(**dict.fromkeys("abcd", together + SPENDS_ITS_BUDGET))

    answer = folder.run("--max-cost", 8, status=1)

    assert 8 <= sum(row["cost"] for row in answer["report"]) <= 8 + 4 * 0.051
    assert [outcomes(live, key) for key in "abcd"] == [["released"]] * 4


def test_two_runs_share_one_cap_and_a_share_ends_with_its_lease(graph):
    def share(name, workers):
        """Each is of another run."""
        graph.create(name)
        attempt = Attempt(graph, graph.acquire(name), job=None)
        budget = Budget(RunSettings(max_cost=9, workers=workers), "plan")
        return attempt.lease, runs.enter_context(budget.share(attempt, 0))

    with ExitStack() as runs:
        (first, a), (_, b) = share("a", 3), share("b", 1)
        first.release()
        _, c = share("c", 1)

    assert (a, b, c) == (3, 6, 3)


def test_an_agent_that_has_used_its_share_goes_on_while_the_run_has_money(folder, live):
    folder.plan(a=f"if [ $n -lt 3 ]; then {SPENDS_ITS_BUDGET} fi\n{works()}")

    folder.run("--max-cost", 8)

    assert folder.noted("a.budgets").split() == ["2.0000", "4.1000"]
    assert "--resume" in folder.noted("a.3.args")
    assert outcomes(live, "a") == ["completed"]


def test_a_supervisors_death_does_not_reset_what_was_spent(folder):
    hang = "[ $n != 1 ] || until_there never"
    folder.plan(a=works(cost=0.6), b=works(hang, cost=0.6), c=works())
    run = folder.start("--workers", 1, "--max-cost", 1)
    wait_until(lambda: folder.noted("b.1.args"))
    run.kill()
    run.wait()

    assert "$1.20" in folder.run("--workers", 1, "--max-cost", 1, status=1)["reason"]


def test_five_different_tasks_failing_in_a_row_stop_the_run(folder):
    fails = "begin; refuse 400 'Prompt is too long'; exit 1"
    folder.plan(**{key: works() if key == "c" else fails for key in "abcdefghij"})

    answer = folder.run("--workers", 1, "--max-restarts", 0, status=1)

    assert folder.starts() == list("abcdefgh")
    assert "5 tasks failed in a row" in answer["reason"]


@pytest.mark.parametrize(
    ("setting", "script", "reason"),
    [
        ("idle_timeout", "begin; until_there never", "no output for 0.3 s"),
        ("timeout", "while :; do begin; sleep 0.02; done", "longer than 0.3 s"),
    ],
)
def test_an_agent_that_is_alive_but_stuck_is_ended(folder, live, setting, script, reason):
    folder.plan(a=script)
    folder.settings(f"[run]\n{setting} = 0.3")
    (held,) = folder.run("--max-restarts", 0, status=1)["unfinished"]
    assert outcomes(live, "a") == ["timeout"]
    assert reason in held["reason"]


def test_the_caps_hold_by_default():
    usual = RunSettings()
    assert (usual.timeout, usual.idle_timeout) == (2 * 3600, 20 * 60)
    assert (usual.max_new_tasks, usual.max_depth, usual.max_failures) == (20, 2, 5)
