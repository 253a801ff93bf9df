"""stop"""

import time

import click

from outlive.cli.call import Call, command
from outlive.cli.status import run_line
from outlive.run.presence import ask_to_stop, live_runs


@command("stop")
def stop_command(call: Call) -> int:
    """Stop this workspace's runs, and wait until they have ended.

    It is as Ctrl-C: nothing is charged, and `outlive run` carries on later.

    \b
    Example:
      outlive stop
    """
    call.people_only()
    graph = call.graph
    runs = left = live_runs(graph, here=True)
    if runs:
        ask_to_stop(graph)
        click.echo("Stopping. Agents get a moment to end their work.", err=True)
    asked = {(run.pid, run.started) for run in runs}
    while not all(run.suspended for run in left):
        time.sleep(0.05)
        left = [run for run in live_runs(graph, here=True) if (run.pid, run.started) in asked]
    stopped = [run for run in runs if run.pid not in {each.pid for each in left}]

    def lines() -> list[str]:
        said = [f"Stopped {run_line(run)}" for run in stopped]
        said += [
            f"Process {r.pid} is suspended. It stops after `kill -CONT {r.pid}`." for r in left
        ]
        return [*said, "To carry on: outlive run"] if runs else ["No run is going."]

    call.answer({"stopped": stopped, "suspended": left}, lines)
    return 1 if left else 0
