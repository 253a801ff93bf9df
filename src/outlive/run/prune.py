"""Removing what finished work left behind, in the ledger, the state folder and git."""

import os
import re
import shlex
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from stat import S_ISREG

import psutil
from msgspec import Struct, field

from outlive.evolution import Attribution
from outlive.graph import Graph, pruning
from outlive.graph.controls import DEFAULT_IDENTITY
from outlive.graph.plan_removal import PlanRemoval
from outlive.graph.pruning import PruneScope
from outlive.landing import leftovers
from outlive.landing.folders import remove_tree, size_of
from outlive.landing.git import listed
from outlive.model.errors import TaskStateError
from outlive.model.values import quoted
from outlive.run.presence import live_runs
from outlive.store import disk
from outlive.store.records.landing import BASES
from outlive.store.session import Tx

# Logs, and the files that a killed guardian left. Not a task's lock, which a guardian may hold.
_OF_AN_ATTEMPT = re.compile(r"([0-9a-f-]{36})\.\d+\.").match
_OF_A_DETACHED_RUN = re.compile(r"run-[\d-]+-(\d+)\.log").fullmatch
_QUICK_TO_REWRITE = 200 << 20  # bytes of ledger, which take a second or two


class Pruned(Struct):
    """What was removed, or in a dry run what would be."""

    tasks: int = 0
    logs: int = 0
    agents: int = 0
    steps: int = 0
    saved_files: int = 0
    branches: list[str] = field(default_factory=list)
    bytes: int = 0  # a dry run counts only files
    kept: list[str] = field(default_factory=list)  # what stays, and why


def prune(
    graph: Graph,
    *,
    plan: str | None = None,
    older_than: float = 0.0,
    force: bool = False,
    dry_run: bool = False,
    by: str = DEFAULT_IDENTITY,
) -> Pruned:
    """With `plan`, that plan's leftovers go, and then its tasks and history."""
    session, pruned = graph.session, Pruned()
    before = session.run("read", lambda tx: tx.now()) - older_than
    removal = None if plan is None else _removal(graph, plan, force, before if older_than else None)
    if not graph.exists():
        return pruned
    scope = (
        PruneScope(removal.tasks, before) if removal else pruning.finished_before(session, before)
    )

    # The tasks go last: while they are there, a prune that was killed finds the rest by them.
    pruned.logs = _remove_files(_files_in(graph, "logs", scope), pruned, dry_run)
    pruned.saved_files = _remove_files(_files_in(graph, "attempts", scope), pruned, dry_run)
    _prune_landed(graph, scope, plan, pruned, dry_run)
    agents = pruning.spent_agents(session, scope)
    pruned.agents, pruned.steps = len(agents), pruning.count_steps(session, scope)
    if removal:
        pruned.tasks = len(removal.tasks)
        if removal.kept:
            who = f", such as {removal.needed_by}," if removal.needed_by else ""
            pruned.kept.append(f"{removal.kept:,} of its tasks, since other tasks{who} need them")
    if dry_run:
        return pruned

    pruning.delete_agents(session, agents)
    if removal:
        scores = Attribution(graph)
        scores.catch_up()  # most of it before any lock is taken
        removal.run(by, scores.catch_up)
    else:
        pruning.delete_traces(session, scope)
    pruned.bytes += _compact(graph, pruned)
    return pruned


def _removal(graph: Graph, plan: str, force: bool, before: float | None) -> PlanRemoval:
    removal = PlanRemoval(graph.session, plan, force=force)
    for run in live_runs(graph):
        if run.plan == plan:
            raise TaskStateError(
                f"a run of {quoted(plan)} is live (process {run.pid} on {run.host}); stop it first"
            )
    if before is not None and pruning.active_since(graph.session, removal.tasks, before):
        raise TaskStateError(f"the plan {quoted(plan)} has been active since then, so it stays")
    return removal


def _prune_landed(
    graph: Graph, scope: PruneScope, plan: str | None, pruned: Pruned, dry_run: bool
) -> None:
    plans = [plan] if plan else graph.session.run("read", _plans_within, scope)
    # A run keeps its plans' branches in use until it ends. A bare run has every plan.
    live = {run.plan for run in live_runs(graph)}
    idle = [] if None in live else [name for name in plans if name not in live]
    found = leftovers.find(graph, scope.tasks, idle)
    for folder in found.saved:
        pruned.saved_files += sum(len(names) for _, _, names in folder.walk())
        pruned.bytes += size_of(folder)
        if not dry_run:
            remove_tree(folder)
    for name, commit in found.merged.items():
        if dry_run or leftovers.delete_branch(graph, name, commit):
            pruned.branches.append(name)
    if found.unmerged:
        pruned.kept.append(f"work that you have not merged, on {listed(found.unmerged)}")
    pruned.kept += [
        f"a worktree whose files have not all landed. If you do not want them: "
        f"{shlex.join(['git', 'worktree', 'remove', '--force', path])}"
        for path in found.worktrees
    ]


def _plans_within(tx: Tx, scope: PruneScope) -> list[str]:
    """The plans that have a branch, and no task outside the scope."""
    return [
        plan
        for plan in BASES.all(tx)
        if tx.ledger.count(plan).keys() <= {"done"}
        and all(each.spec.id in scope.tasks for each in tx.ledger.page(["done"], plan=plan))
    ]


def _files_in(graph: Graph, folder: str, scope: PruneScope) -> Iterator[tuple[str, int]]:
    """The path and size of each file that may go."""
    skew = graph.session.run("read", lambda tx: tx.now()) - time.time()  # a server has its own time
    with suppress(FileNotFoundError), os.scandir(graph.workspace.path(folder)) as entries:
        for entry in entries:
            attempt, run = _OF_AN_ATTEMPT(entry.name), _OF_A_DETACHED_RUN(entry.name)
            if attempt or (run and not psutil.pid_exists(int(run[1]))):
                with suppress(FileNotFoundError):  # its guardian, or another prune, was quicker
                    found, task_id = entry.stat(follow_symlinks=False), attempt and attempt[1]
                    if S_ISREG(found.st_mode) and scope.covers(task_id, found.st_mtime + skew):
                        yield entry.path, found.st_blocks * 512


def _remove_files(files: Iterable[tuple[str, int]], pruned: Pruned, dry_run: bool) -> int:
    sizes = dict(files)
    pruned.bytes += sum(sizes.values())
    # Side by side, since on some disks each removal waits a millisecond for the device.
    with ThreadPoolExecutor(8) as pool:
        for paths in () if dry_run else pruning.batches(list(sizes)):
            list(pool.map(disk.remove, paths))
    return len(sizes)


def _compact(graph: Graph, pruned: Pruned) -> int:
    """Rewriting the ledger stops its writers, so a large one waits until nothing is running."""
    store = graph.session.store
    size = store.size()
    if size > _QUICK_TO_REWRITE and graph.counts()["running"]:
        pruned.kept.append(
            "the ledger's free space, which new work will use. "
            "To give it back, prune again when nothing is running"
        )
        return 0
    store.compact()
    return max(0, size - store.size())
