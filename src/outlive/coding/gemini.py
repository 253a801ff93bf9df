"""Gemini CLI. Its own sandbox leaves the shared repository open, so it gets an allow-list."""

import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from outlive.coding.permissions import CHANGES_FILES, Access
from outlive.coding.preset import AccessSetup, Environment, Preset, home_in, inline_toml
from outlive.coding.stream import Event, Stream, Trouble, call_of, cause_of, output_of
from outlive.process import Job
from outlive.store.records.coding import Usage

# Its own statuses for a login and for a setting, and HTTP's, which wrap round at 256.
_EXITS: dict[int, Trouble] = {status % 256: "broken" for status in (41, 52, 401, 402, 403)}
_EXITS.update({status % 256: "limited" for status in (429, 500, 502, 503, 504)})
# Gemini matches these against a command as JSON. It has no lookahead, to spare /dev/null with, and
# it silently drops a rule that nests one quantifier in another.
_OUTSIDE = r"""['"\\]*(?:~|\$|\.\.|/[^d]|/d[^e]|/de[^v]|/dev[^/])"""
_CHANGE = f"(?:{'|'.join(CHANGES_FILES)})"
_LEAVING_THE_FOLDER = (
    rf"{_CHANGE} {_OUTSIDE}",
    rf"{_CHANGE} [^;&|>\x00]* {_OUTSIDE}",
    rf"[^\x00]*(?:[ &>0-9]>|> ) *{_OUTSIDE}",
)


class GeminiStream(Stream):
    structured = True

    def __init__(self) -> None:
        super().__init__()
        self._calls: dict[str, str] = {}

    def read(self, event: Event) -> str:
        if event["type"] == "message" and event["role"] == "assistant":
            return self.go_on_saying(event["content"])
        return self.stop_saying() + self._step(event)

    def _step(self, event: Event) -> str:
        match event["type"]:
            case "init":
                self.begin(event["session_id"])
            case "tool_use":
                self._calls[event["tool_id"]] = call_of(event["tool_name"], event["parameters"])
                return f"> {self._calls[event['tool_id']]}\n"
            case "tool_result":
                call, error = self._calls.pop(event["tool_id"]), event.get("error") or {}
                # A tool that is never allowed is not even offered.
                if error.get("type") in ("policy_violation", "tool_not_registered"):
                    self.deny(call)
                return output_of(event.get("output") or error.get("message"))
            case "error":
                return f"warning: {event['message']}\n"
            case "result":
                self.usage = Usage(int((event.get("stats") or {}).get("total_tokens", 0)))
                if error := event.get("error"):
                    return self.fail(cause_of(error["message"]), error["message"])
        return ""


def _set_up(access: Access, job: Job, env: Environment) -> AccessSetup:
    """A policy that is given replaces the user's, of which only the denials are passed on."""
    # With nobody to ask, it approves its own way out of plan mode, and then asks for nothing.
    never = ["enter_plan_mode", "exit_plan_mode"]
    if not access.hosts:
        never += [tool for tool in ("web_fetch", "google_web_search") if tool not in access.tools]
    if access.mode == "read":
        never += ["run_shell_command", "write_file", "replace"]
    shell = {"toolName": "run_shell_command"}
    advice = {"denyMessage": "Change only files in your folder, and name them by relative paths."}
    leaving = (shell | advice | {"commandRegex": each} for each in _LEAVING_THE_FOLDER)
    denials: list[dict[str, Any]] = [{"toolName": never}, *leaving, *_users_denials(env)]
    rules = [rule | {"decision": "deny", "priority": 999} for rule in denials]
    if access.commands:  # its flag for allowing a command would refuse one that ends in `> file`
        listed = {"commandPrefix": access.commands, "allowRedirection": True}
        rules.append({**shell, **listed, "decision": "allow", "priority": 900})
    return AccessSetup({"policy": job.file("toml", f"rule = {inline_toml(rules)}\n".encode())})


def _users_denials(env: Environment) -> Iterator[dict[str, Any]]:
    home = env.get("GEMINI_CLI_HOME") or home_in(env)
    for path in sorted(Path(home, ".gemini/policies").glob("*.toml")):
        with suppress(OSError, ValueError, AttributeError, TypeError):  # nor would Gemini read it
            rules = tomllib.loads(path.read_text(encoding="utf-8-sig")).get("rule", ())
            yield from (rule for rule in rules if rule.get("decision") == "deny")


PRESET = Preset(
    command=("gemini",),
    args=("--output-format", "stream-json"),
    access_args=("--policy", "{policy}"),
    work_args=("--approval-mode", "auto_edit", "--allowed-mcp-server-names", "outlive"),
    read_only_args=("--approval-mode", "default", "--allowed-mcp-server-names", "none"),
    tool_args=("--allowed-tools", "{tool}"),
    start_args=("--session-id", "{conversation}"),
    resume_args=("--resume", "{conversation}"),
    env={"GEMINI_CLI_TRUST_WORKSPACE": "true"},  # or it would not read the folder's settings
    set_up=_set_up,
    takes=("command", "rule", "network"),
    stream=GeminiStream,
    exits=_EXITS,
    mcp_file=".gemini/settings.json",
)
