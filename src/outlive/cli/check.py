"""check"""

import click

from outlive.cli.call import Call, command
from outlive.cli.text import one_line
from outlive.model.values import storable
from outlive.model.wording import plural


@command("check")
@click.option("--repair", is_flag=True, help="Restore damaged files, keeping the bad copies.")
def check_command(call: Call, repair: bool) -> int:
    """Read the whole store and report any damage.

    \b
    Example:
      outlive check --repair
    """
    if repair:
        call.people_only()
    notes = [storable(note) for note in call.graph.check(repair=repair)]
    lines = [one_line(note, 2000) for note in notes]
    if notes and not repair:
        lines.append("Run `outlive check --repair` to mend this.")
        call.answer({"ok": False, "problems": notes, "repaired": []}, lambda: lines)
        return 1
    lines.append(f"{plural(sum(call.graph.counts().values()), 'task')}, all sound.")
    call.answer({"ok": True, "problems": [], "repaired": notes}, lambda: lines)
    return 0
