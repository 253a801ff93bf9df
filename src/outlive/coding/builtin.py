"""Outlive's own agent. It keeps its conversation in the ledger, so it needs no flag to resume."""

import time

from msgspec import json

from outlive.coding.preset import Preset
from outlive.coding.stream import Event, Stream, Trouble, call_of, is_account_trouble, output_of
from outlive.store.records.coding import Usage

_TROUBLES: dict[str, Trouble] = {
    "model_limited": "limited",
    "model_refused": "broken",
    "cost_spent": "spent",
}
_OF_THE_PROVIDER = ("model_limited", "model_failed", "conversation_rejected")


class BuiltinStream(Stream):
    structured = True
    reports_cost = True

    def read(self, event: Event) -> str:
        match event:
            case {"type": "start"}:
                self.began = True
            case {"type": "usage", "usage": used}:
                self.usage = Usage(used["input_tokens"] + used["output_tokens"], used["cost"] or 0)
            case {"type": "call"}:
                return f"> {call_of(event['name'], json.decode(event['arguments']))}\n"
            case {"type": "result"}:
                return output_of(event["text"])
            case {"type": "limit", "retry_after": float(seconds)}:
                self.lifts = time.time() + seconds
            case {"text": text}:
                return self.say(text)
            case {"error": {"code": code, "message": message}}:
                unusable = code == "invalid_arguments" and not self.began  # no model, or no key
                # Providers give an account's troubles under the statuses of other errors.
                broken = unusable or (code in _OF_THE_PROVIDER and is_account_trouble(message))
                return self.fail("broken" if broken else _TROUBLES.get(code, "error"), message)
        return ""


PRESET = Preset(
    command=("outlive", "agent"),
    args=("-", "--json", "--stream"),
    read_only_args=("--read-only",),
    shell_args=("--allow-shell",),
    budget_args=("--max-cost", "{dollars}"),
    stream=BuiltinStream,
    needs=(("pydantic_ai", "agent"),),
)
