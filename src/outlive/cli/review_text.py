"""A review for a terminal: what needs the person, what is flagged, and then the rest."""

import textwrap
from collections.abc import Iterable, Sequence

import click
from rich.cells import cell_len, set_cell_size

from outlive.cli.report import gone_lines, merge_lines
from outlive.cli.text import COLOURS, name_of, one_line, printable
from outlive.graph import Graph
from outlive.landing.review import GROUPS, Group, Review, TaskReview
from outlive.model.reasons import details, problem_in
from outlive.model.wording import duration, plural
from outlive.run.status import next_step, to_type

_COLOURS: dict[Group, str] = {"needs_you": "red", "flagged": "yellow", "done": "green"}
_URGENT: tuple[Group, ...] = ("needs_you", "flagged")
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_NARROWEST, _WIDEST = 50, 120
_WIDEST_NAME = 20
_LEAST_SHOWN = 2  # of a group, however small the screen


class Screen:
    """With a `height`, a review shrinks towards it: plain tasks first, and what needs the person
    last."""

    def __init__(self, graph: Graph, width: int, height: int | None) -> None:
        self._graph, self._height = graph, height
        self._width = min(max(width, _NARROWEST), _WIDEST)
        self._prefix, self._margin = "", ""

    def review(self, found: Review, notes: list[str]) -> Iterable[str]:
        """The `notes` go below the tasks."""
        if not found.tasks:
            return ["No task has been started, so there is nothing to review."]
        plans = {task.plan for task in found.tasks}
        plan = plans.pop() if len(plans) == 1 else None
        self._prefix = f"{plan}/" if plan else ""
        self._margin = " " * (
            4 + min(_WIDEST_NAME, max(map(cell_len, map(self._name, found.tasks))))
        )
        groups = {g: tasks for g in GROUPS if (tasks := [t for t in found.tasks if t.group == g])}
        head = [
            click.style(line, bold=True) for line in self._wrap(_totals(plan, groups, found), "")
        ]
        foot = [*([""] if notes else []), *notes, *gone_lines(found.gone)]
        foot += merge_lines(found.branches, reviewed=True)
        room = self._height and self._height - len("\n".join(head + foot).splitlines()) - 2
        with self._graph.snapshot():
            return [*head, *self._groups(groups, room), *foot]

    def task(self, task: TaskReview, diff: str) -> Iterable[str]:
        self._margin = ""
        yield click.style(f"{name_of(task)}: {one_line(task.subject)}", bold=True)
        where = f"{'was ' if 'gone' in task.flags else ''}on {one_line(task.branch or '')}"
        facts = (
            click.style(task.label or task.phase, fg=COLOURS[task.phase]),
            task.commit and f"{task.commit[:8]} {where}",
            task.attempts and plural(task.attempts, "attempt"),
            task.attempts and duration(task.seconds),
            task.cost and f"${task.cost:,.2f}",
        )
        yield ", ".join(str(each) for each in facts if each)
        if task.summary:
            yield f"\n{printable(task.summary)}"
        if attention := list(self._attention(task, 4000)):
            yield from ("", *attention)
        if task.hold_kind and (output := details(task.reason or "").strip()):
            yield click.style(textwrap.indent(printable(output), "| ", lambda _: True), dim=True)
        if task.worktree:
            yield f"\nIts worktree: {one_line(task.worktree, 1000)}"
        yield ""
        for line in printable(diff.replace("\r\n", "\n")).split("\n")[:-1]:
            is_header = line.startswith(("diff ", "--- ", "+++ "))
            yield click.style(
                line, fg=None if is_header else _DIFF_COLOURS.get(line[:1]), bold=is_header
            )
        if steps := self._steps(task, has_diff=bool(diff)):
            yield from ([""] if diff else [])
            yield from self._commands(steps)

    # A whole review

    def _groups(self, groups: dict[Group, list[TaskReview]], room: int | None) -> list[str]:
        """`room` is in lines. Each group takes what it needs of it, and leaves the rest a few."""
        lines: list[str] = []
        for done, (group, tasks) in enumerate(groups.items(), 1):
            title = click.style(
                group.replace("_", " ").capitalize(), fg=_COLOURS.get(group), bold=True
            )
            lines += ["", title]
            later = sum(2 + len(self._rows(each, 0)) for each in list(groups.values())[done:])
            lines += self._rows(tasks, None if room is None else room - len(lines) - later)
        return lines

    def _rows(self, tasks: list[TaskReview], room: int | None) -> list[str]:
        if tasks[0].group not in _URGENT and room is not None and 2 * len(tasks) > room:
            blocks = self._brief_rows(tasks[: max(room, _LEAST_SHOWN) + 1])
        else:
            blocks = (list(self._block(task)) for task in tasks)
        lines: list[str] = []
        for shown, block in enumerate(blocks):
            rest = len(tasks) - shown
            is_full = room is not None and len(lines) + len(block) + (rest > 1) > room
            if is_full and shown >= _LEAST_SHOWN and rest > 1:
                return [*lines, click.style(f"  and {rest:,} more: outlive review --all", dim=True)]
            lines += block
        return lines

    def _block(self, task: TaskReview) -> Iterable[str]:
        doing = (task.label or task.phase) if task.group == "unfinished" else ""
        yield self._row(task, _said(task), doing)
        tries = plural(task.attempts, "attempt") if task.attempts > 1 else ""
        figures = "  ".join(filter(None, [tries, _size(task), _cost(task)]))
        if task.files or (figures and task.group in ("flagged", "done")):
            start = f"{task.commit[:8]}  " if task.commit else ""
            files = _files(task.files, self._room - len(start) - len(figures) - 2)
            yield self._margin + click.style(self._spread(start + files, figures), dim=True)
        yield from self._attention(task, 3 * self._room)
        if task.group == "needs_you":
            yield from self._commands(self._steps(task, has_diff=False))
        elif task.group == "flagged" and task.files:
            yield from self._commands([(f"outlive review {to_type(task)}", "read its diff")])

    def _brief_rows(self, tasks: list[TaskReview]) -> Iterable[list[str]]:
        figures = ["  ".join(filter(None, [_size(task), _cost(task)])) for task in tasks]
        widest = max(map(len, figures))
        for task, each in zip(tasks, figures, strict=True):
            yield [self._row(task, _said(task), each and each.rjust(widest))]

    def _row(self, task: TaskReview, text: str, figures: str) -> str:
        name, column = self._name(task), len(self._margin) - 4
        over = max(0, cell_len(name) - column)  # a name is never cut, since it may be typed
        text = self._spread(text, figures, self._room - over).removesuffix(figures)
        padding = " " * (column + over - cell_len(name))
        end = figures and click.style(figures, dim=True)
        return f"  {click.style(name, bold=True)}{padding}  {text}{end}"

    def _name(self, task: TaskReview) -> str:
        return name_of(task).removeprefix(self._prefix)

    # One task's part of either view

    def _attention(self, task: TaskReview, most: int) -> Iterable[str]:
        """`most` limits what an agent said, in characters. A question is always whole."""
        for flag in task.findings:
            yield from self._labelled(flag.name, one_line(flag.detail, most), "yellow")
            if flag.reason:
                yield from self._labelled("its reason", one_line(flag.reason, most), None)
        if task.reason and not (task.landable and "protected" in task.flags):
            problem = problem_in(task.reason)
            if problem.startswith("it asks: "):
                question = task.reason.removeprefix("it asks: ")
                yield from self._labelled("it asks", one_line(question, len(question) * 6), "cyan")
            elif task.hold_kind:
                label = "failed" if task.hold_kind == "failed" else "held"
                yield from self._labelled(label, one_line(problem, 2000), "red")
            else:
                yield from self._labelled("why", one_line(problem, most), None)

    def _steps(self, task: TaskReview, *, has_diff: bool) -> list[tuple[str, str]]:
        """Each command, with what it is for. `has_diff` says that the person has just read one."""
        name = to_type(task)
        if task.phase == "orphaned":
            return [(f"outlive resume {name}", "its holder is gone")]
        if task.group in ("done", "flagged") and task.commit and not task.command:
            return [
                (f"outlive redo {name} -m TEXT", "ask for a change"),
                (f"outlive reject {name}", "revert it"),
            ]
        if task.phase != "held":
            return []
        if task.landable:
            return [
                *([] if has_diff else [(f"outlive review {name}", "read its diff")]),
                (f"outlive land {name}", "accept it"),
                (f"outlive retry {name} -m TEXT", "have it changed"),
            ]
        step, _, note = next_step(self._graph.entry(task.id)).partition("  # ")
        if task.hold_kind != "failed":
            return [(step, note)]
        steps = [(f"outlive logs {name}", "see what happened"), (step, "try again")]
        mend = (f"outlive land {name}", "once you have mended its worktree")
        return [*steps, mend] if has_diff else steps

    def _commands(self, steps: Sequence[tuple[str, str]]) -> Iterable[str]:
        """A command is never cut or wrapped, so that it can be pasted."""
        widest = max(len(step) for step, _ in steps)
        for step, note in steps:
            comment = f"{' ' * (widest - len(step))}  # {note}"
            fits = note and 2 + len(step) + len(comment) <= self._room
            yield f"{self._margin}$ {step}{click.style(comment, dim=True) if fits else ''}"

    # Fitting text

    @property
    def _room(self) -> int:
        return self._width - len(self._margin)

    def _spread(self, left: str, right: str, room: int | None = None) -> str:
        """One line, with `right` at its end."""
        room = max(10, (room or self._room) - (len(right) + 2 if right else 0))
        left = left if cell_len(left) <= room else set_cell_size(left, room - 3).rstrip() + "..."
        return f"{set_cell_size(left, room)}  {right}" if right else left

    def _labelled(self, label: str, text: str, colour: str | None) -> list[str]:
        first, *rest = self._wrap(f"{label}: {text}", self._margin)
        return [first.replace(f"{label}:", click.style(f"{label}:", fg=colour), 1), *rest]

    def _wrap(self, text: str, margin: str) -> list[str]:
        """Paths and commands stay whole."""
        return textwrap.wrap(
            text,
            self._width,
            initial_indent=margin,
            subsequent_indent=f"{margin}  ",
            break_long_words=False,
            break_on_hyphens=False,
        )


def _totals(plan: str | None, groups: dict[Group, list[TaskReview]], found: Review) -> str:
    counts = {group: len(tasks) for group, tasks in groups.items()}
    needy = counts.pop("needs_you", 0)
    parts = [f"{needy:,} {'needs' if needy == 1 else 'need'} you"] if needy else []
    parts += [f"{count:,} {group}" for group, count in counts.items()]
    parts += [f"{found.not_started:,} not started"] if found.not_started else []
    cost = sum(task.cost or 0 for task in found.tasks)
    spent = f" ${cost:,.2f} spent." if cost else ""
    return f"{f'{one_line(plan)}: ' if plan else ''}{', '.join(parts)}.{spent}"


def _said(task: TaskReview) -> str:
    """An agent's own account, if its work has landed. A command's output is no summary."""
    speaks = task.group in ("flagged", "done") and not task.command
    return one_line((speaks and task.summary) or task.subject, 2 * _WIDEST)


def _files(paths: Sequence[str], room: int) -> str:
    """As many as fit, and a count of the rest."""
    text = "no files changed" if not paths else plural(len(paths), "file")
    for shown in range(1, len(paths) + 1):
        rest = f" and {len(paths) - shown:,} more" if paths[shown:] else ""
        names = one_line(", ".join(paths[:shown]), 2 * _WIDEST)
        if cell_len(names) > room:
            break
        text = names + rest if cell_len(names + rest) <= room else text
    return text


def _size(task: TaskReview) -> str:
    added, removed = (sum(counts[n] for counts in task.lines.values()) for n in (0, 1))
    return f"+{added:,} -{removed:,}" if task.files else ""


def _cost(task: TaskReview) -> str:
    return f"${task.cost:,.2f}" if task.cost else ""
