import threading
from types import SimpleNamespace

import pytest

from outlive import InvalidArguments
from outlive.attempt.command import CommandWorker
from outlive.run.assembly import Request, Run
from outlive.run.orchestrator import ComponentDied, Orchestrator
from support.runs import Deaf, one_store


class Part:
    def __init__(self, name="", stops=None, deaf=False):
        self.name, self.stops, self.deaf = name, [] if stops is None else stops, deaf
        self.done = threading.Event()

    def run(self):
        self.done.wait()

    def stop(self):
        self.stops.append(self.name)
        if not self.deaf:
            self.done.set()


def test_components_stop_in_reverse_order():
    orchestrator, stops = Orchestrator(), []
    for name in "abc":
        orchestrator.adopt(name, Part(name, stops))
    assert orchestrator.shutdown() == []
    assert (stops, orchestrator.death) == (["c", "b", "a"], None)


def test_adopt_refuses_a_duplicate_a_missing_dependency_and_anything_during_shutdown():
    orchestrator = Orchestrator()
    orchestrator.adopt("a", Part())
    with pytest.raises(InvalidArguments, match="already"):
        orchestrator.adopt("a", Part())
    with pytest.raises(InvalidArguments, match="needs store"):
        orchestrator.adopt("b", Part(), ["a", "store"])
    orchestrator.shutdown()
    with pytest.raises(InvalidArguments, match="shutdown"):
        orchestrator.adopt("c", Part())


def test_one_that_does_not_stop_is_named_and_the_rest_still_stop(clock, monkeypatch):
    def join(thread, timeout, join=threading.Thread.join):
        return clock.advance(timeout) if thread.name == "deaf" else join(thread, timeout)

    monkeypatch.setattr("outlive.run.orchestrator.time", SimpleNamespace(monotonic=clock))
    monkeypatch.setattr(threading.Thread, "join", join)
    orchestrator, first, deaf = Orchestrator(), Part(), Part(deaf=True)
    orchestrator.adopt("first", first)
    orchestrator.adopt("deaf", deaf)
    assert orchestrator.shutdown(deadline=100) == ["deaf"]
    assert first.done.is_set()
    deaf.done.set()


@one_store
def test_a_component_that_dies_ends_the_run_loudly_and_charges_nothing(live, monkeypatch):
    def broken(*_):
        raise ZeroDivisionError("a bug")

    task = live.create("a")
    monkeypatch.setattr(CommandWorker, "work", broken)
    with pytest.raises(ComponentDied, match=r"pool.*a bug"):
        Run(live, Request(live.workspace.root, command=("true",)), Deaf()).execute()
    assert (live.show(task.id).phase, live.show(task.id).restarts) == ("requeued", 0)
