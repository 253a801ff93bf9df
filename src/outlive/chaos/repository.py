"""The clone in which a trial's worktrees land, and the check of what landed.

Like the history's checker, it shares no code with what it checks.
"""

import os
import re
import subprocess
from collections import Counter
from collections.abc import Sequence

from outlive.chaos.history import Violation
from outlive.model.errors import InvalidArguments
from outlive.model.events import Event

_TASK = re.compile("^Outlive-Task: (.+)$", re.M)


def clone(cwd: str, root: str) -> str:
    """Copy the repository that `cwd` is in, at its HEAD. Returns the same folder in the copy."""
    top, prefix = _git(cwd, "rev-parse", "--show-toplevel", "--show-prefix").split("\n")[:2]
    head, copy = _git(cwd, "rev-parse", "HEAD").strip(), os.path.join(root, "repository")
    _git(root, "clone", "--quiet", "--shared", "--no-checkout", "--origin", "theirs", top, copy)
    _git(copy, "checkout", "--quiet", "-B", "chaos", head)
    _git(copy, "remote", "remove", "theirs")  # so that no command can push to the user's
    _git(copy, "tag", "--force", "chaos-began")
    os.makedirs(inside := os.path.join(copy, prefix), exist_ok=True)
    return inside


def check_landings(cwd: str, events: Sequence[Event]) -> list[Violation]:
    """Each task that was completed with a commit is on its branch, and no task is there twice."""
    claimed = {e.task_id: e.data for e in events if e.kind == "completed" and "commit" in e.data}
    found = []
    for branch in {facts["branch"] for facts in claimed.values()}:
        span = f"refs/tags/chaos-began..refs/heads/{branch}"
        commits = set(_git(cwd, "rev-list", span).split())
        landings = Counter(_TASK.findall(_git(cwd, "log", "--format=%B", span)))
        for task_id, facts in claimed.items():
            if facts["branch"] == branch and facts["commit"] not in commits:
                found.append(Violation("landed", f"its commit is not on {branch}", task_id))
        for task_id, count in landings.items():
            if count > 1:
                found.append(Violation("landed", f"it is on {branch} {count} times", task_id))
    return found


def _git(cwd: str, *words: str) -> str:
    command = ["git", "-c", f"core.hooksPath={os.devnull}", "-c", "tag.gpgSign=false", *words]
    try:
        done = subprocess.run(command, cwd=cwd, capture_output=True, stdin=subprocess.DEVNULL)
    except FileNotFoundError:
        raise InvalidArguments("worktrees need git, and it is not installed") from None
    if done.returncode:
        why = os.fsdecode(done.stderr).strip()
        raise InvalidArguments(f"worktrees need a git repository with a commit: {why}")
    return os.fsdecode(done.stdout)
