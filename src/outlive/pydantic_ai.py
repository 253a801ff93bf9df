"""OutliveDurability: every model request and tool call of a pydantic-ai agent as a step."""

import uuid
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from outlive.functions.codecs import PLAIN, codec_for
from outlive.functions.execution import Execution, running
from outlive.functions.identity import digest
from outlive.model.errors import needs_extra

try:
    from pydantic_ai import AgentRunResult, RunContext
    from pydantic_ai import durable_exec as durable
    from pydantic_ai.capabilities import WrapRunHandler
    from pydantic_ai.messages import BaseToolCallPart, ModelMessage, ModelResponse
    from pydantic_ai.tools import AgentDepsT
except ImportError as error:
    raise ImportError(f"{error}: {needs_extra('outlive.pydantic_ai', 'agent')}") from error

__all__ = ["OutliveDurability"]


class _Unstorable(Exception):
    """A tool gave something that JSON cannot hold."""


@dataclass(init=False, kw_only=True)
class OutliveDurability(durable.BaseDurabilityCapability[AgentDepsT]):
    """Put it last in an agent's `capabilities`. Outside a task function it changes nothing."""

    engine_spec = durable.DurabilityEngineSpec(
        engine_name="Outlive",
        durable_unit_noun="step",
        durable_container_noun="task",
        codec=durable.JSON_CODEC,
        serialization_failure=lambda error: _Unstorable(str(error)),
        toolset_lifecycles={
            "function": "enter-always",
            "mcp": "enter-in-durable-unit",  # so that a replay starts no server
            "dynamic": "enter-never",
        },
    )

    @property
    def in_durable_context(self) -> bool:
        return running() is not None

    def get_durable_operation_backend(self) -> durable.DurableOperationBackend[None]:
        config = durable.RoleBasedOperationConfig(
            model=None, event=None, capability=None, tool=None
        )
        return _Steps(agent_name=self.name, default_model_id=self.default_model_id, config=config)

    def get_default_run_id(self) -> str | None:
        if not self.in_durable_context:
            return None
        execution = _execution()
        key = execution.scope().next_key(digest("run id", self.name))
        return str(uuid.uuid5(uuid.UUID(execution.record.spec.id), key))

    def get_default_conversation_id(self, run_id: str) -> str | None:
        return durable.conversation_id_from_run_id(run_id) if self.in_durable_context else None

    async def get_run_start_time(self, run_id: str) -> datetime | None:
        if not self.in_durable_context:
            return None

        async def now() -> datetime:
            return datetime.now(UTC)

        name = f"{self.name}__start"
        began: datetime = await _execution().step(name, digest(name), codec_for(datetime), now)
        return began

    async def durable_sleep(self, seconds: float) -> None:
        await _execution().sleep(seconds)

    async def wrap_run(
        self, ctx: RunContext[AgentDepsT], *, handler: WrapRunHandler
    ) -> AgentRunResult[Any]:
        if not self.in_durable_context:
            return await super().wrap_run(ctx, handler=handler)
        # Each run counts its own steps, so that runs under `asyncio.gather` cannot swap them.
        run = digest("run", self.name, ctx.prompt, ctx.deps, _said(ctx.messages))
        with _execution().within(run), durable.replay_scope():
            return await super().wrap_run(ctx, handler=handler)


class _Steps(durable.JournalCallableOperationBackend[None]):
    def execution_attempt(self) -> int:
        return _execution().record.state.attempts if running() else 1

    async def execute(
        self,
        *,
        operation_id: durable.DurableOperationId,
        name: str,
        body: Callable[[], Awaitable[object]],
        cache_key: tuple[object, ...],
        config: None,
    ) -> object:
        execution, executed = _execution(), False

        async def run() -> object:
            nonlocal executed
            executed = True
            try:
                return await body()
            except _Unstorable as error:
                execution.give_up(f"the value of the step {name} cannot be stored: {error}")

        which = _which(operation_id, cache_key)
        value = await execution.step(name, digest(name, which), PLAIN, run)
        durable.record_durable_unit(executed=executed)
        return value


def _execution() -> Execution:
    execution = running()
    assert execution is not None
    return execution


def _which(operation_id: durable.DurableOperationId, inputs: tuple[object, ...]) -> list[object]:
    """Where in its run an operation stands, and what the model said last.

    So a stored reply is never given to a conversation that has taken another turn. Messages hold
    the time and a tool's validated arguments may hold defaults, so neither is used whole.
    """
    which: list[object] = []
    for each in inputs:
        if isinstance(each, RunContext):
            replies = (m for m in reversed(each.messages) if isinstance(m, ModelResponse))
            which += [each.run_step, each.tool_call_id, _said(islice(replies, 1))]
        elif isinstance(each, durable.WorkspaceCall):
            which.append(each)
        elif isinstance(each, dict) and isinstance(operation_id, durable.CapabilityOperationId):
            which.append(_timeless(each))
    return which


def _timeless(value: object) -> object:
    """Plain data alone."""
    if isinstance(value, dict):
        return {name: _timeless(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_timeless(each) for each in value]
    return value if isinstance(value, str | int | float) else None


def _said(messages: Iterable[ModelMessage]) -> list[object]:
    return [
        part.args if isinstance(part, BaseToolCallPart) else getattr(part, "content", None)
        for message in messages
        for part in message.parts
    ]
