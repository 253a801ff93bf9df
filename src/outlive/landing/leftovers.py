"""What landed work leaves behind, for `prune`. Nothing here is anyone's unmerged work."""

import time
from collections.abc import Callable, Collection, Iterator
from functools import partial
from pathlib import Path

from msgspec import Struct

from outlive.graph import Graph
from outlive.landing import review
from outlive.landing.branch import branch_for
from outlive.landing.cleanup import SAVED
from outlive.landing.git import read_git
from outlive.landing.worktree import remove_tree, size_of
from outlive.store.records.landing import BASES
from outlive.store.session import Tx


class Leftover(Struct, frozen=True):
    what: str  # "saved files" or "merged branch"
    name: str
    bytes: int
    remove: Callable[[], object]


def leftovers(
    graph: Graph, plans: Collection[str] | None, older_than: float | None
) -> list[Leftover]:
    """Of these plans, or of all. It is safe beside a live run: only finished work is listed."""
    before = time.time() - (older_than or 0)
    return [*_saved_files(graph, plans, before), *_merged_branches(graph, plans, before)]


def unmerged(graph: Graph, plan: str) -> str | None:
    """A sentence, if the plan has work that only its branch or a task's worktree holds."""
    places = [each.branch for each in review.unmerged(graph, [plan])]
    places += [task.worktree for task in review.tasks(graph, plan) if task.worktree]
    return f"Work that is not merged stays in {', '.join(places)}." if places else None


def _saved_files(graph: Graph, plans: Collection[str] | None, before: float) -> Iterator[Leftover]:
    def is_wanted(tx: Tx, name: str) -> bool:
        ids = [
            row[0] for row in tx.ledger.ids_starting(name[-13:], 10)
        ]  # it ends with an id's start
        tasks = tx.ledger.find(ids).values()
        if plans is not None and not any(each.spec.plan in plans for each in tasks):
            return False
        return all(each.state.status == "completed" for each in tasks)

    for shelf in sorted(Path(graph.workspace.path(SAVED)).glob("*")):
        if shelf.lstat().st_mtime <= before and graph.session.run("read", is_wanted, shelf.name):
            yield Leftover("saved files", str(shelf), size_of(shelf), partial(remove_tree, shelf))


def _merged_branches(
    graph: Graph, plans: Collection[str] | None, before: float
) -> Iterator[Leftover]:
    root, bases = graph.workspace.root, graph.session.run("read", BASES.all)
    columns = "--format=%(refname)%00%(objectname)%00%(committerdate:unix)%00%(worktreepath)"
    listing = read_git(root, "for-each-ref", columns, "refs/heads/outlive/") or ""
    branches = {ref: rest for ref, *rest in (line.split("\0") for line in listing.splitlines())}

    def is_finished(tx: Tx, plan: str) -> bool:
        return not tx.ledger.count(plan).keys() - {"done"}

    done = graph.session.run("read", lambda tx: tx.ledger.queues("done"))
    known = {queue.lane.plan or "" for queue in done} | {*bases}
    for plan in sorted(known if plans is None else plans):
        ref, base = f"refs/heads/{branch_for(plan)}", bases.get(plan)
        if ref not in branches or not graph.session.run("read", is_finished, plan):
            continue
        commit, made, checked_out = branches[ref]
        into = read_git(root, "rev-parse", "--verify", f"refs/heads/{base}" if base else "HEAD")
        unused = not checked_out and int(made) <= before
        if into and unused and not review.commits_to_merge(root, commit, into.strip()):
            remove = partial(read_git, root, "update-ref", "-d", ref, commit)
            yield Leftover("merged branch", branch_for(plan), 0, remove)
