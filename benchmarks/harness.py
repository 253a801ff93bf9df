"""What the benchmarks share: scratch space, timing, and printing a figure beside its goal."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import outlive

HERE = Path(__file__).resolve().parent
OUTLIVE = str(Path(sys.executable).with_name("outlive"))
IMPORT_FLOOR = [sys.executable, "-c", "import click, msgspec, sqlite3"]
ROUNDS = 3


def report(name, value, unit, *, at_least=None, at_most=None):
    """Print a figure. Under `make bench` it is also kept, for the chart."""
    met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
    goal = ""
    if at_least is not None or at_most is not None:
        bound = f"at least {at_least:,}" if at_most is None else f"at most {at_most:,}"
        goal = f"goal: {bound}  {'met' if met else 'MISSED'}"
    shown = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    print(f"{name:66} {shown:>9} {unit:6} {goal}".rstrip(), flush=True)
    if kept := os.environ.get("OUTLIVE_BENCH_FIGURES"):
        with open(kept, "a") as file:
            file.write(json.dumps({"name": name, "value": value, "met": met}) + "\n")


@contextmanager
def scratch():
    """A folder on a real disk: on a tmpfs, a sync costs nothing and every figure would flatter."""
    parent = HERE.parent / "build"
    parent.mkdir(exist_ok=True)
    os.environ["GIT_CEILING_DIRECTORIES"] = str(parent)  # or commands find the checkout's graph
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        (Path(folder) / "outlive.toml").touch()
        yield Path(folder)


def medians(contestants, rounds=ROUNDS):
    """Each function's median. They take turns, so that the machine's moods fall on all alike."""
    results = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, measure in contestants.items():
            results[name].append(measure())
    return {name: statistics.median(values) for name, values in results.items()}


def seconds(command, cwd=None, env=None):
    """How long a command takes, from start to exit."""
    began = time.perf_counter()
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    )
    took = time.perf_counter() - began
    assert done.returncode == 0, (command, done.stderr.decode()[-2000:])
    return took


def fill(folder, store, count, blockers=lambda n: (), **fields):
    """Load tasks `plan/0`, `plan/1`, ... `blockers(n)` gives the numbers that task n waits for."""
    from outlive.plans import Plan, PlannedTask, load

    tasks = [
        PlannedTask(str(n), f"Task {n}", blocked_by=tuple(map(str, blockers(n))), **fields)
        for n in range(count)
    ]
    with outlive.open(folder, store=store) as graph:
        load(graph, Plan("plan", "plan", tasks))


@contextmanager
def cluster():
    """A throwaway PostgreSQL with its durable defaults."""
    sys.path.insert(0, str(HERE.parent / "tests"))
    from support.postgres import Cluster

    with Cluster(fsync="on", shared_buffers="128MB") as running:
        yield running
