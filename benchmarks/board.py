"""How soon the board and its review are usable, how soon a change shows, and what a writer pays.

    python benchmarks/board.py [--tasks 10000] [--store sqlite] [--only review]

It needs Chromium and the `test` extra.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from harness import OUTLIVE, ROUNDS, fill, report, scratch, seconds

import outlive

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from support.browser import chromium, find_chromium

SHAPES = {
    "chain": lambda n, size, dice: range(n)[-1:],
    "fan": lambda n, size, dice: range(n)[-10_000:] if n == size - 1 else range(n)[:1],
    "random": lambda n, size, dice: dice.sample(range(n), min(n, dice.randint(0, 3))),
}
# The wall-clock time at which a frame that holds this text has been painted.
PAINTED = """([selector, text]) => new Promise((resolve) => {
  const look = () => document.querySelector(selector)?.textContent.includes(text)
    ? setTimeout(() => resolve(Date.now() / 1000)) : requestAnimationFrame(look);
  requestAnimationFrame(look);
})"""
# While its page asks nothing, the board reads nothing.
PAUSABLE = """() => {
  const ask = fetch;
  window.fetch = async (...request) => {
    while (window.paused) await new Promise((resolve) => setTimeout(resolve, 50));
    return ask(...request);
  };
}"""


@contextmanager
def board(browser, folder, place="", sign=(".card", "")):
    """An open page, and the seconds that the server and then the page took to get there."""
    page = browser.new_page(viewport={"width": 1440, "height": 860})
    started = time.time()
    command = [OUTLIVE, "board", "--json", "--workspace", folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            url = json.loads(server.stdout.readline())["url"]
            serving = time.time()
            page.goto(f"{url}#{place}")
            yield page, serving - started, page.evaluate(PAINTED, sign) - serving
        finally:
            page.close()
            server.terminate()


def delays(page, graph, count=20):
    """From just before each write to the frame that shows it."""
    dice, task_id = random.Random(1), graph.ready(1)[0].record.spec.id
    for n in range(count):
        time.sleep(dice.uniform(0, 0.2))
        started = time.time()
        graph.hold(task_id, f"change {n}.")
        yield page.evaluate(PAINTED, ["#list .held", f"change {n}."]) - started
    graph.retry(task_id)


def write_rates(page, graph, count, rounds=5):
    """Tasks a second, watched and not. The two take turns, since a disk's speed drifts."""
    page.evaluate(PAUSABLE)
    rates = {False: [], True: []}
    for paused in [False, True] * rounds:
        page.evaluate("(paused) => { window.paused = paused }", paused)
        graph.acquire("benchmark").complete()  # this answers a request that is still waiting
        time.sleep(0.5)
        started = time.perf_counter()
        for _ in range(count):
            graph.acquire("benchmark").complete()
        rates[paused].append(count / (time.perf_counter() - started))
    return statistics.median(rates[False]), statistics.median(rates[True])


def measure(browser, shape, size, store):
    dice = random.Random(1)
    with scratch() as folder:
        fill(folder, store, size, lambda n: SHAPES[shape](n, size, dice))
        with outlive.open(folder) as graph:
            for _ in range(3):  # the first calls on a handle scan the task files
                graph.counts()
            with board(browser, folder) as (page, serving, usable):
                shown = list(delays(page, graph))
                watched, alone = write_rates(page, graph, size // 15)
    name = f"board, {store}, {shape} of {size:,}"
    report(f"{name}: prints its address", serving, "s")
    report(f"{name}: page is usable", usable, "s", at_most=1 if size <= 10_000 else None)
    report(f"{name}: change shows, median", statistics.median(shown), "s")
    report(f"{name}: change shows, worst of {len(shown)}", max(shown), "s", at_most=0.5)
    report(f"{name}: writer's rate, of unwatched", 100 * watched / alone, "%")


def land_a_night(folder, store, tasks, lines):
    """A real run, in which each task lands a file. The first one's has `lines` lines."""
    line = "value_%g = compute(rows, offset, limit)  # a line of usual length"
    (folder / "plan.toml").write_text(
        "".join(
            f'[[task]]\nkey = "t{n}"\n'
            f"command = \"seq -f '{line}' {40 if n else lines} >t{n}.py; echo Wrote t{n}.py\"\n"
            for n in range(tasks)
        )
    )
    git = ["git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
    for command in (
        [*git, "init", "-q"],
        [*git, "commit", "-q", "--allow-empty", "-m", "Begin"],
        [OUTLIVE, "run", "plan.toml", "--worktrees", "--store", store],
    ):
        seconds(command, folder, os.environ | {"XDG_STATE_HOME": str(folder.parent / "state")})


def measure_review(browser, store, tasks=100, lines=10_000):
    """From asking for the page, until every task shows and then the large diff is unfolded."""
    with scratch() as parent:
        (folder := parent / "night").mkdir()
        (folder / "outlive.toml").touch()
        land_a_night(folder, store, tasks, lines)
        last_card = f"#review-items .item:nth-child({tasks})", ""
        rounds = []
        for _ in range(ROUNDS):
            with board(browser, folder, "view=review", last_card) as (page, _, listed):
                started = time.time()
                page.evaluate("document.querySelector('.diff').open = true")
                diff = page.evaluate(PAINTED, [".diff .lines:last-child", f"_{lines} "]) - started
                rounds.append((listed, diff, listed + diff))
    listed, diff, both = map(statistics.median, zip(*rounds, strict=True))
    name = f"board, {store}, review of {tasks} tasks"
    report(f"{name}: all are listed", listed, "s")
    report(f"{name}: {lines:,}-line diff unfolds", diff, "s")
    report(f"{name}: usable, with that diff", both, "s", at_most=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tasks", type=int, default=10_000)
    parser.add_argument("--store", choices=["files", "sqlite"], action="append")
    parser.add_argument("--only", choices=["review", "graph"])
    options = parser.parse_args()
    if not find_chromium():
        sys.exit("This benchmark needs Chromium on the PATH.")
    with chromium() as browser:
        for store in options.store or ["sqlite", "files"]:
            if options.only != "graph":
                measure_review(browser, store)
            for shape in SHAPES if options.only != "review" else ():
                measure(browser, shape, options.tasks, store)


if __name__ == "__main__":
    main()
