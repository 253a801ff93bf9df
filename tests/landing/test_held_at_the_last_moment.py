"""A hold that comes as the check passes, before the run has heard of it."""

import shlex

from outlive.run.assembly import Request, Run
from outlive.run.pool import Pool
from support import OUTLIVE
from support.repositories import git, new_repository
from support.runs import Deaf, outcomes


def test_the_ledger_alone_keeps_a_held_tasks_work_from_landing(live, workspace, monkeypatch):
    new_repository(workspace)
    live.create("a", key="a", command="echo a > a")
    monkeypatch.setattr(Pool, "abandon", lambda pool, leases: None)
    hold = shlex.join([*OUTLIVE, "hold", "a", "--workspace", str(workspace)])
    flags = {"worktrees": True, "verify": f"[ ! -e a ] || OUTLIVE_CLAIM= {hold}"}

    Run(live, Request(str(workspace), flags=flags), Deaf()).execute()

    assert outcomes(live, "a") == ["revoked"]
    assert git(workspace, "ls-tree", "outlive/main") == ""
