"""agent"""

import os
import sys
import warnings
from contextlib import closing, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import click

from outlive.assistant.conversation import Conversation, Prompt, begin_solo, find_solo
from outlive.cli.call import Call, command, extra, fail, print_json
from outlive.cli.text import one_line, printable
from outlive.model.errors import InvalidArguments
from outlive.model.values import MAX_TEXT_BYTES, check_name

_RESTARTED = (
    "Your process was stopped, and has been started again. Carry on. "
    "Any task that you held is now orphaned: take it back with resume_task."
)


@command("agent", identity=True)
@click.argument("prompt", required=False)
@click.option(
    "--model",
    envvar="OUTLIVE_MODEL",
    metavar="PROVIDER:NAME",
    help="Any model that pydantic-ai knows [default: $OUTLIVE_MODEL].",
)
@click.option("--allow-shell", is_flag=True, help="Let it run any command, as you.")
@click.option("--read-only", is_flag=True, help="Let it only read files. Nothing is saved.")
@click.option("--continue", "newest", is_flag=True, help="Go on with the newest conversation.")
@click.option("--resume", metavar="ID", help="Go on with this conversation.")
@click.option(
    "--max-turns",
    type=click.IntRange(1),
    default=200,
    show_default=True,
    help="Stop after this many replies of the model.",
)
@click.option(
    "--max-cost",
    type=click.FloatRange(0, min_open=True),
    metavar="DOLLARS",
    help="Stop at this sum. The model's prices must be known.",
)
@click.option("--stream", is_flag=True, help="With --json, first print each step as a JSON line.")
def agent_command(
    call: Call,
    prompt: str | None,
    model: str | None,
    allow_shell: bool,
    read_only: bool,
    newest: bool,
    resume: str | None,
    max_turns: int,
    max_cost: float | None,
    stream: bool,
) -> int:
    """Run the built-in agent in this folder.

    It has the task tools, file tools and a sub-agent. Every step is saved, so after a crash
    --continue goes on where it stopped. PROMPT may be -, to read standard input.

    \b
    Examples:
      outlive agent "Work through the ready tasks" --model anthropic:claude-sonnet-5-5
      outlive agent --continue
    """
    with extra("agent"):
        from outlive.assistant.loop import Assistant, toolbox
        from outlive.assistant.provider import ConversationRejected, ModelLimited, Provider

    if stream and not call.json:
        raise InvalidArguments("--stream needs --json")
    if read_only and (allow_shell or newest or resume is not None):
        raise InvalidArguments("--read-only goes with none of --allow-shell, --continue, --resume")
    graph, folder, identity = call.graph, os.getcwd(), call.identity
    if prompt == "-":
        prompt = sys.stdin.buffer.read(MAX_TEXT_BYTES + 4).decode("utf-8-sig", "replace")
    if prompt is not None:
        prompt = check_name(prompt, "the prompt", MAX_TEXT_BYTES)
    solo = None
    if newest or resume is not None:
        if call.claim:
            raise InvalidArguments("an attempt continues by itself; drop --continue and --resume")
        solo = find_solo(graph, resume or "")
        model, folder = model or solo.model, solo.folder
        identity = call.given_identity or solo.identity
    elif prompt is None:
        raise InvalidArguments("give a prompt, or --continue to go on with the last conversation")
    if not model:
        raise InvalidArguments("name a model, as in --model anthropic:claude-sonnet-5-5")

    warn_once = cache(_tell)  # a model that is about to be retired is warned of on every request
    warnings.showwarning = lambda message, *_, **__: warn_once(str(message))
    with closing(Provider(model, max_cost, retries=not call.claim)) as provider:
        if read_only:
            agent_id = None
        elif call.claim:
            agent_id = graph.lease(call.claim).owner
        else:
            agent_id = (solo or begin_solo(graph, model, folder, identity)).id
            _tell(f"To go on after a stop: outlive agent --resume {agent_id[:8]}")
        unsaved = nullcontext(Conversation(graph, None, []))
        with Conversation.open(graph, agent_id) if agent_id else unsaved as conversation:
            first = _first_prompt(conversation, prompt, in_attempt=bool(call.claim))
            assistant = Assistant(
                graph,
                identity,
                tied=True,
                folder=Path(os.path.realpath(folder)),
                conversation=conversation,
                provider=provider,
                tools=toolbox(allow_shell=allow_shell, read_only=read_only),
                tell=print_json if stream else _show,
            )
            assistant.tell({"type": "start", "conversation": agent_id})
            try:
                text = assistant.run(first, max_turns)
            except ModelLimited as error:
                if stream:
                    print_json({"type": "limit", "retry_after": error.retry_after})
                fail(error, as_json=call.json)
                return os.EX_TEMPFAIL
            except ConversationRejected:
                if call.claim:
                    conversation.forget()  # the next attempt starts from the brief and checkpoint
                raise
    answer = {"conversation": agent_id, "text": text, "usage": provider.usage}
    call.answer(answer, lambda: [printable(text)])
    return 0


def _first_prompt(conversation: Conversation, text: str | None, in_attempt: bool) -> Prompt | None:
    if text is not None:
        # Each attempt is given the whole brief, and a long rate limit means many attempts.
        return Prompt(text, supersedes=in_attempt)
    if not conversation.steps:
        raise InvalidArguments("that conversation is empty; give a prompt")
    if conversation.final is not None or isinstance(conversation.steps[-1], Prompt):
        return None
    return Prompt(_RESTARTED)


def _show(event: dict[str, Any]) -> None:
    indent = "    " if event.get("delegated") else ""
    if event["type"] == "call":
        _tell(f"{event['name']} {event['arguments']}", f"{indent}> ")
    elif event["type"] == "text" or event.get("refused"):
        _tell(event["text"], indent)


def _tell(line: str, lead: str = "") -> None:
    click.echo(lead + one_line(line), err=True)
