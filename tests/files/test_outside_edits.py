import os
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

import outlive
from outlive.store import changes, taskfile
from outlive.store import files as files_store
from outlive.store.inotify import Inotify
from support.graphs import kinds, phase, refused

linux = pytest.mark.skipif(sys.platform != "linux", reason="inotify is Linux's")


@pytest.fixture(params=["watching", "scanning", "scanning with frozen times"])
def graph(request, graph, monkeypatch):
    if request.param != "watching":
        monkeypatch.setattr(Inotify, "open", lambda masks: None)
    if "frozen" in request.param:
        freeze_times(monkeypatch)
    graph.remove(graph.create("warming up").id)
    for _ in range(changes.SCANS_BEFORE_WATCHING + 1):
        graph.list()
    return graph


def freeze_times(monkeypatch):
    """As on a file system with a coarse clock, within one tick, where inodes are soon reused."""
    now = time.time_ns()

    def lstat(*args, **kwargs):
        size = os.lstat(*args, **kwargs).st_size
        return SimpleNamespace(st_ino=1, st_size=size, st_mtime_ns=now, st_ctime_ns=now)

    monkeypatch.setattr(changes, "os", SimpleNamespace(**vars(os) | {"lstat": lstat}))
    monkeypatch.setattr(changes, "time", SimpleNamespace(time_ns=lambda: now + 10_000_000))


def test_an_edit_is_adopted_and_logged_with_what_it_replaced(graph, files):
    task = graph.create("aaaa", key="k", priority=4)
    for was, subject in [("aaaa", "bbbb"), ("bbbb", "cccc")]:  # the same size and inode
        graph.list()
        files.edit(task.id, subject=subject)
        assert graph.get(task.id).subject == subject
        adopted = [event for event in graph.history(task.id) if event.kind == "adopted"]
        assert adopted[-1].data["was"]["subject"] == was
    assert (graph.show(task.id).key, graph.show(task.id).priority) == ("k", 4)


def test_new_files_may_wait_for_each_other(graph, files):
    later = "ffffffff-ffff-ffff-ffff-ffffffffffff"
    waits = files.add(blocked_by=[later])
    files.add(id=later)
    assert [task.id for task in graph.acquire("alice").complete().unblocked] == [waits]


def test_a_deletion_is_adopted_and_ends_the_lease(graph, files):
    task = graph.create("task")
    lease = graph.acquire("alice")
    files.path(task.id).unlink()
    assert graph.list() == []
    assert graph.events()[-1].data["was"]["subject"] == "task"
    with refused("lease_lost"):
        lease.complete()


def test_a_file_that_an_editor_moved_away_for_a_moment_is_not_a_deletion(graph, files, monkeypatch):
    task = graph.create("task", command="make")
    fields = files.read(task.id)
    files.path(task.id).unlink()
    save = lambda _: files.write(fields | {"subject": "saved"})  # noqa: E731
    monkeypatch.setattr(files_store, "time", SimpleNamespace(sleep=save))
    assert (graph.show(task.id).subject, graph.show(task.id).command) == ("saved", "make")


def test_completing_by_file_unblocks_dependents_and_ends_the_lease(graph, files):
    a = graph.create("a")
    gate = graph.create("gate", blocked_by=[a.id], milestone=True)
    b = graph.create("b", blocked_by=[gate.id])
    lease = graph.acquire("alice")
    files.edit(a.id, status="completed")
    with refused("lease_lost"):
        lease.complete()
    assert (phase(graph, b), files.read(gate.id)["status"]) == ("ready", "completed")


@pytest.mark.parametrize("field, then", [("owner", "running"), ("blocked_by", "blocked")])
def test_an_edit_that_contradicts_a_lease_ends_it_at_no_charge(graph, files, field, then):
    task, other = graph.create("task"), graph.create("other")
    lease = graph.acquire("alice")
    files.edit(task.id, **{field: "bob" if field == "owner" else [other.id]})
    with refused("lease_lost"):
        lease.complete()
    assert (phase(graph, task), graph.show(task.id).restarts) == (then, 0)


def test_work_to_an_old_description_cannot_complete_the_new_one(graph, files):
    task = graph.create("task")
    lease = graph.acquire("alice")
    files.edit(task.id, description="more detail")
    with refused("lease_lost"):
        lease.complete()
    assert graph.acquire("alice").complete().task.description == "more detail"


def test_a_status_moved_backward_is_refused_like_damage(graph, files):
    task, other = graph.create("task"), graph.create("other")
    graph.acquire("alice").complete()
    files.edit(task.id, status="pending", owner=None)
    files.edit(other.id, subject="a good edit")
    with refused("task_storage_error", f"{task.id}.json"):
        graph.acquire("bob")
    graph.check(repair=True)
    assert [(t.subject, t.status) for t in graph.list()] == [
        ("task", "completed"),
        ("a good edit", "pending"),
    ]


def test_an_edit_made_during_a_write_is_not_overwritten(graph, files):
    task = graph.create("task")
    with graph.transaction():
        graph.edit(task.id, subject="ours")
        files.edit(task.id, subject="theirs")
    assert graph.get(task.id).subject == files.read(task.id)["subject"] == "theirs"


def test_an_edit_is_adopted_once_however_many_handles_see_it(graph, files, workspace):
    task = graph.create("task")
    files.edit(task.id, subject="edited")
    with outlive.open(workspace) as other:
        assert other.list() == graph.list()
    assert kinds(graph, task).count("adopted") == 1


def test_a_folder_swapped_for_a_copy_is_followed(graph, files):
    task = graph.create("task")
    fields = files.read(task.id)
    files.folder.rename(files.state / "old")
    files.add(**fields | {"subject": "copy"})
    for subject in ("copy", "then edited"):
        assert graph.get(task.id).subject == subject
        files.edit(task.id, subject="then edited")


@pytest.fixture
def reads(monkeypatch):
    names, read = [], taskfile.read
    monkeypatch.setattr(taskfile, "read", lambda path: names.append(Path(path).stem) or read(path))
    return names


def test_a_new_handle_reads_only_files_whose_stat_changed(
    live, files, workspace, reads, monkeypatch
):
    tasks = [live.create(f"task {n}") for n in range(5)]
    monkeypatch.setattr(changes, "time", SimpleNamespace(time_ns=lambda: time.time_ns() + 10**10))
    with outlive.open(workspace) as first:
        first.list()
    files.edit(tasks[2].id, subject="a longer subject")
    reads.clear()
    with outlive.open(workspace) as second:
        assert second.list()[2].subject == "a longer subject"
    assert reads == [tasks[2].id]


@linux
def test_a_long_lived_handle_scans_only_when_inotify_overflows(live, files, monkeypatch):
    task = live.create("task")
    for _ in range(changes.SCANS_BEFORE_WATCHING + 1):
        live.list()
    scans, scan = [], changes.Changes._scan
    monkeypatch.setattr(changes.Changes, "_scan", lambda *args: scans.append(1) or scan(*args))
    files.edit(task.id, subject="heard")
    assert (live.get(task.id).subject, scans) == ("heard", [])

    noise = [files.folder / name for name in "ab"]  # alternating, or the kernel would merge them
    for n in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) + 2):
        noise[n % 2].touch()
    files.edit(task.id, subject="unheard")
    assert (live.get(task.id).subject, scans) == ("unheard", [1])
    files.edit(task.id, subject="heard again")
    assert (live.get(task.id).subject, scans) == ("heard again", [1])
