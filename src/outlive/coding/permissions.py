"""What a coding agent may do unasked, beyond edits and the task tools."""

import re
from collections.abc import Iterable

from outlive.coding.preset import Preset, fill

# One command of a list or a pipeline. A quoted separator, or the & of 2>&1, is none.
_COMMAND = re.compile(r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[<>]&|[^;&|\n])+""", re.S)
_RULE = re.compile(r"\w+\(.*\)", re.S)


def permission_args(preset: Preset, scripts: Iterable[str], allow: Iterable[str]) -> list[str]:
    """Each of `allow` is a command, a tool's name, or a rule such as `Bash(git diff:*)`."""
    allow = list(allow)
    tools = [each for each in allow if _RULE.fullmatch(each) or re.fullmatch(r"[\w*-]+", each)]
    scripts = [*scripts, *(each for each in allow if not _RULE.fullmatch(each))]
    # The programs judge each command of a script apart. Their rules cannot hold a parenthesis.
    parts = (part.strip() for script in scripts for part in _COMMAND.findall(script))
    commands = dict.fromkeys(part for part in parts if part and not re.search("[()]", part))
    return [
        *(word for each in commands for word in fill(preset.command_args, {"command": each})),
        *(word for each in tools for word in fill(preset.tool_args, {"tool": each})),
    ]
