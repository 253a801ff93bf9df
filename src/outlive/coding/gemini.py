"""Gemini CLI."""

from outlive.coding.preset import Preset
from outlive.coding.stream import Event, Stream, Trouble, call_of, cause_of, output_of
from outlive.store.records.coding import Usage

# Its own statuses for a login and for a setting, and HTTP's, which wrap round at 256.
_EXITS: dict[int, Trouble] = {status % 256: "broken" for status in (41, 52, 401, 402, 403)}
_EXITS.update({status % 256: "limited" for status in (429, 500, 502, 503, 504)})


class GeminiStream(Stream):
    structured = True

    def __init__(self) -> None:
        super().__init__()
        self._calls: dict[str, str] = {}
        self._speaking = False

    def read(self, event: Event) -> str:
        if event["type"] == "message" and event["role"] == "assistant":
            so_far = self.last_words[-8000:] if self._speaking else ""
            self.last_words, self._speaking = so_far + event["content"], True
            return str(event["content"])
        was_speaking, self._speaking = self._speaking, False
        return ("\n" if was_speaking else "") + self._step(event)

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


PRESET = Preset(
    command=("gemini",),
    args=("--output-format", "stream-json", "--approval-mode", "auto_edit"),
    command_args=("--allowed-tools", "run_shell_command({command})"),
    tool_args=("--allowed-tools", "{tool}"),
    start_args=("--session-id", "{conversation}"),
    resume_args=("--resume", "{conversation}"),
    env={"GEMINI_CLI_TRUST_WORKSPACE": "true"},  # or it would not read the folder's settings
    stream=GeminiStream,
    exits=_EXITS,
    mcp_file=".gemini/settings.json",
)
