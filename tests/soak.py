"""`make soak`: on each store, thousands of SIGKILLs and SIGSTOPs, in three parts.

Beside the history checker, each part has a second witness that owes nothing to the ledger: a log
that the tasks themselves append to.
"""

import argparse
import json
import random
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import click
from msgspec.structs import replace

from outlive.chaos import FunctionCall, Observer, Setup, Trial, schedule
from outlive.chaos.faults import schedule_for_functions, while_landing
from outlive.cli.chaos import report_lines
from outlive.model.limits import Limit
from outlive.plans import Plan, PlannedTask
from support.postgres import Cluster

STORES = ["files", "sqlite", "postgres"]
LEASE = 0.6
MIX = ["kill_agent"] * 9 + ["suspend_agent"] * 5 + ["kill_guardian"] * 3
MIX += ["suspend_supervisor"] * 2 + ["kill_supervisor"]

# The lock is held until the attempt's last process is gone, and the ticker never ends by itself.
WORK = """
say() {{ echo "{key} $OUTLIVE_EPOCH $1 $OUTLIVE_SLOT_GPU" >> effects; }}
exec 9> locks/{key}
flock -n 9 || [ $? != 1 ] || say locked-out
say start
{middle}
say end
"""
TICKER = "while :; do sleep 0.1; say tick; done &"

# Each adds a file of its own, and a line where the others add theirs.
CHANGE = """
echo {key} > {key}.txt
grep -qx {key} CHANGELOG.md || echo {key} >> CHANGELOG.md
for blocker in {blockers}; do test -e $blocker.txt; done
"""
# Some also break the plan's check, until it has found them out.
SPOIL = "touch {key}.bad; [ ! -e {folder}/{key}.bad ] || rm {key}.bad"
CHECK = """
sleep 0.1
for bad in *.bad; do [ ! -e $bad ] || {{ cp *.bad {folder}; exit 1; }}; done
git rev-parse 'HEAD^{{tree}}' >> {folder}/effects
"""


def plan_and_faults(tasks, count, seed):
    rng = random.Random(seed)
    plan = Plan("soak", "soak", [], limits={"gpu": Limit(3)})
    for n in range(tasks):
        earlier = range(max(0, n - 400), max(0, n - 100))
        blockers = rng.sample(earlier, min(len(earlier), rng.randrange(4)))
        plan.tasks.append(PlannedTask(f"t{n}", blocked_by=tuple(f"t{b}" for b in blockers)))
    # One task in five takes them all, so that successors are struck as well as first attempts.
    faults = schedule(replace(plan, tasks=plan.tasks[::5]), seed, count, MIX)
    faults = [replace(fault, delay=fault.delay and fault.delay / 20) for fault in faults]
    struck = {fault.key for fault in faults}
    abandoned = {fault.key for fault in faults if fault.kind == "suspend_supervisor"}
    for task in plan.tasks[::10]:
        task.uses = ("gpu",)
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
    newest, ended, users, problems = {}, set(), {}, []
    for line in effects:
        key, epoch, what, *slots = line.split()
        for slot in slots:
            if what == "start":
                users[slot] = key, epoch
            elif users.get(slot) != (key, epoch):
                problems.append(f"two attempts had one slot: {line}")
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


def step_problems_in(effects, children):
    """A step gives every attempt one value, and a result is made of those."""
    values, problems = {}, []
    for line in effects:
        task, step, value = line.split()
        if values.setdefault((task, step), value) != value:
            problems.append(f"a step was done again after its value was used: {line}")
    for task in map(str, range(children)):
        if values.get((task, "result")) != "".join(values.get((task, s), "?") for s in "abc"):
            problems.append(f"the result of child {task} is not what its steps gave")
    return problems


# Each part takes a folder, a scale and a seed. It gives the work, the faults, its changes to the
# usual setup, and its witness: a function of the log and the report that returns what is wrong.


def commands(folder, scale, seed):
    plan, faults = plan_and_faults(round(5000 * scale), round(2000 * scale), seed)
    (folder / "locks").mkdir()

    def witness(effects, report):
        missed = ["some faults never struck"] if len(report.faults) < len(faults) else []
        return problems_in(effects, {task.key: task.blocked_by for task in plan.tasks}) + missed

    return plan, faults, {}, witness


def functions(folder, scale, seed):
    children = round(3000 * scale)
    faults = schedule_for_functions(seed, round(300 * scale))
    faults = [replace(fault, delay=fault.delay / 20) for fault in faults]
    module = str(Path(__file__).with_name("support") / "soak_app.py")
    call = FunctionCall(module, "parent", json.dumps({"children": children}))
    return call, faults, {}, lambda effects, report: step_problems_in(effects, children)


def worktrees(folder, scale, seed):
    rng, keys = random.Random(seed), [f"t{n}" for n in range(max(3, round(300 * scale)))]
    plan = Plan("soak", "soak", [])
    for n, key in enumerate(keys):
        earlier = keys[: max(0, n - 10)]
        blockers = rng.sample(earlier, min(len(earlier), 2))
        command = CHANGE.format(key=key, blockers=" ".join(blockers))
        command += SPOIL.format(key=key, folder=shlex.quote(str(folder))) if n % 7 == 1 else ""
        plan.tasks.append(PlannedTask(key, blocked_by=tuple(blockers), command=command, retries=2))
    faults = while_landing(schedule(plan, seed, len(keys), MIX), seed)
    (folder / "CHANGELOG.md").write_text("# Changes\n")
    git(folder, "init", "--quiet")
    git(folder, "add", "CHANGELOG.md")
    git(folder, "-c", "user.name=soak", "-c", "user.email=soak@localhost", "commit", "-m", "Begin")

    def witness(passed, report):
        clone, tip = Path(report.kept, "repository"), "outlive/soak"
        trees = git(clone, "log", "--walk-reflogs", "--format=%T", tip)[:-1]  # less its start
        problems = [f"the branch was at {t}, which never passed" for t in trees if t not in passed]
        if sorted(git(clone, "show", f"{tip}:CHANGELOG.md")[1:]) != sorted(keys):
            problems.append("the changelog does not have each task once")
        files = git(clone, "ls-tree", "--name-only", tip)
        return problems + [f"{key} did not land" for key in keys if f"{key}.txt" not in files]

    settings = {"verify": CHECK.format(folder=shlex.quote(str(folder)))}
    return plan, faults, {"worktrees": True, "settings": settings, "supervisors": 2}, witness


PARTS = {part.__name__: part for part in (commands, functions, worktrees)}


def git(folder, *words):
    return subprocess.check_output(["git", *words], cwd=folder, text=True).splitlines()


def soak(part, name, scale, seed, keep):
    click.secho(f"\n{part} on {name}, seed {seed}", bold=True)
    with ExitStack() as stack:
        store = stack.enter_context(Cluster()).new_graph() if name == "postgres" else name
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="outlive-soak-")))
        (folder / "effects").touch()
        work, faults, changes, witness = PARTS[part](folder, scale, seed)
        setup = Setup(str(folder), store, supervisors=4, workers=5, lease=LEASE, keep=True)
        trial = Trial(work, faults, replace(setup, **changes), Ticker())
        signal.signal(signal.SIGINT, lambda *_: trial.stop())
        report = trial.run()
        if not keep:
            stack.callback(shutil.rmtree, report.kept)
        click.echo("\n".join(report_lines(report if keep else replace(report, kept=None))))
        if report.stopped:
            sys.exit(1)
        effects = (folder / "effects").read_text().splitlines()
        problems = witness(effects, report)
    verdict = "\n  ".join(["FAILED", *problems[:20]]) if problems else "it agrees"
    click.echo(f"The tasks' own log has {len(effects):,} lines: {verdict}")
    return report.passed and not problems


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="times the usual size")
    parser.add_argument("--store", choices=STORES, action="append", help="default: each")
    parser.add_argument("--part", choices=PARTS, action="append", help="default: each")
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000))
    parser.add_argument("--keep", action="store_true", help="leave an embedded store's graph")
    options = parser.parse_args()
    chosen = [(part, store) for part in options.part or PARTS for store in options.store or STORES]
    passed = [soak(*each, options.scale, options.seed, options.keep) for each in chosen]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
