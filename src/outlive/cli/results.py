"""results"""

import sys

import click
from msgspec import json

from outlive.cli.call import Call, command
from outlive.cli.text import printable_json
from outlive.graph.results import Results
from outlive.model.wording import plural


@command("results")
@click.argument("task", metavar="[KEY]", required=False)
@click.option("--plan", metavar="NAME", help="Only this plan's tasks.")
def results_command(call: Call, task: str | None, plan: str | None) -> None:
    """Print one JSON line for each completed task: key, item and result.

    KEY is one task, or a task with for_each, which stands for all its items.

    \b
    Example:
      outlive results convert > converted.jsonl
    """
    results, encode = Results(call.graph, task, plan), json.Encoder().encode
    # Counted first: a task that completes meanwhile may be missed, and must not go unmentioned.
    unfinished = 0 if call.claim and task is None else results.unfinished()
    sys.stdout.buffer.writelines(printable_json(encode(each)) + b"\n" for each in results)
    if unfinished:
        sys.stdout.flush()
        click.echo(f"outlive: no result yet for {plural(unfinished, 'task')}", err=True)
