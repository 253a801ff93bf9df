"""The Python functions of the soak. Each attempt logs the value that every step gave it."""

import asyncio
import os

import outlive

app = outlive.App(".", limits={"api": 3})


async def token():
    await asyncio.sleep(0.03)
    return os.urandom(4).hex()


async def logged_step(ctx, task, name):
    value = await ctx.step(name, token)
    with open("effects", "a") as effects:
        effects.write(f"{task} {name} {value}\n")
    return value


@app.task(uses=["api"])
async def child(ctx: outlive.Context, number: int) -> str:
    first = await logged_step(ctx, number, "a")
    return first + "".join(await asyncio.gather(*(logged_step(ctx, number, s) for s in "bc")))


@app.task
async def parent(ctx: outlive.Context, children: int) -> None:
    await logged_step(ctx, "parent", "before")
    results = await ctx.map(child, list(range(children)))
    with open("effects", "a") as effects:
        effects.writelines(f"{n} result {result}\n" for n, result in enumerate(results))
