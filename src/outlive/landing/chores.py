"""The tasks that `reject` and `sync` add. They need no worktree: git makes their commits."""

from msgspec import json

from outlive.attempt import Attempt
from outlive.graph import leases, measures, shape, steering
from outlive.graph.lookup import require
from outlive.landing import changes, trailers
from outlive.landing.batch import Conflict, Entry, Landed, Verdict
from outlive.landing.blockers import completion_facts
from outlive.landing.changes import Change
from outlive.landing.git import Git, listed
from outlive.landing.opening import Landing
from outlive.landing.progress import PAUSES, Progress
from outlive.model import rules
from outlive.model.state import Outcome, Record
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
        undone = _undo(git, tip, attempt.graph.session.run("read", _commits, order))
        if isinstance(undone, Conflict):
            verdict = undone
        else:
            files = frozenset(edit.path for edit in changes.edits(git, tip, undone))
            message = trailers.message(attempt.spec, json.encode(order.why).decode(), order.tasks)
            change, tree = Change(undone, tip), git.tree_of(undone)
            landing.start_landing(attempt)
            verdict = landing.queue.submit(
                Entry(attempt, change, tree, files, message, progress.finished, patient=False)
            )
    if isinstance(verdict, Landed):
        attempt.as_holder(lambda tx, _: _mark_rejected(tx, order))
        return _completed(landing, verdict)
    if problem := _problem(verdict):
        attempt.graph.session.run("write", _give_up, attempt, order, f"reverting it {problem}")
        return Outcome("released", "it was skipped")
    assert isinstance(verdict, Outcome)
    return verdict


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
    if not (problem := _problem(verdict)):
        assert isinstance(verdict, Outcome)
        return verdict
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


def _commits(tx: Tx, order: Revert) -> list[tuple[str, str]]:
    """Each with its task."""
    found = []
    for task_id in order.tasks:
        facts = completion_facts(tx, require(tx, task_id))
        commits = dict.fromkeys([*facts.get("earlier", ()), facts.get("commit")])
        found += [(task_id, commit) for commit in commits if commit]
    return found


def _undo(git: Git, tip: str, commits: list[tuple[str, str]]) -> str | Conflict:
    """A descendant of `tip` without those that it has."""
    present = {trailers.find(git, tip, *each) or git.commit_of(each[1]) for each in commits}
    top, names = tip, sorted(filter(None, present))
    depths = {name: int(git("rev-list", "--count", name)) for name in names}
    for commit in sorted(names, key=depths.__getitem__, reverse=True):
        undoing = Change(git.commit(f"{commit}^^{{tree}}", [commit], "Revert"), commit)
        merged = changes.merge(git, undoing, top)
        if merged.conflicts:
            return Conflict(merged.conflicts)
        top = git.commit(merged.tree, [top], "Revert")
    return top


def _problem(verdict: Conflict | Outcome) -> str | None:
    """None if it has only been put off."""
    if isinstance(verdict, Conflict):
        return f"conflicts in {listed(verdict.paths)}"
    return None if verdict.kind in PAUSES else f"fails the check: {verdict.reason}"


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
    _require_held(tx, attempt)
    held = [
        each for each in tx.ledger.find(order.held).values() if each.state.hold_kind == "question"
    ]
    steering.release(tx, held, rules.ENGINE)
    steering.skip(tx, attempt.spec.id, storable(reason), rules.ENGINE)


def _add(tx: Tx, attempt: Attempt, spec: Spec) -> None:
    _require_held(tx, attempt)
    if not tx.ledger.find([spec.id]):
        shape.create(tx, spec.checked(), rules.ENGINE)


def _require_held(tx: Tx, attempt: Attempt) -> Record:
    return leases.require_held(tx, leases.Claim.parse(attempt.lease.claim))
