"""A stand-in for a model and a search engine. It needs no key, and bills to calls.log."""

import asyncio
import random

from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import AgentInfo, FunctionModel

TOPICS, SEARCHES = 50, 5


async def search(query: str) -> str:
    """Look something up."""
    return f"a page about {query}"


async def reply(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
    prompt, turn = messages[0].parts[-1].content, len(messages) // 2
    with open("calls.log", "a") as bill:
        print(prompt, "turn", turn, file=bill)
    await asyncio.sleep(random.uniform(0.02, 0.1))
    if info.output_tools:  # the planner
        topics = [f"bridge {n}" for n in range(TOPICS)]
        return ModelResponse([ToolCallPart(info.output_tools[0].name, {"response": topics})])
    if turn < SEARCHES:
        return ModelResponse([ToolCallPart("search", {"query": f"{prompt}, part {turn}"})])
    return ModelResponse([TextPart(f"What is known of {prompt}.")])


model = FunctionModel(reply)
