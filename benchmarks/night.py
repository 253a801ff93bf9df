"""A night of agents: how soon their work has all been checked and has landed.

python benchmarks/night.py [even] [uneven] [failing] [large]

A night is timed from the first agent's start. The agents and the check only sleep.
"""

import itertools
import json
import os
import random
import shutil
import sqlite3
import statistics
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from harness import OUTLIVE, medians, report, scratch, seconds

WORKERS, CHECK = 8, 2.0
MERGETRAIN = shutil.which("mergetrain", path=f"{Path(OUTLIVE).parent}:{os.environ['PATH']}")

# It reads "# Task: KEY SECONDS FAILS". A task that fails leaves a bug, and mends it the next time.
AGENT = """
read -r _ _ key seconds fails
echo "$EPOCHREALTIME" >>"$NIGHT/starts"
sleep "$seconds"
if [ "$fails" = True ] && [ ! -e "$key.txt" ]; then echo bug; else echo fine; fi >"$key.new"
mv "$key.new" "$key.txt"
"""
NAMING = f'echo >>"$NIGHT/checks"; sleep {CHECK}; ! grep -rx bug --include="*.txt" .'
SILENT = f"{NAMING} >/dev/null"


class Task(NamedTuple):
    key: str
    seconds: float
    blocked_by: tuple[str, ...] = ()
    fails: bool = False

    @property
    def subject(self):
        return f"{self.key} {self.seconds} {self.fails}"


def bound(tasks):
    """No landing can beat the longest chain, nor all the work shared out and one check."""
    landed = {}
    for task in tasks:
        landed[task.key] = max(map(landed.get, task.blocked_by), default=0) + task.seconds + CHECK
    return max(*landed.values(), sum(task.seconds for task in tasks) / WORKERS + CHECK)


def git(folder, *words):
    return subprocess.check_output(["git", *map(str, words)], cwd=folder, text=True)


@contextmanager
def repository(files=1):
    """Beside it are the agent, its notes and the worktrees. The user's git settings stay out."""
    with scratch() as night:
        (night / "agent").write_text(AGENT)
        (night / "git").write_text("[user]\nname=night\nemail=night@example.invalid\n[gc]\nauto=0")
        os.environ.update(NIGHT=str(night), XDG_STATE_HOME=str(night), LC_ALL="C")
        os.environ.update(GIT_CONFIG_GLOBAL=str(night / "git"), GIT_CONFIG_NOSYSTEM="1")
        git(night, "init", "-q", "-b", "main", "checkout")
        checkout = night / "checkout"
        for n in range(files):
            (checkout / f"src/{n // 100}").mkdir(parents=True, exist_ok=True)
            (checkout / f"src/{n // 100}/{n}.py").write_text(f"value = {n}\n" * 20)
        git(checkout, "add", "--all")
        git(checkout, "commit", "-qm", "Start")
        git(checkout, "repack", "-adq")
        yield checkout


def starts(checkout):
    return [float(line) for line in (checkout.parent / "starts").read_text().split()]


def require_landed(folder, branch, tasks):
    fine = git(folder, "grep", "-l", "^fine$", branch, "--", "*.txt").split()
    assert len(fine) == len(tasks), fine


def run_outlive(checkout, tasks, check, workers=WORKERS):
    """Returns when the run ended."""
    tables = (
        f'[[task]]\nkey = "{task.key}"\nsubject = "{task.subject}"\nretries = 1\n'
        f"blocked_by = {json.dumps(task.blocked_by)}\n"
        for task in tasks
    )
    (checkout / "plan.toml").write_text("".join(tables))
    flags = ["--worktrees", "--workers", workers, "--verify", check]
    seconds(
        [OUTLIVE, "run", "plan.toml", *flags, "--", "bash", checkout.parent / "agent"], checkout
    )
    ended = time.time()
    require_landed(checkout, "outlive/plan", tasks)
    return ended


def run_mergetrain(checkout, tasks, check):
    """It has no workers or worktrees, so these are added. Returns when the last task landed."""
    night, free, adding = checkout.parent, threading.Semaphore(WORKERS), threading.Lock()
    landed = {task.key: threading.Event() for task in tasks}
    gates = [{"name": "check", "run": check}]
    settings = {"version": 2, "project": {"name": "night"}, "gates": gates}
    (checkout / ".mergetrain.yaml").write_text(json.dumps(settings))
    git(checkout, "add", "--all")
    git(checkout, "commit", "-qm", "Add the gate")
    git(night, "clone", "-q", "--bare", checkout, "remote")
    git(checkout, "remote", "add", "origin", night / "remote")
    git(checkout, "fetch", "-q", "origin")

    def attempt(task, folder, branch):
        with free:
            with adding:
                if not folder.exists():
                    git(checkout, "worktree", "add", "-q", "--detach", folder, "origin/main")
            git(folder, "switch", "-qc", branch)
            brief = f"# Task: {task.subject}\n".encode()
            subprocess.run(["bash", night / "agent"], input=brief, cwd=folder, check=True)
        git(folder, "add", "--all")
        git(folder, "commit", "-qm", task.key)
        names = ["--task", branch, "--branch", branch, "--worktree", folder]
        seconds([MERGETRAIN, "--repo", checkout, "enqueue", "--auto", *names], checkout)
        with closing(sqlite3.connect(checkout / ".mergetrain/queue.sqlite", timeout=30)) as queue:
            ask = "SELECT status FROM deploy_queue WHERE branch = ?"
            while (status := queue.execute(ask, [branch]).fetchone()[0]) in (
                "queued",
                "in_progress",
            ):
                time.sleep(0.05)
        return status == "deployed"

    def deliver(task):
        try:
            for key in task.blocked_by:
                landed[key].wait()
            assert any(attempt(task, night / task.key, f"{task.key}-{n}") for n in range(2)), task
        finally:
            landed[task.key].set()

    command = [MERGETRAIN, "daemon", "--interval", "1"]
    with subprocess.Popen(command, cwd=checkout, stdout=subprocess.DEVNULL) as daemon:
        try:
            with ThreadPoolExecutor(len(tasks)) as pool:
                list(pool.map(deliver, tasks))
            ended = time.time()
        finally:
            daemon.terminate()
    require_landed(night / "remote", "main", tasks)
    return ended


def race(name, tasks, check=NAMING, rounds=1, peer=True):
    """Returns Outlive's seconds."""
    checks = {}

    def night(who, run):
        with repository() as checkout:
            took = run(checkout, tasks, check) - min(starts(checkout))
            checks[who] = (checkout.parent / "checks").stat().st_size - (run is run_outlive)
            return took

    runs = {"Outlive": run_outlive} | (
        {"mergetrain": run_mergetrain} if peer and MERGETRAIN else {}
    )
    took = medians({who: lambda who=who: night(who, runs[who]) for who in runs}, rounds)
    for who, value in took.items():
        report(f"{name}: {who}", value, "s")
        report(f"{name}: {who}, checks", checks[who], "")
    if "mergetrain" in took:
        report(f"{name}, against mergetrain", took["mergetrain"] / took["Outlive"], "x")
    return took["Outlive"]


def within_the_bound(name, tasks, rounds):
    took = race(name, tasks, rounds=rounds)
    report(f"{name}: the bound", bound(tasks), "s")
    report(f"{name}, times the bound", took / bound(tasks), "x", at_most=1.25)


def even():
    within_the_bound("24 tasks of 2 s", [Task(f"t{n}", 2.0) for n in range(24)], rounds=3)


def uneven():
    """Each waits for up to two earlier ones."""
    draw, tasks = random.Random(0), []
    for n in range(40):
        earlier = draw.sample([task.key for task in tasks], min(n, draw.choice([0, 0, 1, 1, 2])))
        tasks.append(Task(f"t{n}", round(draw.uniform(1, 9), 1), tuple(earlier)))
    within_the_bound("40 tasks of 1 to 9 s, with blockers", tasks, rounds=1)


def failing():
    """To check each alone takes at least the first task's work, and a check for every attempt."""
    tasks = [Task(f"t{n}", 2.0, fails=n % 8 == 5) for n in range(24)]
    alone = tasks[0].seconds + CHECK * sum(1 + task.fails for task in tasks)
    report("3 of 24 fail: checking each alone, at best", alone, "s")
    took = race("3 of 24 fail", tasks)
    report("3 of 24 fail, against checking each alone", alone / took, "x", at_least=2)
    took = race("3 of 24 fail, and the check names no file", tasks, SILENT, peer=False)
    report("the same, against checking each alone", alone / took, "x")


def large(files=50_000, count=8):
    """A chain, so that nothing overlaps. The whole run includes the queue's own worktree."""
    with repository(files) as checkout:

        def by_hand(n):
            folder, began = checkout.parent / f"by-hand-{n}", time.perf_counter()
            git(checkout, "worktree", "add", "-q", "-b", folder.name, folder)
            (folder / "new.txt").write_text("fine\n")
            git(folder, "add", "--all")
            git(folder, "commit", "-qm", "By hand")
            return time.perf_counter() - began

        os.sync()
        floor = statistics.median(map(by_hand, range(3)))
        os.sync()
        chain = [Task(f"t{n}", 0, (f"t{n - 1}",) if n else ()) for n in range(count)]
        began = time.time()
        whole = (run_outlive(checkout, chain, "true", workers=1) - began) / count
        step = statistics.median(b - a for a, b in itertools.pairwise(starts(checkout)))
    report(f"{files:,} files: git worktree add and a commit", floor, "s")
    report(f"{files:,} files: Outlive, from one agent's start to the next", step, "s")
    report(f"{files:,} files: Outlive, a whole run of {count}, for each task", whole, "s")
    report(f"{files:,} files, times git's own cost", whole / floor, "x", at_most=2)


if __name__ == "__main__":
    if not MERGETRAIN:
        print("mergetrain is not installed, so Outlive runs alone")
    for part in (even, uneven, failing, large):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
