"""How `graph.work` ends early: when told, on a signal, or when a task takes too long."""

import os
import signal
import threading
import time

import pytest

from outlive import LeaseLost
from outlive.graph import signals
from outlive.model.errors import Later
from support import wait_until
from support.children import FORK
from support.graphs import only

pytestmark = only("sqlite")


def tasks(graph, count):
    return [graph.create(f"t{n}").id for n in range(count)]


def charges(graph):
    return sum(graph.show(task.id).restarts + graph.show(task.id).failures for task in graph.list())


def test_stop_finishes_the_task_in_hand_and_gives_back_the_rest(live):
    tasks(live, 5)
    stop = threading.Event()
    assert live.work(lambda lease: stop.set(), batch=3, stop=stop) == 1
    assert (live.counts()["requeued"], live.counts()["ready"], charges(live)) == (2, 2, 0)


def test_ctrl_c_stops_workers_in_other_threads(live, children):
    tasks(live, 20)

    def main(graph, child):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        working, interrupted = threading.Barrier(3), threading.Event()

        def handler(lease):
            working.wait()
            interrupted.wait()

        threads = [threading.Thread(target=graph.work, args=[handler]) for _ in range(2)]
        for thread in threads:
            thread.start()
        working.wait()
        with pytest.raises(KeyboardInterrupt):
            child.tell()
            interrupted.wait()
        interrupted.set()
        for thread in threads:
            thread.join()

    child = children.start(main)
    child.hear()
    child.signal(signal.SIGINT)
    child.hear()
    assert (live.counts()["done"], live.counts()["ready"]) == (2, 18)


def test_ctrl_c_waits_for_a_main_thread_that_cannot_take_it_yet(children):
    def main(child):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        heard = threading.Event()
        with signals.on_interrupt.first(heard.set):
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # as inside a handler
            os.kill(os.getpid(), signal.SIGINT)
            return heard.wait(30), wait_until(signal.sigpending)

    assert children.fork(main).hear() == (True, {signal.SIGINT})


@pytest.mark.parametrize("in_thread", [False, True])
def test_sigterm_ends_the_process_and_costs_no_task_anything(live, children, in_thread):
    first, *_ = tasks(live, 3)

    def main(graph, child):
        def work():
            graph.work(lambda lease: lease.task.id == first or child.hang(), batch=3)

        if in_thread:
            threading.Thread(target=work).start()
            threading.Event().wait()
        work()

    child = children.start(main)
    child.hear()
    child.signal(signal.SIGTERM)
    assert child.join() == -signal.SIGTERM
    assert [live.attempts(t.id)[0].outcome for t in live.list()] == [
        "completed",
        "stopped",
        "released",
    ]
    assert charges(live) == 0


def test_terminating_a_handlers_own_child_leaves_the_worker_alone(live, children):
    tasks(live, 5)

    def handler(lease):
        process = FORK.Process(target=signal.pause)
        process.start()
        process.terminate()
        process.join()
        return process.exitcode

    assert children.start(lambda graph, _: graph.work(handler)).hear() == 5
    assert {live.show(task.id).result for task in live.list()} == {-signal.SIGTERM}


def test_a_programs_own_sigterm_handler_is_left_in_charge(live, children):
    tasks(live, 2)

    def main(graph, child):
        stop = threading.Event()
        signal.signal(signal.SIGTERM, lambda *_: stop.set())
        return graph.work(lambda lease: os.kill(os.getpid(), signal.SIGTERM), stop=stop)

    assert children.start(main).hear() == 1


def test_a_timeout_interrupts_the_handler_and_is_charged(live):
    task = live.create("slow", timeout=0.05, resume="manual")
    live.create("quick", timeout=600)
    assert live.work(lambda lease: lease.task.id == task.id and time.sleep(600)) == 1
    assert [attempt.outcome for attempt in live.attempts(task.id)] == ["timeout"]


def test_in_a_thread_a_timeout_ends_the_lease_and_the_late_result_is_dropped(live):
    task = live.create("slow", timeout=0.05, resume="manual")

    def handler(lease):
        wait_until(lambda: live.show(task.id).phase == "held")
        with pytest.raises(LeaseLost):
            lease.save(1)
        return "late"

    thread = threading.Thread(target=live.work, args=[handler])
    thread.start()
    thread.join()
    assert (live.attempts(task.id)[0].outcome, live.show(task.id).result) == ("timeout", None)


def test_later_puts_a_task_off_at_no_charge_however_long(graph, clock):
    task, stop = graph.create("task"), threading.Event()

    def handler(lease):
        stop.set()
        raise Later(30 * 86_400)

    graph.work(handler, stop=stop)
    clock.advance(30 * 86_400 - 1)
    assert (graph.acquire("w"), graph.show(task.id).phase) == (None, "requeued")
    clock.advance(1)
    assert (graph.work(lambda lease: None), charges(graph)) == (1, 0)
