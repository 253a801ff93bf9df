"""What every command shares: its options, its graph, and how it answers."""

import functools
import os
import sys
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import click
import msgspec

from outlive.cli.text import printable, printable_json, without_passwords
from outlive.graph import Graph, lookup, open_graph
from outlive.graph.controls import DEFAULT_IDENTITY
from outlive.model.errors import InvalidArguments, OutliveError, TaskStorageError, needs_extra
from outlive.model.values import MAX_JSON_BYTES, check_name, from_json, storable
from outlive.store.contract import PATIENCE, Mode, outage_patience
from outlive.store.disk import failure
from outlive.store.finding import find_checkout, find_workspace


class Call:
    """One use of a command."""

    def __init__(
        self, as_json: bool, store: str | None, workspace: str | None, name: str | None
    ) -> None:
        self.json = as_json
        self.store = store or os.environ.get("OUTLIVE_STORE") or None
        inherited = os.environ.get("OUTLIVE_WORKSPACE")
        self.workspace = workspace or inherited or find_workspace(_current_folder())
        self._named = bool(workspace or inherited)
        name = None if name is None else check_name(name, "--as")
        self.given_identity = name or os.environ.get("OUTLIVE_IDENTITY") or None
        self.identity = self.given_identity or DEFAULT_IDENTITY
        self.claim = os.environ.get("OUTLIVE_CLAIM") or None
        if workspace and inherited and os.path.realpath(workspace) != os.path.realpath(inherited):
            self.claim = None  # it belongs to another graph
        self._graph: Graph | None = None
        if name is not None and self.claim:
            self.people_only()

    @property
    def graph(self) -> Graph:
        """Under the attempt's claim, if this command runs inside an attempt."""
        if self._graph is None:
            graph = open_graph(self.workspace, self.store)
            self._graph = graph.under(self.claim) if self.claim else graph
            if self.claim:
                outage_patience.set(PATIENCE)
        return self._graph

    @functools.cached_property
    def checkout(self) -> str:
        """Where commands run, and settings are sought first."""
        root = os.path.realpath(self.workspace)
        return root if self._named else find_checkout(_current_folder(), root)

    @contextmanager
    def task(self, reference: str, mode: Mode = "write") -> Iterator[str]:
        """The id that TASK means, inside the one transaction that the command needs."""
        self.check_exists(reference)
        with self.graph.session.transaction(mode):
            yield self.graph.resolve(reference)

    def check_exists(self, reference: str) -> None:
        """A refusal must not create a workspace."""
        check_name(reference, "the task")
        if not self.graph.exists():
            raise lookup.not_found(reference)

    def people_only(self) -> None:
        if self.claim:
            self.graph.session.run("lease", self.graph.check_person)

    def answer(self, data: object, lines: Callable[[], Iterable[str]]) -> None:
        """Print `data` under --json, else the lines. Pass users' text in them through `text`."""
        if self.json:
            print_json(data)
        elif text := "\n".join(lines()):
            click.echo(text)

    def close(self) -> None:
        if self._graph is not None:
            self._graph.close()


def _current_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        raise TaskStorageError("the current folder has been deleted; cd to another") from None


def command(
    name: str, *, identity: bool = False, **settings: Any
) -> Callable[[Callable[..., int | None]], click.Command]:
    """Make a command of a function that takes a Call first and may return an exit status."""

    def decorate(function: Callable[..., int | None]) -> click.Command:
        @functools.wraps(function)
        def invoke(
            as_json: bool,
            store: str | None,
            workspace: str | None,
            as_name: str | None = None,
            **options: Any,
        ) -> int | None:
            call = None
            try:
                call = Call(as_json, store, workspace, as_name)
                return function(call, **options)
            except BrokenPipeError:
                raise
            except OSError as error:
                # With no file named, it is as likely to be standard output as the workspace.
                cause = failure(error) if error.filename else error.strerror or error
                raise TaskStorageError(str(cause)) from error
            finally:
                if call is not None:
                    call.close()

        made: click.Command = click.command(name, **settings)(invoke)
        if identity:
            who = "Who you are [default: $OUTLIVE_IDENTITY, else user]."
            made.params.append(click.Option(["--as", "as_name"], metavar="NAME", help=who))
        stores = "files, sqlite or a postgresql:// URL [default: $OUTLIVE_STORE, else as before]."
        folder = "The workspace [default: $OUTLIVE_WORKSPACE, else found from here]."
        made.params += [
            click.Option(["--json", "as_json"], is_flag=True, help="Answer in JSON."),
            click.Option(["--store"], metavar="STORE", help=stores),
            click.Option(["--workspace"], type=click.Path(file_okay=False), help=folder),
        ]
        return made

    return decorate


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Around the import of what needs an optional dependency."""
    try:
        yield
    except ImportError as error:
        raise InvalidArguments(f"{error}: {needs_extra('this', name)}") from None


def read_json(text: str, field: str) -> Any:
    """An argument that is JSON, or - for standard input."""
    if text == "-":
        data = sys.stdin.buffer.read(MAX_JSON_BYTES + 4)
        return from_json(data.removeprefix(BOM_UTF8), field)
    try:
        return from_json(text, field)
    except InvalidArguments as error:
        if not text[:1].isalpha():
            raise
        raise InvalidArguments(
            f"""{error}; text needs quotes of its own, as in '"done"'"""
        ) from None


def print_json(*values: object) -> None:
    """Each value on a line of its own."""
    sys.stdout.flush()
    sys.stdout.buffer.write(printable_json(msgspec.json.Encoder().encode_lines(values)))
    sys.stdout.buffer.flush()


def fail(error: OutliveError, *, as_json: bool) -> int:
    """Report a refusal, and return the exit status that it calls for."""
    message = without_passwords(storable(str(error)))
    if as_json:
        print_json({"error": {"code": error.code, "message": message}})
    else:
        click.echo(f"outlive: {printable(message)} [{error.code}]", err=True)
    return 2 if isinstance(error, InvalidArguments) else 1
