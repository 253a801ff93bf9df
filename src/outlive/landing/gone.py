"""Landed work that no branch has any more, since its plan's branch was deleted or rewritten."""

import shlex
from collections.abc import Iterable
from functools import partial

from msgspec import Struct

from outlive.graph import Graph
from outlive.landing import trailers
from outlive.landing.branch import (
    TASK_BRANCHES,
    branch_for,
    commits_to_merge,
    restarts_in,
    was_squashed,
)
from outlive.landing.git import read_git
from outlive.model.state import Record
from outlive.store.records.landing import BASES
from outlive.store.session import Tx

# A task's own branch does not count: it goes when the task ends.
_KEPT = (f"--exclude={TASK_BRANCHES}/*", "--branches", "--tags", "--remotes", "HEAD")


class Gone(Struct, frozen=True):
    branch: str
    tasks: dict[str, str]  # their names, by id
    restore: str  # the command that brings it back


def find_gone(
    graph: Graph, plans: Iterable[str | None] | None = None, checkout: str | None = None
) -> list[Gone]:
    """Of these plans, or of all. Once git has dropped the commits too, nothing can be told."""
    bases, folder = graph.session.run("read", BASES.all), checkout or graph.workspace.root
    names = bases.keys() if plans is None else bases.keys() & {plan or "" for plan in plans}
    found: list[Gone] = []
    for plan in sorted(names):
        if landed := graph.session.run("read", _landed, plan):
            found += _gone_from(folder, branch_for(plan), bases[plan], landed)
    return found


def _landed(tx: Tx, plan: str) -> dict[str, Record]:
    """By commit, in the order of landing."""
    done = {r.spec.id: r for r in tx.ledger.page(["done"], plan=plan) if not r.state.rejected}
    events = tx.ledger.histories([record.state for record in done.values()])
    return {
        commit: done[event.task_id]
        for event in events
        if event.kind == "completed" and event.task_id and (commit := event.data.get("commit"))
    }


def _gone_from(folder: str, branch: str, base: str, landed: dict[str, Record]) -> Iterable[Gone]:
    read = partial(read_git, folder)
    asked = "".join(f"{commit}\n" for commit in landed)
    loose = read("rev-list", "--ignore-missing", "--stdin", "--not", *_KEPT, stdin=asked) or ""
    if not (commits := landed.keys() & loose.split()):
        return
    # A rebase, a cherry-pick and most squashes keep the trailer.
    search = ("log", "--format=%B", f"--grep={trailers.TASK}: ", *_KEPT, "--not", *commits, "--")
    messages = read(*search) or ""
    commits = {c for c in commits if f"{trailers.TASK}: {landed[c].spec.id}" not in messages}
    if not commits:
        return
    existing = [name for name in (branch, base) if read("show-ref", f"refs/heads/{name}")]
    takers = ["HEAD", *(f"refs/heads/{name}" for name in existing)]
    for tip in (read("merge-base", "--independent", *commits) or "").split():
        if any(
            not commits_to_merge(folder, tip, into) or was_squashed(read, tip, into)
            for into in takers
        ):
            continue
        below = commits.intersection(
            (read("rev-list", tip, "--not", *restarts_in(folder, tip), "--") or "").split()
        )
        tasks = {
            task.spec.id: task.spec.name
            for commit, task in landed.items()
            if commit in below and not (task.spec.chore or task.state.redone_by)
        }
        if tasks:
            how = ["merge"] if branch in existing else ["branch", branch]
            yield Gone(branch, tasks, shlex.join(["git", *how, tip[:12]]))
