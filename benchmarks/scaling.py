"""Every command, on graphs of three shapes and three sizes: python benchmarks/scaling.py [STORE]

Times are of the whole process, in milliseconds. The tools and the board have scripts of their own.
"""

import random
import sys
import time

from harness import OUTLIVE, fill, scratch, seconds

SIZES = (100, 10_000, 100_000)
FAN = 5000


def chain(n):
    return [n - 1] if n else []


def fan(n):
    """Everything waits for task 0, and every 5,000th task for all those since the last."""
    return range(n - FAN + 1, n) if n and n % FAN == 0 else [0][:n]


def scattered(n):
    return sorted({random.Random(n * 3 + k).randrange(n) for k in range(3)}) if n else []


def commands(last):
    """In an order in which each can succeed."""
    return {
        "ready": ["ready"],
        "list --limit 50": ["list", "--limit", 50],
        "list --json": ["list", "--json"],
        "status": ["status"],
        "show": ["show", f"plan/{last}"],
        "show (short key)": ["show", last],
        "add": ["add", "More", "--key", "more", "--after", f"plan/{last}"],
        "edit (new blocker)": ["edit", "more", "--after", "plan/1"],
        "hold": ["hold", "more"],
        "retry --all": ["retry", "--all"],
        "remove": ["remove", "more"],
        "claim": ["claim", "plan/0"],
        "checkpoint": ["checkpoint", "--task", "plan/0", "1"],
        "resume": ["resume", "plan/0", "--force"],
        "complete": ["complete", "plan/0"],
        "next": ["next"],
        "skip": ["skip", "plan/1"],
        "measure": ["measure", "plan/0", "--quality", 1],
        "results": ["results"],
        "review": ["review"],
        "add --approve": ["add", "Go?", "--key", "go", "--approve"],
        "answer": ["answer", "go", "yes"],
        "prune": ["prune"],
        "stop": ["stop"],
        "logs": ["logs", "plan/0"],
        "tool list_tasks": ["tool", "list_tasks", "{}"],
        "agents": ["agents"],
        "strategy list": ["strategy", "list"],
        "events": ["events"],
        "graph": ["graph"],
        "export": ["export"],
        "check": ["check"],
        "redo": ["redo", "plan/0"],
        "prune --plan": ["prune", "--plan", "plan", "--force"],
    }


def table(store, shape):
    rows = {}
    for size in SIZES:
        with scratch() as folder:
            began = time.perf_counter()
            fill(folder, store, size, shape)
            rows.setdefault("(loading, in Python)", []).append(time.perf_counter() - began)
            time.sleep(0.1)
            rows.setdefault("(first read)", []).append(seconds([OUTLIVE, "ready"], folder))
            for name, words in commands(size - 1).items():
                rows.setdefault(name, []).append(seconds([OUTLIVE, *words], folder))
    print(f"\n{f'{store}, {shape.__name__}':24}" + "".join(f"{size:>10,}" for size in SIZES))
    for name, times in rows.items():
        print(f"{name:24}" + "".join(f"{took * 1000:10,.0f}" for took in times), flush=True)


if __name__ == "__main__":
    for store in sys.argv[1:] or ["sqlite", "files"]:
        for shape in (chain, fan, scattered):
            table(store, shape)
