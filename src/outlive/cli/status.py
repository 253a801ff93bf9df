"""status"""

import time
from collections.abc import Iterable

import click

from outlive.cli.call import Call, command
from outlive.cli.text import COLOURS, duration, headline, name_of, one_line, plural, printable
from outlive.model.state import Phase
from outlive.run.presence import live_runs
from outlive.run.status import Standing, standing, verdict
from outlive.store.records.run import LiveRun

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
        now = standing(graph, plan, _MOST_IN_JSON if call.json else _MOST_NAMED)
        runs = live_runs(graph)
    state, sentence = verdict(now, runs, plan)

    def lines() -> Iterable[str]:
        yield click.style(one_line(sentence, 500), bold=True)
        if state != "empty":
            yield counts_line(now.counts)
        yield from map(run_line, runs)
        yield from unfinished_lines(now, log_lines=1)

    facts = {"state": state, "verdict": sentence, "counts": now.counts, "runs": runs}
    call.answer(facts | {"unfinished": now.unfinished}, lines)


def run_line(run: LiveRun) -> str:
    what = f"{run.plan or 'the whole graph'}, {plural(run.workers, 'worker')}"
    age = f", for {duration(time.time() - run.started)}" if run.started else ""
    suspended = ", suspended" if run.suspended else ""
    return one_line(f"run: {what}, process {run.pid} on {run.host}{age}{suspended}")


def counts_line(counts: dict[Phase, int]) -> str:
    parts = [click.style(f"{n:,} {phase}", fg=COLOURS[phase]) for phase, n in counts.items() if n]
    return f"{plural(sum(counts.values()), 'task')}: {', '.join(reversed(parts))}"


def unfinished_lines(now: Standing, log_lines: int) -> Iterable[str]:
    for phase in dict.fromkeys(each.task.phase for each in now.unfinished):
        named = [each for each in now.unfinished if each.task.phase == phase]
        yield "\n" + click.style(phase.capitalize(), fg=COLOURS[phase], bold=True)
        for each in named:
            task = each.task
            name = name_of(task) if task.key else f"{name_of(task)} {one_line(task.subject, 40)}"
            kind = f" ({each.hold_kind})" if each.hold_kind else ""
            yield f"  {name}{kind}: {one_line(headline(each.reason), 800)}"
            for line in each.log.strip().splitlines()[-log_lines:]:
                yield click.style(f"    | {one_line(line, 160)}", dim=True)
            if each.next:
                yield f"    $ {printable(each.next)}"
        if (more := now.counts[phase] - len(named)) > 0:
            yield f"  and {more:,} more: outlive list --phase {phase}"
