"""A git worktree for each task, and one branch on which their work lands.

git           running git under the guardian, and making what it wrote durable
integration   the branch, here or on a remote
opening       what a run does before its first attempt
worktree      one task's folder and branch
marks         the files that say what state it is in
submodules    what git does not do for them
ignored       files that git ignores, and so would be lost
delivery      from the worker's last word to one commit, exactly once

Git is killed with its supervisor, so each step can be cut off anywhere and done again.
"""

from outlive.landing.delivery import Delivery
from outlive.landing.integration import Integration

__all__ = ["Delivery", "Integration"]
