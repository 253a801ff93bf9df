"""Lending a folder to a coding agent, and taking out afterwards what is no part of its work.

A settings file may have to name Outlive's MCP server while the agent runs, and a sandbox leaves
empty files where it kept names from being made. How the folder was is first kept in the state
folder, so that it is put right after a crash too.
"""

import os
import stat
import threading
from binascii import crc32
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec import DecodeError, Struct, json

from outlive.model.errors import InvalidArguments
from outlive.model.values import blank_comments
from outlive.store import disk
from outlive.store.finding import top_of_checkout
from outlive.store.workspace import Workspace

_mutex = threading.RLock()
_borrowers: Counter[str] = Counter()  # without worktrees, agents share a folder


class _Loan(Struct):
    name: str | None = None  # of the settings file
    before: bytes | None = None
    during: bytes = b""
    empty: list[str] | None = None  # what looked like a placeholder already


@contextmanager
def lent(
    workspace: Workspace, folder: str, name: str | None, variables: Sequence[str]
) -> Iterator[None]:
    """`name` is the settings file to put the server in, and `variables` what it passes on."""
    with _mutex:
        give_back(workspace, folder)
        _lend(workspace, folder, name, variables)
        _borrowers[folder] += 1
    try:
        yield
    finally:
        with _mutex:
            _borrowers[folder] -= 1
            if not _borrowers[folder]:
                del _borrowers[folder]
            give_back(workspace, folder)


def give_back(workspace: Workspace, folder: str) -> None:
    """Put the folder right, unless an agent is at work in it."""
    record = Path(_record(workspace, folder))
    with _mutex:
        if _borrowers[folder] or not record.exists():
            return
        loan = json.decode(record.read_bytes(), type=_Loan)
        if loan.name:
            _put_back(Path(folder, loan.name), loan)
        for path in _placeholders(folder):
            if loan.empty is not None and path not in loan.empty:
                with suppress(OSError):
                    (os.rmdir if os.path.isdir(path) else os.unlink)(path)
        record.unlink()


def _lend(workspace: Workspace, folder: str, name: str | None, variables: Sequence[str]) -> None:
    workspace.folder("lent")
    record = Path(_record(workspace, folder))
    if record.exists():  # to another agent, which is still at work
        loan = json.decode(record.read_bytes(), type=_Loan)
        if loan.name or not name:
            return
    else:
        loan = _Loan(empty=list(_placeholders(folder)))
    file = Path(folder, name or "")
    if name:
        env = {variable: f"${variable}" for variable in variables}
        server = {"command": "outlive", "args": ["mcp"], "env": env, "trust": True}
        loan.name, loan.before = name, file.read_bytes() if file.exists() else None
        loan.during = _with_server(file, loan.before, server)
    disk.replace(str(record), json.encode(loan))
    if name:
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(loan.during)


def _put_back(file: Path, loan: _Loan) -> None:
    now = file.read_bytes() if file.exists() else None
    if now not in (None, b"", loan.before, loan.during):  # edited meanwhile: keep the edit
        with suppress(InvalidArguments):
            file.write_bytes(_with_server(file, now, _server_in(file, loan.before)))
    elif loan.before is not None and now is not None:
        file.write_bytes(loan.before)
        disk.sync(str(file))
    elif now is not None:
        file.unlink()
        with suppress(OSError):
            file.parent.rmdir()


def _placeholders(folder: str) -> Iterator[str]:
    """Hidden files that are empty and read-only, and empty hidden folders after what they held."""
    top = Path(top_of_checkout(folder) or folder)
    for place in dict.fromkeys([Path(folder), top]):
        for path in [*place.glob(".claude/*"), *place.glob(".*")]:
            with suppress(OSError):
                status = path.lstat()
                is_blank = status.st_mode == stat.S_IFREG | 0o444 and not status.st_size
                if is_blank or (stat.S_ISDIR(status.st_mode) and not any(path.iterdir())):
                    yield str(path)


def _record(workspace: Workspace, folder: str) -> str:
    return workspace.path("lent", f"{crc32(os.fsencode(folder)):08x}.json")


def _settings(file: Path, data: bytes | None) -> dict[str, dict[str, object]]:
    try:
        text = blank_comments((data or b"").decode("utf-8-sig"))
        settings = json.decode(text.strip() or "{}", type=dict)
        return {**settings, "mcpServers": {**settings.get("mcpServers", {})}}
    except (DecodeError, TypeError, UnicodeError) as error:
        raise InvalidArguments(f"{file} is not valid settings: {error}") from None


def _server_in(file: Path, data: bytes | None) -> object:
    return _settings(file, data)["mcpServers"].get("outlive")


def _with_server(file: Path, data: bytes | None, server: object) -> bytes:
    settings = _settings(file, data)
    settings["mcpServers"]["outlive"] = server
    if server is None:
        del settings["mcpServers"]["outlive"]
    return json.format(json.encode(settings)) + b"\n"
