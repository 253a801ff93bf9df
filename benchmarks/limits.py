"""What limits cost, and how fully they are used: python benchmarks/limits.py [--quick]"""

import subprocess
import sys
import time

from harness import OUTLIVE, fill, medians, report, scratch

import outlive
from outlive.graph.shape import Draft, reshape
from outlive.model.task import Spec, id_for

QUICK = "--quick" in sys.argv


def two_runs(limit, count, command):
    """The attempts that two runs at once make on tasks that all use one limit."""
    with scratch() as folder, outlive.open(folder, store="sqlite") as graph:
        graph.set_limits({"it": limit})
        with graph.transaction():
            tasks = [graph.create("Task", command=command, uses=["it"]) for _ in range(count)]
        runs = [
            subprocess.Popen(
                [OUTLIVE, "run", "--workers", "8"], cwd=folder, stdout=subprocess.DEVNULL
            )
            for _ in range(2)
        ]
        assert [run.wait() for run in runs] == [0, 0]
        return [attempt for task in tasks for attempt in graph.attempts(task.id)]


def slots():
    count = 4 if QUICK else 40
    attempts = two_runs(2, count, "sleep 0.5")
    for one in attempts:
        assert sum(other.started <= one.started < other.ended for other in attempts) <= 2
    took = max(each.ended for each in attempts) - min(each.started for each in attempts)
    name = f"{count} tasks of 0.5 s on 2 slots, two runs, against the ideal"
    report(name, took / (count * 0.5 / 2), "x", at_most=1.1)


def rate(per_second=20):
    attempts = two_runs(f"{per_second}/s", per_second * (2 if QUICK else 10), "true")
    starts = sorted(attempt.started for attempt in attempts)
    # Each start, with the one a second's allowance later.
    gaps = [later - start for start, later in zip(starts, starts[per_second:], strict=False)]
    report(f"a rate of {per_second}/s, two runs: its peak", 100 / min(gaps), "%", at_most=100)
    report("and its mean", 100 * len(gaps) / sum(gaps), "%", at_least=90)


def take_behind(waiting):
    """Seconds to take and complete one task, while so many others wait for a full limit."""
    free = 20 if QUICK else 500
    with scratch() as folder, outlive.open(folder, store="sqlite") as graph:
        graph.set_limits({"gpu": 1})
        specs = [Spec(id_for(None), "Task", priority=1, uses=("gpu",)) for _ in range(waiting + 1)]
        graph.session.run("shape", reshape, [*map(Draft, specs)], "user")
        graph.acquire("the holder of the slot", ttl=3600)
        fill(folder, "sqlite", free)
        began = time.perf_counter()
        for _ in range(free):
            graph.acquire("worker").complete()
        return (time.perf_counter() - began) / free


def behind_a_full_limit():
    many = 200 if QUICK else 100_000
    took = medians({size: lambda size=size: take_behind(size) for size in (0, many)})
    name = f"the next task with {many:,} waiting for a limit, against with none"
    report(name, took[many] / took[0], "x", at_most=1.1)


if __name__ == "__main__":
    slots()
    rate()
    behind_a_full_limit()
