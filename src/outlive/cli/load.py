"""load"""

from collections import defaultdict
from collections.abc import Iterable

import click

from outlive.cli.call import Call, command, fail
from outlive.cli.text import one_line
from outlive.model.errors import TaskGraphError
from outlive.model.wording import first_few, plural
from outlive.store.system import give_back_memory
lazy from outlive.cli.export import restore_file
lazy from outlive.plans import LoadReport, load, read_plan
lazy from outlive.settings import read_settings

name_option = click.option("--name", help="Load under this name, as a plan of its own.")
keep_done_option = click.option(
    "--keep-done", is_flag=True, help="Leave completed tasks done even if the file changed them."
)
redo_option = click.option(
    "--redo",
    is_flag=True,
    help="Do again the completed tasks that the file changed, and those that waited for them.",
)
_MOST_NAMED = 20
_LARGE = 5000


@command("load", identity=True)
@click.argument("file", type=click.Path(allow_dash=True))
@name_option
@redo_option
@keep_done_option
@click.option("--dry-run", is_flag=True, help="Say what would happen, and change nothing.")
def load_command(
    call: Call, file: str, name: str | None, redo: bool, keep_done: bool, dry_run: bool
) -> None:
    """Add a plan, or another tool's tasks, all or nothing.

    FILE is a plan (.toml), a Markdown checklist (Spec Kit, Kiro, OpenSpec or plain), a Beads
    issues.jsonl, a Ralph prd.json, a Task Master tasks.json, the JSON of `gh issue list`, or a
    folder of Claude Code tasks. `-` is standard input.

    Loading again applies what has changed in the file, and repeats no work unless you ask.
    A file made by `outlive export` is restored whole, into an empty workspace.

    \b
    Example:
      outlive load plan.toml
      outlive load .beads/issues.jsonl --dry-run
    """
    if restore_file(call, file, name, redo, keep_done, dry_run=dry_run):
        return
    report = load_file(call, file, name, keep_done, dry_run, redo=redo)
    call.answer(report, lambda: report_lines(report))


def load_file(
    call: Call,
    file: str,
    name: str | None,
    keep_done: bool,
    dry_run: bool = False,
    *,
    redo: bool = False,
) -> LoadReport:
    graph = call.graph
    plan = read_plan(file, graph.workspace.root, name, call.checkout)
    if any(task.uses for task in plan.tasks):
        plan.limits |= read_settings(graph.workspace.root, call.checkout).limits
    try:
        report = load(
            graph, plan, keep_done=keep_done, redo=redo, dry_run=dry_run, by=call.identity
        )
    except TaskGraphError as error:
        if not str(error).startswith(plan.source):
            raise
        fail(error, as_json=call.json)
        raise click.exceptions.Exit(2) from None  # the fault is in the file
    if len(plan.tasks) > _LARGE:  # a run goes on for hours in this process
        del plan
        give_back_memory()
    return report


def report_lines(report: LoadReport) -> Iterable[str]:
    counts = {"updated": len(report.updated), "unchanged": report.unchanged}
    rest = "".join(f", {count:,} {what}" for what, count in counts.items() if count)
    verb = "Would load" if report.dry_run else "Loaded"
    yield f"{verb} {one_line(report.name)}: {plural(report.added, 'new task')}{rest}."
    if report.kind != "plan":
        phases = ", ".join(f"{count:,} {phase}" for phase, count in report.counts.items() if count)
        yield f"From {report.kind}: {phases}."

    def short(keys: list[str]) -> str:
        return first_few(
            keys, _MOST_NAMED, lambda key: one_line(key.removeprefix(f"{report.name}/"))
        )

    named = {
        "Completed": report.completed,
        "Stopped, to start again as changed": report.stopped,
        "Released": report.released,
        "To do again": report.redone,
        "Left done, though changed": report.kept_done,
    }
    by_reason: dict[str, list[str]] = defaultdict(list)
    for key, why in report.held.items():
        by_reason[why].append(key)
    yield from (f"{what}: {short(keys)}" for what, keys in named.items() if keys)
    yield from (f"Held {short(keys)}: {one_line(why, 500)}." for why, keys in by_reason.items())
    yield from (one_line(note, 2000) for note in report.notes)
