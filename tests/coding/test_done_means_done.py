import pytest

from support.coding import works
from support.runs import outcomes, shown

DENIAL = '{"tool_name":"Bash","tool_input":{"command":"npm install"}}'


def test_exit_0_is_reminded_once_then_held_with_last_words_and_denied_tools(folder, live):
    folder.plan(a=f"begin; say 'I need npm.'; end '\"permission_denials\":[{DENIAL}]'")

    text = folder.text(status=1)

    assert folder.starts() == ["a", "a"]
    assert "--resume" in folder.noted("a.2.args")
    assert "without calling complete_task" in folder.noted("a.2.prompt")
    assert outcomes(live, "a") == ["gave_up"]
    for part in ("Bash npm install", "Its last words: Bye.", "| I need npm.", "$ outlive retry"):
        assert part in text


def test_the_reminder_can_finish_the_task(folder, live):
    folder.plan(a="begin; [ $n = 1 ] || report --result '{\"rows\": 3}'; end")
    folder.run()
    assert (outcomes(live, "a"), shown(live, "a").result) == (["completed"], {"rows": 3})


def test_a_failing_gate_is_the_next_attempts_reason(folder, live):
    folder.plan(a=works("if [ $n = 1 ]; then echo >bug; else rm bug; fi"))

    folder.run("--verify", "[ ! -e bug ] || ! echo found $((6 * 7)) bugs")

    assert outcomes(live, "a") == ["failed", "completed"]
    assert "found 42 bugs" in folder.noted("a.2.prompt")
    assert "--resume" in folder.noted("a.2.args")


def test_the_gate_covers_tasks_that_agents_add_and_retries_are_the_restart_budget(folder, live):
    folder.plan(a=works("outlive add extra --key extra >&2"))
    (folder.stage / "added.sh").write_text(works("echo >bug"))

    folder.run("--verify", "[ ! -e bug ]", "--workers", 1, "--max-restarts", 1, status=1)

    assert outcomes(live, "extra") == ["failed", "failed"]


def test_a_red_base_stops_the_run_before_any_agent_starts(project, live):
    project.plan(a=works("echo >fixed"))
    verify = ("--verify", "[ -e fixed ] || ! echo it is not fixed")

    reason = project.run(*verify, status=1)["reason"]

    assert "it is not fixed" in reason
    assert "--allow-red" in reason
    assert (project.starts(), outcomes(live, "a")) == ([], [])
    project.run(*verify, "--allow-red")
    assert project.landed() == ["a"]


def test_a_base_that_the_user_has_mended_is_the_new_base(project):
    project.plan(a=works())
    project.run("--verify", "[ -e fixed ]", status=1)
    project.commit(fixed="")
    project.run("--verify", "[ -e fixed ]")


def test_half_done_work_in_place_is_not_taken_for_a_red_base(folder):
    stop = "echo >bug; refuse 401 'No key'; exit 1"
    folder.plan(a=f"begin; if [ $n = 1 ]; then {stop}; fi; rm bug; report; end")
    folder.run("--verify", "[ ! -e bug ]", status=1)
    folder.run("--verify", "[ ! -e bug ]")


def test_a_crash_resumes_the_conversation_or_else_starts_afresh(folder, live):
    folder.plan(
        a={
            "description": "The whole brief.",
            "script": f"case $n in 1) begin; kill -9 $$ ;; 2) exit 1 ;; esac\n{works()}",
        }
    )

    folder.run()

    first, second, third = (folder.noted(f"a.{n}.args").split()[-2:] for n in (1, 2, 3))
    assert (first[0], second) == ("--session-id", ["--resume", first[1]])
    assert third[0] == "--session-id"
    assert third[1] != first[1]
    assert "The whole brief." in folder.noted("a.3.prompt")
    assert outcomes(live, "a") == ["crashed", "completed"]
    owner = live.attempts(live.resolve("a"))[-1].owner
    assert live.agents.get(owner).cognitive.tool_state["conversation"] == third[1]


def test_an_answer_resumes_the_conversation_that_called_ask_person(folder, live):
    call = """'{"task_id":"'$OUTLIVE_TASK_ID'","question":"Which colour?"}'"""
    asks = f"begin; outlive tool ask_person {call} >&2; until_there never"
    folder.plan(a=f"if [ $n = 1 ]; then {asks}; fi\n{works()}")
    folder.run("--max-restarts", 0, status=1)
    assert shown(live, "a").question == "Which colour?"

    folder.cli("answer", "a", "Vermilion")
    folder.run()

    first, second = (folder.noted(f"a.{n}.args").split()[-2:] for n in (1, 2))
    assert second == ["--resume", first[1]] and "Vermilion" in folder.noted("a.2.prompt")


def test_an_agent_stays_on_its_rails(folder, live):
    tries = ["claim plan/b", "skip plan/b", "add x --command true", "add one", "add two"]
    script = "\n".join(f'outlive {each} >&2; echo $? >>"$STAGE/codes"' for each in tries)
    folder.plan(a=works(script), b=works())
    (folder.stage / "added.sh").write_text(works())
    folder.settings("[run]\nmax_new_tasks = 1")

    folder.run("--workers", 1)

    assert folder.noted("codes").split() == ["1", "2", "2", "0", "2"]


@pytest.mark.parametrize(
    ("settings", "args", "cause"),
    [
        ("", ["--agent", "claud"], "did you mean 'claude'"),
        ("", ["--max-cost", "0"], "max_cost"),
        ("", ["--model", "m", "--", "true"], "for a coding agent"),
        ("", ["--max-cost", "1", "--agent", "codex"], "no cost is reported by codex"),
        ("", ["--worktrees"], "a repository"),
        ('[agents.x]\npreset = "nonesuch"', ["--agent", "x"], "must be one of claude"),
        ('[agents.x]\ncommand = "true"\nmodel = "m"', ["--agent", "x"], "has no preset"),
    ],
)
def test_bad_settings_are_refused_by_name(folder, settings, args, cause):
    folder.plan(a=works())
    folder.settings(settings)
    assert cause in folder.run(*args, status=2)["error"]["message"]
    assert folder.starts() == []
