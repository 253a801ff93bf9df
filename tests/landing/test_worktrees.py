import os

import pytest

from outlive.landing.branch import branch_for
from support import wait_until
from support.coding import AFTER_A_LANDS, works
from support.landing import until_it_says
from support.runs import finish, outcomes, shown

# Each starts from the base, and `b` ends only when `a` has landed.
AFTER_B_STARTS = "until_there b.1.args"


def test_a_night_ends_with_one_branch_a_report_and_the_users_checkout_untouched(project, live):
    project.commit(notes="committed\n")
    (project.root / "notes").write_text("the user is editing this\n")
    for hook in ("pre-commit", "post-checkout", "reference-transaction", "pre-merge-commit"):
        file = project.root / ".git/hooks" / hook
        file.parent.mkdir(exist_ok=True)
        file.write_text(f'#!/bin/sh\necho {hook} >>"$STAGE/hooks"; exit 1\n')
        file.chmod(0o755)
    project.git("config", "commit.gpgSign", "true")
    project.plan(
        a=works("echo A >a", cost=0.5),
        b=works("echo B >b; cat notes >seen", cost=0.25),
        last={"command": "cat a b", "blocked_by": ["a", "b"]},
    )
    before = project.git("status", "--porcelain"), project.git("rev-parse", "main")

    text = project.text("--verify", "echo >written-by-verify")

    assert (project.git("status", "--porcelain"), project.git("rev-parse", "main")) == before
    assert project.git("branch", "--format=%(refname:short)").split() == ["main", "outlive/plan"]
    assert sorted(project.landed()) == ["a", "b"]
    assert project.files() == {"README", "notes", "a", "b", "seen"}
    assert project.read("seen") == "committed"
    assert shown(live, "last").result == "A\nB"
    assert project.noted("hooks") == ""
    assert list(project.root.glob(".agent_tutorial/worktrees/*")) == []
    assert len(project.git("worktree", "list").splitlines()) == 1
    assert "no task sees it: notes." in text
    commit = live.attempts(live.resolve("a"))[0].facts["commit"]
    (line,) = [line for line in text.splitlines() if line.startswith("plan/a ")]
    assert line.split()[1:4] + line.split()[-2:] == ["done", commit[:8], "1", "100", "$0.50"]
    assert "$0.75" in text
    assert text.endswith("$ git merge outlive/plan\n")
    project.git("config", "core.hooksPath", os.devnull)
    project.git("merge", "outlive/plan")
    assert "git merge" not in project.text()
    project.git("branch", "-d", "outlive/plan")
    assert "git merge" not in project.text()


def test_two_edits_of_one_line_conflict_and_the_second_resolves_it(project, live):
    resolve = """cat README >"$STAGE/conflict"; echo 'from both' >README"""
    project.plan(
        a=works(f"{AFTER_B_STARTS}; echo 'from a' >README"),
        b=works(f"case $n in 1) {AFTER_A_LANDS}; echo 'from b' >README ;; 3) {resolve} ;; esac"),
    )

    project.run()

    assert "conflicts with what has landed on outlive/plan, in README" in project.noted(
        "b.2.prompt"
    )
    assert "left conflict markers in README" in project.noted("b.3.prompt")
    assert {"from a", "from b", "======="} < set(project.noted("conflict").splitlines())
    assert (project.landed(), project.read("README")) == (["a", "b"], "from both")


def test_two_that_pass_alone_and_fail_together_never_both_land(project, live):
    project.plan(a=works("until_there b.1.args; echo >a"), b=works("until_there a.1.args; echo >b"))

    answer = project.run("--verify", "! ls a b", "--max-restarts", 0, status=1)

    (winner,) = project.landed()
    (loser,) = {"a", "b"} - {winner}
    assert project.files() == {"README", winner}
    (kept,) = [row["worktree"] for row in answer["report"] if row["worktree"]]
    assert (project.root / kept / loser).exists()


def test_unmerged_work_is_never_deleted_and_a_replacement_continues_it(project, live):
    project.plan(
        a="begin; echo draft >>draft; [ $n -lt 3 ] || report; end", b="echo >b; kill -9 $$"
    )
    project.run("--max-restarts", 0, status=1)
    project.cli("skip", "b")
    project.cli("retry", "a")

    project.run()

    assert project.read("draft").split() == ["draft"] * 3
    (kept,) = project.worktrees()
    assert (kept / "b").exists()


def test_odd_names_are_only_text(project):
    subject = "-rf '\" $(echo >pwned) `echo >pwned`"
    names = ["-rf", "with space", "q'\"uote", "new\nline", "*", ":(top)x", "naïve"]
    script = "\n".join("echo >'./{}'".format(name.replace("'", "'\\''")) for name in names)
    project.plan(a={"subject": subject}, b={"subject": "# Only a comment"})
    (project.stage / "added.sh").write_text(works(script + '\necho >"$OUTLIVE_TASK_ID"'))

    branch = project.run("--name", "-my plan.. ~1", "--workers", 1)["branch"]

    assert project.landed(branch) == [subject, "# Only a comment"]
    assert set(names) < project.files(branch)
    assert not list(project.root.rglob("pwned"))


@pytest.mark.parametrize(
    "name", ["a/b", ".a", "a/.b", "a.lock", "a b", "a//b", "a.", "@{", "é" * 200]
)
def test_any_plan_name_makes_a_branch_of_its_own(folder, name):
    folder.git("check-ref-format", f"refs/heads/{branch_for(name)}")
    assert branch_for(name) != branch_for(name + " ")


def test_setup_runs_once_in_each_worktree_and_its_files_do_not_land(project):
    (project.stage / ".config/git").mkdir(parents=True)
    (project.stage / ".config/git/ignore").write_text("*.swp")
    work = "cat .env >copy; echo >x.swp; echo >lib/new; [ $n != 1 ] || kill -9 $$"
    project.plan(a=works(work))

    project.run("--setup", "echo key >>.env; mkdir lib; echo >'lib/[a] *'")

    assert project.files() == {"README", "copy", "lib/new"}
    assert project.read("copy") == "key"


def test_what_setup_does_to_tracked_files_neither_lands_nor_conflicts(project):
    project.commit(lock="1\n", old="")
    project.plan(a=works("echo >a"), b=works("echo >b"))

    project.run("--setup", "echo $$ >lock; rm old")

    assert (project.read("lock"), project.files()) == ("1", {"README", "lock", "old", "a", "b"})
    assert sorted(project.starts()) == ["a", "b"]


def test_a_failed_setup_is_retried_on_the_mended_base_and_its_files_do_not_land(project):
    project.plan(a={"command": "echo >a"})
    setup = ("--setup", "echo key >.env; [ -e mended ]")
    project.run(*setup, status=1)
    project.commit(mended="")
    project.cli("retry", "a")

    project.run(*setup)

    assert project.files() == {"README", "mended", "a"}


def test_what_a_command_builds_is_kept_though_git_ignores_it(project):
    project.commit(**{".gitignore": "dist\ndeps\n"})
    test = {"command": "ls deps", "verify": "mkdir dist; echo >dist/report"}
    project.plan(build={"command": "mkdir dist; echo app >dist/app"}, test=test)

    text = project.text("--setup", "mkdir deps; echo >deps/lib")

    (kept,) = project.worktrees()
    assert (kept / "dist/app").read_text() == "app\n"
    assert f"plan/build: {kept}" in text
    assert "dist/app" in project.cli("logs", "build").stdout
    project.git("worktree", "remove", "--force", kept)
    assert "kept" not in project.text()


def test_all_that_an_agent_wrote_and_git_ignores_is_saved_and_nothing_that_a_tool_made(project):
    project.commit(**{".gitignore": "out\ndeps\nbuild\ntarget\n*.log\n", "my_cache/code": ""})
    data = f"mkdir out; for n in {' '.join(map(str, range(500)))}; do echo $n >out/$n; done"
    tagged = "mkdir target; echo >target/CACHEDIR.TAG; echo >target/app"
    venv = "mkdir -p env/lib; echo '*' >env/.gitignore; echo >env/pyvenv.cfg; echo >env/lib/x"
    rest = "echo >my_cache/y.log; echo mine >>deps/patched; echo >lock.lock"
    check = "mkdir build; echo >build/app; echo checked >>out/7"
    project.plan(a={"script": works(f"{data}; {tagged}; {venv}; {rest}"), "verify": check})

    # The lock file has it run a second time, after the agent.
    project.run("--setup", "mkdir -p deps; echo >deps/$$; echo >>deps/patched")

    (shelf,) = project.root.glob(".agent_tutorial/ignored/*")
    saved = {str(path.relative_to(shelf)) for path in shelf.rglob("*") if path.is_file()}
    assert saved == {"my_cache/y.log", "deps/patched", *(f"out/{n}" for n in range(500))}
    assert (shelf / "out/7").read_text() == "7\nchecked\n"
    assert project.worktrees() == []


def test_what_a_check_wrote_before_it_timed_out_does_not_land(project):
    project.settings("[run]\nidle_timeout = 3")
    project.plan(a=works("echo >a; while sleep 0.2; do say .; done &"))
    verify = '[ ! -e a ] || [ -e "$STAGE/hit" ] || { echo >junk; echo >"$STAGE/hit"; sleep 60; }'
    project.run("--verify", verify)
    assert project.files() == {"README", "a"}


@pytest.mark.parametrize("hangs", ["true", "[ -e made ]"])
def test_a_check_that_hangs_on_the_base_or_for_a_command_does_not_hang_the_run(project, hangs):
    project.settings("[run]\nidle_timeout = 3")
    project.plan(make={"command": "sleep 3.2; echo >made"}, a={"blocked_by": ["make"]})

    text = project.text("--max-restarts", 0, "--verify", f"! {hangs} || sleep 600", status=1)

    assert "no output for 3 s" in text
    assert ("before any task was started" in text) == (hangs == "true")
    assert project.starts() == []


def test_any_command_can_have_worktrees_and_a_gate(project):
    project.plan(a={}, b={"blocked_by": ["a"]})
    (project.root / "agent").write_text("#!/bin/sh\nsed 1q >>log\n")  # not committed
    (project.root / "agent").chmod(0o755)

    project.run("--worktrees", "--verify", "[ -e README ]", "--", "./agent")

    assert project.landed() == ["a", "b"]
    assert project.read("log") == "# Task: a\n# Task: b"


def test_an_agent_in_the_settings_moves_no_plan_of_commands_and_never_works_in_place(project):
    project.plan(a={"command": "echo >made; outlive add extra"})
    project.settings('[run]\nagent = "claude"')
    (project.stage / "added.sh").write_text(works("echo >extra"))

    assert project.cli.json("run", "plan.toml", status=1)["branch"] is None
    assert (project.root / "made").exists()
    assert project.starts() == []

    project.cli("run", "plan.toml")
    assert project.landed() == ["extra"]


def test_a_plan_that_waits_for_a_task_outside_it_gets_worktrees_for_that_too(project):
    project.plan(a={"command": "cat extra"})
    (project.stage / "added.sh").write_text(works("echo >extra"))
    project.cli("load", "plan.toml")
    project.cli("add", "extra", "--key", "extra")
    project.cli("edit", "plan/a", "--after", "extra")

    project.cli("run", "--name", "plan", "--agent", "claude")

    assert project.landed() == ["extra", "Merge outlive/main, for extra"]


def test_runs_that_start_together_share_the_branch(project):
    project.plan(**{key: works(f"echo >{key}") for key in "abcdefgh"})
    for run in [project.start("--workers", 2, "--verify", "true") for _ in range(3)]:
        finish(run)
    assert sorted(project.landed()) == sorted(project.starts()) == list("abcdefgh")


def test_a_retried_command_sees_what_has_landed_since(project):
    check = {"command": "echo >junk; [ -e fix ]"}
    project.plan(check=check, fix={"script": works("echo >fix"), "priority": -1})
    project.run("--workers", 1, status=1)
    project.cli("retry", "check")
    project.run()
    assert project.worktrees() == []


def test_a_workspace_in_a_subfolder_works_in_the_same_subfolder(folder):
    folder.git("init", "-q", "-b", "main", "..")
    folder.commit(README="hello\n")
    folder.plan(a=works("cat README >copy"))
    folder.settings("")
    folder.run()
    assert folder.read("workspace/copy") == "hello"


def test_an_agents_own_commits_and_branches_become_one_commit(project):
    project.git("branch", "release")
    commit = "git -c user.name=a -c user.email=a@b commit -qm mine"
    project.plan(
        a=works(f"echo >one; git add one; {commit}; git symbolic-ref HEAD refs/heads/release")
    )
    project.run()
    assert (project.landed(), project.files()) == (["a"], {"README", "one"})
    assert project.landed("release") == []


def test_a_nested_repository_is_not_landed_as_an_empty_pointer(project):
    nest = "git init -q lib; echo >lib/f; git -C lib add f"
    commit = "git -C lib -c user.name=a -c user.email=a@b commit -qm x"
    project.plan(a=works(f"if [ $n = 1 ]; then {nest}; {commit}; else rm -rf lib/.git; fi"))
    project.run()
    assert "remove its .git folder" in project.noted("a.2.prompt")
    assert project.files() == {"README", "lib/f"}


def test_a_worktree_that_lost_its_link_never_commits_to_the_users_checkout(project):
    project.plan(a=works("rm .git; echo >a"))
    project.run(status=1)
    assert project.landed("main") == []
    assert (project.worktrees()[0] / "a").exists()


def test_the_branch_is_not_moved_under_a_user_who_has_it_checked_out(project):
    project.plan(a=works("until_there go; echo >a"))
    run = project.start()
    wait_until(project.starts)
    project.git("checkout", "-q", "outlive/plan")
    (project.stage / "go").touch()

    until_it_says(run, "is checked out")
    assert project.landed() == []
    project.git("checkout", "-q", "main")
    finish(run)
    assert (project.landed(), project.starts()) == (["a"], ["a"])


def test_files_that_a_power_cut_emptied_are_not_landed(project, live):
    project.plan(a=works("[ $n != 1 ] || kill -9 $$; echo >a"))
    project.run("--max-restarts", 0, status=1)
    (worktree,) = project.worktrees()
    (worktree / "README").write_text("")
    for path in (worktree / "README", worktree):
        os.utime(path, (0, 0))  # before this boot
    project.cli("retry", "a")

    project.run()

    assert project.read("README") == "hello"
    assert outcomes(live, "a") == ["crashed", "completed"]


def test_a_repository_with_no_commit_is_refused(folder):
    folder.git("init", "-q")
    folder.plan(a=works())
    assert "--no-worktrees" in folder.run(status=2)["error"]["message"]
    folder.run("--no-worktrees")


@pytest.mark.parametrize("name", ["outlive", "outlive-tasks"])
def test_a_branch_that_is_in_the_way_is_named_with_a_command_that_moves_it(project, name):
    project.git("switch", "-qc", name)
    project.plan(a=works("echo >a"))

    project.git(*project.run(status=2)["error"]["message"].rpartition(": git ")[2].split())

    project.run()
    assert project.landed() == ["a"]
