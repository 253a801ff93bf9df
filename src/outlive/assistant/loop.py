"""Asking the model and running its tools, for the agent and its sub-agent."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from msgspec import Meta
from msgspec.structs import replace

from outlive.assistant import files
from outlive.assistant.conversation import Conversation, ModelAnswer, Prompt, ToolCall, ToolResult
from outlive.assistant.files import FolderContext
from outlive.assistant.provider import ConversationRejected, ModelFailed, Provider
from outlive.assistant.shell import shell
from outlive.model.errors import InvalidArguments, OutliveError
from outlive.model.values import check_name, from_json
from outlive.tools import GUIDE, TOOLS, Arguments, Reply, Tool, Toolbox, replies

SUB_AGENT_TURNS = 30

Event = dict[str, Any]  # a piece of progress

_INSTRUCTIONS = (
    "You are an agent working in one folder, unattended. Do the work with your tools, then reply "
    f"with a short report and no tool call. {GUIDE} The graph is for work that must outlast you; "
    "todo_write is only for your own next steps."
)
_READING = "You are an agent that reads one folder with its tools, and then replies as it is asked."
_UNKNOWN = (
    "Your process was killed during this call, so its outcome is unknown: it may have taken effect "
    "fully, partly or not at all. It was not run again. Check before you repeat it."
)
_NOT_RUN = "This call was not run, because your process was killed before it. Repeat it if needed."


class TurnsSpent(OutliveError):
    code = "turns_spent"


class Assistant(FolderContext, frozen=True, kw_only=True):
    """One agent at work, and the context of its tools."""

    conversation: Conversation
    provider: Provider
    tools: Toolbox[Assistant]
    tell: Callable[[Event], None]

    def run(self, prompt: Prompt | None, turns: int) -> str:
        """Go on from the last saved step until the model has its last word, and return that."""
        conversation = self.conversation
        instructions = _READING if all(tool.read_only for tool in self.tools) else _INSTRUCTIONS
        self._settle()
        if prompt is not None:
            conversation.add(prompt)
        while (final := conversation.final) is None:
            if turns <= 0:
                raise TurnsSpent("the agent has used its turns; it can be continued from here")
            turns -= 1
            answer = self.provider.ask(instructions, conversation.steps, self.tools)
            conversation.add(answer)  # before any call, so that none can ever run twice
            self.tell({"type": "usage", "usage": self.provider.usage})
            if answer.text and answer.calls:
                self.tell({"type": "text", "text": answer.text})
            for call in answer.calls:
                self._call(call)
        return final

    def _settle(self) -> None:
        """Answer the calls that a death left open. Only the first of them can have begun."""
        for place, call in enumerate(self.conversation.unanswered):
            if place == 0 and self.conversation.delegate().steps:
                self._call(call)  # the sub-agent's steps were saved too, so it just goes on
            else:
                self.conversation.add(
                    ToolResult(call.id, call.name, _NOT_RUN if place else _UNKNOWN)
                )

    def _call(self, call: ToolCall) -> None:
        self.tell({"type": "call", "name": call.name, "arguments": call.arguments})
        try:
            reply = self.tools.call(self, call.name, from_json(call.arguments, "the arguments"))
        except InvalidArguments as error:
            reply = Reply.refusal(error)
        except _Halt as halt:
            raise halt.failure from None
        self.conversation.add(ToolResult(call.id, call.name, reply.text))
        self.tell({"type": "result", "text": reply.text, "refused": reply.code is not None})


class _Halt(Exception):
    """Carries a failure past the toolbox, which would hand it to the model as a refusal."""

    def __init__(self, failure: ModelFailed) -> None:
        self.failure = failure


class Todo(Arguments, frozen=True):
    content: Annotated[str, Meta(min_length=1, max_length=500)]
    status: Literal["pending", "in_progress", "completed"]


class Todos(Arguments, frozen=True):
    todos: Annotated[tuple[Todo, ...], Meta(max_length=50)]


class Delegation(Arguments, frozen=True):
    description: Annotated[str, Meta(description="The whole job: it sees nothing else.")]


def todo_write(context: Assistant, arguments: Todos) -> object:
    """Replace your scratch list of next steps. It lives only in this conversation: nobody else
    sees it, and it neither creates nor completes tasks."""
    return replies.cut({"todos": arguments.todos}, replies.PAGE)


def task(context: Assistant, arguments: Delegation) -> str:
    """Hand one job to a sub-agent and wait for its report. It starts with no history, shares your
    folder, the graph and your identity, and gets 30 turns. This adds no task to the graph."""
    description = check_name(arguments.description, "description", replies.MAX_REPLY)
    helper = replace(
        context,
        conversation=context.conversation.delegate(),
        tools=Toolbox(tool for tool in context.tools if tool.name != "task"),
        tell=lambda event: context.tell(event | {"delegated": True}),
    )
    steps = helper.conversation.steps
    used = sum(isinstance(step, ModelAnswer) for step in steps)
    try:
        report = helper.run(None if steps else Prompt(description), SUB_AGENT_TURNS - used)
    except TurnsSpent, ConversationRejected:
        raise TurnsSpent(
            "the sub-agent ran out of turns or of context; check what it did, and split the rest"
        ) from None
    except ModelFailed as failure:
        raise _Halt(failure) from None
    return str(replies.cut(report, replies.PAGE)) or "The sub-agent ended without a report."


def toolbox(*, allow_shell: bool, read_only: bool = False) -> Toolbox[Assistant]:
    if read_only:
        return Toolbox(tool for tool in files.TOOLS if tool.read_only)
    own: list[Tool[Assistant]] = [Tool(todo_write), Tool(task), *files.TOOLS]
    return Toolbox([*TOOLS, *own, *([Tool(shell)] if allow_shell else [])])
