"""A Markdown file as sections of boxes. Every line ends up in one of them, or in a note."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field

lazy from markdown_it import MarkdownIt
lazy from markdown_it.rules_block import StateBlock, html_block
lazy from markdown_it.token import Token

from outlive.model.wording import first_few

_BULLET = r"(?:[-*+\u2022]|[0-9]{1,9}[.)])"
# A box, then Kiro's star for an optional task. `- [a](link)` and `- [P] text` are not boxes.
BOX = re.compile(
    rf"[\s>]*+(?:#++\s*+{_BULLET}?|{_BULLET}|(?=\[[ xX]\]))\s*+"
    r"\\?\[(?P<mark>\s*+[^\s\]Pp0-9]?\ufe0f?\s*+)\\?\](?![(\[:])"
    r"(?P<star>\\?\*(?!\S))?\s*+(?P<text>.*)"
)
_STRAY_BOX = re.compile(r"`[^`]*+`|(\[[ xX]\])")
_WRAPPED = re.compile(r"\s*+[a-z(`](?!``)")


@dataclass(eq=False)
class Box:
    line: int
    mark: str
    text: str
    starred: bool
    heading: int  # its level, if the box is in a heading
    indent: int
    last: int  # the line where its list item ends
    parent: Box | None
    part: int  # rises at each heading
    body: list[tuple[int, str]] = field(default_factory=list)  # numbered lines that are under it

    @property
    def details(self) -> str:
        return textwrap.dedent("\n".join(line for _, line in sorted(self.body))).strip()

    def is_over_at(self, number: int, indent: int, level: int, *, boxed: bool) -> bool:
        """People indent less than Markdown asks, so any deeper line is under the box."""
        if self.heading:
            return 0 < level <= self.heading
        return indent <= self.indent and (boxed or number > self.last)


@dataclass(eq=False)
class Section:
    title: str
    level: int
    intro: list[str] = field(default_factory=list)  # what stands before its first box
    boxes: list[Box] = field(default_factory=list)
    rest: list[str] = field(default_factory=list)  # its other text, but for what is under a box


def sections(lines: list[str], notes: list[str]) -> list[Section]:
    """A section starts at each heading that has no box."""
    headings, literal, comments, item_ends = _layout("\n".join(lines))
    found, part, strays = [Section("", 0)], 0, []
    inside: list[Box] = []  # the boxes that this line is under
    for number, raw in enumerate(lines, 1):
        line = raw if number in literal else raw.rstrip()
        level, title = headings.get(number, (0, ""))
        match = None if number in literal else BOX.match(line)
        indent = len(line.expandtabs(4)) - len(line.expandtabs(4).lstrip(" >"))
        while inside and line and number not in literal:
            if not inside[-1].is_over_at(number, indent, level, boxed=bool(match)):
                break
            inside.pop()
        above, section = inside[-1] if inside else None, found[-1]
        if not match and _has_box(line) and (number in literal or not above):
            strays.append(number)
        if number in comments:
            continue
        if match and match["text"]:
            mark, text = match["mark"].replace("\ufe0f", "").strip(), match["text"]
            last = item_ends.get(number, number)
            box = Box(number, mark, text, bool(match["star"]), level, indent, last, above, part)
            section.boxes.append(box)
            inside.append(box)
        elif match:
            strays.append(number)
        elif above and not above.body and not above.heading and _is_wrapped(line, number, literal):
            above.text += f" {line.strip()}"
        elif above:
            above.body.append((number, line))
        elif level:
            part += 1
            found.append(Section(title, level))
        else:
            (section.rest if section.boxes else section.intro).append(line)
    if strays:
        why = "a box that is empty, in a comment or a code block, or does not start its line"
        notes.append(f"Made no task of {spell_lines(strays)}: {why}.")
    return found


def spell_lines(numbers: list[int]) -> str:
    return f"line{'s' * (len(numbers) > 1)} {first_few(numbers, 20)}"


def _has_box(line: str) -> bool:
    return any(_STRAY_BOX.findall(line))


def _is_wrapped(line: str, number: int, literal: set[int]) -> bool:
    """Whether the line carries on the sentence above it."""
    return number not in literal and bool(_WRAPPED.match(line))


def _layout(text: str) -> tuple[dict[int, tuple[int, str]], set[int], set[int], dict[int, int]]:
    """By line number: headings, code and comments, comments alone, and where list items end."""
    headings: dict[int, tuple[int, str]] = {}
    literal: set[int] = set()
    comments: set[int] = set()
    item_ends: dict[int, int] = {}
    for token, following in _blocks(text):
        start, last = token.map or (0, 0)
        span = range(start + 1, last + 1)
        if token.type == "heading_open":
            headings[span[0]] = int(token.tag[1]), " ".join(following.content.split())
            comments.update(span[1:][-1:])  # an underline says nothing
        elif token.type == "list_item_open":
            item_ends[span[0]] = last
        elif token.type in ("fence", "html_block"):
            literal.update(span)
            comments.update(span if token.type == "html_block" else ())
    return headings, literal, comments, item_ends


def _blocks(text: str) -> Iterator[tuple[Token, Token]]:
    def comment(state: StateBlock, start: int, end: int, silent: bool) -> bool:
        opens = state.src.startswith("<!--", state.bMarks[start] + state.tShift[start])
        return opens and html_block(state, start, end, silent)

    # People indent lists freely and wrap them in <details>, so neither hides a box.
    parser = MarkdownIt("commonmark", {"maxNesting": 100}).disable(["code", "inline", "reference"])
    parser.block.ruler.at("html_block", comment, {"alt": ["paragraph", "blockquote"]})
    tokens = parser.parse(text)
    return zip(tokens, tokens[1:] + tokens[-1:], strict=True)
