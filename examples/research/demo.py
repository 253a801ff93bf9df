"""Run research.py in a scratch folder, kill it part-way, and count the calls paid for twice."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import outlive

RESEARCH = [sys.executable, str(Path(__file__).resolve().with_name("research.py"))]
KILL_AFTER = 87  # model calls


def wait_for(condition, process):
    while not condition():
        if process.poll() is not None:
            sys.exit("research.py ended too soon")
        time.sleep(0.01)


def main(folder):
    bill = folder / "calls.log"
    bill.touch()

    def calls():
        return bill.read_text().splitlines()

    with subprocess.Popen(RESEARCH, cwd=folder) as first:
        wait_for(lambda: len(calls()) >= KILL_AFTER, first)
        first.kill()
    print(f"KILL -9 after {len(calls())} model calls. Running it again.", flush=True)

    with subprocess.Popen(RESEARCH, cwd=folder) as second, outlive.open(folder) as graph:
        wait_for(lambda: graph.show("report").question, second)
        print(f"It asks: {graph.show('report').question} Answering yes.", flush=True)
        graph.answer("report", "yes")
    needed = len(set(calls()))
    print(f"{needed} model calls were needed, and {len(calls()) - needed} were made twice.")
    return second.returncode


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))
