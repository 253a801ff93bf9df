"""A plan keeps the settings that decide its result."""

from outlive.run.plan_settings import resolve
from outlive.settings import RunSettings, Settings
from support.runs import one_store, shown, words, write_plan


def after(stored, flags=None, *, own=True, **file):
    return resolve(stored and stored.record, Settings(RunSettings(**file)), flags or {}, own=own)


def test_a_later_run_carries_on_with_what_the_first_was_given():
    first = after(None, {"verify": "make test", "agent": ["./agent", "-v"], "workers": 9})
    later = after(first, own=False)
    assert (later.settings.run.verify, later.command) == ("make test", ("./agent", "-v"))
    assert later.settings.run.workers == 4
    assert "verify = `make test`" in later.notices[0]


def test_only_the_plans_own_run_replaces_a_stored_value_and_it_says_so():
    first = after(None, {"verify": "old"})
    bare = after(first, {"verify": "new", "setup": "npm ci"}, own=False).settings.run
    assert (bare.verify, bare.setup) == ("old", "npm ci")
    own = after(first, {"verify": "new"})
    assert own.settings.run.verify == "new"
    assert own.notices == ["verify is now `new`, in place of `old`."]


def test_the_file_replaces_a_stored_value_only_when_it_has_changed():
    first = after(None, {"verify": "flag"}, verify="file")
    assert after(first, verify="file").settings.run.verify == "flag"
    bare = after(first, own=False, verify="edited")
    assert bare.settings.run.verify == "flag"
    assert after(bare, verify="edited").settings.run.verify == "edited"


def test_an_empty_flag_clears_a_value_for_good():
    cleared = after(after(None, verify="file"), {"verify": ""}, verify="file")
    for own in (True, False):
        assert after(cleared, own=own, verify="file").settings.run.verify is None


def test_another_agent_does_not_inherit_the_model():
    first = after(None, {"agent": "claude", "model": "opus"})
    assert after(first, {"agent": "codex"}).settings.run.model is None


def test_a_bare_run_carries_on_each_plan_with_its_own_agent_and_check(cli, live, workspace):
    for name in ("one", "two"):
        plan = write_plan(workspace, a={})
        agent = ("sh", "-c", f"[ -e go ] && echo {name} >> worked")
        check = f"echo {name} >> checked"
        cli("run", plan, "--name", name, "--verify", check, "--", *agent, status=1)
    (workspace / "go").touch()
    (workspace / "checked").unlink()
    cli("retry", "--all")
    assert "`outlive run` takes" in cli("status").stdout

    cli("run")

    assert sorted(words(workspace / "worked")) == ["one", "two"]
    assert set(words(workspace / "checked")) == {"one", "two"}


@one_store
def test_one_plans_broken_setup_does_not_stop_another(cli, live, workspace):
    plan = write_plan(workspace, a={})
    cli("run", plan, "--name", "red", "--setup", "[ ! -e broken ]", "--", "false", status=1)
    cli("retry", "--all")
    (workspace / "broken").touch()
    cli("load", write_plan(workspace, a="true"), "--name", "fine")

    answer = cli.json("run", status=1)

    assert answer["reason"].startswith("red: before any task was started")
    assert (shown(live, "fine/a").phase, shown(live, "red/a").attempts) == ("done", 1)


@one_store
def test_the_tasks_agent_comes_first_then_the_strategys_then_the_plans(cli, workspace):
    agents = (f'[agents.{name}]\ncommand = "echo {name}"\n' for name in ("task", "tried", "plan"))
    (workspace / "outlive.toml").write_text("".join(agents))
    plan = write_plan(workspace, own={"agent": "task"}, other={})

    def results(name):
        cli("run", plan, "--name", name, "--agent", "plan")
        return [cli.json("show", f"{name}/{key}")["result"] for key in ("own", "other")]

    assert results("before") == ["task", "plan"]
    cli("strategy", "add", "tried", "agent=tried")
    cli("strategy", "activate", "tried")
    assert results("after") == ["task", "tried"]


@one_store
def test_a_plan_keeps_its_check_though_its_base_was_red_but_not_a_refused_flag(cli, workspace):
    plan = write_plan(workspace, a={})
    cli("run", plan, "--worktrees", "--", "true", status=2)
    cli("run", plan, "--verify", "false", "--", "true", status=1)
    assert "--allow-red" in cli.json("run", status=1)["reason"]
