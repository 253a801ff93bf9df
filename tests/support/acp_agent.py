"""A stand-in for an agent of the Agent Client Protocol, on the official SDK.

$STAGE/acp.json holds one list of steps for each prompt that it will get. It notes what it is told
in $STAGE/acp.log.
"""

import asyncio
import json
import os
import signal
import subprocess
from pathlib import Path

import acp
from acp import schema

STAGE = Path(os.environ["STAGE"])
OPTIONS = [
    schema.PermissionOption(option_id=kind, name=kind, kind=kind)
    for kind in ("allow_always", "allow_once", "reject_once")
]


def note(what, **facts):
    with (STAGE / "acp.log").open("a") as log:
        print(json.dumps({"what": what, **facts}), file=log)


class StandIn:
    def on_connect(self, client):
        self.client = client

    async def initialize(self, protocol_version, **_):
        able = schema.AgentCapabilities(load_session=True)
        return schema.InitializeResponse(protocol_version=protocol_version, agent_capabilities=able)

    async def new_session(self, cwd, mcp_servers=None, **_):
        self.servers = mcp_servers or []
        note("new", servers=[[server.name, *server.args] for server in self.servers])
        return schema.NewSessionResponse(session_id="the-session")

    async def load_session(self, cwd, session_id, mcp_servers=None, **_):
        self.servers = mcp_servers
        note("load", session=session_id)
        await self.say(session_id, "A replay of old words.")
        return schema.LoadSessionResponse()

    async def prompt(self, session_id, prompt, **_):
        note("prompt", text=prompt[0].text)
        steps, *later = json.loads((STAGE / "acp.json").read_text())
        (STAGE / "acp.json").write_text(json.dumps(later))
        for name, *arguments in steps:
            if await getattr(self, name)(session_id, *arguments) == "refused":
                break  # as the real ones end their turn
        return schema.PromptResponse(stop_reason="end_turn")

    async def say(self, session, text):
        words = schema.TextContentBlock(type="text", text=text)
        chunk = schema.AgentMessageChunk(session_update="agent_message_chunk", content=words)
        await self.client.session_update(session_id=session, update=chunk)

    async def shell(self, session, command):
        call = schema.ToolCallUpdate(
            tool_call_id=command, kind="execute", raw_input={"command": command}
        )
        answer = await self.client.request_permission(
            session_id=session, tool_call=call, options=OPTIONS
        )
        note("permission", command=command, answer=answer.outcome.option_id)
        if answer.outcome.option_id == "reject_once":
            return "refused"
        return subprocess.run(command, shell=True, check=True)

    async def complete(self, session):
        """With only the program and the variables that it was given for the task tools."""
        (server,) = self.servers
        arguments = json.dumps({"task_id": os.environ["OUTLIVE_TASK_ID"], "result": "Did it."})
        subprocess.run(
            [server.command, "tool", "complete_task", arguments],
            env={variable.name: variable.value for variable in server.env},
            stdout=subprocess.DEVNULL,
            check=True,
        )

    async def fail(self, session, code, message):
        raise acp.RequestError(code, message)

    async def die(self, session):
        """Once the supervisor has stored the conversation's id."""
        while not (STAGE / "die").exists():
            await asyncio.sleep(0.02)
        os.kill(os.getpid(), signal.SIGKILL)


asyncio.run(acp.run_agent(StandIn()))
