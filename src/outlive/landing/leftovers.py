"""What tasks that ran in worktrees have left behind, and which of it `prune` may remove."""

from collections.abc import Collection, Iterator
from pathlib import Path

from msgspec import Struct, field

from outlive.graph import Graph
from outlive.landing.branch import TASK_BRANCHES, branch_for
from outlive.landing.cleanup import SAVED
from outlive.landing.git import read_git
from outlive.store.records.landing import BASES

_ID_IN_A_NAME = 13  # a worktree's name ends with this much of its task's id
_COLUMNS = "--format=%(refname:lstrip=2)%00%(objectname)%00%(worktreepath)"


class Leftovers(Struct):
    saved: list[Path] = field(default_factory=list)  # folders of files that git ignored
    merged: dict[str, str] = field(default_factory=dict)  # each branch's commit
    unmerged: list[str] = field(default_factory=list)  # branches, which must stay
    worktrees: list[str] = field(default_factory=list)  # with work that has not landed


def find(graph: Graph, tasks: Collection[str], plans: Collection[str]) -> Leftovers:
    """Those of these tasks, and the branches of these plans. Nothing may be running in them."""
    root, bases = graph.workspace.root, graph.session.run("read", BASES.all)
    if not bases:
        return Leftovers()
    ends = {task_id[:_ID_IN_A_NAME] for task_id in tasks}
    shelves = sorted(Path(graph.workspace.path(SAVED)).glob("*"))
    found = Leftovers([shelf for shelf in shelves if shelf.name[-_ID_IN_A_NAME:] in ends])
    base_of = {branch_for(plan): bases[plan] for plan in plans if plan in bases}
    branches = {name: rest for name, *rest in _branches(root)}
    current = (read_git(root, "branch", "--show-current") or "").strip()
    for name, (commit, checkout) in branches.items():
        of_a_task = name.startswith(f"{TASK_BRANCHES}/") and name[-_ID_IN_A_NAME:] in ends
        if of_a_task and checkout:
            found.worktrees.append(checkout)
        elif of_a_task or name in base_of:
            # Only the user's own branches count. HEAD may be on this one, or detached at its tip.
            theirs = [base_of[name]] if name in base_of else bases.values()
            targets = {each for each in (*theirs, current) if _is_the_users(each)}
            if not any(_is_merged(root, commit, branches[t][0]) for t in targets & branches.keys()):
                found.unmerged.append(name)
            elif not checkout:
                found.merged[name] = commit
    return found


def delete_branch(graph: Graph, name: str, commit: str) -> bool:
    """False if it has moved since it was found, and then it stays."""
    ref = f"refs/heads/{name}"
    return read_git(graph.workspace.root, "update-ref", "-d", ref, commit) is not None


def _branches(root: str) -> Iterator[list[str]]:
    listing = read_git(root, "for-each-ref", _COLUMNS, "refs/heads") or ""
    return (line.split("\0") for line in listing.splitlines())


def _is_the_users(branch: str) -> bool:
    return not branch.startswith(("outlive/", f"{TASK_BRANCHES}/"))


def _is_merged(root: str, commit: str, into: str) -> bool:
    """By ancestry, or by content after a squash. If git fails, the answer is no."""
    if read_git(root, "merge-base", "--is-ancestor", commit, into) is not None:
        return True
    merged = read_git(root, "merge-tree", "--write-tree", into, commit)
    return merged is not None and merged == read_git(root, "rev-parse", f"{into}^{{tree}}")
