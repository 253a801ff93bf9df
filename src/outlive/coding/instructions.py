"""The part of a coding agent's brief that says how to work."""

from outlive.coding.permissions import Access
from outlive.coding.preset import Preset
from outlive.settings import RunSettings

_WORKTREE = (
    "This folder is a git worktree of your own. Stay in it, and do not commit, stash or switch "
    "branches: your changes are committed and merged for you. Files that git ignores are left out."
)
_ASKING = (
    "Nobody reads along. Decide what you reasonably can. If only a person can answer something "
    "that you need, call the Outlive tool ask_person with task_id {id} and one whole question, "
    "and stop. You are resumed with the answer."
)
_FINISHING = (
    "When the work is done, call the Outlive tool complete_task with task_id {id} and a short "
    "result for those who come after you. Only that counts, and only a call made from now on. If "
    "you cannot do the task, do not call it: say what stands in the way."
)


def how_to_work(
    task_id: str, settings: RunSettings, checks: list[str], preset: Preset, access: Access
) -> str:
    lines = ["# How to work", *([_WORKTREE] if settings.worktrees else [])]
    if settings.setup:
        lines.append(
            f"This has been run here, and can be again if dependencies change: {settings.setup}"
        )
    lines += [f"This must pass afterwards: {check}" for check in checks]
    lines.append(_what_it_may_run(preset, access, settings.allow_shell))
    lines += filter(None, [preset.advice])
    return "\n".join([*lines, _ASKING.format(id=task_id), _FINISHING.format(id=task_id)]) + "\n"


def reminder(task_id: str) -> str:
    lapse = "You stopped without calling complete_task, so the task is not done."
    return f"{lapse} {_FINISHING.format(id=task_id)}\n"


def _what_it_may_run(preset: Preset, access: Access, allow_shell: bool) -> str:
    commands = ", ".join(f"`{each}`" for each in access.commands)
    if access.mode == "sandbox":
        hosts = ", ".join(access.hosts)
        network = (
            "open" if "*" in access.hosts else f"closed, except to {hosts or 'your own ports'}"
        )
        places = ", ".join(["this folder", *access.folders])
        return (
            f"You may run any command. A sandbox lets it write only to {places}, and to caches and "
            f"temporary folders. The network is {network}. Git can only read, so move and delete "
            "files with mv and rm."
        ) + (f" Given alone, these run outside the sandbox: {commands}." if commands else "")
    if "command" in preset.takes:
        return (
            f"You may run only commands that start with one of these: {commands}. Change no file "
            "outside this folder."
        )
    if allow_shell and preset.shell_args:
        return "You may run any command. Change no file outside this folder."
    return "You can run no command. If a check fails, you are told in your next attempt."
