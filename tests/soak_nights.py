"""`make soak-nights`: many seeded nights, on each store in turn. A failed one keeps its folder."""

import argparse
import shutil
import sys
import tempfile
import traceback
from contextlib import ExitStack
from pathlib import Path

from nights.night import play
from support.postgres import Cluster

STORES = ["files", "sqlite", "postgres"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nights", type=int, default=90)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seed", type=int, action="append", help="only this night")
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--store", choices=STORES)
    options = parser.parse_args()
    seeds = options.seed or range(options.first, options.first + options.nights)
    failed = []
    with ExitStack() as stack:
        cluster = None
        for seed in seeds:
            store = name = options.store or STORES[seed % len(STORES)]
            if name == "postgres":
                cluster = cluster or stack.enter_context(Cluster())
                store = cluster.new_graph()
            folder = Path(tempfile.mkdtemp(prefix=f"night-{seed}-")).resolve()
            try:
                play(folder, store, seed, options.steps)
            except AssertionError as error:
                failed.append(seed)
                print(f"night {seed} on {name}: FAILED", flush=True)
                print(*traceback.format_exception_only(error), sep="", flush=True)
            else:
                print(f"night {seed} on {name}: ok", flush=True)
                shutil.rmtree(folder, ignore_errors=True)
    print(f"{len(seeds) - len(failed)} of {len(seeds)} nights kept the promise.")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
