"""status"""

import time
from collections.abc import Iterable

import click

from outlive.cli.call import Call, command
from outlive.cli.text import COLOURS, name_of, one_line, printable
from outlive.model.reasons import problem_in
from outlive.model.state import Phase
from outlive.model.wording import duration, plural
from outlive.run.presence import live_runs
from outlive.run.status import (
    GraphStatus,
    SweepStatus,
    changed_files,
    halts,
    raise_cap,
    read_status,
    sweeps_of,
    verdict,
)
from outlive.store.records.landing import BASES
from outlive.store.records.run import PLAN_SETTINGS, LiveRun
lazy from outlive.cli.report import gone_lines, merge_lines
lazy from outlive.landing.gone import find_gone
lazy from outlive.landing.review import unmerged

_MOST_NAMED = 4
_MOST_IN_JSON = 100


@command("status")
@click.option("--plan", metavar="NAME", help="Only this plan's tasks.")
def status_command(call: Call, plan: str | None) -> None:
    """Say whether the graph is moving, and if not, why.

    \b
    Example:
      outlive status
    """
    graph = call.graph
    with graph.snapshot():
        now = read_status(graph, plan, _MOST_IN_JSON if call.json else _MOST_NAMED)
        runs, sweeps = live_runs(graph), sweeps_of(graph, plan)
        stopped = graph.session.run("read", halts, plan)
    changed = changed_files(graph, plan)
    state, sentence = verdict(now, runs, plan)

    def lines() -> Iterable[str]:
        yield click.style(one_line(sentence, 500), bold=True)
        if state != "empty":
            yield counts_line(now.counts)
        yield from map(run_line, runs)
        for name, reason in stopped.items():
            whose = f" of {name}" if name else ""
            yield one_line(f"The last run{whose} stopped: {reason.splitlines()[0]}", 1000)
        yield from (f"sweep: {sweep_line(each)}" for each in sweeps if each.done < each.total)
        yield from unfinished_lines(now, log_lines=1)
        for path, step in changed.items():
            yield f"\n{one_line(path, 500)} has changed since it was loaded.\n  $ {printable(step)}"
        if state in ("finished", "stuck") and graph.session.run("read", BASES.all):
            plans = [plan] if plan else None
            yield from gone_lines(find_gone(graph, plans, call.checkout))
            yield from merge_lines(unmerged(graph, plans, call.checkout))

    facts = {"state": state, "verdict": sentence, "counts": now.counts, "runs": runs}
    call.answer(facts | {"unfinished": now.unfinished, "sweeps": sweeps, "stopped": stopped}, lines)


def carry_on_lines(call: Call) -> Iterable[str]:
    """For the end of a command that may have left a task ready, with no run to take it."""
    graph = call.graph
    counts = graph.counts()
    if not (counts["ready"] + counts["requeued"]) or live_runs(graph):
        return
    if command := graph.session.run("read", raise_cap, None):
        yield f"--max-cost is spent. To carry on: {printable(command)}"
    elif graph.session.run("read", PLAN_SETTINGS.all):  # else it may be no job for a run
        yield "No run is live. To carry on: outlive run"


def run_line(run: LiveRun) -> str:
    what = f"{run.plan or 'the whole graph'}, {plural(run.workers, 'worker')}"
    age = f", for {duration(time.time() - run.started)}" if run.started else ""
    suspended = ", suspended" if run.suspended else ""
    return one_line(f"run: {what}, process {run.pid} on {run.host}{age}{suspended}")


def sweep_line(sweep: SweepStatus) -> str:
    counts = {"running": sweep.running, "held": sweep.held, "waiting": sweep.waiting}
    parts = [
        f"{sweep.done:,}/{sweep.total:,} done",
        *(f"{n:,} {what}" for what, n in counts.items() if n),
    ]
    limits = f" for the limit {' and '.join(sweep.waits_for)}" if sweep.waits_for else ""
    left = f"; about {duration(sweep.seconds_left)} left" if sweep.seconds_left else ""
    return f"{one_line(sweep.key)}  {', '.join(parts)}{limits}{left}"


def counts_line(counts: dict[Phase, int]) -> str:
    parts = [click.style(f"{n:,} {phase}", fg=COLOURS[phase]) for phase, n in counts.items() if n]
    return f"{plural(sum(counts.values()), 'task')}: {', '.join(reversed(parts))}"


def unfinished_lines(now: GraphStatus, log_lines: int) -> Iterable[str]:
    shown = [each for each in now.unfinished if each.needs_naming]
    for phase in dict.fromkeys(each.task.phase for each in shown):
        named = [each for each in shown if each.task.phase == phase]
        yield "\n" + click.style(phase.capitalize(), fg=COLOURS[phase], bold=True)
        for each in named:
            task = each.task
            name = name_of(task) if task.key else f"{name_of(task)} {one_line(task.subject, 40)}"
            kind = f" ({each.hold_kind})" if each.hold_kind else ""
            yield f"  {name}{kind}: {one_line(problem_in(each.reason), 800)}"
            for line in each.log.strip().splitlines()[-log_lines:]:
                yield click.style(f"    | {one_line(line, 160)}", dim=True)
            if each.next:
                yield f"    $ {printable(each.next)}"
        if (more := now.counts[phase] - len(named)) > 0:
            yield f"  and {more:,} more: outlive list --phase {phase}"
