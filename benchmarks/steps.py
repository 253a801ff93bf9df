"""Durable functions against DBOS and Absurd, and their no-op tasks against huey and pgqueuer.

An argument scales every count, as in `python steps.py 0.1` for a quick look.
"""

import sys
from functools import partial

from harness import cluster, medians, report
from peers import measure, new_database

SCALE = float(sys.argv[1]) if len(sys.argv) > 1 else 1.0
CHILDREN, LONG, DRAINED, WAITING = (int(n * SCALE) for n in (500, 10_000, 20_000, 10_000))
WIDE = int(100_000 * SCALE)
STEPS, AT_ONCE = 5, 20


def on_postgres(server, peer, function, *args):
    return lambda: measure(peer, function, new_database(server), *args)


def fan_outs(server):
    work = (CHILDREN, STEPS, AT_ONCE)
    took = medians(
        {
            "files": partial(measure, "app", "fan_out", "files", *work),
            "sqlite": partial(measure, "app", "fan_out", "sqlite", *work),
            "PostgreSQL": on_postgres(server, "app", "fan_out", *work),
            "DBOS on SQLite": partial(measure, "dbos", "fan_out", None, *work),
            "DBOS on PostgreSQL": on_postgres(server, "dbos", "fan_out", *work),
            "Absurd": on_postgres(server, "absurd", "fan_out", *work),
        }
    )
    for name, seconds in took.items():
        report(f"{CHILDREN} children of {STEPS} steps: {name}", seconds, "s")
    ratio = took["DBOS on SQLite"] / took["sqlite"]
    report("children on sqlite, against DBOS", ratio, "x", at_least=10)
    ratio = min(took["DBOS on PostgreSQL"], took["Absurd"]) / took["PostgreSQL"]
    report("children on PostgreSQL, against the better of DBOS and Absurd", ratio, "x", at_least=5)


def wide_maps(server):
    """`fan_out` also checks every result, and their order."""
    for store in ("files", "sqlite", "PostgreSQL"):
        for children in (WIDE // 10, WIDE):
            where = new_database(server) if store == "PostgreSQL" else store
            took = measure("app", "fan_out", where, children, 1, 50)
            report(f"a map of {children:,} children of one step: {store}", took, "s")


def steps_in_a_row():
    short = LONG // 10
    rates = medians(
        {
            "sqlite": partial(measure, "app", "step_after_step", "sqlite", short),
            "sqlite, ten times as many": partial(measure, "app", "step_after_step", "sqlite", LONG),
            "DBOS": partial(measure, "dbos", "step_after_step", short),
        }
    )
    for name, rate in rates.items():
        report(f"step after step: {name}", rate, "/s")
    report("step after step, against DBOS", rates["sqlite"] / rates["DBOS"], "x", at_least=5)
    flatness = rates["sqlite, ten times as many"] / rates["sqlite"]
    report(f"step after step, {LONG:,} against {short:,}", flatness, "x", at_least=0.9)


def drains(server):
    # As in queues.py, huey is given its cheapest case: it stores no result, and so commits once.
    rates = medians(
        {
            "sqlite": partial(measure, "app", "drain", "sqlite", DRAINED, 50),
            "PostgreSQL": on_postgres(server, "app", "drain", DRAINED, 50),
            "huey": partial(measure, "huey", "drain", DRAINED // 5, None),
            "pgqueuer by 10": on_postgres(server, "pgqueuer", "drain", DRAINED, 10),
        }
    )
    for name, rate in rates.items():
        report(f"no-op functions: {name}", rate, "/s")
    for ours, theirs in (("sqlite", "huey"), ("PostgreSQL", "pgqueuer by 10")):
        name = f"functions on {ours}, 50 at once, against {theirs}"
        report(name, rates[ours] / rates[theirs], "x", at_least=2)


def waits():
    for figure, goal in (("MB", 100), ("% CPU", 1)):
        value = measure("app", "waiting", "sqlite", WAITING, 10 * SCALE, figure)
        report(f"a worker with {WAITING:,} waiting tasks, in {figure}", value, figure, at_most=goal)


if __name__ == "__main__":
    with cluster() as running:
        fan_outs(running)
        steps_in_a_row()
        drains(running)
        wide_maps(running)
    waits()
