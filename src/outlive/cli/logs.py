"""logs"""

import time

import click

from outlive.attempt import logs
from outlive.cli.call import Call, command, print_json
from outlive.cli.text import one_line, printable
from outlive.graph import Graph
from outlive.model.errors import InvalidArguments
from outlive.model.events import AttemptRecord
from outlive.model.reasons import headline

_POLL = 0.1


@command("logs")
@click.argument("task")
@click.option("--attempt", "number", type=click.IntRange(1), help="Only this one [default: all].")
@click.option("--follow", "-f", is_flag=True, help="Go on until the task is done or held.")
def logs_command(call: Call, task: str, number: int | None, follow: bool) -> None:
    """Print what a task's attempts printed.

    For an attempt on another machine, this gives the end of its log. With --follow, --json prints
    one object for each new piece of text.

    \b
    Example:
      outlive logs words/count -f
    """
    graph = call.graph
    with call.task(task, "read") as task_id:
        attempts = list(enumerate(graph.attempts(task_id), 1))
    if number is not None and number > len(attempts):
        raise InvalidArguments(f"there is no attempt {number}: the task has had {len(attempts)}")
    if follow:
        _follow(call, task_id, number or max(1, len(attempts)), only=number is not None)
        return
    streams = [_Stream(graph, n, attempt) for n, attempt in attempts if number in (None, n)]
    if call.json:
        print_json({"logs": [stream.piece() for stream in streams]})
    elif not streams:
        click.echo("It has not been started.", err=True)
    for stream in () if call.json else streams:
        stream.show(as_json=False)


def _follow(call: Call, task_id: str, number: int, *, only: bool) -> None:
    graph, stream = call.graph, None
    while True:
        with graph.snapshot():
            phase, attempts = graph.entry(task_id).phase, graph.attempts(task_id)
        if len(attempts) >= number:
            stream = stream or _Stream(graph, number, attempts[number - 1])
            stream.attempt = attempts[number - 1]
            stream.show(as_json=call.json)
            if only and stream.attempt.outcome is not None:
                return
        if len(attempts) > number:
            number, stream = number + 1, None
        elif phase in ("done", "held"):
            return
        else:
            time.sleep(_POLL)


class _Stream:
    """One attempt's log, a piece at a time."""

    def __init__(self, graph: Graph, number: int, attempt: AttemptRecord) -> None:
        self._number, self.attempt = number, attempt
        self._log = logs.Follower(graph, attempt)
        self._introduced = False

    def piece(self) -> dict[str, object]:
        attempt = self.attempt
        facts = {"attempt": self._number, "host": attempt.facts.get("host")}
        return facts | {"outcome": attempt.outcome, "text": self._log.read(self.attempt)}

    def show(self, *, as_json: bool) -> None:
        if as_json:
            if (piece := self.piece())["text"]:
                print_json(piece)
            return
        if not self._introduced:
            self._introduced = True
            facts, outcome = self.attempt.facts, self.attempt.outcome or "running"
            where = f" on {facts['host']}" if facts.get("host") else ""
            how = headline(facts.get("reason") or outcome)
            title = one_line(f"--- attempt {self._number}{where}: {how}")
            click.secho(title, dim=True)
        text = click.unstyle(self._log.read(self.attempt)).replace("\r\n", "\n").replace("\r", "\n")
        ended = self.attempt.outcome is not None
        click.echo(printable(text), nl=bool(text) and ended and not text.endswith("\n"))
