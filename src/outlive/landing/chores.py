"""The tasks that `reject` and `sync` add. They need no worktree: git makes their commits."""

import shlex

from msgspec import json

from outlive.attempt import Attempt
from outlive.graph import measures, shape, steering
from outlive.landing import changes, trailers
from outlive.landing.batch import Landed, MergeConflict, QueueEntry, Verdict
from outlive.landing.changes import Change
from outlive.landing.git import Git, listed
from outlive.landing.opening import Landing
from outlive.landing.progress import PAUSES, Progress
from outlive.model import rules
from outlive.model.state import Outcome
from outlive.model.task import Spec, id_for
from outlive.model.values import storable
from outlive.store.records.landing import Merge, Revert
from outlive.store.session import Tx


def revert(attempt: Attempt, landing: Landing) -> Outcome:
    """Undo the commits of some tasks, in one commit. If that cannot be, the chore is skipped."""
    order = json.decode(attempt.spec.arguments or "", type=Revert)
    git, progress = landing.repository.git(attempt.job), Progress(attempt)
    verdict: Verdict
    if progress.has_landed(git, landing.branch) and progress.finished:
        verdict = Landed(progress.finished.commit or "", progress.finished.empty)
    else:
        progress.finish(None, landing.branch.name)
        tip = landing.branch.tip(git)
        commits = attempt.graph.session.run("read", _commits, order)
        undone = _copied_to_base(attempt, git, landing, commits) or _undo(git, tip, commits)
        if not isinstance(undone, str):
            verdict = undone
        else:
            files = frozenset(edit.path for edit in changes.edits(git, tip, undone))
            message = trailers.message(attempt.spec, json.encode(order.why).decode(), order.tasks)
            change, tree = Change(undone, tip), git.tree_of(undone)
            landing.start_landing(attempt)
            verdict = landing.queue.submit(
                QueueEntry(attempt, change, tree, files, message, progress.finished, patient=False)
            )
    if isinstance(verdict, Landed):
        attempt.as_holder(lambda tx, _: _mark_rejected(tx, order))
        return _completed(landing, verdict)
    if isinstance(verdict, Outcome) and verdict.kind in PAUSES:
        return verdict
    attempt.graph.session.run("write", _give_up, attempt, order, f"the revert {_problem(verdict)}")
    return Outcome("released", "it was skipped")


def sync(attempt: Attempt, landing: Landing) -> Outcome:
    """Merge the base in. If that conflicts or fails the check, add a task for the plan's agent."""
    git, branch = landing.repository.git(attempt.job), landing.branch
    base = Merge(branch.base or "HEAD", branch.base_tip(git))
    if git.contains(tip := branch.tip(git), base.commit):
        return _completed(landing, Landed(tip, empty=True))
    landing.start_landing(attempt)
    message = trailers.message(attempt.spec, None)
    verdict = landing.submit_merge(attempt, git, base.commit, message, patient=False)
    if isinstance(verdict, Landed):
        return _completed(landing, verdict)
    if isinstance(verdict, Outcome) and verdict.kind in (*PAUSES, "gave_up"):
        return verdict  # no agent could mend that
    problem = _problem(verdict)
    description = (
        f"{base.base} has moved on, and has been merged into this worktree. Resolve any conflicts, "
        f"keeping what both sides meant, and make the checks pass. The merge {problem}"
    )
    mend = Spec(
        id_for(f"mend {attempt.spec.id}"),
        f"Merge {base.base} into {branch.name}, and mend what that breaks",
        storable(description),
        priority=attempt.spec.priority,
        plan=attempt.spec.plan,
        chore="mend",
        arguments=json.encode(base).decode(),
    )
    attempt.graph.session.run("shape", _add, attempt, mend)
    return Outcome("completed", facts={"mend": mend.id, "problem": storable(problem)})


def _commits(tx: Tx, order: Revert) -> list[str]:
    """Newest first."""
    completions = [
        event
        for event in tx.ledger.histories([r.state for r in tx.ledger.find(order.tasks).values()])
        if event.kind == "completed"
    ]
    found = (c for e in completions for c in (*e.data.get("earlier", ()), e.data.get("commit")))
    return [*dict.fromkeys(filter(None, found))][::-1]


def _copied_to_base(
    attempt: Attempt, git: Git, landing: Landing, commits: list[str]
) -> Outcome | None:
    """After a squash or a cherry-pick, git takes the base's copy for new work. The next merge
    would keep it, in spite of the revert."""
    branch = landing.branch
    base = branch.base_tip(git)
    shared = git.ask("merge-base", branch.tip(git), base).out.strip()
    if shared in ("", base):
        return None
    for commit in filter(git.commit_of, commits):
        if changes.is_in(git, commit, base) and not changes.is_in(git, commit, shared):
            plan = ["--plan", attempt.spec.plan] if attempt.spec.plan else []
            return Outcome(
                "gave_up",
                f"{branch.base or 'HEAD'} has a copy of that work, which a merge would keep. "
                f"First `{shlex.join(['outlive', 'sync', *plan])}`, then reject it again",
            )
    return None


def _undo(git: Git, tip: str, commits: list[str]) -> str | MergeConflict | Outcome:
    """A descendant of `tip` without what those did.

    It goes by the commits as they were made: the copy in a squash holds other tasks' work too.
    """
    top = tip
    for commit in commits:
        if not git.commit_of(commit):
            return Outcome("gave_up", f"this repository no longer has {commit[:10]}")
        undoing = Change(git.commit(f"{commit}^^{{tree}}", [commit], "Revert"), commit)
        merged = changes.merge(git, undoing, top)
        if merged.conflicts:
            return MergeConflict(merged.conflicts)
        top = git.commit(merged.tree, [top], "Revert")
    return top


def _problem(verdict: MergeConflict | Outcome) -> str:
    if isinstance(verdict, MergeConflict):
        return f"conflicts in {listed(verdict.paths)}"
    how = "cannot be made" if verdict.kind == "gave_up" else "fails the check"
    return f"{how}: {verdict.reason}"


def _completed(landing: Landing, landed: Landed) -> Outcome:
    facts = {} if landed.empty else {"commit": landed.commit, "branch": landing.branch.name}
    return Outcome("completed", facts=facts)


def _mark_rejected(tx: Tx, order: Revert) -> None:
    for record in tx.ledger.find(order.tasks).values():
        if not record.state.rejected:
            steering.mark_rejected(tx, record.spec.id, order.why, order.by)
            if record.spec.id == order.tasks[0]:
                measures.mark_down(tx, record, order.by, "rejected")


def _give_up(tx: Tx, attempt: Attempt, order: Revert, reason: str) -> None:
    attempt.require_held(tx)
    held = [each for each in tx.ledger.find(order.held).values() if rules.lacks_work(each.state)]
    steering.release(tx, held, rules.ENGINE)
    steering.skip(tx, attempt.spec.id, storable(reason), rules.ENGINE)


def _add(tx: Tx, attempt: Attempt, spec: Spec) -> None:
    attempt.require_held(tx)
    if not tx.ledger.find([spec.id]):
        shape.create(tx, spec.checked(), rules.ENGINE)
