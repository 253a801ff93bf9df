"""A dump as a file of JSON Lines: a header, the lines, and an end that shows it to be whole."""

import os
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from msgspec import MsgspecError, Struct, json

from outlive.graph.handle import Graph
from outlive.model.errors import InvalidArguments, OutliveError
from outlive.model.values import MIB
from outlive.store.contract import FORMAT_VERSION
lazy from outlive.graph.dump import Line, dump
lazy from outlive.graph.restore import BadDump, restore

_LONGEST_LINE = 128 * MIB  # a cognitive state has six parts of up to 16 MiB


class Header(Struct, tag_field="type", tag="outlive-export"):
    version: int


class End(Struct, tag_field="type", tag="end"):
    lines: int  # between the header and this


class Totals(Struct, frozen=True):
    tasks: int
    events: int
    agents: int


class LineCount:
    """Counts lines as they pass."""

    def __init__(self) -> None:
        self.counts: Counter[object] = Counter()

    def count(self, lines: Iterable[Line]) -> Iterator[Line]:
        for line in lines:
            self.counts[line.__struct_config__.tag] += 1
            yield line

    @property
    def totals(self) -> Totals:
        return Totals(self.counts["task"], self.counts["event"], self.counts["agent"])


def export(graph: Graph, file: BinaryIO) -> Totals:
    """Write one moment of the graph. Writers are not held up."""
    counter, encode = LineCount(), json.Encoder().encode
    with graph.session.transaction("read") as tx:
        file.write(encode(Header(FORMAT_VERSION)) + b"\n")
        for line in counter.count(dump(tx.ledger)):
            file.write(encode(line) + b"\n")
    file.write(encode(End(counter.counts.total())) + b"\n")
    return counter.totals


def is_export(path: str) -> bool:
    """A pipe is never taken for one, since looking would use up its start."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        first = file.read(4096).removeprefix(BOM_UTF8).lstrip().partition(b"\n")[0]
    return first.startswith(b"{") and b'"outlive-export"' in first[:100]


def load_export(graph: Graph, path: str) -> Totals:
    """Restore an export into an empty graph, all or nothing."""
    counter = LineCount()
    with open(path, "rb") as file:
        reader = _Reader(file)
        try:
            reader.check_header()
            with graph.session.transaction("shape") as tx:
                graph.check_person(tx)
                restore(tx.ledger, counter.count(reader.lines()), "this workspace")
        except BadDump as error:
            where = path if error.line is None else f"{path}, line {reader.number}"
            raise InvalidArguments(f"{where}: {error}; nothing was restored") from None
    return counter.totals


class _Reader:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._decode = json.Decoder(Header | Line | End).decode
        self.number = 0  # of the last line read

    def check_header(self) -> None:
        header = self._next()
        if not isinstance(header, Header):
            raise BadDump("it does not start as an export does")
        if not 1 <= header.version <= FORMAT_VERSION:
            raise BadDump(
                f"it is in version {header.version}, and this Outlive reads up to "
                f"{FORMAT_VERSION}; upgrade Outlive"
            )

    def lines(self) -> Iterator[Line]:
        count = 0
        while not isinstance(line := self._next(), End):
            if line is None:
                raise BadDump("it is cut short, with no end line")
            if isinstance(line, Header):
                raise BadDump("another export starts here", self.number)
            count += 1
            yield line
        if line.lines != count:
            raise BadDump(f"it has {count:,} lines, and its end says {line.lines:,}")
        if self._next() is not None:
            raise BadDump("it goes on after its end", self.number)

    def _next(self) -> Header | Line | End | None:
        while data := self._file.readline(_LONGEST_LINE + 1):
            self.number += 1
            if len(data) > _LONGEST_LINE:
                raise BadDump("it is longer than 128 MiB", self.number)
            if data := data.removeprefix(BOM_UTF8).strip():
                try:
                    line: Header | Line | End = self._decode(data)
                except (MsgspecError, OutliveError, UnicodeError, RecursionError) as error:
                    raise BadDump(str(error), self.number) from None
                return line
        return None
