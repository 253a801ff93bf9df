"""reject, land, sync"""

import signal
from collections.abc import Iterable

import click

from outlive.cli.call import Call, command
from outlive.cli.status import carry_on_lines
from outlive.cli.text import one_line, printable
from outlive.landing.git import listed
from outlive.model.reasons import headline, problem_in
from outlive.run import decisions
from outlive.run.assembly import Run
from outlive.run.decisions import Caller
from outlive.run.status import next_step


@command("reject", identity=True)
@click.argument("task")
@click.option("-m", "--message", "why", default="", metavar="WHY", help="For the history.")
@click.option("--downstream", is_flag=True, help="Also the tasks that landed on top of it.")
def reject_command(call: Call, task: str, why: str, downstream: bool) -> None:
    """Revert a task's commit on its plan's branch.

    The revert has to pass the plan's check. Unfinished tasks that wait for it are held.

    \b
    Example:
      outlive reject cache -m "we do not want a cache here"
    """
    task_id = _resolve(call, task)
    done = decisions.reject(call.graph, task_id, why, downstream=downstream, caller=_caller(call))

    def lines() -> Iterable[str]:
        reverted = f", and reverted on {done.branch} as {done.commit[:8]}" if done.commit else ""
        yield one_line(f"Rejected {listed(done.tasks)}{reverted}.", 2000)
        if done.held:
            yield one_line(f"Held, since they wait for it: {listed(done.held)}.", 2000)
        if done.redo:
            yield f"To have it done again: {printable(done.redo)} -m TEXT"

    call.answer(done, lines)


@command("land", identity=True)
@click.argument("task")
def land_command(call: Call, task: str) -> None:
    """Land a held task's worktree as it stands.

    You may mend its files first. The checks still have to pass, and no agent is run.

    \b
    Example:
      outlive land build
    """
    task_id = _resolve(call, task)
    done = decisions.land(call.graph, task_id, caller=_caller(call))

    def lines() -> Iterable[str]:
        what = f"landed on {done.branch} as {done.commit[:8]}" if done.commit else "changed nothing"
        yield one_line(f"{done.tasks[0]} is done, and {what}.", 1000)
        yield from carry_on_lines(call)

    call.answer(done, lines)


@command("sync", identity=True)
@click.option("--plan", metavar="NAME", help="Which plan, if several have a branch.")
def sync_command(call: Call, plan: str | None) -> int:
    """Merge your own branch's new commits into a plan's branch.

    If that conflicts or fails the check, a task is added for the plan's agent to mend it.

    \b
    Example:
      outlive sync --plan backlog
    """
    call.people_only()
    done = decisions.sync(call.graph, plan, caller=_caller(call))

    def lines() -> Iterable[str]:
        if done.mend:
            if done.problem:
                yield f"The merge {one_line(headline(done.problem), 1000)}."
            mend = call.graph.entry(done.mend)
            yield f"The plan's agent is to mend the merge, as task {done.mend[:8]}."
            if mend.phase == "held":
                yield f"That is held: {one_line(problem_in(mend.record.state.hold or ''), 1000)}"
                yield f"  $ {next_step(mend)}"
            yield from carry_on_lines(call)
        elif done.commit:
            yield one_line(f"Merged into {done.branch} as {done.commit[:8]}.", 500)
        else:
            yield one_line(f"{done.branch} is up to date.", 500)

    call.answer(done, lines)
    return 1 if done.mend else 0


def _resolve(call: Call, task: str) -> str:
    call.people_only()
    with call.task(task, "read") as task_id:
        return task_id


def _caller(call: Call) -> Caller:
    def stop_on_signals(run: Run) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: run.stop(now=run.stopping))

    def notice(text: str) -> None:
        click.echo(printable(text), err=True)

    return Caller(call.identity, call.checkout, call.store, notice, stop_on_signals)
