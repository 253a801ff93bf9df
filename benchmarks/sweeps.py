"""`for_each` and `[limits]`: how fully limits are used, and what a large sweep costs.

python benchmarks/sweeps.py [ITEMS]
"""

import os
import subprocess
import sys
import time
from bisect import bisect_left

from harness import OUTLIVE, medians, report, scratch, seconds

import outlive

RESULT = "x" * 16_384
COLLECTOR = '[[task]]\nkey = "collect"\nblocked_by = ["each"]\ncommand = "true"\n'


def load(folder, count, fields="", top=""):
    """Returns how long it took."""
    (folder / "items").write_text("".join(f"item-{n}\n" for n in range(count)))
    sweep = '[[task]]\nkey = "each"\nfor_each = { lines = "items" }'
    (folder / "plan.toml").write_text(f"{top}\n{sweep}\n{fields}\n")
    return seconds(
        [OUTLIVE, "load", "plan.toml", "--store", "sqlite", "--workspace", folder], folder
    )


def times(folder, kind):
    with outlive.open(folder) as graph:
        return sorted(event.time for event in graph.events() if event.kind == kind)


def two_runs(folder):
    command = [OUTLIVE, "run", "--workers", "4", "--workspace", folder]
    runs = [subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [run.wait() for run in runs] == [0, 0]


def peak_megabytes(folder, *words):
    """Started from a small process, since a child's peak begins at its parent's size."""
    script = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", script, OUTLIVE, *words, "--workspace", folder]
    peak = subprocess.check_output(command, cwd=folder)
    return int(peak) / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def slots(count):
    with scratch() as folder:
        load(folder, count, 'command = "sleep 0.5"\nuses = ["gpu"]', "limits = { gpu = 2 }")
        began = time.perf_counter()
        two_runs(folder)
        ratio = (time.perf_counter() - began) / (count * 0.5 / 2)
    report(f"{count} tasks on 2 slots, from two runs, over the ideal", ratio, "x", at_most=1.1)


def rate(count, most=20):
    with scratch() as folder:
        load(folder, count, 'command = "true"\nuses = ["api"]', f'limits = {{ api = "{most}/s" }}')
        two_runs(folder)
        starts = times(folder, "acquired")
    busiest = max(bisect_left(starts, start + 1) - n for n, start in enumerate(starts))
    used = (count - most) / (starts[-1] - starts[most - 1]) / most  # the first ones start at once
    report(f"how much of a rate of {most}/s is used", 100 * used, "%", at_least=90)
    report("the most starts in any one second", busiest, "", at_most=most)


def loading(count):
    def fresh(items):
        with scratch() as folder:
            return load(folder, items, f'command = "true"\n{COLLECTOR}')

    small = count // 10
    took = medians({small: lambda: fresh(small), count: lambda: fresh(count)})
    report(f"load a sweep of {count:,} items, sqlite", took[count], "s")
    report(f"that, over one of {small:,}", took[count] / took[small], "x", at_most=10)


def collecting(count):
    peaks = {}
    for items in (count // 10, count):
        with scratch() as folder:
            load(folder, items, COLLECTOR)
            with outlive.open(folder) as graph:
                graph.work(lambda lease: RESULT, batch=100)
            peaks[items] = peak_megabytes(folder, "results", "each")
            report(f"memory to print {items:,} results of 16 KiB", peaks[items], "MB")
            run = peak_megabytes(folder, "run", "plan.toml")
            report("memory of the run that starts their collector", run, "MB", at_most=100)
    ratio = peaks[count] / peaks[count // 10]
    report("memory to print ten times the results", ratio, "x", at_most=1.2)


def full_limit(count, takes=200):
    def take(waiting):
        free = f'[[task]]\nkey = "free"\nfor_each = {list(range(takes))}'
        with scratch() as folder:
            fields = f'uses = ["gpu"]\npriority = 1\n{free}'
            load(folder, waiting + 1, fields, "limits = { gpu = 1 }")
            os.sync()  # or the load's writes would slow the commits that follow
            with outlive.open(folder) as graph:
                assert graph.acquire("holder", ttl=3600).slots == {"gpu": 0}
                began = time.perf_counter()
                for _ in range(takes):
                    graph.acquire("taker").complete()
                return time.perf_counter() - began

    took = medians({"none": lambda: take(0), "many": lambda: take(count)})
    name = f"a take with {count:,} tasks waiting on a limit, over one with none"
    report(name, took["many"] / took["none"], "x", at_most=1.2)


if __name__ == "__main__":
    size = int(sys.argv[1]) if sys.argv[1:] else 100_000
    slots(min(40, size // 25))
    rate(min(200, size // 2))
    loading(size)
    collecting(size)
    full_limit(size)
