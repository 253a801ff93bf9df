"""`outlive run`: its overhead, how soon it heals, and its memory."""

import itertools
import os
import signal
import statistics
import subprocess
import time

import psutil
from harness import OUTLIVE, fill, medians, report, scratch, seconds

NO_OPS = 2000
WORKERS = 4


def no_ops():
    def ours():
        with scratch() as folder:
            fill(folder, "sqlite", NO_OPS, command="true")
            return seconds([OUTLIVE, "run", "--workers", WORKERS], folder)

    xargs = f"seq {NO_OPS} | xargs -P {WORKERS} -n 1 bash -e -o pipefail -c true"
    took = medians({"outlive run": ours, "xargs -P": lambda: seconds(["sh", "-c", xargs])})
    for name, value in took.items():
        report(f"{NO_OPS:,} no-op commands: {name}", value, "s")
    report("outlive run, against xargs -P", took["outlive run"] / took["xargs -P"], "x", at_most=2)


def chain():
    with scratch() as folder:
        fill(folder, "files", 300, lambda n: [n - 1] if n else [], command="date +%s%N >> starts")
        seconds([OUTLIVE, "run"], folder)
        starts = map(int, (folder / "starts").read_text().split())
    gap = statistics.median(after - before for before, after in itertools.pairwise(starts))
    report("from one task's start to the next in a chain", gap / 1e6, "ms", at_most=8)


def healing(kills=20, backoff=0.1):
    with scratch() as folder:
        os.mkfifo(folder / "starts")
        fill(folder, "files", 1, command="echo $$ $(date +%s%N) > starts; sleep 600")
        (folder / "outlive.toml").write_text(f"[run]\nmax_backoff = {backoff}\nmax_restarts = 99")
        run = subprocess.Popen([OUTLIVE, "run"], cwd=folder, stdout=subprocess.DEVNULL)
        delays, killed = [], None
        for _ in range(kills + 1):
            pid, started = map(int, (folder / "starts").read_text().split())
            if killed:
                delays.append((started - killed) / 1e6 - backoff * 1000)
            time.sleep(0.05)
            killed = time.time_ns()
            os.kill(pid, signal.SIGKILL)
        run.terminate()
        run.wait()
    report("SIGKILL to the successor, beyond the backoff: median", statistics.median(delays), "ms")
    report("SIGKILL to the successor, beyond the backoff: worst", max(delays), "ms", at_most=50)


def memory(agents=64):
    flood = "if mkdir first; then head -c 1000000000 /dev/zero; fi; echo >> up; exec sleep 600"
    with scratch() as folder:
        (folder / "up").touch()
        fill(folder, "files", agents, command=flood)
        command = [OUTLIVE, "run", "--workers", str(agents)]
        run = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
        peak = 0
        while (folder / "up").stat().st_size < agents:
            peak = max(peak, run.memory_info().rss)
            time.sleep(0.02)
        guardians = [child.memory_full_info().uss for child in run.children()]
        run.terminate()
        run.wait()
    report(f"the supervisor, with {agents} agents and 1 GB printed", peak / 1e6, "MB", at_most=80)
    report("each guardian's own memory, at most", max(guardians) / 1e6, "MB")


if __name__ == "__main__":
    no_ops()
    chain()
    healing()
    memory()
