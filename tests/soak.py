"""`make soak`: on each store, 2,000 SIGKILLs and SIGSTOPs over 5,000 tasks.

Beside the history checker there is a second witness, which owes nothing to the ledger: each
attempt appends to one log for as long as any of its processes lives.
"""

import argparse
import random
import signal
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import click
from msgspec.structs import replace

from outlive.chaos import Observer, Setup, Trial, schedule
from outlive.cli.chaos import report_lines
from outlive.plans import Plan, PlannedTask
from support.postgres import Cluster

TASKS, FAULTS = 5000, 2000
STORES = ["files", "sqlite", "postgres"]
LEASE = 0.6
MIX = ["kill_agent"] * 9 + ["suspend_agent"] * 5 + ["kill_guardian"] * 3
MIX += ["suspend_supervisor"] * 2 + ["kill_supervisor"]

# The lock is held until the attempt's last process is gone, and the ticker never ends by itself.
WORK = """
say() {{ echo "{key} $OUTLIVE_EPOCH $1" >> effects; }}
exec 9> locks/{key}
flock -n 9; [ $? != 1 ] || say locked-out
say start
{middle}
say end
"""
TICKER = "while :; do sleep 0.1; say tick; done &"


def plan_and_faults(tasks, count, seed):
    rng = random.Random(seed)
    plan = Plan("soak", "soak", [])
    for n in range(tasks):
        earlier = range(max(0, n - 400), max(0, n - 100))
        blockers = rng.sample(earlier, min(len(earlier), rng.randrange(4)))
        plan.tasks.append(PlannedTask(f"t{n}", blocked_by=tuple(f"t{b}" for b in blockers)))
    # One task in five takes them all, so that successors are struck as well as first attempts.
    faults = schedule(replace(plan, tasks=plan.tasks[::5]), seed, count, MIX)
    faults = [replace(fault, delay=fault.delay and fault.delay / 20) for fault in faults]
    struck = {fault.key for fault in faults}
    abandoned = {fault.key for fault in faults if fault.kind == "suspend_supervisor"}
    for task in plan.tasks:
        middle = []
        if task.key in struck:
            middle = [TICKER, "sleep 0.2"]
            if rng.random() < 0.05:
                middle.insert(1, "outlive checkpoint $OUTLIVE_EPOCH")
        if task.key in abandoned:  # still at work when its lease lapses
            middle.append(f"[ $OUTLIVE_ATTEMPT -gt 2 ] || sleep {2 * LEASE}")
        task.command = WORK.format(key=task.key, middle="\n".join(middle))
    return plan, faults


def problems_in(effects, blockers):
    """What the tasks' own log shows that it should not."""
    newest, ended, problems = {}, set(), []
    for line in effects:
        key, epoch, what = line.split()
        if what == "locked-out" or int(epoch) < newest.get(key, 0):
            problems.append(f"two attempts ran at once: {line}")
        newest[key] = max(int(epoch), newest.get(key, 0))
        if what == "start" and not ended.issuperset(blockers[key]):
            problems.append(f"it started before its blockers ended: {line}")
        if what == "end":
            ended.add(key)
    return problems + [f"{key} never ran to its end" for key in blockers if key not in ended]


class Ticker(Observer):
    def __init__(self):
        self.faults = 0

    def struck(self, fault):
        self.faults += 1
        if self.faults % 250 == 0:
            click.echo(f"  {self.faults:,} faults so far")


def soak(name, scale, seed, keep):
    plan, faults = plan_and_faults(round(TASKS * scale), round(FAULTS * scale), seed)
    click.secho(f"\n{name}: {len(plan.tasks):,} tasks, seed {seed}", bold=True)
    with ExitStack() as stack:
        store = stack.enter_context(Cluster()).new_graph() if name == "postgres" else name
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="outlive-soak-"))
        Path(folder, "locks").mkdir()
        Path(folder, "effects").touch()
        setup = Setup(folder, store, supervisors=4, workers=5, lease=LEASE, keep=keep)
        trial = Trial(plan, faults, setup, Ticker())
        signal.signal(signal.SIGINT, lambda *_: trial.stop())
        report = trial.run()
        effects = Path(folder, "effects").read_text().splitlines()
    click.echo("\n".join(report_lines(report)))
    if report.stopped:
        sys.exit(1)
    problems = problems_in(effects, {task.key: task.blocked_by for task in plan.tasks})
    if len(report.faults) < len(faults):
        problems.append("some faults never struck")
    attempts = sum(line.endswith(" start") for line in effects)
    verdict = "\n  ".join(["FAILED", *problems[:20]]) if problems else "no two at once for one task"
    click.echo(f"The tasks' own log has {attempts:,} attempts: {verdict}")
    return report.passed and not problems


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="times the usual size")
    parser.add_argument("--store", choices=STORES, action="append", help="default: each")
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000))
    parser.add_argument("--keep", action="store_true", help="leave an embedded store's graph")
    options = parser.parse_args()
    passed = [soak(s, options.scale, options.seed, options.keep) for s in options.store or STORES]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
