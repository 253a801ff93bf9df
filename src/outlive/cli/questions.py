"""ask, answer"""

import shlex
import signal
from collections.abc import Iterable

import click

from outlive.cli.call import Call, command
from outlive.cli.text import name_of, printable, task_lines
from outlive.model.errors import InvalidArguments, LeaseLost
lazy from outlive.cli.status import carry_on_lines


@command("ask", context_settings={"ignore_unknown_options": True})
@click.argument("question")
def ask_command(call: Call, question: str) -> None:
    """Ask a person, from inside an attempt.

    It prints the answer to this same question, if there is one. Otherwise it never returns: the
    attempt is stopped at no charge, and the task is held until someone answers.

    \b
    Example:
      region=$(outlive ask "Which region?")
    """
    if call.claim is None:
        raise InvalidArguments("only a task asks, and this is not inside an attempt")
    lease = call.graph.lease(call.claim)
    grant = lease.record.state.lease
    answer = call.graph.ask(lease.record.spec.id, lease.owner, question)
    if answer is not None:
        call.answer({"answer": answer}, lambda: [printable(answer)])
    elif grant is not None and grant.terms.supervised:
        call.close()
        while True:  # an exit would let the script run on without its answer
            signal.pause()
    else:
        raise LeaseLost(f"task {lease.record.spec.name} is held until a person answers; stop")


@command("answer", identity=True)
@click.argument("task")
@click.argument("text")
def answer_command(call: Call, task: str, text: str) -> None:
    """Answer a task's question, which releases it.

    An approval takes yes or no. A live run carries on at once; otherwise run again.

    \b
    Example:
      outlive answer deploy eu-west-1
    """
    graph = call.graph
    with call.task(task) as task_id:
        entry = graph.entry(graph.answer(task_id, text, by=call.identity).id)

    def lines() -> Iterable[str]:
        yield from task_lines([entry.view])
        if entry.record.state.hold_kind in ("manual", "person", "source"):
            name = shlex.quote(name_of(entry.view))
            yield f"The answer is stored. To start the task again: outlive retry {name}"
        yield from carry_on_lines(call)

    call.answer(entry.view, lines)
