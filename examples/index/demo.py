"""`make demo`: run plan.toml, kill an agent and a supervisor part-way, and check the answer."""

import hashlib
import os
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

import click
import index

from outlive.attempt import logs
from outlive.chaos import Fault, Observer, Setup, Trial
from outlive.plans import read_plan

HERE = Path(__file__).parent
FAULTS = [Fault("kill_agent", "a-f"), Fault("kill_supervisor", "q-z")]  # each at a checkpoint


class Narrator(Observer):
    """Shows the faults, the completions, and what the agents themselves print."""

    def __init__(self):
        self.began = time.monotonic()
        self.logs = {}

    def struck(self, fault):
        whom = "its agent" if fault.kind == "kill_agent" else "the supervisor itself"
        self.say(fault.key, f"KILL -9 {whom} (pid {fault.pid})", fg="red", bold=True)

    def happened(self, graph, event, key):
        if event.kind == "acquired":
            self.logs[key] = logs.reader(graph, event.task_id, event.epoch)
        for name, log in self.logs.items():
            for line in log.read().decode().splitlines():
                if line.startswith("attempt"):
                    self.say(name, line, fg="cyan" if "resumes" in line else None)
        if event.kind == "completed":
            self.say(key, "done", fg="green")

    def say(self, key, text, **style):
        click.echo(
            f"  {time.monotonic() - self.began:4.1f} s  {key:6} {click.style(text, **style)}"
        )


def fingerprint(lines):
    digest = hashlib.sha256("\n".join(lines).encode()).hexdigest()
    return f"{len(lines):,} definitions, sha256 {digest[:16]}"


def main():
    click.echo(
        f"\nIndexing {len(index.modules())} modules of Python's standard library, in three shards "
        "and a merge.\nAn agent and a supervisor will be killed part-way.\n"
    )
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(HERE / "index.py", folder)
        plan = read_plan(str(HERE / "plan.toml"), folder)
        setup = Setup(folder, supervisors=1, workers=2, lease=10, backoff=0)
        trial = Trial(plan, FAULTS, setup, Narrator())
        signal.signal(signal.SIGINT, lambda *_: trial.stop())
        report = trial.run()
        if not report.passed:
            problems = [each.message for each in report.violations]
            problems += [each.log for each in report.standing.unfinished]
            sys.exit("\n".join(["\nThe demo did not finish.", *problems]))
        answer = Path(folder, "index.txt").read_text(encoding="utf-8").splitlines()

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    click.echo(f"\nThrough {len(report.faults)} kills:  {fingerprint(answer)}")
    expected = sorted(line for path in index.modules() for line in index.definitions(path))
    click.echo(f"Undisturbed:      {fingerprint(expected)}")
    if answer != expected:
        sys.exit("The answers differ.")
    click.secho("The answers are identical.", fg="green", bold=True)
    click.echo(
        f"The history of {report.events} events checks out: each task completed once, in order,\n"
        "with no checkpoint lost, no stale write accepted and no process left.\n\n"
        "The plan is examples/index/plan.toml. To put your own through this: outlive chaos PLAN"
    )


if __name__ == "__main__":
    main()
