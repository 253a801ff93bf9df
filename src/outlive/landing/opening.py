"""What a run with worktrees does before its first attempt."""

import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from outlive.graph import Graph
from outlive.landing.git import Git
from outlive.landing.integration import Integration
from outlive.model.errors import InvalidArguments
from outlive.store import disk
from outlive.store.records.landing import PLACES
from outlive.store.session import Tx
from outlive.store.workspace import Workspace, is_url


def open_integration(
    graph: Graph,
    git: Git,
    plan: str | None,
    remote: str | None,
    inputs: Iterable[str],
    notice: Callable[[str], None],
) -> Integration:
    integration = Integration(git, plan, remote)
    if is_url(graph.session.store.name):
        graph.session.run("lease", _take_a_place, integration, _this_place(graph.workspace))
    _drop_half_made(graph.workspace, integration)
    has_head = integration.begin(git)
    notice(f"Each task gets a worktree, and lands on {integration.branch}.")
    if not has_head:
        notice("That branch is from an earlier run, and lacks commits that HEAD has.")
        notice("If you are done with what is on it, delete it, and a run starts from HEAD.")
    paths = (os.path.relpath(os.path.realpath(path), git.folder) for path in inputs)
    own = {os.path.normpath(integration.prefix + path) for path in paths}
    changes = git.names("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
    if unseen := [change[3:] for change in changes if change[3:] not in own]:
        more = f" and {len(unseen) - 3:,} more" if len(unseen) > 3 else ""
        notice(f"Not committed, so no task sees it: {', '.join(unseen[:3])}{more}.")
    return integration


def _drop_half_made(workspace: Workspace, integration: Integration) -> None:
    """Git cannot list any worktree while one has an empty `commondir`."""
    for mark in Path(workspace.folder("worktrees")).glob("*.disposable"):
        link = Path(integration.common, "worktrees", mark.stem, "commondir")
        if link.exists() and not link.stat().st_size:
            shutil.rmtree(link.parent, ignore_errors=True)


def _this_place(workspace: Workspace) -> str:
    """Not the host's name alone: a laptop's changes, and containers share theirs."""
    file = Path(workspace.path("place"))
    if not file.exists():
        disk.replace(str(file), f"{os.uname().nodename} ({os.urandom(4).hex()})".encode())
    return file.read_text()


def _take_a_place(tx: Tx, integration: Integration, here: str) -> None:
    """Two clones that each kept a branch of their own would each hold half of the work."""
    branch, shared = integration.branch, integration.remote is not None
    PLACES.lock(tx, branch)
    places = PLACES.get(tx, branch) or {}
    for place, shares in places.items():
        if place != here and not (shared and shares):
            raise InvalidArguments(
                f"{branch} is also built on {place}, so the two need a git remote: on both, "
                'set remote = "origin" under [run] in outlive.toml, and start that one first'
            )
    PLACES.put(tx, branch, places | {here: shared})
