"""Codex. It runs any command in its sandbox, and has no other way to be confined."""

import re
import tomllib
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path

from outlive.coding.permissions import Access, caches
from outlive.coding.preset import AccessSetup, Environment, Preset, home_in, inline_toml
from outlive.coding.stream import Event, Stream, call_of, cause_of, output_of
from outlive.process import Job
from outlive.store.records.coding import Usage

_SANDBOX_REFUSALS = ("Read-only file system", "Operation not permitted", "not on the allowlist")
_REJECTED = re.compile(r"codex_core::tools.*?`(.*)` rejected: ")
_RESET = re.compile(r"try again at (?:(\w{3} \d+)\w\w, (\d{4}) )?(\d+:\d\d [AP]M)", re.I)


class CodexStream(Stream):
    structured = True
    running_totals = ("tokens",)

    def read(self, event: Event) -> str:
        item = event.get("item") or {}
        match event["type"], item.get("type"):
            case "thread.started", _:
                self.begin(event["thread_id"])
            case "turn.completed", _:
                usage = event["usage"]
                self.usage = Usage(int(usage["input_tokens"]) + int(usage["output_tokens"]))
            case "turn.failed", _:
                message = event["error"]["message"]
                text = self.fail(cause_of(message), message)
                self.lifts = _reset_in(message)
                return text
            case "item.started", "command_execution":
                return f"> {call_of('shell', item)}\n"
            case "item.started", "mcp_tool_call":
                return f"> {call_of(item['tool'], item['arguments'])}\n"
            case "item.completed", _:
                return self._finished(item)
            case "error", _:  # it may yet recover
                return f"warning: {event['message']}\n"
        return ""

    def read_errors(self, text: str) -> None:
        for command in _REJECTED.findall(text):  # these give no event
            self.deny(call_of("shell", {"command": command}))

    def _finished(self, item: Event) -> str:
        match item["type"]:
            case "agent_message":
                return self.say(item["text"])
            case "error":
                return f"warning: {item['message']}\n"
            case "file_change":
                return "".join(f"> {each['kind']} {each['path']}\n" for each in item["changes"])
            case "mcp_tool_call":
                return output_of(item["error"]["message"] if item["error"] else _content(item))
            case "command_execution":  # one that the sandbox refuses at once gives no event
                output = item["aggregated_output"]
                refused = item["exit_code"] and any(text in output for text in _SANDBOX_REFUSALS)
                if refused or item["status"] == "declined":
                    self.deny(call_of("shell", item))
                return output_of(output)
        return ""


def _reset_in(message: str) -> float | None:
    """It gives the local time, with no seconds, and with a date unless that is today."""
    if not (found := _RESET.search(message)):
        return None
    day = f"{found[1]} {found[2]}" if found[1] else f"{date.today():%b %d %Y}"
    return datetime.strptime(f"{day} {found[3]}", "%b %d %Y %I:%M %p").timestamp() + 60


def _content(item: Event) -> object:
    return (item["result"] or {}).get("content")


def _set_up(access: Access, job: Job, env: Environment) -> AccessSetup:
    """Behind its proxy, a command has a loopback of its own and reaches only the named hosts."""
    proxy = {
        "enabled": "*" not in access.hosts,
        "allow_local_binding": True,
        "domains": dict.fromkeys(access.granted("host"), "allow"),
    }
    servers = {name: {"enabled": False} for name in _users_servers(env) if name != "outlive"}
    values = {"proxy": proxy, "writable": caches() + access.folders, "servers": servers}
    return AccessSetup({name: inline_toml(value) for name, value in values.items()})


def _users_servers(env: Environment) -> list[str]:
    path = Path(env.get("CODEX_HOME") or home_in(env) / ".codex", "config.toml")
    with suppress(OSError, ValueError, TypeError):  # Codex says what is wrong with it
        return list(tomllib.loads(path.read_text(encoding="utf-8-sig")).get("mcp_servers", ()))
    return []


def _probe(program: list[str]) -> list[str]:
    """A Codex that has no proxy fails this too, where it would otherwise open the whole network."""
    return [*program, "sandbox", "--enable", "network_proxy", "--", "true"]


PRESET = Preset(
    command=("codex",),
    args=(
        *("exec", "--json", "--skip-git-repo-check"),
        *("-c", "features.shell_snapshot=false"),  # it would write the environment to a file
        *("-c", "features.unbounded_connection_retries=false"),
    ),
    # A rule or an MCP server of the user's would act outside the sandbox.
    access_args=("--ignore-rules", "-c", 'approval_policy="never"', "-c", "mcp_servers={servers}"),
    work_args=(
        *("-c", 'mcp_servers.outlive.command="outlive"'),
        *("-c", 'mcp_servers.outlive.args=["mcp"]'),
        *("-c", "mcp_servers.outlive.env_vars={variables}"),
        *("-c", "mcp_servers.outlive.required=true"),
        *("-c", "mcp_servers.outlive.startup_timeout_sec=60"),
        *("-c", 'mcp_servers.outlive.default_tools_approval_mode="approve"'),
    ),
    sandbox_args=(
        *("-c", 'sandbox_mode="workspace-write"'),
        *("-c", "sandbox_workspace_write.writable_roots={writable}"),
        *("-c", "sandbox_workspace_write.network_access=true"),
        *("-c", "features.network_proxy={proxy}"),
    ),
    read_only_args=(
        *("-c", 'sandbox_mode="read-only"'),
        *("-c", 'mcp_servers.outlive.command="outlive"'),
        *("-c", "mcp_servers.outlive.enabled=false"),  # `outlive init` may have registered it
    ),
    start_args=("-",),
    resume_args=("resume", "{conversation}", "-"),
    set_up=_set_up,
    takes=("network", "host", "write"),
    probe=_probe,
    advice="Give rm no -f, which is refused: use rm or rm -r.",
    stream=CodexStream,
)
