"""Running an App's tasks in a test."""

import asyncio
import time
from contextlib import asynccontextmanager

import pytest

import outlive

AT_ONCE = outlive.RestartPolicy(backoff=0)
one_store = pytest.mark.parametrize("store", ["sqlite"], indirect=True)


def run(app, function, *args, **options):
    return asyncio.run(app.run(function, *args, **options))


def held(app, function, *args, key="it"):
    """Run a task that ends up held, and return the refusal's words."""
    with pytest.raises(outlive.TaskHeld) as refusal:
        run(app, function, *args, key=key)
    return str(refusal.value)


def shown(app, reference="it"):
    return app.graph.show(app.graph.resolve(reference))


def outcomes(app, reference="it"):
    return [attempt.outcome for attempt in app.graph.attempts(app.graph.resolve(reference))]


async def until(condition):
    """The condition's first true value. The deadline only turns a hang into a failure."""
    deadline = time.monotonic() + 30
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        await asyncio.sleep(0.005)
    return value


@asynccontextmanager
async def serving(app, **options):
    task = asyncio.create_task(app.serve(**options))
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()
