"""The stash is shared by all worktrees, so an agent's `git stash pop` can take the user's entry.

The user may be using the stash as well. So git is asked to trace the agent's commands, and an entry
is laid at its door only if it ran one that could have taken it.
"""

import os
import re

from outlive.landing.branch import TASK_BRANCHES
from outlive.landing.git import Git
from outlive.landing.worktree import Worktree

_TRACE = "GIT_TRACE2"
_TAKING = re.compile(rb"\bstart .*\bstash (?:\S+ )*?(pop|apply|drop|clear|branch)\b")
_AN_AGENTS = re.compile(rf"\S+ (WIP on|On) {TASK_BRANCHES}/")


def watch(worktree: Worktree) -> None:
    """Call it before an agent starts."""
    if entries := _users_entries(worktree):
        worktree.state.put("stash", entries)
        worktree.job.env[_TRACE] = str(worktree.state.path("trace"))


def put_back(worktree: Worktree) -> list[str]:
    """Restore what the agent took since `watch`, even in an earlier attempt, and describe it."""
    state, git = worktree.state, worktree.repository.git(worktree.job)
    if not state.has("stash"):
        return []
    worktree.job.env.pop(_TRACE, None)
    ran = set(_TAKING.findall(state.path("trace").read_bytes())) if state.has("trace") else set()
    present = {entry.split()[0] for entry in _users_entries(worktree)} if ran else set()
    taken = []
    for commit, _, subject in (e.partition(" ") for e in reversed(state.get("stash")) if ran):
        if commit not in present and ran != {b"apply"}:
            git("stash", "store", "--quiet", f"--message={subject}", commit)
            taken.append(subject)
        elif ran & {b"pop", b"apply"} and worktree.exists() and _is_applied(worktree.git, commit):
            taken.append(subject)
    state.path("trace").unlink(missing_ok=True)
    state.drop("stash")
    return taken


def _users_entries(worktree: Worktree) -> list[str]:
    common = worktree.repository.common
    if not any(os.path.exists(f"{common}/{name}") for name in ("logs/refs/stash", "reftable")):
        return []
    listing = worktree.repository.git(worktree.job)("stash", "list", "--format=%H %gs")
    return [entry for entry in listing.split("\n") if entry and not _AN_AGENTS.match(entry)]


def _is_applied(git: Git, entry: str) -> bool:
    def added(*compared: str) -> set[str]:
        return {line for line in git(*compared, "-U0").split("\n") if re.match(r"\+(?!\+\+)", line)}

    lines = added("diff-tree", f"{entry}^", entry)
    return bool(lines) and lines <= added("diff-index", "HEAD")
