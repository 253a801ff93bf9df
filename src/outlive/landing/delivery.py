"""An attempt in a worktree: the work, then commit, merge, verify, and land.

Git and the ledger cannot commit together. So the ledger is told of a commit, under the lease,
before it lands, and the task is completed only after the landing is on disk. A successor that
finds such a commit asks git whether it landed, and so never lands a second.
"""

import os
from binascii import crc32
from functools import partial

import psutil
from msgspec import json
from msgspec.structs import replace

from outlive.attempt import Attempt, Ended, Halt
from outlive.landing.checks import Checks
from outlive.landing.git import Git, GitFailed
from outlive.landing.integration import Integration, slug
from outlive.landing.worktree import Worktree
from outlive.model.state import Outcome, Record
from outlive.store.records.landing import FINISHED, Finished
from outlive.store.session import Tx


class Delivery:
    def __init__(self, attempt: Attempt, checks: Checks, integration: Integration) -> None:
        spec, root = attempt.spec, attempt.graph.workspace.root
        self._attempt, self._checks, self._integration = attempt, checks, integration
        self._git = Git(attempt.job, integration.checkout)
        name = f"{slug(spec.key or '')}-{spec.id[:13]}"
        self._worktree = Worktree(attempt.job, attempt.graph.workspace, integration, name)
        self.folder = self._worktree.folder
        self._definition = crc32(json.encode(spec))
        # Nothing synced the worker's files, so after a reboot it has to look at them again.
        self._place = f"{os.uname().nodename} {root!a} {psutil.boot_time():.0f}"

    def prepare(self) -> Finished | None:
        """Make the folder ready. Returns the work, if an earlier attempt finished it."""
        attempt, integration, worktree = self._attempt, self._integration, self._worktree
        finished = attempt.as_holder(lambda tx, task: FINISHED.get(tx, task.spec.id))
        if finished and finished.commit:
            integration.withdraw(self._git, finished.commit)
            if integration.has(self._git, finished.branch, finished.commit):
                attempt.job.note("its work had landed before the last attempt ended")
                return finished
        if finished and not self._still_stands(finished):
            finished = None
            self._record(None)
        tip, is_new = integration.tip(self._git), not worktree.exists()
        worktree.open(tip)
        attempt.facts["worktree"] = os.path.relpath(worktree.path, attempt.graph.workspace.root)
        if finished is None:
            if not is_new:  # a command starts again; an agent goes on from the files that it knows
                worktree.catch_up(tip, always=bool(attempt.spec.command))
            if ending := worktree.set_up(self._checks):
                raise Ended(ending)
            worktree.begin_work()
        return finished and replace(finished, commit=None)

    def finish(self, outcome: Outcome) -> Finished:
        """Record that the worker says that it is done."""
        result = self._attempt.as_holder(_given_result) or outcome.result
        branch = self._integration.branch
        return self._recorded(Finished(result, self._definition, self._place, branch))

    def land(self, finished: Finished) -> Outcome:
        integration = self._integration
        if finished.commit:
            return self._complete(finished)
        with integration.turn:
            landed = self._land(replace(finished, branch=integration.branch, commit=None))
        if isinstance(landed, Finished):
            return self._complete(landed)
        if landed.kind not in ("released", "deferred"):
            self._record(None)
        return landed

    def _still_stands(self, finished: Finished) -> bool:
        """Whether the work is here, and the last attempt was cut off through no fault of it."""
        last = self._attempt.brief.last_attempt
        blameless = last is not None and last.kind not in ("failed", "timeout", "revoked")
        same = finished.definition == self._definition and finished.place == self._place
        return blameless and same and self._worktree.exists() and not self._worktree.has_conflicts()

    def _land(self, finished: Finished) -> Finished | Outcome:
        attempt, integration, worktree = self._attempt, self._integration, self._worktree
        if ending := worktree.commit(attempt.spec.subject):
            return ending
        git = worktree.git
        while True:
            tip = integration.tip(self._git)
            if ending := worktree.merge(tip) or worktree.nested_repository(tip):
                return ending
            tree, before = git("rev-parse", "HEAD^{tree}", f"{tip}^{{tree}}").split()
            checks = partial(self._checks.verify, attempt, worktree.folder, lands=tree != before)
            if ending := worktree.put_to_test(checks):
                return ending
            if tree == before:
                return self._recorded(replace(finished, commit=tip, empty=True))
            if not integration.remote and (problem := integration.in_use(self._git)):
                raise Halt(problem)
            commit = git("commit-tree", tree, "-p", tip, stdin=self._message(finished))
            integration.offer(self._git, commit)
            landing = self._recorded(replace(finished, commit=commit, empty=False))
            if integration.advance(self._git, tip, commit, offered=True):
                attempt.job.note(f"landed on {integration.branch} as {commit[:10]}")
                return landing

    def _complete(self, finished: Finished) -> Outcome:
        assert finished.commit is not None
        attempt = self._attempt
        try:
            self._worktree.remove_if_landed(
                finished.commit, empty=finished.empty, of_command=bool(attempt.spec.command)
            )
        except (GitFailed, OSError) as error:
            attempt.job.note(f"{self._worktree.path} is kept: {error}")
        if not self._worktree.exists():
            attempt.facts.pop("worktree", None)
        facts = {} if finished.empty else {"commit": finished.commit, "branch": finished.branch}
        return Outcome("completed", result=finished.result, facts=facts)

    def _message(self, finished: Finished) -> str:
        spec = self._attempt.spec
        result = json.decode(finished.result or "null")
        said = result[:2000].replace("\0", "") if isinstance(result, str) else ""
        body = "" if spec.command else said.strip()
        parts = (" ".join(spec.subject.split()), body, f"Outlive-Task: {spec.id}")
        return "\n\n".join(filter(None, parts)) + "\n"

    def _recorded(self, finished: Finished) -> Finished:
        self._record(finished)
        return finished

    def _record(self, finished: Finished | None) -> None:
        """Refused if the lease has ended, which is what keeps a stale holder from landing."""

        def write(tx: Tx, task: Record) -> None:
            if finished is None:
                FINISHED.drop(tx, task.spec.id)
            else:
                FINISHED.put(tx, task.spec.id, finished)

        self._attempt.as_holder(write)


def _given_result(tx: Tx, task: Record) -> str | None:
    return tx.ledger.payloads("result", [task.state.seq]).get(task.state.seq)
