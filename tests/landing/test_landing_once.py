"""Git is replaced by a wrapper, which can stop or kill the supervisor at any one of its calls."""

import re
import shutil
import signal
import subprocess

import pytest

from support import OUTLIVE, Cli, missing, wait_until
from support.coding import Project, works
from support.landing import DIE, wrap_git
from support.runs import finish, outcomes, shown


def once(project, pattern, action):
    """Shell that acts at the first matching call after the agent has finished."""
    fresh = '[ -e "$STAGE/a.1.args" ] && [ ! -e "$STAGE/hit" ]'
    return f'case "$*" in {pattern}) if {fresh}; then echo >"$STAGE/hit"; {action}; fi ;; esac'


A_CHANGE = works("echo line >>log", cost=1).replace("\nreport", "\nreport --result 7")
# Another task lands meanwhile, so that there is something to merge.
OTHER = (
    "git update-ref refs/heads/outlive/plan $(echo 'By the user' | "
    "git -c user.name=a -c user.email=a@b commit-tree other^{tree} -p main)\n"
)


def assert_landed_once(project, live):
    assert project.landed() == ["a"]
    assert project.read("log") == "line"
    assert shown(live, "a").result == 7
    assert project.starts() == ["a"], "finished work is not paid for again"
    attempts = live.attempts(live.resolve("a"))
    assert attempts[-1].facts["commit"] == project.git("rev-parse", "outlive/plan")
    assert sum(attempt.facts.get("cost", 0) for attempt in attempts) == 1
    assert project.worktrees() == []


def test_a_supervisor_killed_after_each_git_call_in_turn_lands_the_change_once(project, live):
    """Each run is killed one call later than the last, for as long as there is a later one."""
    project.git("checkout", "-qb", "other")
    project.commit(other="")
    project.git("checkout", "-q", "main")
    project.plan(a=OTHER + A_CHANGE)
    # Without the calls that only read, which are no different a place to die.
    writes = "|".join(
        f'*" {word} "*'
        for word in ("add", "commit", "read-tree", "reset", "commit-tree", "update-ref")
    )
    step = 'echo "$*" | sed "s/[0-9a-f]\\{40\\}//g; s/.*\\/.git --work-tree=[^ ]*//"'
    is_new = f'[ -e "$STAGE/a.1.ended" ] && ! grep -qxFe "$({step})" "$STAGE/seen"'
    wrap_git(
        project,
        after=f'case "$*" in {writes}) if {is_new}; then {step} >>"$STAGE/seen"; {DIE}; fi ;; esac',
    )
    with (project.stage / "a.sh").open("a") as script:
        script.write('\necho >"$STAGE/a.1.ended"')

    while (run := project.start("--max-restarts", 99, "--verify", "true")).wait() < 0:
        assert len(project.landed()) <= 1

    finish(run)
    assert (deaths := len(project.noted("seen").splitlines())) >= 7
    assert outcomes(live, "a") == ["crashed"] * deaths + ["completed"]
    assert_landed_once(project, live)
    assert project.files() == {"README", "log", "other"}


@pytest.mark.parametrize(
    ("call", "mess"),
    [
        ("add", "echo >$(git rev-parse --git-dir)/index.lock"),
        ("checkout", "echo half >README; echo >$(git rev-parse --git-dir)/index.lock"),
        ("update-ref", "echo >.git/refs/heads/outlive/plan.lock"),
    ],
)
def test_what_git_leaves_when_killed_halfway_is_mended(project, live, call, mess):
    project.plan(a=A_CHANGE)
    wrap_git(project, before=once(project, f'*" {call} "*', f"{mess}; {DIE}"))
    assert project.start("--verify", "grep hello README").wait() < 0

    project.run()

    assert_landed_once(project, live)
    assert (project.files(), project.read("README")) == ({"README", "log"}, "hello")


def test_a_supervisor_killed_during_a_tasks_own_check_lands_the_change_once(project, live):
    verify = '[ -e "$STAGE/hit" ] || { echo >junk; echo >"$STAGE/hit"; sleep 60; }'
    project.plan(a={"script": A_CHANGE, "verify": verify})
    run = project.start()
    wait_until(lambda: project.noted("hit"))
    run.kill()
    run.wait()

    project.run()

    assert_landed_once(project, live)
    assert project.files() == {"README", "log"}, "what the check wrote is nobody's work"
    saved = re.search(r"git show (\w+)", project.cli("logs", "a").stdout)[1]
    assert "junk" in project.files(saved), "unless a person wrote it meanwhile"


def test_a_git_that_is_cut_off_gets_to_remove_its_locks(project, live):
    """The real git, which waits with its locks taken, as it would on a slow disk."""
    project.plan(a=A_CHANGE)
    git, lock = shutil.which("git"), project.root / ".git/packed-refs.lock"
    orders = "printf 'start\\ndelete refs/heads/main\\nprepare\\n'; sleep 60"
    slow = f"({orders}) | {git} update-ref --stdin"
    wrap_git(project, before=once(project, '*" update-ref -d "*', slow))
    run = project.start()
    wait_until(lambda: project.noted("hit") and lock.exists())  # earlier calls take it too

    run.kill()
    run.wait()
    project.run()

    assert list(project.root.glob(".git/**/*.lock")) == []
    assert_landed_once(project, live)


def test_after_a_reboot_the_agent_looks_again_at_work_that_had_not_landed(project, live):
    project.plan(a=works("echo whole >file"))
    wrap_git(project, before=once(project, '*" add "*', f": >file; {DIE}"))
    assert project.start().wait() < 0
    (project.stage / "sitecustomize.py").write_text("import psutil; psutil.boot_time = lambda: 1.0")
    project.cli.env["PYTHONPATH"] = str(project.stage)

    project.run()

    assert (project.starts(), project.read("file")) == (["a", "a"], "whole")


def test_a_half_made_worktree_is_made_again(project, live):
    project.plan(a=A_CHANGE)
    mess = 'for each in .git/worktrees/*; do : >$each/commondir; done; echo >"$STAGE/hit"'
    wrap_git(project, after=f'case "$*" in *" worktree add "*) {mess}; {DIE} ;; esac')
    assert project.start().wait() < 0
    wrap_git(project)

    project.run()

    assert_landed_once(project, live)


def test_a_holder_whose_task_was_put_on_hold_lands_nothing(project, live):
    project.plan(a=A_CHANGE)
    hold = "signal STOP; OUTLIVE_CLAIM= outlive hold a >&2; signal CONT"
    wrap_git(project, after=once(project, '*" rev-list "*', hold))

    project.run("--lease", 600, status=1)  # at its end, the hold itself would be frozen

    assert (project.landed(), outcomes(live, "a")) == ([], ["revoked"])
    assert (project.worktrees()[0] / "log").exists()


def test_a_holder_that_was_replaced_on_the_point_of_landing_lands_nothing(project, live):
    project.plan(a=A_CHANGE)
    stall = "signal STOP; while [ ! -e $STAGE/go ]; do sleep 0.02; done"
    wrap_git(project, before=once(project, '*" update-ref "*', stall))
    stale = project.start("--lease", 1)
    wait_until(lambda: project.noted("hit"))

    project.run()
    (project.stage / "go").touch()
    stale.send_signal(signal.SIGCONT)
    finish(stale)

    assert outcomes(live, "a") == ["lapsed", "completed"]
    assert_landed_once(project, live)


def test_a_commit_is_on_disk_before_its_task_is_completed(project):
    strace = shutil.which("strace") or missing("strace")
    project.plan(a=works("echo new >file; git add file"))  # an object that git does not sync
    trace = project.stage / "trace"
    calls = ["-f", "-y", "-qq", "--seccomp-bpf", "-e", "trace=/sync|rename", "-o", trace]
    command = [*OUTLIVE, "run", "plan.toml", "--agent", "claude"]
    subprocess.run([strace, *calls, *command], cwd=project.root, env=project.cli.env, check=True)

    lines = trace.read_text().splitlines()

    def last(call, path, before=None):
        return max(n for n, line in enumerate(lines[:before]) if call in line and path in line)

    moved, completed = last("rename", "heads/outlive/plan"), last("rename", ".tasks/")
    for name in project.git("rev-parse", *(f"outlive/plan{x}" for x in ("", ":", ":file"))).split():
        assert last("sync", f"objects/{name[:2]}/{name[2:]}>", moved)
        assert last("sync", f"objects/{name[:2]}>", moved)
    assert moved < last("sync", "refs/heads/outlive>") < last("sync", "ledger.db", completed)


@pytest.fixture
def machines(project, store, tmp_path):
    """Two clones of one remote, which share a graph."""
    project.git("init", "-q", "--bare", "-b", "main", tmp_path / "remote")
    project.git("remote", "add", "origin", tmp_path / "remote")
    project.git("push", "-q", "origin", "main")
    project.git("clone", "-q", tmp_path / "remote", tmp_path / "clone")
    other = Project(Cli(tmp_path / "clone", store), tmp_path / "other-stage")
    yield project, other
    other.cli.close()


def landed_on_the_remote(project):
    project.git("fetch", "-q", "origin")
    assert "offers" not in project.git("ls-remote", "origin")
    return project.landed("origin/outlive/plan")


@pytest.mark.parametrize("store", ["postgres"], indirect=True)
def test_machines_integrate_through_the_remote_and_refuse_to_start_without_one(machines):
    one, two = machines
    for each in machines:
        last = {"command": "cat a b >both", "blocked_by": ["a", "b"]}
        each.plan(a=works("until_there go; echo A >a"), b=works("echo B >b"), last=last)
    one.settings('[run]\nremote = "origin"')
    first = one.start("--workers", 1)
    wait_until(one.starts)

    assert "need a git remote" in two.run(status=2)["error"]["message"]
    two.settings('[run]\nremote = "origin"')
    second = two.start()
    wait_until(lambda: two.starts() and two.landed())
    (one.stage / "go").touch()
    finish(first)
    finish(second)

    assert landed_on_the_remote(one) == ["b", "a", "last"]
    for each in machines:
        assert each.read("both") == "A\nB"


@pytest.mark.parametrize("store", ["postgres"], indirect=True)
def test_a_push_that_was_on_its_way_when_its_holder_was_replaced_is_refused(machines, live):
    one, two = machines
    for each in machines:
        each.settings('[run]\nremote = "origin"')
    one.plan(a=works("echo stale >log"))
    two.plan(a=works("until_there go; echo fresh >log"))
    wrap_git(one, before=once(one, '*" --atomic "*', f'printf "%s\\n" "$@" >"$STAGE/push"; {DIE}'))
    assert one.start("--lease", 1).wait() < 0
    run = two.start()
    wait_until(two.starts)

    late = subprocess.run(
        [shutil.which("git"), *one.noted("push").splitlines()],
        cwd=one.root,
        env=one.cli.env,
        capture_output=True,
    )
    (two.stage / "go").touch()
    finish(run)

    assert b"stale info" in late.stderr
    assert (landed_on_the_remote(two), two.read("log")) == (["a"], "fresh")


def test_a_push_whose_reply_is_lost_lands_once(machines, live):
    project, _ = machines
    project.settings('[run]\nremote = "origin"')
    project.plan(a=A_CHANGE)
    wrap_git(project, after=once(project, '*" --atomic "*', "exit 128"))
    project.run()
    assert landed_on_the_remote(project) == ["a"]
    assert_landed_once(project, live)


@pytest.mark.parametrize("store", ["postgres"], indirect=True)
def test_a_task_whose_worktree_is_on_another_machine_starts_afresh(machines, live):
    one, two = machines
    for each in machines:
        each.settings('[run]\nremote = "origin"')
    one.plan(a="begin; echo >half; outlive checkpoint 1 >&2; kill -9 $$")
    two.plan(a=works("outlive checkpoint >whole"))
    one.run("--max-restarts", 0, status=1)
    one.cli("retry", "a")

    two.run()

    assert (two.files(), two.read("whole")) == ({"README", "whole"}, "null")
    assert "--resume" not in two.noted("a.1.args")
    assert "its worktree is on " in str([event.data for event in live.events()])
