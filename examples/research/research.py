"""A planner, fifty researchers and an approval. Kill it at any point, and run it again."""

import asyncio

from pydantic_ai import Agent
from scripted import model, search

import outlive
from outlive.pydantic_ai import OutliveDurability

app = outlive.App(".")
planner = Agent(model, name="planner", output_type=list[str], capabilities=[OutliveDurability()])
researcher = Agent(model, name="researcher", tools=[search], capabilities=[OutliveDurability()])


@app.task(retries=2, timeout=600)
async def research(ctx: outlive.Context, topic: str) -> str:
    return (await researcher.run(topic)).output


@app.task
async def report(ctx: outlive.Context, question: str) -> list[str]:
    topics = (await planner.run(question)).output
    findings = await ctx.map(research, topics)
    return findings if await ctx.ask(f"Publish {len(findings)} findings?") == "yes" else []


if __name__ == "__main__":
    findings = asyncio.run(app.run(report, "Why do bridges fall?", key="report", concurrency=20))
    print(f"Published {len(findings)} findings.")
