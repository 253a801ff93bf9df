"""File tools, confined to one folder. Their docstrings are what a model reads."""

import os
import re
import stat
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from outlive.model.errors import InvalidArguments, TaskStorageError
from outlive.model.values import MIB, check_name, quoted
from outlive.store import disk
from outlive.store.workspace import SETTINGS_FILE, STATE_FOLDER
from outlive.tools import Arguments, Tool, ToolContext
from outlive.tools.replies import PAGE

_MAX_FILE = 16 * MIB
# Writing to .git or the settings would run commands without --allow-shell.
_CLOSED = (STATE_FOLDER, ".git")
# What is read is sent to the model's provider, and saved in the ledger.
_SECRET_NAME = re.compile(
    r"\.env(rc|\.(?!.*(example|sample|template|dist)$).*)?"
    r"|\.(aws|gnupg|ssh|git-credentials|netrc|npmrc|pgpass|pypirc)",
    re.I,
)
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(\s|\\n)+[\w+/:-]{10}")


class FolderContext(ToolContext, frozen=True, kw_only=True):
    folder: Path  # with no link in it

    def locate(self, path: str, *, writing: bool = False) -> Path:
        """Where a path really leads, if the agent may go there."""
        check_name(path, "path", 4_000)
        real = Path(os.path.realpath(self.folder / path))
        if not real.is_relative_to(self.folder):
            raise InvalidArguments(f"{quoted(path)} is outside your folder; use a relative path")
        if self.is_closed(real):
            raise InvalidArguments(
                f"{quoted(path)} belongs to git or to Outlive; for tasks, use the task tools"
            )
        if self.is_secret(real):
            raise InvalidArguments(f"{quoted(path)} may hold secrets, so it is closed to you")
        if writing and real.name.casefold() == SETTINGS_FILE:
            raise InvalidArguments(f"only a person may change {SETTINGS_FILE}; say what is needed")
        return real

    def is_secret(self, real: Path) -> bool:
        return any(map(_SECRET_NAME.fullmatch, real.relative_to(self.folder).parts))

    def is_closed(self, real: Path) -> bool:
        if any(part.casefold() in _CLOSED for part in real.relative_to(self.folder).parts):
            return True
        # The state folder may be a link, or hold this agent's own worktree.
        state = Path(self.graph.workspace.path())
        return real.is_relative_to(state) and state / "worktrees" not in self.folder.parents


class Reading(Arguments, frozen=True):
    path: str
    offset: Annotated[int, Meta(ge=0, description="Characters to skip.")] = 0


class Writing(Arguments, frozen=True):
    path: str
    content: str


class Editing(Arguments, frozen=True):
    path: str
    old: Annotated[str, Meta(min_length=1)]
    new: str


class FolderListing(Arguments, frozen=True):
    path: str = "."


class Search(Arguments, frozen=True):
    text: Annotated[str, Meta(min_length=1)]
    path: str = "."


def read_file(context: FolderContext, arguments: Reading) -> str:
    """Read a text file. A long one comes in parts."""
    text = _read(context.locate(arguments.path))
    end = arguments.offset + PAGE
    more = f"\n[cut: read on with offset {end}]" if end < len(text) else ""
    return text[arguments.offset : end] + more or "[nothing]"


def write_file(context: FolderContext, arguments: Writing) -> str:
    """Create or replace a text file, and any folders that it needs."""
    _write(context.locate(arguments.path, writing=True), arguments.content)
    return "Written."


def edit_file(context: FolderContext, arguments: Editing) -> str:
    """Replace the one place in a file that holds exactly `old` with `new`."""
    path = context.locate(arguments.path, writing=True)
    text, old, new = _read(path), arguments.old, arguments.new
    if "\r\n" in text and "\r" not in old + new:  # models write \n whatever they have read
        old, new = old.replace("\n", "\r\n"), new.replace("\n", "\r\n")
    if (found := text.count(old)) != 1:
        step = "include more of the lines around it" if found else "read the file again"
        raise InvalidArguments(f"`old` is in the file {found} times, not once; {step}")
    _write(path, text.replace(old, new))
    return "Edited."


def list_files(context: FolderContext, arguments: FolderListing) -> str:
    """List one folder. The names of folders end with a slash."""
    with disk.storage_errors():
        paths = sorted(context.locate(arguments.path).iterdir())
        return _lines(p.name + "/" * p.is_dir() for p in paths if not context.is_closed(p))


def search_files(context: FolderContext, arguments: Search) -> str:
    """Find the lines that hold exactly this text, in a file or under a folder. Hidden folders and
    node_modules are passed over."""

    def matches() -> Iterator[str]:
        for path in _walk(context, context.locate(arguments.path)):
            try:
                text = _read(path)
            except InvalidArguments, TaskStorageError:
                continue
            for number, line in enumerate(text.split("\n") if arguments.text in text else (), 1):
                if arguments.text in line:
                    yield f"{path.relative_to(context.folder)}:{number}: {line.strip()[:200]}"

    return _lines(matches())


TOOLS: list[Tool[FolderContext]] = [
    Tool(read_file, read_only=True),
    Tool(write_file),
    Tool(edit_file),
    Tool(list_files, read_only=True),
    Tool(search_files, read_only=True),
]


def _read(path: Path) -> str:
    with disk.storage_errors():
        status = path.stat()
        if not stat.S_ISREG(status.st_mode) or status.st_size > _MAX_FILE:
            raise InvalidArguments(f"{quoted(path.name)} is not a file of at most 16 MiB")
        data = path.read_bytes()
        if _PRIVATE_KEY.search(data):
            raise InvalidArguments(
                f"{quoted(path.name)} holds a private key, so it is closed to you"
            )
        try:
            return data.decode()
        except UnicodeDecodeError:
            raise InvalidArguments(f"{quoted(path.name)} is not UTF-8 text") from None


def _write(path: Path, text: str) -> None:
    with disk.storage_errors():
        if path.exists() and not path.is_file():
            raise InvalidArguments(f"{quoted(path.name)} is not a file")
        path.parent.mkdir(parents=True, exist_ok=True)
        disk.replace(str(path), text.encode(), private=False)


def _walk(context: FolderContext, top: Path) -> Iterator[Path]:
    """Files, without following a link."""
    if not top.is_dir():
        yield top
    for folder, folders, names in os.walk(top):
        folders[:] = sorted(n for n in folders if not n.startswith(".") and n != "node_modules")
        if not context.is_closed(Path(folder)):
            paths = (Path(folder, name) for name in sorted(names) if name not in _CLOSED)
            yield from (
                path for path in paths if not (path.is_symlink() or context.is_secret(path))
            )


def _lines(lines: Iterator[str]) -> str:
    text = "\n".join(islice(lines, 1_000))
    more = len(text) > PAGE or next(lines, None) is not None
    text = text[:PAGE] + ("\n[cut: there is more, so narrow the request]" if more else "")
    return text.encode(errors="replace").decode() or "[nothing]"  # a name may not be UTF-8
