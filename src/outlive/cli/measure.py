"""measure"""

import click

from outlive.cli.call import Call, command
from outlive.cli.text import name_of
from outlive.evolution import Trials
from outlive.graph import leases, measures
from outlive.graph.lookup import require
from outlive.graph.views import TaskView
from outlive.model.errors import InvalidArguments
from outlive.store.session import Tx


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
    claim = graph.own_claim
    reference = task if task is not None else claim.task_id if claim else None
    if reference is None:
        raise InvalidArguments("this is not inside an attempt, so name the task with TASK")
    call.check_exists(reference)

    def measure(tx: Tx) -> TaskView:
        caller = leases.require_held(tx, claim) if claim else None
        record = require(tx, graph.resolve(reference))
        measures.measure(tx, record, call.identity, quality, cost, caller=caller)
        return graph.entry(record.spec.id).view

    measured = graph.session.run("write", measure)
    Trials(graph).settle()
    # An attempt's standard output is its result, which a confirmation must not become part of.
    said = [] if claim else [f"Measured {name_of(measured)}."]
    call.answer({"task": measured.id} | figures, lambda: said)
