"""The one place that talks to a model."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct, json
from pydantic_ai import exceptions, messages
from pydantic_ai.direct import model_request
from pydantic_ai.models import ModelRequestParameters, infer_model
from pydantic_ai.tools import ToolDefinition

from outlive.assistant.conversation import ModelAnswer, Prompt, Step, ToolCall
from outlive.model.errors import InvalidArguments, OutliveError
from outlive.tools import Tool

_Messages = messages.ModelMessagesTypeAdapter


class ModelFailed(OutliveError):
    code = "model_failed"


class ModelLimited(ModelFailed):
    """A rate limit or an outage, which will pass."""

    code = "model_limited"
    retry_after: float | None = None


class ModelRefused(ModelFailed):
    """A bad key, no credit or no such model: any other task would fare the same."""

    code = "model_refused"


class ConversationRejected(ModelFailed):
    """It is too long, or holds something that the provider will not take."""

    code = "conversation_rejected"


class CostSpent(ModelFailed):
    code = "cost_spent"


class ProcessUsage(Struct):
    """What this process has used."""

    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None  # in dollars, where the model's prices are known


class Provider:
    """Without `retries`, the caller waits out a limit: a client would sleep through it silently."""

    def __init__(self, model: str, max_cost: float | None = None, *, retries: bool = True) -> None:
        try:
            self._model = infer_model(model)
        except (exceptions.UserError, ImportError) as error:
            why = str(error).partition(" or pass it via")[0]  # the rest is advice for Python code
            hint = "" if ":" in model else " (write it as PROVIDER:NAME)"
            raise InvalidArguments(f"cannot use the model {model}{hint}: {why}") from None
        client: Any = getattr(self._model, "client", None)
        if not retries and hasattr(client, "max_retries"):
            client.max_retries = 0
        self._loop = asyncio.Runner()  # one for all requests, which share connections
        self._max_cost = max_cost
        self.usage = ProcessUsage()

    def close(self) -> None:
        self._loop.close()

    def ask(
        self, instructions: str, steps: Sequence[Step], tools: Iterable[Tool[Any]]
    ) -> ModelAnswer:
        if self._max_cost is not None and (self.usage.cost or 0) >= self._max_cost:
            raise CostSpent("the agent has reached its --max-cost; it can be continued from here")
        if self._max_cost is not None and self.usage.requests and self.usage.cost is None:
            raise ModelRefused(
                "this model's prices are unknown, so --max-cost cannot hold; drop it"
            )
        parameters = ModelRequestParameters(
            instruction_parts=[messages.InstructionPart(instructions)],
            # A provider's own strict mode would rewrite the schemas. The tools check them anyway.
            function_tools=[
                ToolDefinition(
                    name=tool.name,
                    description=tool.description,
                    parameters_json_schema=tool.schema,
                    strict=False,
                )
                for tool in tools
            ],
        )
        request = model_request(
            self._model,
            _history(steps),
            model_settings={"cache": True},
            model_request_parameters=parameters,
        )
        try:
            response = self._loop.run(request)
        except (exceptions.AgentRunError, exceptions.UserError) as error:
            raise _failure(error) from None
        self._count(response)
        calls = tuple(
            ToolCall(call.tool_call_id, call.tool_name, _as_text(call.args))
            for call in response.tool_calls
        )
        return ModelAnswer(
            response.text or "", calls, _Messages.dump_python([response], mode="json")[0]
        )

    def _count(self, response: messages.ModelResponse) -> None:
        usage = self.usage
        usage.requests += 1
        usage.input_tokens += response.usage.input_tokens
        usage.output_tokens += response.usage.output_tokens
        with suppress(LookupError, ValueError):
            usage.cost = (usage.cost or 0) + float(response.cost().total_price)


def _as_text(arguments: str | dict[str, Any] | None) -> str:
    return (
        arguments
        if arguments and isinstance(arguments, str)
        else json.encode(arguments or {}).decode()
    )


def _history(steps: Sequence[Step]) -> list[messages.ModelMessage]:
    history: list[messages.ModelMessage] = []
    parts: list[messages.ModelRequestPart] = []
    for step in steps:
        if isinstance(step, ModelAnswer):
            history += [messages.ModelRequest(parts), *_Messages.validate_python([step.message])]
            parts = []
        elif isinstance(step, Prompt):
            parts.append(messages.UserPromptPart(step.text))
        else:
            parts.append(messages.ToolReturnPart(step.name, step.text, step.call_id))
    return [*history, messages.ModelRequest(parts)]


def _failure(error: Exception) -> ModelFailed:
    match error:
        case (
            exceptions.ModelRateLimitError()
            | exceptions.ModelUnavailableError()
            | exceptions.ModelServerError()
            | exceptions.ModelConnectionError()
        ):
            limited = ModelLimited(f"the model cannot be had for now: {error}")
            limited.retry_after = error.retry_after
            return limited
        case (
            exceptions.ModelAuthenticationError()
            | exceptions.ModelQuotaExceededError()
            | exceptions.ModelNotFoundError()
        ):
            return ModelRefused(f"check the key, the credit and the model's name: {error}")
        case exceptions.ModelRequestRejectedError() | exceptions.ContentFilterError():
            return ConversationRejected(f"the model will not take this conversation: {error}")
    return ModelFailed(f"the model did not answer: {error}")
