"""run"""

import os
import shlex
import signal
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import click

from outlive.cli.call import Call, command
from outlive.cli.load import keep_done_option, load_file, name_option, report_lines
from outlive.cli.progress import Progress
from outlive.cli.report import branch_lines, table_lines
from outlive.cli.status import counts_line, unfinished_lines
from outlive.cli.text import duration, one_line, plural, printable
from outlive.coding.budget import Brakes
from outlive.evolution import DeterministicScorer
from outlive.model.errors import InvalidArguments
from outlive.model.values import quoted
from outlive.run import report
from outlive.run.gate import Gate
from outlive.run.routing import Roster, profiles_for
from outlive.run.scheduler import STORE_TROUBLE
from outlive.run.status import Standing, standing
from outlive.run.supervisor import Supervisor, refuse_lost_ledger
from outlive.settings import read_settings
from outlive.store.workspace import SETTINGS_FILE

_MOST_NAMED = 20
_MOST_IN_JSON = 1000


class WithAgentCommand(click.Command):
    """click cannot tell `run FILE` from `run -- COMMAND`, so the command is set aside first."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:split])
        ctx.params["agent_command"] = args[split + 1 :]
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]


@command("run", cls=WithAgentCommand)
@click.argument("file", required=False, type=click.Path())
@click.option("--workers", type=int, metavar="N", help="Attempts at once [default: 4].")
@click.option("--agent", metavar="NAME", help="Who takes the tasks that have no command.")
@click.option("--model", help="The coding agent's model.")
@click.option("--verify", metavar="COMMAND", help="Must pass before the agent's work counts.")
@click.option("--allow-red", is_flag=True, default=None, help="Start even if it fails at first.")
@click.option("--setup", metavar="COMMAND", help="Prepares each worktree.")
@click.option(
    "--worktrees/--no-worktrees",
    default=None,
    help="A git worktree for each task [default: for coding agents].",
)
@click.option("--allow", multiple=True, metavar="COMMAND", help="Or a tool, for a coding agent.")
@click.option("--allow-shell", is_flag=True, default=None, help="For --agent builtin: any command.")
@click.option("--max-cost", type=float, metavar="DOLLARS", help="Stop at this sum.")
@click.option("--capability", multiple=True, help="Take only tasks that need this, or nothing.")
@click.option("--lease", type=float, metavar="SECONDS", help="The lease period [default: 10].")
@click.option("--max-restarts", type=int, metavar="N", help="After crashes [default: 5].")
@click.option("--backoff", type=float, metavar="SECONDS", help="The first wait [default: 1].")
@click.option("--watch", is_flag=True, help="Stay, and run tasks as they arrive.")
@name_option
@keep_done_option
def run_command(
    call: Call,
    file: str | None,
    agent_command: list[str],
    capability: tuple[str, ...],
    watch: bool,
    name: str | None,
    keep_done: bool,
    **flags: Any,
) -> int:
    """Run a plan, or the whole graph, until nothing more can run.

    Tasks with no command go to the agent: COMMAND, a profile of outlive.toml, or one of claude,
    codex, gemini and builtin. After a crash or Ctrl-C, the same command carries on.

    \b
    Examples:
      outlive run plan.toml --workers 8
      outlive run plan.toml --agent claude --verify "make test"
    """
    call.people_only()
    if agent_command and flags["agent"]:
        raise InvalidArguments("give --agent or a command after --, not both")
    graph = call.graph
    settings = read_settings(graph.workspace.root, call.checkout, **flags)
    gate = Gate(settings.run)
    profiles = profiles_for(settings, gate, agent_command, capability)
    coding = any(profile.coding for profile in profiles)
    if not coding and (flags["model"] or flags["allow"] or flags["max_cost"]):
        raise InvalidArguments(
            "--model, --allow and --max-cost are for a coding agent; add --agent"
        )
    if flags["allow_shell"] and not any(profile.has_shell_switch for profile in profiles):
        raise InvalidArguments("--allow-shell is for --agent builtin; other agents take --allow")
    unpriced = ", ".join(p.name for p in profiles if p.coding and not p.reports_cost)
    uncapped = unpriced and settings.run.max_cost and f"no cost is reported by {unpriced}"
    if uncapped and not any(profile.reports_cost for profile in profiles):
        raise InvalidArguments(
            f"{uncapped}, so a cap could not hold; drop --max-cost, or max_cost in {SETTINGS_FILE}"
        )
    refuse_lost_ledger(graph)
    out, plan = sys.stderr if call.json else sys.stdout, name
    if file is not None:
        loaded = load_file(call, file, name, keep_done)
        plan = loaded.name
        click.echo("\n".join(report_lines(loaded)), out)
    elif name is not None and not watch and not any(graph.counts(name).values()):
        raise InvalidArguments(f"no plan is loaded as {quoted(name)}; give its file as well")

    if call.claim and plan in (None, graph.lease(call.claim).record.spec.plan):
        raise InvalidArguments(
            "this run would wait for the task that it is inside. Give it a plan of its own, "
            "or leave the new tasks to the outer run"
        )

    progress, stopped, preflight = Progress(out), False, None
    if uncapped:
        progress.notice(f"--max-cost covers only part of this run: {uncapped}.")
    has_work, run = watch or graph.exists(), settings.run
    if has_work and (coding or run.worktrees or run.verify or run.setup):
        from outlive.run.preflight import Preflight

        about = {"coding": coding, "named": bool(flags["agent"]), "watch": watch}
        preflight = Preflight(graph, gate, plan, progress.notice, store=call.store, **about)
        profiles = [profile for profile in profiles if preflight.coding or not profile.coding]
        inputs = [os.path.join(call.checkout, SETTINGS_FILE), *filter(None, [file])]
        has_work = preflight.prepare(inputs)
    roster = Roster(graph, profiles, DeterministicScorer(run.score_scale), capability, gate)
    if has_work:
        supervisor = Supervisor(
            graph, run, roster, progress, plan=plan, watch=watch, store=call.store
        )
        stopped = _supervise(call, supervisor, gate.brakes, progress, plan)
    rows = []
    if preflight is not None:
        preflight.conclude()
        rows = report.rows(graph, plan) if preflight.coding or preflight.worktrees else []
    now = standing(graph, plan, _MOST_IN_JSON if call.json else _MOST_NAMED, roster.why_not)
    reason = gate.brakes.reason if now.left else None
    stopped = stopped or reason is not None
    summary = {
        "name": plan,
        "finished": not now.left,
        "stopped": stopped,
        "reason": reason,
        "attempts": progress.attempts,
        "seconds": round(progress.elapsed, 3),
        "counts": now.counts,
        "unfinished": now.unfinished,
        "report": rows,
        "branch": gate.integration and gate.integration.branch,
    }

    def lines() -> Iterable[str]:
        yield from table_lines(rows)
        yield from _summary(now, progress, stopped, reason, file)
        yield from branch_lines(rows, report.unmerged(rows, run.cwd))

    call.answer(summary, lines)
    return 1 if now.left else 0


def _supervise(
    call: Call, supervisor: Supervisor, brakes: Brakes, progress: Progress, plan: str | None
) -> bool:
    """Run it, and say whether a signal stopped it."""
    scheduler, stopping, announced, braking = supervisor.scheduler, False, False, False
    brakes.on_stop = lambda finish: scheduler.finish_up() if finish else scheduler.wind_down()

    def on_signal(number: int, _: object) -> None:
        nonlocal stopping
        scheduler.wind_down(now=stopping and number == signal.SIGINT)
        stopping = True

    def tick() -> None:
        nonlocal announced, braking
        if brakes.reason and not braking:
            braking = True
            progress.notice(f"stopping: {brakes.reason}")
        if stopping and not announced:
            announced = True
            progress.notice("stopping: agents have been asked to stop. Ctrl-C again kills them")
        with suppress(*STORE_TROUBLE):
            progress.draw(lambda: call.graph.counts(plan), scheduler.running.values())

    signal.signal(signal.SIGINT, on_signal)
    signal.signal(signal.SIGTERM, on_signal)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        signal.signal(signal.SIGHUP, on_signal)
    try:
        supervisor.run(tick)
    finally:
        progress.close()
    return stopping


def _summary(
    now: Standing, progress: Progress, stopped: bool, reason: str | None, file: str | None
) -> Iterable[str]:
    if not any(now.counts.values()):
        yield "There are no tasks. Give a plan to run, or add one with `outlive add`."
        return
    if not now.left and not progress.attempts:
        plan = one_line(shlex.quote(file or "FILE"), 2000)
        yield f"Nothing left to do: {plural(now.counts['done'], 'task')} already done."
        yield f"To run a plan afresh, give it another name: outlive run {plan} --name NEW"
        return
    word = "Finished" if not now.left else "Stopped" if stopped else "Unfinished"
    took = f"{word} after {duration(progress.elapsed)}."
    yield f"\n{click.style(took, bold=True)} {counts_line(now.counts)}"
    if reason:
        yield click.style(f"Why: {printable(reason).strip()}", fg="red")
    yield from unfinished_lines(now, log_lines=5)
    if now.left:
        yield f"\nTo carry on: {one_line(shlex.join(_again()), 2000)}"


def _again() -> list[str]:
    """This command line, less the store: the workspace remembers it, and it can hold a secret."""
    words = ["outlive"]
    for word in sys.argv[1:]:
        if words[-1] == "--store":
            words.pop()
        elif not word.startswith("--store="):
            words.append(word)
    return words
