"""prune"""

import re
from collections.abc import Iterator

import click
from msgspec.structs import asdict

from outlive.cli.call import Call, command
from outlive.cli.text import one_line
from outlive.model.errors import InvalidArguments
from outlive.model.values import check_name, quoted
from outlive.model.wording import plural
from outlive.run.prune import Pruned, prune

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


@command("prune")
@click.option("--older-than", metavar="AGE", help="Only what is this old, such as 12h or 30d.")
@click.option("--plan", metavar="NAME", help="Delete this finished plan's tasks and history.")
@click.option("--force", is_flag=True, help="With --plan: even if it is not finished.")
@click.option("--dry-run", is_flag=True, help="Say what would go, and remove nothing.")
def prune_command(
    call: Call, older_than: str | None, plan: str | None, force: bool, dry_run: bool
) -> None:
    """Remove what finished work left behind.

    That is its logs, saved files, dead agents' state and merged branches. Tasks, results and
    history stay, unless you name a plan. Unmerged work always stays.

    \b
    Example:
      outlive prune --older-than 30d
    """
    call.people_only()
    if force and plan is None:
        raise InvalidArguments("--force deletes an abandoned plan; name it with --plan")
    pruned = prune(
        call.graph,
        plan=None if plan is None else check_name(plan, "--plan"),
        older_than=0 if older_than is None else _age(older_than),
        force=force,
        dry_run=dry_run,
        by=call.identity,
    )
    call.answer(asdict(pruned) | {"dry_run": dry_run}, lambda: _lines(pruned, dry_run))


def _age(text: str) -> float:
    """A bare number is refused: read in the wrong unit, it would remove too much."""
    if found := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([smhdw])|0", text.strip()):
        return float(found[1]) * _SECONDS[found[2]] if found[1] else 0
    raise InvalidArguments(
        f"--older-than must be a number with s, m, h, d or w, such as 30d, not {quoted(text)}"
    )


def _lines(pruned: Pruned, dry_run: bool) -> Iterator[str]:
    counts = {
        "task": pruned.tasks,
        "log": pruned.logs,
        "dead agent": pruned.agents,
        "step": pruned.steps,
        "saved file": pruned.saved_files,
    }
    parts = [plural(count, noun) for noun, count in counts.items() if count]
    parts += [f"the merged branch {one_line(branch)}" for branch in pruned.branches]
    if parts:
        yield f"{'Would remove' if dry_run else 'Removed'} {', '.join(parts)}."
    else:
        yield "Nothing to prune."
    if pruned.bytes >= 100_000:
        yield f"That {'would free at least' if dry_run else 'freed'} {pruned.bytes / 1e6:,.1f} MB."
    for what in pruned.kept:
        yield f"Kept {one_line(what, 2000)}"
