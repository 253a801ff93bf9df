"""chaos"""

import os
import random
import shlex
import signal
import statistics
import time
from collections import Counter
from collections.abc import Iterable

import click
from msgspec.structs import asdict, replace

from outlive.chaos import FunctionCall, Injected, Observer, Report, Setup, Trial, schedule
from outlive.chaos.faults import Kind, schedule_for_functions, spared_by, while_landing
from outlive.chaos.history import Check
from outlive.cli.call import Call, command, fail
from outlive.cli.run import WithAgentCommand
from outlive.cli.status import counts_line, unfinished_lines
from outlive.cli.text import one_line
from outlive.model.errors import InvalidArguments, TaskGraphError
from outlive.model.values import from_json, quoted
from outlive.model.wording import duration, plural
from outlive.plans import Plan, read_plan
from outlive.run.profiles import plain_profiles
from outlive.settings import Settings, read_settings

_MOST_SHOWN = 5
_DID: dict[Kind, str] = {
    "kill_agent": "killed the agent",
    "suspend_agent": "suspended the agent",
    "kill_guardian": "killed the guardian",
    "kill_supervisor": "killed the supervisor",
    "suspend_supervisor": "suspended the supervisor",
    "kill_worker": "killed the worker",
    "suspend_worker": "suspended the worker",
}
_PROMISES: dict[Check, str] = {
    "finished": "every task was completed",
    "once": "none was completed twice",
    "order": "none started before its blockers were completed",
    "holder": "none had two holders at once",
    "epoch": "each new holder had a higher epoch",
    "stale": "no stale write was accepted",
    "checkpoint": "no checkpoint was lost",
    "limit": "no more ran at once than a limit allows",
    "landed": "each one's work is on the branch, once",
    "supervisor": "no supervisor or worker died by itself",
    "processes": "no process was left",
}


@command("chaos", cls=WithAgentCommand)
@click.argument("file", metavar="PLAN|MODULE:FUNCTION", type=click.Path())
@click.option("--seed", type=int, metavar="N", help="Chooses the faults [default: at random].")
@click.option(
    "--faults", type=click.IntRange(0, 1_000_000), metavar="N", help="How many [default: up to 12]."
)
@click.option("--workers", type=int, metavar="N", help="Attempts at once [default: as for run].")
@click.option("--agent", metavar="NAME", help="The one profile of outlive.toml to use.")
@click.option("--lease", type=float, default=1.0, metavar="SECONDS", help="[default: 1]")
@click.option(
    "--worktrees", is_flag=True, help="Land each task's work, in a clone of the repository."
)
@click.option("--args", metavar="JSON", help="A Python function's arguments, as an object.")
@click.option("--keep", is_flag=True, help="Leave the scratch graph behind, to look at.")
def chaos_command(
    call: Call,
    file: str,
    agent_command: list[str],
    seed: int | None,
    faults: int | None,
    workers: int | None,
    agent: str | None,
    lease: float,
    worktrees: bool,
    args: str | None,
    keep: bool,
) -> int:
    """Run a plan or a Python function under faults, then check its history.

    Agents, their guardians and supervisors are killed or suspended at random.

    The plan's commands REALLY RUN in your workspace, several times over, and are killed part-way.
    Your graph is not touched: the tasks go in a scratch graph, in files unless --store says
    otherwise. Tasks with no command go to COMMAND, or to the profiles of outlive.toml, but never
    to a coding agent.

    \b
    Example:
      outlive chaos plan.toml --seed 7
      outlive chaos research.py:report --args '{"question": "Why?"}'
    """
    call.people_only()
    if agent_command and agent:
        raise InvalidArguments("give --agent or a command after --, not both")
    settings = read_settings(
        call.workspace, call.checkout, workers=workers, lease=lease, agent=agent
    )
    run, narrator = settings.run, _Narrator(call)
    seed = random.randrange(1_000_000) if seed is None else seed
    supervisors = min(2, run.workers)
    setup = Setup(
        cwd=run.cwd,
        store=call.store or "files",
        agent=agent_command,
        supervisors=supervisors,
        workers=run.workers // supervisors,
        lease=run.lease,
        keep=keep,
        limits=settings.limits,
        worktrees=worktrees,
    )
    work = _read_work(file, args, call.workspace)
    if isinstance(work, FunctionCall):
        if agent_command or agent or worktrees:
            raise InvalidArguments("a Python function has no agent and no worktree")
        name, spared, planned = work.function, [], schedule_for_functions(seed, faults)
        setup = replace(setup, cwd=os.getcwd())
    else:
        name, spared, planned = work.name, spared_by(work), schedule(work, seed, faults)
        planned = while_landing(planned, seed) if worktrees and not spared else planned
        setup = _for_a_plan(setup, settings, agent)
    narrator.say(f"Seed {seed}: {plural(len(planned), 'fault')} for {one_line(name)}.")
    if spared:
        narrator.say(
            f"Only agents will be killed, and not those of {plural(len(spared), 'task')} "
            "whose resume is manual."
        )
    trial = Trial(work, planned, setup, narrator)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda *_: trial.stop())
    try:
        report = trial.run()
    except TaskGraphError as error:  # the graph was empty, so the fault is in the file
        fail(error, as_json=call.json)
        return 2
    # What `run` would suggest typing next is for a graph that is still there.
    unfinished = [replace(each, next=None) for each in report.status.unfinished]
    report = replace(report, status=replace(report.status, unfinished=unfinished))
    answer = {"seed": seed, "passed": report.passed} | asdict(report) | asdict(report.status)
    del answer["status"]
    call.answer(answer, lambda: report_lines(report))
    return 0 if report.passed else 1


def _read_work(file: str, args: str | None, workspace: str) -> Plan | FunctionCall:
    module, _, function = file.rpartition(":")
    if module and function.isidentifier() and not os.path.exists(file):
        if not isinstance(from_json(args or "{}", "--args"), dict):
            raise InvalidArguments("""--args must be a JSON object, such as '{"topic": "bees"}'""")
        work = FunctionCall(module, function, args or "{}")
        work.load()  # a refusal now, and not from each worker
        return work
    if args is not None:
        raise InvalidArguments("--args is for a Python function, given as MODULE:FUNCTION")
    return read_plan(file, workspace)


def _for_a_plan(setup: Setup, settings: Settings, agent: str | None) -> Setup:
    run, profiles = settings.run, {} if setup.agent else plain_profiles(settings)
    if agent and not profiles:
        raise InvalidArguments(
            f"{quoted(agent)} is a coding agent, and every repeat of its work would be paid for; "
            "name a profile with a plain command, or give a command after --"
        )
    used = {"shell": run.shell, "agent": run.agent if run.agent in profiles else None}
    if setup.worktrees:
        used |= {"setup": run.setup, "verify": run.verify}
    return replace(setup, profiles=profiles, settings=used)


class _Narrator(Observer):
    def __init__(self, call: Call) -> None:
        self._to_stderr = call.json

    def say(self, line: str) -> None:
        click.echo(line, err=self._to_stderr)

    def struck(self, fault: Injected) -> None:
        when = "after its work, before the record of it" if fault.after_work else "part-way"
        when = "while it was landing" if fault.landing else when
        self.say(f"{time.strftime('%H:%M:%S')} {_DID[fault.kind]} of {one_line(fault.key)}, {when}")


def report_lines(report: Report) -> Iterable[str]:
    yield ""
    yield from _fault_lines(report)
    tried = plural(report.stale_writes, "stale write")
    yield f"\nChecked {plural(report.events, 'event')}, and tried {tried}:"
    for check, promise in _PROMISES.items():
        broken = [each for each in report.violations if each.check == check]
        if check in report.unchecked or (check == "finished" and report.stopped):
            continue
        mark = click.style("FAILED", fg="red") if broken else click.style("ok    ", fg="green")
        yield f"  {mark} {promise}"
        for violation in broken[:_MOST_SHOWN] if check != "finished" else ():
            task = f"task {violation.task_id[:8]}: " if violation.task_id else ""
            yield f"           {task}{one_line(violation.message, 2100)}"
    if not report.stopped:
        yield from unfinished_lines(report.status, log_lines=5)
        if report.status.counts["held"] and report.faults:
            yield "\nIf this work finishes with no faults, a held task is not safe to repeat."
    word = "Stopped" if report.stopped else "Passed" if report.passed else "Failed"
    word += "" if report.faults else " with no fault"
    took = click.style(f"{word} after {duration(report.seconds)}.", bold=True)
    yield f"\n{took} {counts_line(report.status.counts)}"
    if report.kept:
        yield f"To look at the graph: outlive list --workspace {shlex.quote(report.kept)}"


def _fault_lines(report: Report) -> Iterable[str]:
    if not report.faults:
        yield "No fault was injected, so this shows nothing about recovery."
        return
    of = f" of {report.planned:,} planned" if len(report.faults) < report.planned else ""
    yield f"Injected {plural(len(report.faults), 'fault')}{of}:"
    counts = Counter(fault.kind for fault in report.faults)
    for kind in filter(counts.__contains__, _DID):
        line = f"  {counts[kind]:5,} {_DID[kind]:24}"
        times = [f.recovery for f in report.faults if f.kind == kind and f.recovery is not None]
        if times:
            line += f"  taken over in {statistics.median(times):.2f} s (worst {max(times):.2f} s)"
        yield line.rstrip()
