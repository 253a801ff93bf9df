"""export"""

import os
import sys
from contextlib import nullcontext
lazy import tempfile

import click
from msgspec.structs import asdict

from outlive.cli.call import Call, command
from outlive.cli.text import one_line, printable_json
from outlive.graph.export import Totals, export, is_export, load_export
from outlive.model.errors import InvalidArguments
from outlive.model.wording import plural
from outlive.store import disk
lazy from outlive.plans.dry_run import rolled_back


@command("export")
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True), default="-")
def export_command(call: Call, file: str) -> None:
    """Write the whole graph as JSON Lines.

    With no FILE, they go to standard output. `outlive load FILE` restores them into an empty
    workspace, on any store.

    \b
    Example:
      outlive export backup.jsonl
    """
    call.people_only()
    if file == "-":
        # While a snapshot is open the ledger's log can only grow, so no reader may prolong it.
        with tempfile.TemporaryFile() as spool:
            with disk.blaming(tempfile.gettempdir()):
                export(call.graph, spool)
            spool.seek(0)
            sys.stdout.buffer.writelines(map(printable_json, spool))
        return
    path = os.path.realpath(file)
    if os.path.exists(path) and not (os.path.isfile(path) and _may_replace(path)):
        raise InvalidArguments(f"{file} exists and is not an export; choose another name")
    folder = os.path.dirname(path)
    if not os.path.isdir(folder):
        raise InvalidArguments(f"{folder} is not a folder; create it first")
    # The last export stays until this one is whole.
    with disk.blaming(path):
        descriptor, temporary = tempfile.mkstemp(prefix=".outlive-export-", dir=folder)
    try:
        with open(descriptor, "wb") as output:
            totals = export(call.graph, output)
        disk.sync(temporary)
        disk.rename(temporary, path)
    finally:
        disk.remove(temporary)
    disk.sync(folder)
    line = f"Exported {describe(totals)} to {one_line(file, 500)}."
    call.answer({"file": file, **asdict(totals)}, lambda: [line])


def restore_file(call: Call, file: str, *plan_options: object, dry_run: bool) -> bool:
    """For `load`: if the file is an export, restore it and answer."""
    if not is_export(file):
        return False
    if any(plan_options):
        raise InvalidArguments(f"{file} is an export, which is restored whole; drop the options")
    with rolled_back(call.graph) if dry_run else nullcontext(call.graph) as graph:
        totals = load_export(graph, file)
    line = f"{'Would restore' if dry_run else 'Restored'} {describe(totals)}."
    call.answer({"restored": totals} | ({"dry_run": True} if dry_run else {}), lambda: [line])
    return True


def describe(totals: Totals) -> str:
    return f"{plural(totals.tasks, 'task')} and {plural(totals.events, 'event')}"


def _may_replace(path: str) -> bool:
    return os.path.getsize(path) == 0 or is_export(path)
