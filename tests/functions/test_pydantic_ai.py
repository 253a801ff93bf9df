import asyncio
from dataclasses import dataclass

import pytest
from pydantic_ai import Agent, RunContext
from pydantic_ai.durable_exec.conformance import DurableEngineSuite, EngineRun
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

import outlive
from outlive.pydantic_ai import OutliveDurability
from support.functions import held, outcomes, run, shown, until


@pytest.fixture
def store():
    return "sqlite"


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Engine:
    """Every attempt ends by failing, so that a recovery is a real retry of the same task."""

    name = "Outlive"

    def __init__(self, app):
        self.app = app

        @app.task
        async def converse(ctx, prompt: str):
            try:
                self.output = (await self.agent.run(prompt)).output
            except Exception as error:
                self.output = error
            raise RuntimeError("to be recovered")

        self.converse = converse

    def durability(self):
        return OutliveDurability()

    async def run(self, agent, prompt):
        self.agent, self.prompt = agent, prompt
        with pytest.raises(outlive.TaskHeld, match="to be recovered"):
            await self.app.run(self.converse, prompt, key="it")
        detail = shown(self.app)
        units = [name.removeprefix(f"{agent.name}__") for name in detail.steps]
        return EngineRun(detail.id, self.output, units)

    async def recover(self, run, *, after=None):
        def forget_the_rest(tx):
            rows = tx.ledger.db.rows("SELECT name FROM payloads ORDER BY doc ->> 'place'")
            tx.ledger.db.run("DELETE FROM payloads WHERE name IN ?", [n for (n,) in rows[after:]])

        if after is not None:
            self.app.graph.session.run("write", forget_the_rest)
        self.app.graph.retry(run.id)
        return await self.run(self.agent, self.prompt)


class TestConformance(DurableEngineSuite):
    @pytest.fixture
    def engine(self, app):
        return Engine(app)


@dataclass
class Customer:
    name: str


def looking_up(calls):
    """An agent that calls its tool twice at once, and then answers with what the tool gave."""

    def model(messages, info):
        calls.append("model")
        if len(messages) == 1:
            return ModelResponse([ToolCallPart("look_up", {"shelf": n}) for n in (1, 2)])
        return ModelResponse([TextPart(" ".join(part.content for part in messages[-1].parts))])

    agent = Agent(FunctionModel(model), name="clerk", capabilities=[OutliveDurability()])

    @agent.tool
    async def look_up(run: RunContext[Customer], shelf: int) -> str:
        calls.append("tool")
        return f"{run.prompt}:{run.deps.name}:{shelf}"

    return agent


def test_runs_side_by_side_keep_their_own_replies_and_pay_once(app):
    agent = looking_up(calls := [])

    @app.task(retries=1)
    async def job(ctx) -> list[str]:
        asks = [("a", "ann"), ("b", "ann"), ("a", "bob")][:: 1 if ctx.attempt == 2 else -1]
        runs = await asyncio.gather(*(agent.run(p, deps=Customer(name)) for p, name in asks))
        assert ctx.attempt == 2
        return [each.output for each in runs]

    assert run(app, job) == ["a:ann:1 a:ann:2", "b:ann:1 b:ann:2", "a:bob:1 a:bob:2"]
    assert (calls.count("model"), calls.count("tool")) == (6, 6)


def test_a_streamed_run_is_replayed_and_one_in_a_thread_is_a_single_step(app):
    searches = []
    agent = Agent("test", name="a", capabilities=[OutliveDurability()])

    @agent.tool_plain
    def search() -> int:
        searches.append(1)
        return len(searches)

    @app.task(retries=1)
    async def job(ctx) -> list[str]:
        async with agent.run_stream("go") as stream:
            streamed = await stream.get_output()
        whole = await ctx.step("whole", lambda: agent.run_sync("go").output)
        assert ctx.attempt == 2
        return [streamed, whole]

    assert run(app, job, key="it") == ['{"search":1}', '{"search":2}']
    assert len(shown(app).steps) == 4


def test_outside_a_task_an_agent_runs_as_ever():
    assert looking_up([]).run_sync("a", deps=Customer("ann")).output == "a:ann:1 a:ann:2"


def one_tool(tool, calls):
    def model(messages, info):
        calls.append("model")
        said = messages[-1].parts[0].content
        return ModelResponse(
            [ToolCallPart(tool.__name__) if len(messages) == 1 else TextPart(said)]
        )

    return Agent(FunctionModel(model), name="a", tools=[tool], capabilities=[OutliveDurability()])


def test_a_tool_can_wait_for_a_person(app):
    async def approve(run: RunContext[outlive.Context]) -> str:
        return await run.deps.ask("Refund?")

    agent = one_tool(approve, calls := [])

    @app.task
    async def job(ctx) -> str:
        return (await agent.run("go", deps=ctx)).output

    async def main():
        running = asyncio.create_task(app.run(job, key="it"))
        await until(lambda: app.graph.counts()["held"])
        app.graph.answer(shown(app).id, "yes")
        return await running

    assert (asyncio.run(main()), len(calls)) == ("yes", 2)


def test_a_tool_whose_value_cannot_be_stored_holds_the_task_at_once(app):
    def careless():
        return object()

    agent = one_tool(careless, [])

    @app.task(retries=3)
    async def job(ctx):
        await agent.run("go")

    assert "careless cannot be stored" in held(app, job)
    assert outcomes(app) == ["gave_up"]
