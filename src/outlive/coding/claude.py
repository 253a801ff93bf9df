"""Claude Code."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import DecodeError, Struct, field, json

from outlive.coding.permissions import Access, caches
from outlive.coding.preset import AccessSetup, Environment, Preset, home_in
from outlive.coding.prices import Tokens
from outlive.coding.stream import (
    Event,
    Stream,
    Trouble,
    call_of,
    cause_of,
    is_account_trouble,
    output_of,
)
from outlive.process import Job
from outlive.store.finding import common_git_folder, top_of_checkout
from outlive.store.records.coding import Usage
from outlive.store.workspace import STATE_FOLDER, is_within

_ERRORS: dict[str, Trouble] = {
    "rate_limit": "limited",
    "server_error": "limited",
    "authentication_failed": "broken",
    "overloaded": "limited",
    "billing_error": "broken",
    "account_on_hold": "broken",
    "verification_required": "broken",
    "cloud_credential_error": "broken",
    "oauth_org_not_allowed": "broken",
    "model_not_found": "broken",
}
_TOKEN_KINDS = ("input", "cachecreationinput", "cachereadinput", "output")
# Of the user's own settings, those that say how to log in and which model to use.
_LOGIN = (
    *("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh"),
    *("forceLoginMethod", "forceLoginOrgUUID", "model", "effortLevel"),
)
# They would keep the process waiting after its last turn, or take it to another folder.
_NEVER = ("CronCreate", "EnterWorktree", "Monitor", "ScheduleWakeup")
# A container may be lent these, and its own table of sockets does not list them.
_MOUNTED_SERVICES = ("/var/run/docker.sock", "/run/podman/podman.sock")


class ClaudeStream(Stream):
    structured = True
    reports_cost = True
    running_totals = ("cost",)

    def __init__(self) -> None:
        super().__init__()
        self._cause: Trouble | None = None
        self._message_id = None

    def read(self, event: Event) -> str:
        match event["type"], event.get("subtype"):
            case "system", "init":
                self.begin(event.get("session_id"))
            case "system", "api_retry":
                return f"retrying after {event.get('error_status')} {event.get('error')}\n"
            case "assistant", _:
                return self._reply(event)
            case "user", _ if isinstance(content := event["message"]["content"], list):
                return "".join(output_of(block.get("content")) for block in content)
            case "rate_limit_event", _:
                return self._limit(event["rate_limit_info"])
            case "result", _:
                return self._result(event)
        return ""

    def _reply(self, event: Event) -> str:
        message = event["message"]
        self.began = True
        if event.get("error"):
            self._cause = _ERRORS.get(event["error"])
            return ""  # the result repeats it
        if message.get("id") != self._message_id:  # each block repeats its message's usage
            self._message_id = message.get("id")
            if (tokens := _tokens(message.get("usage"))).total:
                model = str(message.get("model"))
                self.unreported[model] = self.unreported.get(model, Tokens()) + tokens
        return "".join(
            self.say(block["text"])
            if block["type"] == "text"
            else f"> {call_of(block['name'], block['input'])}\n"
            for block in message["content"]
            if block["type"] in ("text", "tool_use")
        )

    def _limit(self, limit: Event) -> str:
        if limit["status"] != "rejected" or limit.get("isUsingOverage"):
            return ""
        self.lifts = float(limit.get("resetsAt") or 0) or None
        return self.fail("limited", "the plan's limit is reached")

    def _result(self, event: Event) -> str:
        cost = float(event.get("total_cost_usd") or 0)
        # A process may give several results. Only the count by model includes sub-agents.
        by_model = (event.get("model_usage_since_last_result") or {}).values()
        reported = sum(map(_tokens, by_model), Tokens()).total or _tokens(event.get("usage")).total
        seen = sum(self.unreported.values(), Tokens()).total
        self.usage, self.unreported = Usage(self.usage.tokens + max(reported, seen), cost), {}
        self.own_cost += sum(float(usage.get("costUSD") or 0) for usage in by_model)
        for denial in event.get("permission_denials") or ():
            self.deny(call_of(denial["tool_name"], denial.get("tool_input")))
        text = event.get("result") or "; ".join(event.get("errors") or ())
        self.began = self.began or "result" in event
        if not event.get("is_error"):
            return "" if text.strip() in self.last_words else self.say(text)
        if event.get("subtype") == "error_max_budget_usd":
            return self.fail("spent", text)
        cause = self._cause or cause_of(f"{event.get('api_error_status')} {text}")
        return self.fail(self.trouble or ("broken" if is_account_trouble(text) else cause), text)


def _tokens(usage: Event | None) -> Tokens:
    """A message spells them as `input_tokens`, and a result's count by model as `inputTokens`."""
    counts = {name.replace("_", "").lower(): count for name, count in (usage or {}).items()}
    fresh, written, read, output = (int(counts.get(f"{kind}tokens") or 0) for kind in _TOKEN_KINDS)
    return Tokens(fresh + written + read, written, read, output)


class _Permissions(Struct):
    deny: list[str] = field(default_factory=list)


class _UserSettings(Struct):
    env: dict[str, str | int | float | bool] = field(default_factory=dict)
    permissions: _Permissions = field(default_factory=_Permissions)


def _set_up(access: Access, job: Job, given: Environment) -> AccessSetup:
    """Claude Code takes a settings file whole or not at all, so the user's are passed on in part:
    the login and what is denied, but nothing that is allowed."""
    settings: dict[str, Any] = {}
    env: dict[str, str] = {}
    denied = [*_NEVER]
    home = given.get("CLAUDE_CONFIG_DIR") or home_in(given) / ".claude"
    for path in (Path(home, "settings.json"), Path(access.checkout, ".claude/settings.local.json")):
        with suppress(OSError, DecodeError):  # as Claude Code passes over one that is not valid
            text = path.read_text(encoding="utf-8-sig", errors="replace")
            own = json.decode(text, type=_UserSettings)
            settings |= {k: v for k, v in json.decode(text).items() if k in _LOGIN}
            env |= {k: v if isinstance(v, str) else _json(v) for k, v in own.env.items()}
            denied += own.permissions.deny
    allowed = ["WebFetch" if h == "*" else f"WebFetch(domain:{h})" for h in access.hosts]
    if context := job.env.get("OUTLIVE_CONTEXT"):
        allowed.append(f"Read(/{context})")
    settings["permissions"] = {
        "allow": allowed,
        "deny": denied,
        "additionalDirectories": access.folders,
    }
    settings["sandbox"] = _sandbox(access) if access.mode == "sandbox" else {"enabled": False}
    return AccessSetup({"settings": _json(settings)}, login=env)


def _sandbox(access: Access) -> dict[str, Any]:
    state = os.path.join(access.folder, STATE_FOLDER)  # there if the task has no worktree
    closed = [state] if os.path.isdir(state) else []
    if top := top_of_checkout(access.folder):
        closed += dict.fromkeys([common_git_folder(top), os.path.join(top, ".git")])
    by_rule = (re.fullmatch(r"Bash\((.*)\)", rule, re.S) for rule in access.granted("rule"))
    unconfined = [pattern for each in access.commands for pattern in (each, f"{each} *")]
    is_open = "*" in access.hosts
    return {
        "enabled": True,
        "failIfUnavailable": True,
        "autoAllowBashIfSandboxed": True,
        "allowUnsandboxedCommands": False,
        "excludedCommands": unconfined + [rule[1] for rule in by_rule if rule],
        "filesystem": {
            "denyWrite": closed,
            "allowWrite": caches() + access.folders,
            "denyRead": [] if is_open else _local_services(access),
        },
        # Test runners talk to their own processes through sockets of both kinds.
        "network": {
            "allowedDomains": access.hosts,
            "allowAllUnixSockets": is_open or sys.platform == "linux",
            "allowUnixSockets": [
                access.folder,
                *access.folders,
                f"/tmp/claude-{os.getuid()}",
            ],  # on macOS
            "allowLocalBinding": True,
        },
    }


def _local_services(access: Access) -> list[str]:
    """The sockets to hide. On Linux, the sandbox cannot allow a command only those that it makes,
    and a service such as Docker would act for it outside."""
    paths = {*_MOUNTED_SERVICES, os.environ.get("SSH_AUTH_SOCK", "")}
    with suppress(OSError):
        table = os.fsdecode(Path("/proc/net/unix").read_bytes())
        paths.update(re.findall(r"^(?:\S+ +){7}(/.*)", table, re.M))
    sockets = {os.path.realpath(path) for path in paths if Path(path).is_socket()}
    own = (os.path.realpath(access.folder), *access.folders)
    return sorted(path for path in sockets if not any(is_within(path, each) for each in own))


def _json(value: object) -> str:
    return json.encode(value).decode()


def _probe(program: list[str]) -> list[str]:
    """Claude Code starts its sandbox only for a model's command, so this tries the same parts."""
    if sys.platform == "darwin":
        return ["sandbox-exec", "-p", "(version 1)(allow default)", "/usr/bin/true"]
    mounts = ("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc")
    return ["bwrap", *mounts, "--unshare-net", "--unshare-pid", "socat", "-V"]


PRESET = Preset(
    command=("claude",),
    args=("-p", "--output-format", "stream-json", "--verbose"),
    access_args=("--setting-sources", "project", "--strict-mcp-config", "--settings", "{settings}"),
    work_args=(
        *("--permission-mode", "acceptEdits"),
        "--mcp-config",
        '{"mcpServers":{"outlive":{"command":"outlive","args":["mcp"],"alwaysLoad":true}}}',
        *("--allowedTools", "mcp__outlive"),
    ),
    sandbox_args=("--allowedTools", "Bash"),
    read_only_args=("--permission-mode", "dontAsk", "--tools", "Read,Grep,Glob"),
    command_args=("--allowedTools", "Bash({command}:*)"),
    tool_args=("--allowedTools", "{tool}"),
    budget_args=("--max-budget-usd", "{dollars}"),
    start_args=("--session-id", "{conversation}"),
    resume_args=("--resume", "{conversation}"),
    env={
        # It would spend three minutes on a bad key. A longer trouble is waited out by a pause.
        "CLAUDE_CODE_MAX_RETRIES": "3",
        # It would wait for them after its last turn. With none, a slow command needs longer.
        "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
        "BASH_DEFAULT_TIMEOUT_MS": "600000",
    },
    set_up=_set_up,
    takes=("command", "rule", "network", "host", "write"),
    probe=_probe,
    needs=(("mcp", "mcp"), ("genai_prices", "mcp")),
    stream=ClaudeStream,
)
