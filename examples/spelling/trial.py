"""A trial with no API key: python examples/spelling/trial.py

Three ways to correct a misspelt module name stand in for three prompts or models. Each task is one
typo, and its quality is whether the correction was right.
"""

import difflib
import subprocess
import sys
import tempfile
from collections import Counter
from random import Random

import outlive
from outlive.evolution import StrategyStore, Trials

TASKS = 400
WORDS = sorted(name for name in sys.stdlib_module_names if len(name) > 4 and name.isalpha())

# How alike each method takes a typo and a word to be.
METHODS = {
    "same-start": lambda typo, word: shared_start(typo, word),
    "same-end": lambda typo, word: shared_start(typo[::-1], word[::-1]),
    "difflib": lambda typo, word: difflib.SequenceMatcher(None, typo, word).ratio(),
}
used = Counter()


def shared_start(one, other):
    return max(n for n in range(len(one) + 1) if one[:n] == other[:n])


def correct(lease):
    typo, meant = lease.task.subject, lease.task.description
    method = lease.params["method"]  # of the strategy that the trial drew for this task
    guess = max(WORDS, key=lambda word: METHODS[method](typo, word))
    lease.measure(quality=float(guess == meant))
    used[method] += 1
    return guess


def main():
    random = Random(0)
    with tempfile.TemporaryDirectory() as folder, outlive.open(folder, store="sqlite") as graph:
        with graph.transaction():
            for word in random.choices(WORDS, k=TASKS):
                place = random.randrange(len(word))
                graph.create(word[:place] + word[place + 1 :], description=word)

        strategies = StrategyStore(graph)
        for method in METHODS:
            strategies.add(method, {"method": method})
        Trials(graph).start(list(METHODS), seed=0)
        graph.work(correct)

        print(f"$ outlive strategy list  # after {TASKS} tasks", flush=True)
        command = ["-m", "outlive", "strategy", "list", "--workspace", folder, "--store", "sqlite"]
        subprocess.run([sys.executable, *command], check=True)
    best, count = used.most_common(1)[0]
    print(f"\n{count / TASKS:.0%} of the tasks went to {best}.")


if __name__ == "__main__":
    main()
