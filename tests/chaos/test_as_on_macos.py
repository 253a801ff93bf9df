"""macOS's code path, on Linux: nothing adopts orphans, and a shell's environment is hidden."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from outlive.chaos.faults import KINDS
from outlive.process.guardian.family import TAG_VARIABLE, Family
from support import is_gone, wait_until
from support.runs import UNTIL_GO, finish, one_store, outcomes, pids, words, write_plan

AS_MACOS = {"OUTLIVE_TEST_SYSTEM": "macos"}
TESTS = Path(__file__).parents[1]

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="every other test is the real thing"
)

SLEEPER = "echo $$ >> pids; exec sleep 600"
# As coding agents start a shell: in a session of its own, with no other open file.
DETACHING = (
    f"import subprocess; subprocess.Popen(['sh', '-c', '{SLEEPER}'], start_new_session=True)"
)
# Each leaves a `sleep` whose parent has gone, and which has only one tie left to the attempt.
STRAYS = {
    "its session": f"(exec 99<&-; bash -c '{SLEEPER}' &)",
    "the mark": f"(setsid sh -c '{SLEEPER}' &)",
    "having been seen": """python3 -c "$DETACHING
import glob, time
while not any('seen ' + open('pids').read().strip() + ' ' in open(f).read()
              for f in glob.glob('.agent_tutorial/attempts/*.fence')) or not open('pids').read():
    time.sleep(0.02)
" """,
}
OVERLAP = "for p in $(cat pids); do ! grep -qs '^State:.[^Z]' /proc/$p/status || echo $p; done"


@pytest.fixture
def stray(cli, workspace, request):
    """A run, and the pid of a process that its first attempt has orphaned."""
    (workspace / "pids").touch()
    first = f"{STRAYS[request.param]}\necho $$ > root\n{UNTIL_GO}\nexit 137"
    command = f"if [ $OUTLIVE_ATTEMPT = 1 ]; then\n{first}\nfi\n{OVERLAP} > overlap"
    cli.env |= AS_MACOS | {"DETACHING": DETACHING}
    run = cli.start("run", write_plan(workspace, a=command), "--backoff", 0)
    pids(workspace / "root")
    (pid,) = pids(workspace / "pids")
    process = psutil.Process(pid)
    assert process not in psutil.Process(run.pid).children(recursive=True)
    yield run
    if process.is_running():
        process.kill()


@one_store
@pytest.mark.parametrize("stray", STRAYS, indirect=True)
def test_an_orphan_is_gone_before_the_next_attempt(stray, live, workspace):
    (workspace / "go").touch()
    finish(stray)
    assert outcomes(live, "a") == ["crashed", "completed"]
    assert words(workspace / "overlap") == []


@one_store
@pytest.mark.parametrize("stray", ["the mark", "having been seen"], indirect=True)
def test_an_orphan_is_found_when_all_above_it_are_gone(stray, cli, live, workspace):
    (guardian,) = psutil.Process(stray.pid).children()
    guardian.suspend()
    stray.kill()
    stray.wait()
    guardian.kill()
    (workspace / "go").touch()
    wait_until(lambda: is_gone(*pids(workspace / "root")))
    cli("run", "plan.toml")
    assert outcomes(live, "a") == ["crashed", "completed"]
    assert words(workspace / "overlap") == []
    assert list((workspace / ".agent_tutorial/attempts").glob("*.mark")) == []


def test_a_session_that_a_stranger_leads_is_spared(tmp_path):
    """So it is when `open` has launchd start a program with the caller's environment."""
    tag, mark = os.urandom(12).hex(), tmp_path / "job.mark"
    mark.touch()
    script = f"{TAG_VARIABLE}={tag} sleep 600 & echo $!; sleep 600 < {mark} & echo $!; wait"
    with subprocess.Popen(
        ["sh", "-c", script], stdout=subprocess.PIPE, start_new_session=True
    ) as leader:
        try:
            tagged, reader = (psutil.Process(int(leader.stdout.readline())) for _ in range(2))
            wait_until(lambda: tagged.name() == reader.name() == "sleep" and tagged.environ())
            assert Family(tag, str(mark), time.time()).living() == {tagged}
        finally:
            os.killpg(leader.pid, signal.SIGKILL)


@one_store
def test_chaos_injects_every_kind_of_fault(cli, workspace):
    plan = write_plan(workspace, a="sleep 0.05")
    report = cli.json("chaos", plan, "--seed", 1, "--lease", 0.5, env=AS_MACOS)
    assert report["passed"]
    assert sorted(fault["kind"] for fault in report["faults"]) == sorted(KINDS)


def test_the_crash_suite_passes(tmp_path):
    """On the default store, and without the tests that are about budgets and not processes."""
    chosen = "files and not budget and not silent and not manual and not start_each_task"
    command = ["-m", "pytest", "-q", TESTS / "run/test_crashes.py", "-k", chosen]
    options = ["-p", "no:cacheprovider", f"--basetemp={tmp_path / 'suite'}"]
    done = subprocess.run(
        [sys.executable, *command, *options],
        env=os.environ | AS_MACOS,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
