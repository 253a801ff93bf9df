"""Agents that speak the Agent Client Protocol. The bridge starts them, and reports as below."""

import sys
from pathlib import Path
from typing import ClassVar

from msgspec import DecodeError, Struct, json
from msgspec.structs import replace

from outlive.attempt import Halt
from outlive.coding.permissions import Access
from outlive.coding.preset import AccessSetup, Environment, Preset, home_in
from outlive.coding.stream import Event, Stream, cause_of, output_of
from outlive.model.task import id_for
from outlive.model.values import blank_comments
from outlive.process import Job
from outlive.store.records.coding import Usage


class BridgeOrder(Struct, frozen=True):
    """What the bridge is to do."""

    argv: list[str]  # starts the agent
    access: Access
    variables: list[str]  # the names that `outlive mcp` needs from the environment
    model: str | None  # to choose among those that the agent offers
    conversation: str | None  # to resume

    def command_line(self) -> list[str]:
        return [sys.executable, "-P", "-m", "outlive.coding.bridge", json.encode(self).decode()]


class AcpStream(Stream):
    structured = True
    running_totals: ClassVar[tuple[str, ...]] = ("cost",)

    def read(self, event: Event) -> str:
        match event["type"]:
            case "text":
                return self.go_on_saying(event["text"])
            case "usage":  # it may come between two pieces of text
                tokens = self.usage.tokens + int(event.get("tokens", 0))
                self.usage = Usage(tokens, float(event.get("cost", self.usage.cost)))
                return ""
        return self.stop_saying() + self._step(event)

    def _step(self, event: Event) -> str:
        match event["type"]:
            case "start":
                self.begin(event["conversation"])
            case "call":
                return f"> {event['call']}\n"
            case "result":
                return output_of(event["text"])
            case "denied":
                self.deny(event["call"])
                return f"denied: {event['call']}\n"
            case "error":
                return self.fail(event["trouble"] or cause_of(event["message"]), event["message"])
        return ""


class CopilotStream(AcpStream):
    """Copilot says its notices and errors as if they were the model's words, each in one piece."""

    def read(self, event: Event) -> str:
        text = event["text"] if event["type"] == "text" else ""
        if text.startswith("Error: "):
            return self.stop_saying() + self.fail(cause_of(text), text.removeprefix("Error: "))
        if text.startswith(("Info: ", "Warning: ")):
            return f"{self.stop_saying()}{text}\n"
        if text or event["type"] == "call":
            self.trouble, self.complaint = None, ""  # it went on, so that was not its end
        return super().read(event)


ANY = Preset(
    command=(),
    model_args=(),  # the bridge chooses among the models that the agent offers
    takes=("command", "network", "write"),
    stream=AcpStream,
    bridged=True,
    needs=(("acp", "acp"), ("mcp", "mcp")),
)

# The bridge can refuse only what it is asked about. Each setting below makes its program ask.

# The last rule that matches counts, and an agent's come after the general ones. A rule keeps the
# place of one that the user has under the same name, so these are spelt as nobody would.
_OPENCODE_RULES = {
    "**": "ask",
    **dict.fromkeys(("external_directory**", "skill**", "todowrite**"), "allow"),
    "task**": {"*": "deny", "general": "allow", "explore": "allow"},
}


def _set_up_opencode(access: Access, job: Job, env: Environment) -> AccessSetup:
    name = "OPENCODE_CONFIG_CONTENT"
    try:
        settings = json.decode(blank_comments(env.get(name, "")).strip() or "{}", type=dict)
        for agent in ("build", "general", "explore"):
            settings.setdefault("agent", {}).setdefault(agent, {})["permission"] = _OPENCODE_RULES
    except (DecodeError, AttributeError, TypeError) as error:
        raise Halt(f"{name} is not valid settings: {error}") from None
    return AccessSetup(env={name: json.encode(settings | {"default_agent": "build"}).decode()})


OPENCODE = replace(ANY, command=("opencode",), args=("acp",), set_up=_set_up_opencode)


def _set_up_qwen(access: Access, job: Job, env: Environment) -> AccessSetup:
    defaults = {
        "permissions": {"ask": ["Bash", "Edit", "WebFetch"]},  # this outranks the user's grants
        "memory": {"enableManagedAutoMemory": False},  # more requests after each turn
        "ui": {"enableFollowupSuggestions": False},  # another, which it does not report
        "model": {"generationConfig": {"maxRetries": 0}},  # it would sit out a limit in silence
        "tools": {"toolSearch": {"enabled": False}},
    }
    path = job.file("qwen.json", json.encode(defaults))
    # Without the second, its first turn does not wait for the task tools.
    return AccessSetup(
        env={"QWEN_CODE_SYSTEM_DEFAULTS_PATH": path, "QWEN_CODE_LEGACY_MCP_BLOCKING": "1"}
    )


QWEN = replace(
    ANY,
    command=("qwen",),
    args=("--acp",),
    access_args=(
        *("--approval-mode", "default"),
        *("--allowed-mcp-server-names", "outlive"),  # it would not ask about one that is trusted
        *("--exclude-tools", "enter_plan_mode,exit_plan_mode,ask_user_question"),
    ),
    model_args=("--model", "{model}"),
    set_up=_set_up_qwen,
)


def _set_up_copilot(access: Access, job: Job, env: Environment) -> AccessSetup:
    """No flag turns off the approvals that it has stored, so it gets a home without them."""
    users = Path(env.get("COPILOT_HOME") or home_in(env) / ".copilot").absolute()
    home = users / "outlive"
    try:
        home.mkdir(0o700, parents=True, exist_ok=True)
        for name in ("config.json", "settings.json"):  # the login and the model
            if (users / name).exists():  # linked afresh, since Copilot may have replaced the link
                (link := home / id_for(None)).symlink_to(users / name)
                link.replace(home / name)
    except OSError as error:
        raise Halt(f"Copilot's home cannot be prepared: {error}") from None
    return AccessSetup(env={"COPILOT_HOME": str(home), "COPILOT_ALLOW_ALL": "false"})


COPILOT = replace(
    ANY,
    command=("copilot",),
    args=("--acp",),
    work_args=(  # it drops a server that the protocol names
        "--additional-mcp-config",
        '{"mcpServers":{"outlive":{"command":"outlive","args":["mcp"],"tools":["*"]}}}',
    ),
    model_args=("--model", "{model}"),
    set_up=_set_up_copilot,
    stream=CopilotStream,
)
