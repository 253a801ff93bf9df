"""Annotations as people write them: deferred, quoted, aliased, generic and lazily imported."""

import sys
from dataclasses import dataclass
from types import ModuleType
from typing import Self

import pytest

import outlive
from support.functions import held, run

PROGRAM = """
import dataclasses, pathlib, typing
import pydantic
lazy from decimal import Decimal
lazy from not_installed import Client
if typing.TYPE_CHECKING:
    from outlive import Context
    from fractions import Fraction

def make(client: Client | None, value: Fraction) -> {annotation}:
    return value

@app.task
async def echo(ctx: Context, value: {annotation}) -> {annotation}:
    return await ctx.step("make", make, None, value)

@dataclasses.dataclass
class Box[T]:
    item: T

@dataclasses.dataclass
class Node:
    price: Decimal
    below: list[Node]

class Cat(pydantic.BaseModel):
    lives: int

class Dog(pydantic.BaseModel):
    tricks: list[str]

class Crate[T](pydantic.BaseModel):
    item: T
    label: str = ""

type Pet = Cat | Dog
type Pair[T] = tuple[T, T]
type Tree = int | list[Tree]

value = {value}
"""


@pytest.fixture
def store():
    return "sqlite"


@pytest.mark.parametrize("header", ["", "from __future__ import annotations"])
@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        ("Decimal", "__import__('decimal').Decimal('1.5')"),
        ("'list[Node]'", "[Node(Decimal(1), [Node(Decimal(2), [])])]"),
        ("Box[Pair[pathlib.Path]]", "Box((pathlib.Path('a'), pathlib.Path('b')))"),
        ("Box[Cat]", "Box(Cat(lives=9))"),
        ("list[Pet]", "[Cat(lives=9), Dog(tricks=[])]"),
        ("Pair[Pet]", "(Cat(lives=9), Dog(tricks=[]))"),
        ("Crate[Cat]", "Crate(item=Cat(lives=9))"),
        ("list[Box[int] | Node]", "[Box(1), Node(Decimal(1), [])]"),
        ("Tree", "[1, [2, [3]]]"),
    ],
)
def test_a_value_keeps_its_type(app, monkeypatch, header, annotation, value):
    module = ModuleType("program")
    monkeypatch.setitem(sys.modules, "program", module)
    module.app = app
    exec(header + PROGRAM.format(annotation=annotation, value=value), vars(module))
    assert run(app, module.echo, module.value) == module.value


def test_a_local_class_may_be_defined_after_the_function(app):
    @app.task
    async def job(ctx) -> Late:
        return await ctx.step("parse", Late.parse, "7")

    @dataclass
    class Late:
        n: int

        @classmethod
        def parse(cls, text: str) -> Self:
            return cls(int(text))

    assert run(app, job) == Late(7)


def test_a_type_that_only_a_checker_knows_is_named(app):
    def fetch() -> Missing:  # noqa: F821
        return {1}

    @app.task
    async def job(ctx):
        await ctx.step("fetch", fetch)

    @app.task
    async def takes(ctx, thing: Missing): ...  # noqa: F821

    assert "'Missing' is not defined; it must exist when the program runs" in held(app, job)
    with pytest.raises(outlive.InvalidArguments, match="annotation of thing in takes"):
        run(app, takes, 1)
