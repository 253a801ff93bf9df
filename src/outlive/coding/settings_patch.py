"""Naming Outlive's MCP server in a project's settings file, for only as long as an agent runs.

What the file held is kept in the state folder first, so it is put back after a crash too.
"""

import os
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
from outlive.store.workspace import Workspace

_mutex = threading.RLock()
_borrowers: Counter[str] = Counter()  # without worktrees, agents share a folder


class _Loan(Struct):
    name: str
    before: bytes | None
    during: bytes


@contextmanager
def lent(workspace: Workspace, folder: str, name: str, variables: Sequence[str]) -> Iterator[None]:
    with _mutex:
        if not _borrowers[folder]:
            give_back(workspace, folder)
            _lend(workspace, folder, name, variables)
        _borrowers[folder] += 1
    try:
        yield
    finally:
        with _mutex:
            _borrowers[folder] -= 1
            give_back(workspace, folder)


def give_back(workspace: Workspace, folder: str) -> None:
    record = Path(_record(workspace, folder))
    with _mutex:
        if _borrowers[folder] or not record.exists():
            return
        loan = json.decode(record.read_bytes(), type=_Loan)
        file = Path(folder, loan.name)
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
        record.unlink()


def _lend(workspace: Workspace, folder: str, name: str, variables: Sequence[str]) -> None:
    file = Path(folder, name)
    before = file.read_bytes() if file.exists() else None
    env = {variable: f"${variable}" for variable in variables}
    server = {"command": "outlive", "args": ["mcp"], "env": env, "trust": True}
    during = _with_server(file, before, server)
    workspace.folder("lent")
    disk.replace(_record(workspace, folder), json.encode(_Loan(name, before, during)))
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(during)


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
