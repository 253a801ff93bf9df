"""A scripted model, which speaks as much of four protocols as the coding agents need.

A script is a function from the request's text to the next step: `Say`, `Use` or `Refuse`.
"""

import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

INPUT_TOKENS, OUTPUT_TOKENS = 1000, 100
_ids = count(1)


@dataclass
class Say:
    text: str


@dataclass
class Use:
    tool: str  # "write", "shell", or one of Outlive's
    arguments: dict
    native: bool = False  # the tool is the program's own, and goes by exactly this name


@dataclass
class Refuse:
    status: int
    message: str
    kind: str = "error"
    headers: dict = field(default_factory=dict)


def _named(step, prefix):
    return step.tool if step.native else prefix + step.tool


def _anthropic(step, request):
    if isinstance(step, Say):
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step.text}
    else:
        given = step.arguments
        name, arguments = {
            "write": ("Write", {"file_path": given.get("path"), "content": given.get("text")}),
            "shell": ("Bash", given),
        }.get(step.tool, (_named(step, "mcp__outlive__"), given))
        block = {"type": "tool_use", "id": f"toolu_{next(_ids)}", "name": name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    message = {"id": f"msg_{next(_ids)}", "type": "message", "role": "assistant", "content": []}
    stop = {"stop_reason": "end_turn" if isinstance(step, Say) else "tool_use"}
    return [
        {"type": "message_start", "message": message | {"model": request["model"], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]


def _openai(step, request):
    given = getattr(step, "arguments", {})
    if isinstance(step, Say):
        content = [{"type": "output_text", "text": step.text}]
        item = {"type": "message", "role": "assistant", "content": content}
    elif step.tool in ("write", "shell"):
        command = given.get("command") or f"printf %s '{given['text']}' > '{given['path']}'"
        item = {"name": "exec_command", "arguments": json.dumps({"cmd": command})}
    else:
        item = {"namespace": "mcp__outlive", "name": step.tool, "arguments": json.dumps(given)}
    item = {"type": "function_call", "call_id": f"call_{next(_ids)}"} | item
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    response = {"id": f"resp_{next(_ids)}", "usage": usage | {"total_tokens": sum(usage.values())}}
    return [
        {"type": "response.created", "response": {"id": response["id"]}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": response},
    ]


def _google(step, request):
    if isinstance(step, Say):
        part = {"text": step.text}
    else:
        given = step.arguments
        name, arguments = {
            "write": ("write_file", {"file_path": given.get("path"), "content": given.get("text")}),
            "shell": ("run_shell_command", given),
        }.get(step.tool, (_named(step, "mcp_outlive_"), given))
        part = {"functionCall": {"name": name, "args": arguments}}
    usage = {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS}
    answer = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    total = {"totalTokenCount": sum(usage.values())}
    return [{"candidates": [answer], "usageMetadata": usage | total}]


def _chat(step, request):
    """Several programs speak this, so a tool is picked from those that the request offers."""
    if isinstance(step, Say):
        delta, ending = {"content": step.text}, "stop"
    else:
        name, arguments = _chat_call(step, {t["function"]["name"] for t in request["tools"]})
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {"index": 0, "id": f"call_{next(_ids)}", "type": "function", "function": function}
        delta, ending = {"tool_calls": [call]}, "tool_calls"
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
    chunk = {"id": f"chat_{next(_ids)}", "object": "chat.completion.chunk", "created": 1}
    chunk["model"] = request["model"]
    return [
        chunk | {"choices": [{"index": 0, "delta": {"role": "assistant"} | delta}]},
        chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": ending}]},
        chunk | {"choices": [], "usage": usage | {"total_tokens": sum(usage.values())}},
    ]


def _chat_call(step, offered):
    given = step.arguments
    path, text, command = given.get("path"), given.get("text"), given | {"description": "A step"}
    spellings = {
        "write": {
            "write": {"filePath": path, "content": text},
            "write_file": {"file_path": path, "content": text},
            "create": {"path": path, "file_text": text},
        },
        "shell": {"bash": command, "run_shell_command": command},
    }.get(step.tool) or {
        _named(step, prefix): given for prefix in ("mcp__outlive__", "outlive_", "outlive-")
    }
    name = next((name for name in spellings if name in offered), next(iter(spellings)))
    return name, spellings[name]


_ROUTES = {
    "/v1/messages": _anthropic,
    "/v1/responses": _openai,
    ":streamGenerateContent": _google,
    "/chat/completions": _chat,
}


class ModelServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = lambda text: Say("Hello.")
        self.requests = []
        self.models = set()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request, client_address):
        """An agent that is killed hangs up."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        text = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        path = self.path.partition("?")[0]
        speak = next((each for end, each in _ROUTES.items() if path.endswith(end)), None)
        if speak is None:
            return self._answer(404, "application/json", "{}")
        if speak is _chat and not json.loads(text).get("tools"):
            step = Say("A title")  # a request on the side, which is no part of the conversation
        else:
            self.server.requests.append(text)
            self.server.models.add(json.loads(text).get("model") or re.split("[/:]", path)[-2])
            step = self.server.script(text)
        if isinstance(step, Refuse):
            error = {"type": step.kind, "code": step.kind, "message": step.message}
            if speak is _google:
                error = {"code": step.status, "status": step.kind, "message": step.message}
            body = json.dumps({"type": "error", "error": error})
            return self._answer(step.status, "application/json", body, step.headers)
        events = [
            (f"event: {event['type']}\n" if "type" in event else "")
            + f"data: {json.dumps(event)}\n\n"
            for event in speak(step, json.loads(text))
        ]
        events += ["data: [DONE]\n\n"] * (speak is _chat)
        return self._answer(200, "text/event-stream", "".join(events))

    def _answer(self, status, kind, body, headers=None):
        self.send_response(status)
        fixed = {"content-type": kind, "content-length": len(body.encode())}
        for name, value in (fixed | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass
