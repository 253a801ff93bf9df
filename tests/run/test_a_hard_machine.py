"""A run on a machine that is short of something: characters, descriptors, disk or attention."""

import os
import resource
import signal
import threading

import psutil
import pytest

from outlive.attempt.site import environment, site_for
from outlive.process.guardian.fence import Fence
from outlive.settings import RunSettings
from outlive.store import disk
from support.runs import finish, one_store, outcomes, pids, write_plan


@one_store
def test_text_that_the_locale_lacks_does_not_end_a_run(cli, workspace):
    latin = {"PYTHONIOENCODING": "latin-1"}
    plan = write_plan(workspace, a={"key": "日本", "command": "true"})
    assert r"\u65e5\u672c" in cli("run", plan, env=latin).stdout
    assert r"\u65e5\u672c" in cli("list", env=latin).stdout


def open_files(soft, hard):
    return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


@one_store
def test_more_workers_than_the_soft_limit_on_open_files_all_start(cli, live, workspace):
    tasks = {f"t{n}": "echo $$ >> pids; exec sleep 600" for n in range(16)}
    plan = write_plan(workspace, **tasks)
    run = cli.start("run", plan, "--workers", 16, preexec_fn=open_files(24, 256))
    pids(workspace / "pids", 16)
    run.terminate()
    finish(run, status=1)
    assert all(outcomes(live, key) == ["stopped"] for key in tasks)


@one_store
def test_more_workers_than_the_hard_limit_allows_are_refused(cli, live, workspace):
    plan = write_plan(workspace, a="true")
    error = cli.error("run", plan, "--workers", 100, status=2, preexec_fn=open_files(64, 64))
    assert "ulimit" in error["message"]
    assert outcomes(live, "a") == []


@one_store
def test_a_fence_that_could_not_be_written_is_not_kept(children, workspace):
    def take_twice(child):
        path, limit = str(workspace / "fence"), resource.RLIMIT_FSIZE
        usual = resource.getrlimit(limit)
        resource.setrlimit(limit, (0, usual[1]))
        with pytest.raises(OSError):
            Fence(path).take(1, "first")
        resource.setrlimit(limit, usual)
        second = Fence(path)
        taken = second.take(2, "second")
        resource.setrlimit(limit, (0, usual[1]))
        second.record(12345)
        return taken, Fence(path).take(3, "third")

    assert children.fork(take_twice).hear() == (True, False)


@one_store
def test_a_brief_that_cannot_be_removed_does_not_hang_the_run(cli, live, workspace):
    cli("run", write_plan(workspace, a='rm "$OUTLIVE_CONTEXT"; mkdir "$OUTLIVE_CONTEXT"'))
    assert outcomes(live, "a") == ["completed"]


@one_store
def test_a_stuck_guardian_does_not_hold_up_the_heartbeat(live):
    live.create("task")
    site = site_for(live, RunSettings(), None)
    job = site.new_job("job", 1, 0.0)
    others = set(psutil.Process().children())
    link = site.new_guardian()
    (guardian,) = set(psutil.Process().children()) - others
    guardian.send_signal(signal.SIGSTOP)
    beats = threading.Thread(target=lambda: [job.postpone_freeze(0.0) for _ in range(50_000)])
    try:
        with job.under(link):
            beats.start()
            beats.join(30)
            assert not beats.is_alive()
    finally:
        guardian.kill()
        link.close()


@one_store
def test_the_command_for_agents_can_be_run_from_the_moment_that_it_appears(live, monkeypatch):
    live.create("task")
    rename, seen = disk.rename, []

    def watch(source, target):
        rename(source, target)
        seen.append(os.access(target, os.X_OK))

    monkeypatch.setattr(disk, "rename", watch)
    environment(live, None)
    assert seen == [True]
