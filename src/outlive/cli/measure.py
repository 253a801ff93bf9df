"""measure"""

import click

from outlive.cli.call import Call, command
from outlive.cli.text import name_of
from outlive.evolution import Trials
from outlive.graph import measures
from outlive.graph.views import TaskView
from outlive.model.errors import InvalidArguments


@command("measure", identity=True)
@click.argument("task", required=False)
@click.option("--quality", type=float, metavar="0..1", help="How good the result is.")
@click.option("--cost", type=float, metavar="DOLLARS", help="Added to what the task has cost.")
def measure_command(
    call: Call, task: str | None, quality: float | None, cost: float | None
) -> None:
    """Say how good a task's result is, and what it cost.

    It counts for the strategy that made the result. Inside an attempt, TASK is by default its own
    task. Any other must be completed. A coding agent may not measure.

    \b
    Example:
      outlive measure schema --quality 0.8
    """
    figures, graph = measures.check(quality, cost), call.graph
    if task is None and graph.ticket is None:
        raise InvalidArguments("this is not inside an attempt, so name the task with TASK")
    reference = graph.ticket.task_id if graph.ticket and task is None else str(task)
    call.check_exists(reference)

    def measure(_: object) -> TaskView:
        task_id = graph.resolve(reference)
        graph.measure(task_id, quality, cost, by=call.identity)
        return graph.entry(task_id).view

    measured = graph.session.run("write", measure)
    Trials(graph).settle()
    # An attempt's standard output is its result, which a confirmation must not become part of.
    said = [] if graph.ticket else [f"Measured {name_of(measured)}."]
    call.answer({"task": measured.id} | figures, lambda: said)
