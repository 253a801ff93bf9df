"""How much of the state folder `outlive prune` gives back, after many attempts of a real run.

python benchmarks/pruning.py [ATTEMPTS] [STORE]
"""

import sys

from harness import OUTLIVE, fill, report, scratch, seconds


def megabytes(folder):
    paths = [folder, *folder.rglob("*")]
    return sum(path.lstat().st_blocks for path in paths) * 512 / 1e6


def main(count, store):
    with scratch() as folder:
        fill(folder, store, count, command="echo done")
        seconds([OUTLIVE, "run", "--workers", 8], folder)
        state = folder / ".agent_tutorial"
        before = megabytes(state)
        report(f"the state folder after {count:,} attempts, {store}", before, "MB")
        took = seconds([OUTLIVE, "results"], folder)
        report(f"print {count:,} results, {store}", took, "s")
        for words, goal in ((["prune"], None), (["prune", "--plan", "plan"], 10)):
            name = f"outlive {' '.join(words[:2])}, {store}"
            report(name, seconds([OUTLIVE, *words], folder), "s")
            report(f"what is left after {name}", 100 * megabytes(state) / before, "%", at_most=goal)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 50_000, sys.argv[2] if sys.argv[2:] else "sqlite")
