"""graph"""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from graphlib import TopologicalSorter

import click
from msgspec.structs import replace

from outlive.cli.call import Call, command
from outlive.cli.text import COLOURS, name_of, one_line
from outlive.graph.views import TaskView
from outlive.model.state import Phase
from outlive.model.wording import first_few

_DEEPEST = 12  # a deeper branch starts again at the margin, so a long chain stays narrow
_MOST_NAMED = 5
_FILLS: dict[Phase, str] = {
    "blocked": "#eeeeee",
    "ready": "#c8f0f5",
    "running": "#bcd4ff",
    "requeued": "#fff0b3",
    "orphaned": "#ecc9f5",
    "held": "#ffc4c0",
    "done": "#c9eccb",
}


def _tree(tasks: dict[str, TaskView]) -> Iterator[str]:
    """Each task once, under the blocker that ends the longest path to it."""
    depth: dict[str, int] = {}
    for task_id in TopologicalSorter({i: t.blocked_by for i, t in tasks.items()}).static_order():
        depth[task_id] = 1 + max((depth[b] for b in tasks[task_id].blocked_by), default=0)
    under: dict[str | None, list[str]] = defaultdict(list)
    for task in tasks.values():
        under[max(task.blocked_by, key=depth.__getitem__, default=None)].append(task.id)

    roots = deque(under[None])
    while roots:
        todo = [(roots.popleft(), "", "", "")]
        while todo:
            task_id, parent, branch, indent = todo.pop()
            task, below = tasks[task_id], under[task_id]
            others = [blocker for blocker in task.blocked_by if blocker != parent]
            phase = click.style(task.phase, fg=COLOURS[task.phase])
            line = f"{branch}{name_of(task)}  {phase}  {one_line(task.subject)}"
            if others:
                names = first_few(others, _MOST_NAMED, lambda other: name_of(tasks[other]))
                line += f"  ({'also ' if parent else ''}after {names})"
            yield line
            if len(indent) >= 3 * _DEEPEST:
                roots.extend(below)
                continue
            for n, child in enumerate(reversed(below)):
                fork, rail = ("├─ ", "│  ") if n else ("└─ ", "   ")
                todo.append((child, task_id, indent + fork, indent + rail))


def _mermaid(tasks: dict[str, TaskView]) -> Iterator[str]:
    def escaped(text: str) -> str:
        # A label is read as HTML and as Markdown, so nearly all punctuation has a meaning.
        # Maths and icons are found even when escaped, so a zero-width space breaks those up.
        text = re.sub(r"(?<=\$)(?=\$)|(?<=:)(?=fa-)", "\u200b", text)
        return re.sub(r"[^\w ,/-]|_|-(?!\w)", lambda found: f"#{ord(found[0])};", text)

    nodes = {task_id: f"t{n}" for n, task_id in enumerate(tasks, 1)}
    yield "flowchart LR"
    for task in tasks.values():
        label = "<br>".join(map(escaped, _label(task)))
        yield f'  {nodes[task.id]}["{label}"]:::{task.phase}'
    for task in tasks.values():
        yield from (f"  {nodes[blocker]} --> {nodes[task.id]}" for blocker in task.blocked_by)
    yield from (f"  classDef {phase} fill:{fill},color:#000" for phase, fill in _FILLS.items())


def _dot(tasks: dict[str, TaskView]) -> Iterator[str]:
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    yield "digraph tasks {"
    yield "  rankdir=LR;"
    yield '  node [shape=box, style="rounded,filled", fontname="Helvetica"];'
    for task in tasks.values():
        label = "\\n".join(line.translate(escapes) for line in _label(task))
        yield f'  "{task.id}" [label="{label}", fillcolor="{_FILLS[task.phase]}"];'
    for task in tasks.values():
        yield from (f'  "{blocker}" -> "{task.id}";' for blocker in task.blocked_by)
    yield "}"


def _label(task: TaskView) -> tuple[str, str]:
    return one_line(task.subject, 60), f"{name_of(task)}, {task.phase}"


_FORMATS = {"tree": _tree, "mermaid": _mermaid, "dot": _dot}


@command("graph")
@click.option(
    "--format", "form", type=click.Choice(list(_FORMATS)), default="tree", show_default=True
)
@click.option("--plan", metavar="NAME", help="Only this plan's tasks.")
@click.option("--unfinished", is_flag=True, help="Leave out what is done.")
def graph_command(call: Call, form: str, plan: str | None, unfinished: bool) -> None:
    """Draw the graph as a tree, or for Mermaid or Graphviz.

    A task comes after the tasks that it waits for.

    \b
    Example:
      outlive graph --format dot | dot -Tsvg > graph.svg
    """
    entries = call.graph.entries(plan=plan)
    views = [entry.view for entry in entries if not (unfinished and entry.phase == "done")]
    shown = {task.id for task in views}
    tasks = {
        task.id: replace(task, blocked_by=tuple(b for b in task.blocked_by if b in shown))
        for task in views
    }
    if not tasks and not call.json:
        click.echo("No tasks.", err=True)
    call.answer({"tasks": views}, lambda: _FORMATS[form](tasks))
