"""events"""

import time
from collections.abc import Iterator
from contextlib import closing

import click
from msgspec.structs import asdict

from outlive.cli.call import Call, command, print_json
from outlive.cli.text import compact, one_line
from outlive.graph import Graph
from outlive.model.events import Event, ending_in_words
from outlive.model.values import MAX_INTEGER

_PAGE = 1000
_LOOK_ANYWAY = 2.0  # seconds: a wake-up is only a hint


@command("events")
@click.argument("task", required=False)
@click.option("--follow", "-f", is_flag=True, help="Stay, and print events as they happen.")
@click.option(
    "--after",
    type=click.IntRange(0, MAX_INTEGER**2),
    default=0,
    metavar="SEQ",
    help="Start after this event.",
)
@click.option("--jsonl", is_flag=True, help="One JSON object a line, as --follow --json gives.")
def events_command(call: Call, task: str | None, follow: bool, after: int, jsonl: bool) -> None:
    """Print the history of the graph, or of one task.

    Events are numbered, so a follower that was stopped can go on with --after, and miss none.

    \b
    Example:
      outlive events --follow --json
    """
    graph = call.graph
    task_id = None if task is None else graph.resolve(task)
    whole = []
    for page in _pages(graph, task_id, after, follow):
        keys = _keys(graph, page)
        if call.json or jsonl:
            rows = [asdict(event) | {"key": keys.get(event.task_id)} for event in page]
            if follow or jsonl:
                print_json(*rows)
            else:
                whole += rows
        else:
            click.echo("\n".join(_line(event, keys.get(event.task_id)) for event in page))
    if call.json and not (follow or jsonl):
        print_json({"events": whole})


def _pages(graph: Graph, task_id: str | None, after: int, follow: bool) -> Iterator[list[Event]]:
    # Listening starts before the first read, so that nothing falls between the two.
    with closing(graph.session.store.listen()) as listener:
        while True:
            page = graph.events(after, _PAGE)
            after = page[-1].seq if page else after
            if wanted := [event for event in page if task_id in (None, event.task_id)]:
                yield wanted
            if len(page) < _PAGE:
                if not follow:
                    return
                listener.wait(_LOOK_ANYWAY)


def _keys(graph: Graph, page: list[Event]) -> dict[str | None, str | None]:
    ids = {event.task_id for event in page if event.task_id}
    records = graph.session.run("read", lambda tx: tx.ledger.find(ids))
    removed = {e.task_id: e.data.get("key") for e in page if e.kind == "removed"}
    return removed | {task_id: record.spec.key for task_id, record in records.items()}


def _line(event: Event, key: str | None) -> str:
    when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(event.time))
    name = one_line(key or (event.task_id or "-")[:8])
    facts = " ".join(
        f"{one_line(fact)}={compact(value, 120)}"
        for fact, value in event.data.items()
        if value not in (None, "")
    )
    kind = one_line(ending_in_words(event.kind, {}))
    line = f"{event.seq:>5}  {when}  {kind:10}  {name}  by {one_line(event.actor, 40)}"
    return f"{line}  {facts}".rstrip()
