"""A landed commit names its task, which still finds it after a rebase or the loss of the ledger."""

import re
from collections.abc import Iterable

from msgspec import json

from outlive.landing.git import Git
from outlive.model.task import Spec

TASK, DEFINITION, REVERTS = "Outlive-Task", "Outlive-Definition", "Outlive-Reverts"

_TRAILER = re.compile(r"^\s*(Outlive-\w+): (\S+)\s*$", re.M)  # a squash indents them


def message(spec: Spec, result: str | None, reverts: Iterable[str] = ()) -> str:
    summary = json.decode(result or "null")
    said = summary[:2000].replace("\0", "") if isinstance(summary, str) else ""
    body = "" if spec.command else _TRAILER.sub("", said).strip()
    trailers = [f"{REVERTS}: {task_id}" for task_id in reverts]
    trailers += [f"{DEFINITION}: {spec.definition:x}", f"{TASK}: {spec.id}"]
    parts = (" ".join(spec.subject.split()), body, "\n".join(trailers))
    return "\n\n".join(filter(None, parts)) + "\n"


def landed_in(git: Git, *revisions: str) -> dict[str, tuple[str, int | None]]:
    """By task id: its newest commit among these, and the definition that it was made to."""
    found: dict[str, tuple[str, int | None]] = {}
    log = ("log", "-z", "--reverse", "--topo-order", "--format=%H%n%B", f"--grep={TASK}: ")
    for entry in git.names(*log, *revisions, "--"):
        commit, _, text = entry.partition("\n")
        definition = None
        for name, value in _TRAILER.findall(text):
            if name == DEFINITION and re.fullmatch("[0-9a-f]+", value):
                definition = int(value, 16)
            elif name == TASK:
                found[value], definition = (commit, definition), None
            elif name == REVERTS:
                found.pop(value, None)
    return found


def find(git: Git, tip: str, task_id: str, commit: str) -> str | None:
    """The commit by which `tip` has a task's work: the one that was made, or a copy of it."""
    if git.contains(tip, commit):
        return commit
    if not git.commit_of(commit):
        return None
    # What came before it may have the same trailer, from an earlier life of the same key.
    return landed_in(git, tip, f"^{commit}").get(task_id, (None,))[0]
