"""Claude Code."""

from outlive.coding.preset import Preset
from outlive.coding.stream import Event, Stream, Trouble, call_of, cause_of, output_of
from outlive.store.records.coding import Usage

_ERRORS: dict[str, Trouble] = {
    "rate_limit": "limited",
    "server_error": "limited",
    "authentication_failed": "broken",
    "billing_error": "broken",
    "model_not_found": "broken",
}
_TOKENS = (
    "input_tokens",
    "output_tokens",
    "cache_creation_input_tokens",
    "cache_read_input_tokens",
)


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
            self.usage += Usage(_tokens(message))  # all that is known of a run that is killed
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
        self.usage = Usage(_tokens(event) or self.usage.tokens, cost)
        for denial in event.get("permission_denials") or ():
            self.deny(call_of(denial["tool_name"], denial.get("tool_input")))
        text = event.get("result") or "; ".join(event.get("errors") or ())
        self.began = self.began or "result" in event
        if not event.get("is_error"):
            return "" if text.strip() in self.last_words else self.say(text)
        if event.get("subtype") == "error_max_budget_usd":
            return self.fail("spent", text)
        cause = self.trouble or self._cause or cause_of(f"{event.get('api_error_status')} {text}")
        return self.fail(cause, text)


def _tokens(holder: Event) -> int:
    return sum(int((holder.get("usage") or {}).get(name) or 0) for name in _TOKENS)


PRESET = Preset(
    command=("claude",),
    args=(
        *("-p", "--output-format", "stream-json", "--verbose"),
        *("--permission-mode", "acceptEdits"),
        "--mcp-config",
        '{"mcpServers":{"outlive":{"command":"outlive","args":["mcp"],"alwaysLoad":true}}}',
        *("--allowedTools", "mcp__outlive"),
    ),
    command_args=("--allowedTools", "Bash({command}:*)"),
    tool_args=("--allowedTools", "{tool}"),
    budget_args=("--max-budget-usd", "{dollars}"),
    start_args=("--session-id", "{conversation}"),
    resume_args=("--resume", "{conversation}"),
    # It would spend three minutes on a bad key. A longer trouble is waited out by a pause.
    env={"CLAUDE_CODE_MAX_RETRIES": "3"},
    stream=ClaudeStream,
)
