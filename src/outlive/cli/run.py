"""run"""

import shlex
import signal
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import click
from msgspec.structs import replace

from outlive.cli.call import Call, command
from outlive.cli.load import keep_done_option, load_file, name_option, redo_option, report_lines
from outlive.cli.progress import ProgressPrinter
from outlive.cli.status import counts_line, unfinished_lines
from outlive.cli.text import one_line, printable
from outlive.model.errors import InvalidArguments
from outlive.model.values import quoted
from outlive.model.wording import duration, plural
from outlive.run.assembly import Request, Run, check_request
from outlive.run.scheduler import STORE_TROUBLE
from outlive.run.status import GraphStatus, read_status
from outlive.store.workspace import Workspace
lazy from outlive.cli.report import attention_lines, gone_lines, merge_lines, table_lines
lazy from outlive.landing import review
lazy from outlive.landing.gone import find_gone
lazy from outlive.run import report
lazy from outlive.run.detach import Detached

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


def _dollars(text: str) -> float | str:
    """As with any stored setting, an empty text clears it."""
    return text and float(text)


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
@click.option(
    "--allow",
    multiple=True,
    metavar="WHAT",
    help="A command, a tool, network, network:HOST or write:FOLDER.",
)
@click.option("--allow-shell", is_flag=True, default=None, help="For --agent builtin: any command.")
@click.option("--review", metavar="AGENT", help="A second agent, which reads each change first.")
@click.option("--max-cost", type=_dollars, metavar="DOLLARS", help="The plan's total.")
@click.option("--capability", multiple=True, help="Take only tasks that need this, or nothing.")
@click.option("--lease", type=float, metavar="SECONDS", help="The lease period [default: 10].")
@click.option("--max-restarts", type=int, metavar="N", help="After crashes [default: 5].")
@click.option("--backoff", type=float, metavar="SECONDS", help="The first wait [default: 1].")
@click.option("--watch", is_flag=True, help="Stay, and run tasks as they arrive.")
@click.option("--detach", is_flag=True, help="Outlive the terminal, and wait for answers.")
@name_option
@keep_done_option
@redo_option
def run_command(
    call: Call,
    file: str | None,
    agent_command: list[str],
    capability: tuple[str, ...],
    watch: bool,
    detach: bool,
    name: str | None,
    keep_done: bool,
    redo: bool,
    **flags: Any,
) -> int:
    """Run a plan, or the whole graph, until nothing more can run.

    Tasks with no command go to the agent: COMMAND, a profile of outlive.toml, or one of claude,
    codex, gemini, opencode, qwen, copilot and builtin.

    After a crash or Ctrl-C, `outlive run` alone carries on every plan as it was started. In a run
    of one plan, a flag replaces what that plan was started with, and an empty one clears it.

    \b
    Examples:
      outlive run plan.toml --workers 8
      outlive run plan.toml --agent claude --verify "make test"
    """
    if agent_command and flags["agent"]:
        raise InvalidArguments("give --agent or a command after --, not both")
    detached = Detached(Workspace(call.workspace)) if detach else None
    if detached is not None and detached.pid:
        return _see_off(call, detached)
    call.people_only()
    graph, flags["allow"] = call.graph, flags["allow"] or None
    out, plan = sys.stderr if call.json else sys.stdout, name
    request = Request(
        call.checkout,
        flags=flags,
        command=tuple(agent_command),
        capabilities=capability,
        watch=watch,
        await_answers=detach,
        store=call.store,
        file=file,
    )
    check_request(graph, request)
    if file is not None:
        loaded = load_file(call, file, name, keep_done, redo=redo)
        plan = loaded.name
        click.echo("\n".join(report_lines(loaded)), out)
    elif name is not None and not watch and not any(graph.counts(name).values()):
        raise InvalidArguments(f"no plan is loaded as {quoted(name)}; give its file as well")

    if call.claim and plan in (None, graph.lease(call.claim).record.spec.plan):
        raise InvalidArguments(
            "this run would wait for the task that it is inside. Give it a plan of its own, "
            "or leave the new tasks to the outer run"
        )

    progress = ProgressPrinter(graph, plan, out)
    run = Run(graph, replace(request, plan=plan), progress)
    _supervise(run, progress, detached)
    reported = any(setup.coding or setup.settings.worktrees for setup in run.setups.values())
    rows = report.rows(graph, plan) if reported else []
    now = read_status(graph, plan, _MOST_IN_JSON if call.json else _MOST_NAMED, run.why_not)
    reason = run.reason if now.left else None
    stopped = run.stopping or reason is not None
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
        "branch": next(iter(run.branches), None),
    }

    def lines() -> Iterable[str]:
        yield from table_lines(rows)
        yield from attention_lines(rows)
        yield from _summary(now, progress, stopped, reason, file)
        if plans := {row.plan for row in rows if row.branch}:
            yield from gone_lines(find_gone(graph, plans, call.checkout))
            yield from merge_lines(review.unmerged(graph, plans, call.checkout))

    call.answer(summary, lines)
    return 1 if now.left else 0


def _see_off(call: Call, detached: Detached) -> int:
    shown = bytearray()

    def show(data: bytes) -> None:
        shown.extend(data if call.json else b"")
        click.echo(data, nl=False, err=call.json)

    with suppress(KeyboardInterrupt):  # it stops only the watching
        if (status := detached.watch(show)) is not None:
            click.echo(b"".join(shown.splitlines(keepends=True)[-1:]), nl=False)  # its answer
            return status
    lines = [
        f"The run goes on as process {detached.pid}. Its output: {one_line(detached.log, 500)}",
        "  $ outlive status    # how it is going",
        "  $ outlive stop",
    ]
    call.answer({"pid": detached.pid, "log": detached.log}, lambda: lines)
    return 0


def _supervise(run: Run, progress: ProgressPrinter, detached: Detached | None) -> None:
    announced, braking = False, False

    def on_signal(number: int, _: object) -> None:
        run.stop(now=run.stopping and number == signal.SIGINT)

    def tick() -> None:
        nonlocal announced, braking
        if detached is not None and run.is_under_way:
            detached.let_parent_go(progress.notice)
        if run.reason and not braking:
            braking = True
            progress.notice(f"stopping: {run.reason}")
        if run.stopping and not announced:
            announced = True
            progress.notice("stopping: agents have been asked to stop. Ctrl-C again kills them")
        with suppress(*STORE_TROUBLE):
            progress.draw(run.running)

    signal.signal(signal.SIGINT, on_signal)
    signal.signal(signal.SIGTERM, on_signal)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        signal.signal(signal.SIGHUP, on_signal)
    if detached is not None:
        detached.keep_awake()
    try:
        run.execute(tick)
        progress.print_sweeps()
    finally:
        progress.close()


def _summary(
    now: GraphStatus, progress: ProgressPrinter, stopped: bool, reason: str | None, file: str | None
) -> Iterable[str]:
    if not any(now.counts.values()):
        yield "There are no tasks. Give a plan to run, or add one with `outlive add`."
        return
    if not now.left and not progress.attempts:
        plan = one_line(shlex.quote(file or "FILE"), 2000)
        yield f"Nothing left to do: {plural(now.counts['done'], 'task')} already done."
        yield "To do one again: outlive redo TASK"
        yield f"To run a plan afresh, give it another name: outlive run {plan} --name NEW"
        return
    word = "Finished" if not now.left else "Stopped" if stopped else "Unfinished"
    took = f"{word} after {duration(progress.elapsed)}."
    yield f"\n{click.style(took, bold=True)} {counts_line(now.counts)}"
    if reason:
        yield click.style(f"Why: {printable(reason).strip()}", fg="red")
    yield from unfinished_lines(now, log_lines=5)
    if now.left:
        # A task that this run could not take has been given a command of its own above.
        waiting = [each for each in now.unfinished if each.task.phase in ("ready", "requeued")]
        can_start = now.counts["running"] or not all(each.next for each in waiting)
        if not (can_start or stopped or now.counts["held"] + now.counts["orphaned"]) and waiting:
            return
        when = "To carry on" if (can_start or stopped) and not reason else "After that, to carry on"
        again = f"{when}: {shlex.join(_again())}"
        if now.raise_cap:
            again = f"With a higher total, to carry on: {now.raise_cap}"
        yield f"\n{one_line(again, 2000)}"


def _again() -> list[str]:
    """This command line, less the store: the workspace remembers it, and it can hold a secret."""
    words = ["outlive"]
    for word in sys.argv[1:]:
        if words[-1] == "--store":
            words.pop()
        elif not word.startswith("--store=") and word != "--redo":
            words.append(word)
    return words
