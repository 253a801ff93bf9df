"""Reading what a coding agent prints: a transcript for the log, and facts for the supervisor."""

import re
from contextlib import suppress
from typing import Any, ClassVar, Literal

from msgspec import DecodeError, json

from outlive.coding.prices import Tokens
from outlive.model.values import MIB, storable
from outlive.store.records.coding import Usage

Trouble = Literal[
    "limited",  # a rate limit or an outage, which will pass: the profile is paused
    "broken",  # a key, an account or a flag that would fail every task: the run stops
    "spent",  # it reached the budget that it was given
    "error",  # anything else: this attempt failed
]
Event = dict[str, Any]

_MAX_ANSWER = 200_000  # characters of an agent's last words, which may be a whole plan
_LONGEST_LINE = 32 * MIB
_MOST_DENIED = 10
_OUTPUT_LINES = 8

_STATUS = r"(?<![.,\[])\b"  # not the end of a number, nor an index as in messages.401.content
_ACCOUNT_TROUBLE = (
    r"spend(ing)? (cap|limit)|specified api usage limits|upgrade to plus:|consumer terms"
    r"|terms of (service|use)|verify your (account|identity)|credit balance|out of credits"
    r"|(account|organization|workspace) (is|has been) (on hold|disabled|suspended|deactivated)"
)
# In order. Vendors word a used-up plan like a rate limit, and an empty account like both.
_CAUSES: tuple[tuple[Trouble, str], ...] = (
    ("broken", _ACCOUNT_TROUBLE),
    ("limited", r"usage limit|hit your (\w+ )?limit"),
    ("broken", r"insufficient.quota|quota exceeded\. check"),
    ("limited", rf"{_STATUS}429\b|rate.limit|too many requests|resource.exhausted"),
    ("broken", rf"{_STATUS}40[123]\b|api.key|unauthorized|not logged in|(sign|log) in again"),
    ("broken", r"missing environment variable|\bmodel\b.*\b(not found|not exist|not supported)"),
    (
        "limited",
        rf"{_STATUS}5(0[0234]|29)\b|overloaded|high demand|at capacity|stream disconnected",
    ),
    ("limited", r"connection (error|refused|failed)|(unable to|cannot|could not) connect"),
    ("limited", r"fetch failed|timed out|slow down|try again (later|in \d)"),
)
_BARE_LIMIT = re.compile(r"(claude ai usage limit reached|you.ve hit your (\w+ )?limit)", re.I)


def cause_of(message: str) -> Trouble:
    """What an error means, where only its prose says. Never pass it a model's own words."""
    found = (cause for cause, pattern in _CAUSES if re.search(pattern, message[:2000], re.I))
    return next(found, "error")


def is_account_trouble(message: str) -> bool:
    """Whether an error needs a person, though its status may be that of one that passes."""
    return bool(re.search(_ACCOUNT_TROUBLE, message[:2000], re.I))


class Stream:
    """One process's standard output. This one reads plain text; a subclass reads JSON events."""

    structured: ClassVar[bool] = False
    reports_cost: ClassVar[bool] = False
    running_totals: ClassVar[tuple[str, ...]] = ()  # fields of `usage` that span the conversation

    def __init__(self) -> None:
        self.began = not self.structured  # it got as far as a conversation
        self.conversation: str | None = None
        self.last_words = ""
        self.denied: list[str] = []
        self.usage = Usage()
        self.unreported: dict[str, Tokens] = {}  # by model: seen, and not yet in `usage`
        self.own_cost = 0.0  # the part of a running total that is known to be this process's
        self.trouble: Trouble | None = None
        self.complaint = ""  # the program's own message about the trouble
        self.lifts: float | None = None  # when a limit ends, if it said
        self._partial = bytearray()
        self._speaking = False

    def feed(self, data: bytes) -> str:
        """The transcript of the lines that this completes."""
        whole, newline, rest = data.rpartition(b"\n")
        lines = (self._partial + whole).split(b"\n") if newline else []
        if newline:
            self._partial.clear()
        self._partial += rest[: _LONGEST_LINE - len(self._partial)]
        return "".join(map(self._line, lines))

    def close(self) -> str:
        text = self.feed(b"\n") if self._partial else ""
        # Some versions give a limit as their whole answer, with no error and exit 0.
        if self.trouble is None and _BARE_LIMIT.match(self.last_words):
            self.fail("limited", self.last_words)
        return text

    def read(self, event: Event) -> str:
        """Take note of one event, and return its part of the transcript."""
        raise NotImplementedError

    def read_errors(self, text: str) -> None:
        """Take note of the end of its standard error, once it has exited."""

    def begin(self, conversation: Any) -> None:
        """Its id is kept only if it could not be taken for a flag."""
        self.began = True
        if isinstance(conversation, str) and re.fullmatch(r"\w[\w-]{0,200}", conversation):
            self.conversation = conversation

    def fail(self, trouble: Trouble, message: str) -> str:
        self.trouble, self.complaint = trouble, storable(message, 2000)
        return f"error: {self.complaint}\n"

    def say(self, text: str) -> str:
        self.last_words = storable(text, _MAX_ANSWER)
        return f"{text.strip()}\n" if self.last_words else ""

    def go_on_saying(self, piece: str) -> str:
        """For words that come in pieces. `stop_saying` ends them."""
        so_far = self.last_words[-_MAX_ANSWER:] if self._speaking else ""
        self.last_words, self._speaking = so_far + piece, True
        return piece

    def stop_saying(self) -> str:
        was_speaking, self._speaking = self._speaking, False
        return "\n" if was_speaking else ""

    def deny(self, call: str) -> None:
        if call not in self.denied and len(self.denied) < _MOST_DENIED:
            self.denied.append(call)

    def _line(self, line: bytearray) -> str:
        if self.structured and line.startswith(b"{"):
            # Formats drift. An event that is not as expected is logged, and ends no attempt.
            with suppress(DecodeError, ValueError, LookupError, TypeError, AttributeError):
                return self.read(json.decode(line))
        text = line[:8000].decode(errors="replace")
        if not self.structured or not self.began:
            self.last_words = f"{self.last_words[-_MAX_ANSWER:]}\n{text}".lstrip("\n")
        return f"{text}\n"


def call_of(tool: str, arguments: Any) -> str:
    """A tool call on one line: by its command or its file, if it has one."""
    given = arguments if isinstance(arguments, dict) else {}
    main = next((given[name] for name in ("command", "file_path") if name in given), None)
    text = main if isinstance(main, str) else json.encode(arguments).decode()
    name = re.sub(r"^mcp_+outlive_+", "", tool)
    return storable(f"{name} {' '.join(text[:1000].split())[:200]}")


def output_of(content: Any) -> str:
    """The end of a tool's answer, indented. It is text, or a list of blocks."""
    if isinstance(content, list):
        content = "\n".join(block.get("text", "") for block in content)
    lines = (content or "")[-8000:].strip().splitlines()
    more = ["..."] if len(lines) > _OUTPUT_LINES else []
    return "".join(f"    {line[:200]}\n" for line in more + lines[-_OUTPUT_LINES:])
