"""From a path to a Plan, whatever kind of file it is."""

import os
import shlex
from collections.abc import Iterator
from types import ModuleType

from outlive.graph.export import is_export
from outlive.model.errors import InvalidArguments
from outlive.plans import toml_plan
from outlive.plans.documents import read_text
from outlive.plans.plan import Plan
from outlive.plans.sources import digest_of
from outlive.store.finding import name_of_place
lazy from outlive.plans.importers import beads, checklist, claude_code, github, ralph, task_master


def read_plan(
    path: str, workspace: str, name: str | None = None, checkout: str | None = None
) -> Plan:
    """`-` is standard input. `checkout` is where commands run, if that is not the workspace."""
    path = "/dev/stdin" if path == "-" else path
    if is_export(path):
        raise InvalidArguments(
            f"{path} is an export, and not a plan; restore it with "
            f"`outlive load {shlex.quote(path)}`, then use `outlive run` with no file"
        )
    text = "" if os.path.isdir(path) else read_text(path)
    plan = Plan(path, default := _default_name(path, workspace), folder=checkout or workspace)
    if not _is_stream(path):
        plan.path, plan.digest = _whole(path), digest_of(text) if text else None
    kind = next((kind for _, kind in _kinds() if kind.fits(path, text)), None)
    if kind is not None:
        kind.read(plan, text)
    if not plan.tasks:
        if text.strip() in ("", "[]") and not os.path.isdir(path):
            raise InvalidArguments(f"{path} is empty, so it has no tasks")
        fault = "has no tasks" if kind else "is of no known kind"
        known = ", ".join(title for title, _ in _kinds())
        raise InvalidArguments(
            f"{path} {fault}. Outlive loads {known}, or what `outlive export` wrote"
        )
    if name is not None:
        plan.name = name
    elif plan.name == default and plan.path is None:
        if kind is not beads:
            raise InvalidArguments(f"{path} is a pipe, which gives the plan no name; pass --name")
        # It is the same plan as that of the file which `bd export` replaces.
        plan.name = _default_name(os.path.join(workspace, ".beads", "issues.jsonl"), workspace)
    return plan


def _kinds() -> Iterator[tuple[str, ModuleType]]:
    """Each module has `fits(path, text)` and `read(plan, text)`. The first that fits reads the
    file, and those after it are never imported.
    """
    yield "an Outlive plan (.toml)", toml_plan
    yield "a Markdown checklist", checklist
    yield "a Beads issues.jsonl", beads
    yield "a Ralph prd.json", ralph
    yield "a Task Master tasks.json", task_master
    yield "the JSON of `gh issue list`", github
    yield "a Claude Code folder of <n>.json", claude_code


def _is_stream(path: str) -> bool:
    return path.startswith(("/dev/stdin", "/dev/fd/")) or not (
        os.path.isfile(path) or os.path.isdir(path)
    )


def _default_name(path: str, workspace: str) -> str:
    whole = _whole(path)
    return name_of_place(whole if os.path.isdir(path) else os.path.splitext(whole)[0], workspace)


def _whole(path: str) -> str:
    folder, file = os.path.split(os.path.abspath(path))
    return os.path.join(os.path.realpath(folder), file)
