"""For mypy, not for pytest. Under --strict, each ignored line must really be an error."""

from typing import assert_type

import outlive

app = outlive.App()


def plain(n: int) -> bytes:
    return b""


async def later(n: int) -> bytes:
    return b""


@app.task(retries=1)
async def child(ctx: outlive.Context, n: int, more: bool = False) -> str:
    return ""


async def calls(ctx: outlive.Context) -> None:
    assert_type(await ctx.step("a", plain, 1), bytes)
    assert_type(await ctx.step("a", later, n=1), bytes)
    assert_type(await ctx.call(child, 1, more=True), str)
    assert_type(await ctx.map(child, [1]), list[str])
    assert_type(await ctx.map(child, [1], return_exceptions=True), list[str | outlive.TaskHeld])
    assert_type(await app.run(child, 1, key="k"), str)
    assert_type(await app.result(await app.submit(child, 1, True)), str)

    await ctx.step("a", later, "1")  # type: ignore[call-overload]
    await ctx.call(child, "1")  # type: ignore[arg-type]
    await ctx.map(child, ["1"])  # type: ignore[arg-type]
    await app.run(child, "1")  # type: ignore[arg-type]
    await app.submit(child)  # type: ignore[arg-type]
    outlive.Ap  # type: ignore[attr-defined]  # noqa: B018
