"""Registering the server with a coding agent or an editor.

The entry is spliced into the client's file as text, so every other byte stays as it was.
"""

import json
import os
import re
import shutil
import sys
import tomllib
from codecs import BOM_UTF8
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from outlive.model.errors import InvalidArguments
from outlive.model.values import blank_comments

_NAME = "outlive"
_STRING = r'"(?:[^"\\]|\\.)*"'
_KEY_OR_BRACKET = re.compile(rf"({_STRING})\s*:\s*\{{|{_STRING}|[\[\]{{}}]")

Entry = dict[str, Any]


def _add_to_json(text: str, entry: Entry) -> str:
    text = text if text.strip() else "{}\n"
    # Some clients allow comments. Blanking them keeps every position.
    bare = blank_comments(text)
    settings = json.loads(bare)
    if not isinstance(settings, dict) or not isinstance(settings.get("mcpServers", {}), dict):
        raise ValueError("it and its mcpServers must be objects")
    if _NAME in settings.get("mcpServers", {}):
        return text
    at, level = bare.index("{") + 1, 0
    member: Entry = {"mcpServers": {_NAME: entry}}
    depth = 0
    for token in _KEY_OR_BRACKET.finditer(bare):
        if depth == 1 and token[1] and json.loads(token[1]) == "mcpServers":
            at, level, member = token.end(), 1, {_NAME: entry}
        depth += (token[0][-1] in "[{") - (token[0] in ("]", "}"))
    indented = re.search(r'\n([ \t]+)"', text)
    step = indented[1] if indented else "  "
    lines = json.dumps(member, indent=step, ensure_ascii=False).split("\n")[1:-1]
    added = "".join(f"\n{step * level}{line}" for line in lines)
    added += f"\n{step * level}" if bare[at:].lstrip().startswith("}") else ","
    return text[:at] + _with_line_ends_of(text, added) + text[at:]


def _add_to_toml(text: str, entry: Entry) -> str:
    servers = tomllib.loads(text).get("mcp_servers", {})
    if isinstance(servers, dict) and _NAME in servers:
        return text
    pairs = "".join(f"{k} = {json.dumps(v, ensure_ascii=False)}\n" for k, v in entry.items())
    gap = "" if not text else "\n" if text.endswith("\n") else "\n\n"
    text += _with_line_ends_of(text, f"{gap}[mcp_servers.{_NAME}]\n{pairs}")
    tomllib.loads(text)  # an inline table cannot be extended
    return text


def _with_line_ends_of(text: str, added: str) -> str:
    return added.replace("\n", "\r\n") if "\r\n" in text else added


class Client(Struct, frozen=True):
    path: str  # in the workspace
    add: Callable[[str, Entry], str] = _add_to_json
    options: tuple[str, ...] = ()
    required: bool = False  # Codex starts without a server that is slower than itself, unless so

    def registered(self, before: bytes) -> bytes:
        """The file's bytes with the server in them. An entry that is already there is kept."""
        program, *arguments = _program()
        entry: Entry = {"command": program, "args": [*arguments, "mcp", *self.options]}
        entry |= {"required": True} if self.required else {}
        body = before.removeprefix(BOM_UTF8)
        try:
            return before[: len(before) - len(body)] + self.add(body.decode(), entry).encode()
        except (ValueError, RecursionError) as error:
            raise InvalidArguments(
                f"cannot add the server to {self.path}: {error}. Nothing was changed; mend the file"
            ) from None


CLIENTS = {
    "claude": Client(".mcp.json"),
    "codex": Client(".codex/config.toml", _add_to_toml, required=True),
    "gemini": Client(".gemini/settings.json"),
    # An editor starts its servers in a folder of its own choosing.
    "cursor": Client(".cursor/mcp.json", options=("--workspace", "${workspaceFolder}")),
}


def _program() -> list[str]:
    """The bare name, which can be shared, unless it is found only while a virtualenv is active."""
    found, own = shutil.which(_NAME), os.path.join(os.path.dirname(sys.executable), _NAME)
    if not os.path.exists(own):
        return [sys.executable, "-P", "-m", _NAME]
    only_here = found == own and sys.prefix != sys.base_prefix
    return [_NAME if found and os.path.samefile(found, own) and not only_here else own]
