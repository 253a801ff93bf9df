import asyncio
import json
import sys
import threading
from dataclasses import dataclass

import pytest

import outlive
from outlive.graph import steps
from support.functions import held, one_store, outcomes, run, shown


@dataclass
class Page:
    number: int
    words: tuple[str, ...] = ()


def test_finished_steps_are_read_back_and_the_rest_are_run(app):
    calls, seen = [], []

    def fetch(number: int) -> Page:
        calls.append(threading.current_thread() is threading.main_thread())
        return Page(number, ["a"])

    async def count(page: Page) -> int:
        calls.append("count")
        return page.number

    @app.task(retries=1)
    async def read(ctx, number: int) -> Page:
        seen.append(await ctx.step("fetch", fetch, number))
        if ctx.attempt == 1:
            raise ValueError("once")
        return Page(await ctx.step("count", count, page=seen[-1]))

    assert run(app, read, 7, key="it") == Page(7)
    assert (calls, seen) == ([False, "count"], [Page(7, ("a",))] * 2)
    stored = app.graph.session.run("read", steps.of, app.graph.entry("it").record.state)
    assert [(step.name, json.loads(bytes(step.value))) for step in stored] == [
        ("fetch", {"number": 7, "words": ["a"]}),
        ("count", 7),
    ]
    assert run(app, read, 7, key="it") == Page(7) and len(seen) == 2


@one_store
def test_steps_that_start_in_another_order_keep_their_values(app):
    ticket = iter(range(100))

    async def draw(name):
        return [name, next(ticket)]

    @app.task(retries=1)
    async def lottery(ctx):
        names = "aabc" if ctx.attempt == 1 else "cbaa"
        drawn = await asyncio.gather(*(ctx.step("draw", draw, name) for name in names))
        assert ctx.attempt == 2
        return drawn

    assert run(app, lottery) == [["c", 3], ["b", 2], ["a", 0], ["a", 1]]


@one_store
def test_steps_with_no_arguments_are_told_apart_by_what_they_capture(app):
    calls, count = [], 0

    @dataclass
    class Word:
        text: str

        def upper(self):
            return self.text.upper()

    @app.task(retries=1)
    async def job(ctx):
        async def branch(text):
            async def counted():
                nonlocal count
                count += 1
                calls.append(text)
                return text

            steps = (lambda: text * 2, Word(text).upper, counted)
            return [await ctx.step("same name", step) for step in steps]

        found = await asyncio.gather(*map(branch, "ba" if ctx.attempt == 1 else "ab"))
        assert ctx.attempt == 2
        return found

    assert (run(app, job), count) == ([["aa", "A", "a"], ["bb", "B", "b"]], 2)


@one_store
@pytest.mark.parametrize("trouble", ["raises", "is cancelled"])
def test_a_replay_of_a_retry_loop_gets_the_try_that_worked(app, trouble):
    tries = []

    async def flaky():
        tries.append(len(tries))
        if len(tries) == 1 and trouble == "raises":
            raise TimeoutError
        await asyncio.sleep(3600 if len(tries) == 1 else 0)
        return tries[-1]

    @app.task(retries=1)
    async def insist(ctx):
        try:
            value = await asyncio.wait_for(ctx.step("flaky", flaky), None if tries else 0.01)
        except TimeoutError:
            value = await ctx.step("flaky", flaky)
        assert ctx.attempt == 2
        return value

    assert (run(app, insist), tries) == (1, [0, 1])


@one_store
def test_steps_inside_a_finished_step_do_not_shift_those_after_it(app):
    ticket = iter(range(100))

    @app.task(retries=1)
    async def nested(ctx):
        inner = await ctx.step("outer", lambda: ctx.step("draw", next, ticket))
        after = await ctx.step("draw", next, ticket)
        assert ctx.attempt == 2
        return [inner, after]

    assert run(app, nested) == [0, 1]


@one_store
def test_a_value_that_cannot_be_stored_holds_the_task_at_once(app):
    @app.task(retries=5)
    async def careless(ctx, where: str):
        if where == "result":
            return object()
        try:
            await ctx.step("open", lambda: {1, 2})
        except Exception:
            return "passed over"

    assert "the step 'open' cannot be stored" in held(app, careless, "step")
    assert "its result cannot be stored" in held(app, careless, "result", key="other")
    assert outcomes(app) == outcomes(app, "other") == ["gave_up"]


@one_store
def test_an_edited_function_is_held_until_it_fits_or_starts_afresh(app, workspace):
    def old() -> int:
        return 1

    def new() -> Page:
        return Page(2)

    @app.task
    async def job(ctx, size: int):
        page = await ctx.step("fetch", old if ctx.attempt == 1 else new)
        return page.number

    held(app, job, 3)
    app.graph.retry(shown(app).id)
    assert "the step 'fetch' no longer fits its type" in held(app, job, 3)

    edited = outlive.App(workspace)

    @edited.task(name="job")
    async def renamed(ctx, length: int): ...

    @edited.task
    async def nothing(ctx): ...

    app.graph.retry(shown(app).id)
    run(edited, nothing, concurrency=1)
    assert "job now needs length" in shown(app).reason
    app.graph.retry(shown(app).id, fresh=True)
    assert run(app, job, 3, key="it") == 2


@one_store
@pytest.mark.parametrize("in_a_step", [False, True])
def test_a_call_of_exit_fails_only_its_own_task(app, in_a_step):
    @app.task
    async def leave(ctx):
        await asyncio.gather(ctx.step("leave", sys.exit, 3)) if in_a_step else sys.exit(3)

    assert "exit" in held(app, leave).lower()


@one_store
def test_a_failure_leaves_its_traceback_in_the_logs(app, cli):
    def divide() -> float:
        return 1 / 0

    @app.task
    async def job(ctx):
        await ctx.step("divide", divide)

    assert "ZeroDivisionError" in held(app, job)
    assert "in divide\n    return 1 / 0" in cli("logs", "it").stdout


@one_store
def test_many_tasks_share_each_commit(app, monkeypatch):
    async def double(n: int) -> int:
        return 2 * n

    @app.task
    async def child(ctx, n: int) -> int:
        for _ in range(5):
            n = await ctx.step("double", double, n)
        return n

    @app.task
    async def parent(ctx) -> int:
        return sum(await ctx.map(child, range(200)))

    store, commits = app.graph.session.store, []
    commit = store.commit
    monkeypatch.setattr(store, "commit", lambda: commits.append(commit()))
    assert run(app, parent, concurrency=50) == 32 * sum(range(200))
    assert len(commits) < 200 * 7 / 3  # each child is taken, saves five steps, and ends
