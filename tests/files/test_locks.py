import fcntl
import gc
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import outlive
from outlive.store import lock
from outlive.store.system import ON_LINUX
from support import wait_until
from support.graphs import refused

pytestmark = pytest.mark.parametrize("store", ["files", "sqlite"])


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(lock, "LOCK_TIMEOUT", 0.05)


def is_locked(files):
    with open(files.state / ".tasks.lock") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def test_a_write_holds_the_one_lock_file_and_nothing_else_does(graph, files):
    graph.create("task")
    inode = (files.state / ".tasks.lock").stat().st_ino
    with graph.transaction():
        assert is_locked(files)
    with graph.snapshot():
        assert not is_locked(files)
    with refused("task_invalid_state"):
        graph.retry(graph.list()[0].id)
    assert not is_locked(files)
    graph.check(repair=True)
    graph.close()
    assert (files.state / ".tasks.lock").stat().st_ino == inode


def test_a_stopped_lock_holder_gives_a_timely_error_that_names_it(live, children, impatient):
    task = live.create("task")

    def hold_the_lock(graph, me):
        with graph.transaction():
            me.hang()

    child = children.start(hold_the_lock)
    child.hear()
    child.signal(signal.SIGSTOP)
    wait_until(lambda: psutil.Process(child.pid).status() == psutil.STATUS_STOPPED)
    with refused("task_storage_error", f"{child.pid} " if ON_LINUX else "locked"):
        live.claim(task.id, "alice")
    child.kill()
    live.claim(task.id, "alice")


def test_threads_and_handles_in_one_process_exclude_each_other(graph, workspace, impatient):
    graph.create("task")
    with outlive.open(workspace) as other, ThreadPoolExecutor(1) as pool, graph.transaction():
        with refused("task_storage_error", "another thread"):
            pool.submit(graph.create, "same handle").result()
        with refused("task_storage_error", ".tasks.lock"):
            other.create("other handle")


def test_a_watcher_delays_no_writer(graph, workspace, impatient):
    graph.create("first")
    with outlive.open(workspace) as watcher:
        listener = watcher.session.store.listen()
        listener.wait(0)
        with watcher.snapshot():
            watcher.list()
            assert len([graph.create(f"task {n}") for n in range(20)]) == 20
        listener.close()


def test_deleting_the_lock_file_does_not_split_the_lock(graph, files):
    graph.create("task")
    (files.state / ".tasks.lock").unlink()
    with graph.transaction():
        assert is_locked(files)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("closed", [True, False])
def test_handles_leave_no_descriptor_open(workspace, store, closed):
    def use():
        graph = outlive.open(workspace, store)
        for _ in range(4):
            graph.create("task")
        if closed:  # a holder that never says that it has finished must go on looking alive
            graph.work(lambda lease: None)
            graph.close()

    gc.collect()
    before = psutil.Process().num_fds()
    use()
    gc.collect()
    assert psutil.Process().num_fds() <= before


def has_notice(files):
    found = (files.state / ".tasks.lock").stat()
    return found.st_atime_ns < found.st_mtime_ns


def test_a_process_that_lets_go_cannot_overtake_one_that_has_waited(
    live, children, files, monkeypatch
):
    monkeypatch.setattr(lock, "_NOTICE_LASTS", 60 * 10**9)  # however busy this machine is
    live.create("first")
    child = children.start(lambda graph, me: me.hear() or graph.create("waited").id)
    with live.transaction():
        child.tell()
        wait_until(lambda: has_notice(files))
    live.create("came later")
    assert [task.subject for task in live.list()] == ["first", "waited", "came later"]
    assert not has_notice(files)


def test_threads_that_have_waited_go_in_the_order_that_they_came(graph, monkeypatch):
    monkeypatch.setattr(lock, "OVERDUE", 0.01)
    waiting = graph.session.store._threads._waiting
    with ThreadPoolExecutor(5) as pool:
        with graph.transaction():
            for n in range(5):
                pool.submit(graph.create, str(n))
                wait_until(lambda n=n: len(waiting) > n)
        graph.create("5")
    assert [task.subject for task in graph.list()] == list("012345")


@pytest.mark.parametrize("fate", [signal.SIGSTOP, signal.SIGKILL])
def test_a_waiter_that_is_stopped_or_killed_blocks_nobody(live, children, files, fate):
    live.create("first")
    child = children.start(lambda graph, me: me.hear() or graph.create("never"))
    with live.transaction():
        child.tell()
        wait_until(lambda: has_notice(files))
        child.signal(fate)
        gone = (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE)
        wait_until(lambda: psutil.Process(child.pid).status() in gone)
    live.create("second")
    assert [task.subject for task in live.list()] == ["first", "second"]


@pytest.mark.parametrize("used", [True, False])
def test_repair_mends_a_lock_that_is_a_stale_folder(workspace, store, files, used):
    if used:
        with outlive.open(workspace, store) as graph:
            graph.create("task")
        (files.state / ".tasks.lock").unlink()
    (files.state / ".tasks.lock/owner").mkdir(parents=True)
    with outlive.open(workspace, store) as graph:
        with refused("task_storage_error", "check --repair"):
            graph.create("refused")
        assert "is a folder" in graph.check()[0]
        assert "moved it" in graph.check(repair=True)[0]
        graph.create("task")
        assert (graph.check(), len(graph.list())) == ([], 1 + used)
