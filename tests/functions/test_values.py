import datetime
import enum
import os
import subprocess
import sys
import uuid
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, TypedDict

import msgspec
import pydantic
import pytest

from outlive.functions.codecs import Misfit, codec_for, result_codec
from outlive.functions.identity import digest


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Page(pydantic.BaseModel):
    page_url: str = pydantic.Field(alias="pageUrl")
    tags: set[str] = set()


class Note(pydantic.BaseModel):
    text: str


class Login(pydantic.BaseModel):
    password: pydantic.SecretStr


class Point(msgspec.Struct):
    x: int


class Point3(Point):
    z: int


class Memo(Note):
    to: str


@dataclass
class Visit:
    page: Page
    when: datetime.date
    colour: Colour = Colour.RED


PAGE = Page(pageUrl="a", tags={"x", "y"})


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Any, {"b": [1, 2.5, None], "a": "é\0"}),
        (None, None),
        (tuple[int, bytes], (1, b"\xff")),
        (dict[int, set[str]], {1: {"a", "b"}}),
        (uuid.UUID, uuid.UUID(int=7)),
        (Point | None, Point(3)),
        (list[Page | Note], [PAGE, Note(text="n")]),
        (Visit, Visit(PAGE, datetime.date(2020, 2, 29))),
    ],
)
def test_a_value_reads_back_by_its_annotation(annotation, value):
    doc, first = codec_for(annotation).freeze(value)
    assert first == codec_for(annotation).thaw(doc) == value
    assert type(first) is type(value)


@pytest.mark.parametrize(
    ("annotation", "value", "cause"),
    [
        (Any, Point(1), "no annotation"),
        (Any, {1: "a"}, "keys must be text"),
        (int, "7", "Expected `int`"),
        (float | None, float("nan"), "nan"),
        (list[Any], [object()], "cannot hold"),
        (Login, Login(password="hunter2"), "does not read back"),
        (Page, Note(text="n"), "Page"),
        (str, "x" * (17 << 20), "16 MiB"),
        (Point, Point3(1, 2), "Point3 would come back as a Point"),
        (dict[str, list[Note]], {"a": [Memo(text="t", to="b")]}, "Memo would come back"),
        (dict[str, Any], {"a": [Point(1)]}, "Point would come back as a dict"),
        (list, [datetime.date(2020, 1, 1)], "date would come back as a str"),
        (TypedDict("Row", {"a": int}), {"a": 1, "b": 2}, "no place for 'b'"),
    ],
    ids=count(),
)
def test_a_value_that_would_come_back_changed_is_refused(annotation, value, cause):
    with pytest.raises(Misfit, match=cause):
        codec_for(annotation).freeze(value)


def test_a_steps_type_is_found_on_any_kind_of_callable():
    def late(client: NotImported) -> Point: ...  # noqa: F821

    class Maker:
        def __call__(self) -> Point: ...

        async def make(self) -> Point: ...

    for function in (late, partial(late, 1), Maker(), Maker().make, Point):
        assert result_codec(function).thaw('{"x": 1}') == Point(1)
    assert result_codec(len).thaw('{"x": 1}') == {"x": 1}


def test_different_data_has_different_digests():
    values = [1, 1.5, True, "1", None, b"1", [1], [[1]], {"a": 1}, {"a": 2}, {1: 1}, {2}, Point(1)]
    values += [Point(2), PAGE, Page(pageUrl="b"), Colour.RED, Colour.BLUE, Path("a"), Path("b")]
    values += [uuid.UUID(int=1), uuid.UUID(int=2), Visit(PAGE, datetime.date(2020, 1, 1))]
    assert len(set(map(digest, values))) == len(values)


def test_a_digest_is_the_same_in_every_process():
    code = (
        "from outlive.functions.identity import digest\n"
        "loop = []; loop.append(loop)\n"
        "print(digest({'a', 'b', 'c', 1}, dict.fromkeys({'x', 'y', 'z'}), object(), loop, digest))"
    )
    printed = {
        subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": n}
        )
        for n in "12"
    }
    assert len(printed) == 1
    # The keys of stored steps rest on this.
    assert digest("step", "fetch", 1, {"page": [2.0, None]}) == "a917547e807662fc076d9ff7"
