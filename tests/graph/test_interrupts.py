"""Ctrl-C can come between any two steps. Try it wherever Python could deliver it, in turn."""

import itertools
import os
import sys

import pytest

import outlive
from outlive.store import lock
from outlive.store.contract import outage_patience
from support.graphs import only

SOURCE = os.path.dirname(outlive.__file__)


def interrupt_at(step):
    count = itertools.count()

    def profile(frame, event, arg):
        name = frame.f_code.co_filename
        # Python drops an exception that is raised while it finalises a generator.
        ours = name.startswith(SOURCE) and frame.f_code.co_name != "<genexpr>"
        if ours and event in ("call", "c_return") and next(count) == step:
            raise KeyboardInterrupt

    sys.setprofile(profile)


@only("files", "sqlite")
def test_an_interrupt_anywhere_in_a_turn_strands_no_lease_and_no_lock(live, workspace, monkeypatch):
    monkeypatch.setattr(lock, "LOCK_TIMEOUT", 0.05)
    monkeypatch.setattr("outlive.graph.worker.SURVEY_EVERY", 0)
    ran = []

    def handler(lease):
        ran.append(lease.task.id)
        if len(ran) > 1:
            sys.setprofile(None)
            raise SystemExit
        interrupt_at(step)

    stride = 1 if live.session.store.name == "sqlite" else 5  # files take many more steps
    with outlive.open(workspace, live.session.store.name) as other:
        for step in itertools.count(0, stride):
            with live.transaction():
                first, second = live.create("first"), live.create("second")
            ran.clear()
            with pytest.raises((KeyboardInterrupt, SystemExit)):
                live.work(handler, ttl=3600)
            assert outage_patience.get() == 0, step
            if len(ran) > 1:
                break
            with other.transaction():
                assert other.list(phase="running") == [], step
                assert other.get(second.id).status != "completed", step
                for task in (first, second):
                    assert other.show(task.id).restarts == 0
                    if other.get(task.id).status != "completed":
                        other.skip(task.id)
    assert step > 100
