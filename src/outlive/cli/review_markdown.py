"""A review as the body of a pull request."""

import re
from collections.abc import Iterable

from outlive.cli.text import name_of, one_line, printable
from outlive.landing.review import Group, Review, TaskReview
from outlive.model.reasons import problem_in
from outlive.model.wording import plural

_TITLES: dict[Group, str] = {
    "flagged": "Flagged",
    "done": "Done",
    "needs_you": "Held, and not in this change",
    "rejected": "Rejected, and reverted",
    "skipped": "Skipped",
    "unfinished": "Unfinished",
}
_MOST_FILES = 20


def review_markdown(found: Review) -> Iterable[str]:
    for group, title in _TITLES.items():
        if tasks := [task for task in found.tasks if task.group == group]:
            yield f"## {title}\n"
            for task in tasks:
                yield from _item(task)
            yield ""


def task_markdown(task: TaskReview, diff: str) -> Iterable[str]:
    yield from _item(task)
    if diff:
        fence = _ticks(diff, least=3)
        yield f"\n{fence}diff\n{printable(diff.replace('\r\n', '\n')).rstrip()}\n{fence}"


def _item(task: TaskReview) -> Iterable[str]:
    facts = (
        _code(name_of(task)),
        task.commit and task.commit[:10],
        task.attempts and plural(task.attempts, "attempt"),
        task.cost and f"${task.cost:,.2f}",
    )
    yield f"- **{_plain(task.subject, 200)}** ({', '.join(str(each) for each in facts if each)})"
    if task.summary:
        yield f"  - {_plain(task.summary, 2000)}"
    for flag in task.findings:
        reason = f". Its reason: {_plain(flag.reason, 2000)}" if flag.reason else ""
        yield f"  - **Flagged** {_code(flag.name)}: {_plain(flag.detail, 1000)}{reason}"
    if task.reason and not (task.landable and "protected" in task.flags):
        yield f"  - Why: {_plain(problem_in(task.reason), 1000)}"
    if task.files:
        rest = len(task.files) - _MOST_FILES
        names = ", ".join(_code(one_line(name, 300)) for name in task.files[:_MOST_FILES])
        yield f"  - {names}{f' and {rest:,} more' if rest > 0 else ''}"


def _plain(text: str, width: int) -> str:
    """An agent's words must not become a link, an image, a mention or HTML in a pull request."""
    markup = r"[\\`*\[\]<>&|~#$]|(?<!\w)_|_(?!\w)|^[-+=]|:(?=//)|(?<=www)\."
    escaped = re.sub(markup, r"\\\g<0>", one_line(text, width))
    escaped = re.sub(r"^(\d+)([.)])", r"\1\\\2", escaped)
    # GitHub finds these after it has read the escapes, and "fixes #1" would close that issue.
    return re.sub(r"((?<!\w)@|#)(?=\w)", r"\1&#8203;", escaped)


def _code(text: str) -> str:
    ticks = _ticks(text, least=1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def _ticks(text: str, least: int) -> str:
    """More backticks than the text has in a row."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
