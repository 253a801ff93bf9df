"""A client of the Agent Client Protocol, as a program of its own.

The protocol is a two-way exchange, and a guardian only feeds a process and reads it. So this
starts the agent, gives it the prompt from standard input, answers its requests for permission, and
prints what happens as the JSON lines that `AcpStream` reads.
"""

import asyncio
import logging
import os
import re
import shutil
import sys
from typing import Any

import acp
from acp import schema
from msgspec import json

from outlive.coding.acp import BridgeOrder
from outlive.coding.permissions import Access
from outlive.coding.stream import Trouble, call_of
from outlive.model.values import MIB
from outlive.tools import TOOLS

_AUTH_REQUIRED = -32000
_MOST_REFUSED_TURNS = 10
_GO_ON = (
    "This call is not allowed here: {call}. Nobody stopped you. Go on in another way, or give "
    "your final answer again."
)
_TOOL_NAMES = "|".join(tool.name for tool in TOOLS)
# With the server's name before or after it: another server may have a create_task too.
_TASK_TOOL = re.compile(rf"(?:mcp_+)?outlive[_/:. -]+({_TOOL_NAMES})\b|({_TOOL_NAMES}) \(outlive ")

Call = dict[str, Any]  # a tool call, in the protocol's JSON


class _Failed(Exception):
    def __init__(self, trouble: Trouble | None, message: str) -> None:
        super().__init__(message)
        self.trouble = trouble


def permits(access: Access, call: Call) -> bool:
    kind, name = call.get("kind"), call.get("name", "")
    if kind == "execute":
        command = _input_of(call).get("command")
        return access.mode != "read" and isinstance(command, str) and access.may_run(command)
    if kind in ("edit", "delete", "move"):
        places = [*call.get("locations", ()), *call.get("content", ())]
        paths = [place["path"] for place in places if "path" in place]
        return bool(paths) and all(map(access.may_write, paths))
    if kind in ("read", "search", "think") or (kind == "fetch" and access.hosts):
        return True
    return access.mode != "read" and (name in access.tools or bool(_TASK_TOOL.match(name)))


class _Client:
    """What the agent calls. It is offered no files and no terminal, so it uses its own."""

    def __init__(self, access: Access) -> None:
        self.listening = False  # loading a conversation replays it
        self.refused: str | None = None  # the last call of this turn, if it was refused
        self.counts_tokens = False
        self._access = access
        self._calls: dict[str, Call] = {}
        self._shown: set[str] = set()

    async def session_update(self, session_id: str, update: Any, **_: Any) -> None:
        event = _plain(update)
        match event["sessionUpdate"] if self.listening else None:
            case "agent_message_chunk":
                if text := event["content"].get("text"):
                    _tell("text", text=text)
                if tokens := event.get("_meta", {}).get("usage", {}).get("totalTokens"):
                    self.counts_tokens = True
                    _tell("usage", tokens=tokens)
            case "usage_update" if event.get("cost", {}).get("currency") == "USD":
                _tell("usage", cost=event["cost"]["amount"])
            case "tool_call":
                self.refused = None
                self._follow(event)
            case "tool_call_update":
                self._follow(event)
            case "agent_thought_chunk":
                _tell("alive")  # a long thought is no silence

    async def request_permission(
        self, options: list[schema.PermissionOption], session_id: str, tool_call: Any, **_: Any
    ) -> schema.RequestPermissionResponse:
        call = self._updated(_plain(tool_call))
        # Never "always": the agent would store that, and stop asking.
        wanted = "allow_once" if permits(self._access, call) else "reject_once"
        option = next((each for each in options if each.kind == wanted), None)
        if option is None or wanted == "reject_once":
            self.refused = _described(call)
            self._shown.add(call["toolCallId"])
            _tell("denied", call=self.refused)
        if option is None:
            cancelled = schema.DeniedOutcome(outcome="cancelled")
            return schema.RequestPermissionResponse(outcome=cancelled)
        selected = schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
        return schema.RequestPermissionResponse(outcome=selected)

    def _updated(self, event: Call) -> Call:
        """An update has only the fields that changed. Only a call's first title names its tool."""
        call = self._calls.setdefault(event["toolCallId"], {})
        call |= {name: value for name, value in event.items() if value}
        call.setdefault("name", call.get("title", ""))
        return call

    def _follow(self, event: Call) -> None:
        call, name = self._updated(event), event["toolCallId"]
        if call.get("status", "pending") != "pending" and name not in self._shown:
            self._shown.add(name)
            _tell("call", call=_described(call))
        if event.get("status") in ("completed", "failed"):
            blocks = (block.get("content", {}) for block in event.get("content", ()))
            _tell("result", text="\n".join(block.get("text", "") for block in blocks))
            del self._calls[name]
            self._shown.discard(name)


async def converse(order: BridgeOrder, prompt: str) -> None:
    client: Any = _Client(order.access)
    transport = {"limit": 64 * MIB}  # the longest line
    async with acp.spawn_agent_process(
        client, *order.argv, env=os.environ, transport_kwargs=transport
    ) as (agent, process):
        try:
            session = await _open(agent, order)
            _tell("start", conversation=session)
            client.listening = True
            await _prompt(agent, client, session, prompt)
        except acp.RequestError as error:
            details = "" if error.data is None else f" {json.encode(error.data).decode()}"
            trouble: Trouble | None = "broken" if error.code == _AUTH_REQUIRED else None
            raise _Failed(trouble, f"{error}{details}") from None
        except ConnectionError:
            # As the agent ended, so that a kill is a crash, and a rejected flag is found out.
            status = await process.wait()
            raise SystemExit(128 - status if status < 0 else status or 1) from None


async def _open(agent: Any, order: BridgeOrder) -> str:
    able = _plain(await agent.initialize(acp.PROTOCOL_VERSION)).get("agentCapabilities", {})
    place = {"cwd": order.access.folder, "mcp_servers": _servers(order)}
    if order.conversation is None:
        session = await agent.new_session(**place)
    elif "resume" in able.get("sessionCapabilities", {}):
        session = await agent.resume_session(session_id=order.conversation, **place)
    elif able.get("loadSession"):
        session = await agent.load_session(session_id=order.conversation, **place)
    else:
        raise _Failed("error", "it cannot resume a conversation")
    name: str = order.conversation or session.session_id
    if order.model:
        options = _plain(session).get("configOptions", ())
        option = next((each for each in options if each.get("category") == "model"), None)
        if option is None:
            raise _Failed("broken", "it offers no choice of model; give its profile model_args")
        try:
            await agent.set_config_option(option["id"], name, order.model)
        except acp.RequestError as error:
            raise _Failed("broken", f"it refused the model {order.model}: {error}") from None
    return name


def _servers(order: BridgeOrder) -> list[schema.McpServerStdio]:
    if order.access.mode == "read":
        return []
    names = (name for name in order.variables if name in os.environ)
    env = [schema.EnvVariable(name=name, value=os.environ[name]) for name in names]
    command = shutil.which("outlive") or "outlive"
    return [schema.McpServerStdio(name="outlive", command=command, args=["mcp"], env=env)]


async def _prompt(agent: Any, client: _Client, session: str, text: str) -> None:
    """Agents take a refusal for a person's wish to stop, so the turn is begun again."""
    for _ in range(_MOST_REFUSED_TURNS):
        client.refused = None
        answer = await agent.prompt(session, [schema.TextContentBlock(type="text", text=text)])
        tokens = _plain(answer).get("usage", {}).get("totalTokens", 0)
        _tell("usage", tokens=0 if client.counts_tokens else tokens)
        _tell("turn")  # so that the next turn's words are not joined to these
        if answer.stop_reason == "refusal":
            raise _Failed("error", "the model refused to go on")
        if client.refused is None:
            return
        text = _GO_ON.format(call=client.refused)


def _plain(message: Any) -> dict[str, Any]:
    return dict(message.model_dump(mode="json", by_alias=True, exclude_none=True))


def _input_of(call: Call) -> dict[str, Any]:
    given = call.get("rawInput")
    return given if isinstance(given, dict) else {}


def _described(call: Call) -> str:
    kind, given = call.get("kind", "other"), _input_of(call)
    if kind == "execute":
        return call_of("shell", given)
    if call.get("locations"):
        return call_of(kind, {"file_path": call["locations"][0]["path"]})
    name = call["name"] or kind
    return call_of(tool[1] or tool[2] if (tool := _TASK_TOOL.match(name)) else name, given)


def _tell(kind: str, **fields: object) -> None:
    sys.stdout.buffer.write(json.encode({"type": kind, **fields}) + b"\n")
    sys.stdout.buffer.flush()


def main() -> int:
    order = json.decode(sys.argv[1], type=BridgeOrder)
    logging.disable()  # the SDK logs a traceback for each of an agent's own extensions
    try:
        if not shutil.which(order.argv[0]):
            advice = "install it, or set its command in outlive.toml"
            raise _Failed("broken", f"there is no program {order.argv[0]!r}; {advice}")
        asyncio.run(converse(order, sys.stdin.buffer.read().decode(errors="replace")))
    except _Failed as failure:
        _tell("error", trouble=failure.trouble, message=str(failure))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
