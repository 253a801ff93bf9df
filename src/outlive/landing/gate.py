"""What looks at a task's work before the queue does: the rules, its own check, the reviewer."""

import shlex
from collections.abc import Callable
from typing import Any

from msgspec import to_builtins
from msgspec.structs import replace

from outlive.attempt import Attempt, Ended
from outlive.landing import changes, rules, setup, untracked, work
from outlive.landing.git import listed
from outlive.landing.opening import Landing
from outlive.landing.progress import Progress
from outlive.landing.work import Work
from outlive.landing.worktree import Worktree
from outlive.model.reasons import TO_ACCEPT
from outlive.model.state import Outcome
from outlive.model.values import storable
from outlive.store.records.landing import Flag

FollowUp = Callable[[str], str]  # puts a question to the agent, and returns its answer

REVIEW_ROUNDS = 2

_QUESTION = (
    "Before your work lands, this was found:\n{}\n"
    "If the task does not call for that, put it right now. If it does, leave it, and say why in a "
    "sentence or two: a person will read your answer."
)


class Gate:
    """`merges` is the base's commit, for a task that is to merge that in."""

    def __init__(
        self,
        attempt: Attempt,
        landing: Landing,
        worktree: Worktree,
        progress: Progress,
        merges: str | None,
    ) -> None:
        self._attempt, self._landing, self._worktree = attempt, landing, worktree
        self._progress, self._merges = progress, merges
        self._accepted = progress.accepted

    def inspect(self, follow_up: FollowUp | None) -> Work:
        """Returns the work as it will go to the queue, or raises Ended.

        Work that is not yet `cleared` by then conflicts with the branch.
        """
        progress, done = self._progress, self._commit()
        assert progress.finished is not None
        if progress.finished.cleared and progress.finished.work == done.commit:
            return done
        progress.update(cleared=False)
        if not self._attempt.spec.command:
            done = self._apply_rules(done, follow_up)
        verify = self._attempt.spec.verify
        own = verify if verify != self._landing.checks.plans or not done.edits else None
        reviewed = self._landing.reviewer and not (self._attempt.spec.command or self._accepted)
        if own:
            merged = work.take_in(self._worktree, done, self._tip(), conflicts=False)
            if merged is None:
                progress.update(work=done.commit)
                return done
            self._verify(done := merged, own)
        if reviewed:
            self._review(done)
        progress.update(work=done.commit, cleared=True)
        if own or reviewed:
            progress.save()
        return done

    def _commit(self) -> Work:
        done = work.commit(self._worktree, self._attempt.spec.subject, self._tip)
        work.require_resolved(self._worktree, done, trusted=self._accepted)
        work.require_no_nested_repository(self._worktree, done)
        return done

    def _apply_rules(self, done: Work, follow_up: FollowUp | None) -> Work:
        progress, flags = self._progress, self._flags(done)
        unasked = [flag for flag in flags if flag.name not in progress.unlanded.reasons]
        if unasked and follow_up and not self._accepted:
            self._attempt.job.note(f"asking it to undo or explain: {unasked[0].detail}")
            reason = follow_up(_QUESTION.format("\n".join(f"- {f.detail}" for f in unasked)))
            reasons = {flag.name: storable(reason.strip(), 2000) for flag in unasked}
            progress.unlanded = replace(
                progress.unlanded, reasons=progress.unlanded.reasons | reasons
            )
            progress.save()
            flags = self._flags(done := self._commit())
        flags = [replace(f, reason=progress.unlanded.reasons.get(f.name, "")) for f in flags]
        if denied := progress.unlanded.denied:
            flags.append(Flag("denied", f"it was refused {listed(denied)}"))
        progress.update(flags=tuple(flags))
        if flags and flags[0].name == "protected" and not self._accepted:
            said = f". Its reason: {' '.join(flags[0].reason.split())}" if flags[0].reason else ""
            raise self._decision(done, flags[0].detail + said.removesuffix("."))
        return done

    def _flags(self, done: Work) -> list[Flag]:
        git, repository, edits = self._worktree.git, self._landing.repository, done.edits
        if self._merges:  # what the user did on the base is not the agent's doing
            own = {edit.path for edit in changes.edits(git, self._merges, done.commit)}
            edits = [edit for edit in edits if edit.path in own]
        elif not edits:
            began = self._worktree.state.path("used").stat().st_mtime
            return [rules.no_change(repository.git(git.job), began)]
        found = (
            rules.protected(
                git, repository, self._landing.protection(git, self._attempt.spec), edits
            ),
            rules.tests_changed(git, done.base, done.commit, edits),
        )
        return [flag for flag in found if flag]

    def _verify(self, done: Work, command: str) -> None:
        worktree, checks = self._worktree, self._landing.checks
        with work.kept_as_it_is(worktree, done):
            if not (failure := setup.set_up(worktree, checks)):
                with untracked.tool_inside(worktree):
                    failure = checks.run(worktree.job, "verify", command, worktree.folder)
            if failure:
                raise Ended(failure)

    def _review(self, done: Work) -> None:
        worktree, progress, reviewer = self._worktree, self._progress, self._landing.reviewer
        assert reviewer is not None
        diff = worktree.git("diff-tree", "-p", "-M", done.base, done.commit)
        try:
            with work.kept_as_it_is(worktree, done):
                comments = reviewer.review(
                    self._attempt, worktree.folder, storable(diff, len(diff))
                )
        except Ended as ending:
            if ending.outcome.kind != "parked":
                raise
            facts = self._facts(done) | {"unreviewed": True}
            raise Ended(replace(ending.outcome, facts=facts, hold_cause="unaccepted")) from None
        if comments is None:
            return
        rounds = progress.unlanded.review_rounds + 1
        progress.unlanded = replace(progress.unlanded, review_rounds=rounds % REVIEW_ROUNDS)
        if rounds < REVIEW_ROUNDS:
            raise Ended(
                Outcome("sent_back", storable(f"the reviewer asks for changes\n\n{comments}"))
            )
        raise self._decision(done, f"the reviewer did not approve it in {rounds} rounds", comments)

    def _decision(self, done: Work, problem: str, more: str = "") -> Ended:
        return Ended(needs_decision(self._attempt, problem, more, self._facts(done)))

    def _facts(self, done: Work) -> dict[str, Any]:
        assert self._progress.finished is not None
        return {"work": done.commit, "flags": to_builtins(self._progress.finished.flags)}

    def _tip(self) -> str:
        return self._landing.branch.tip(self._landing.repository.git(self._attempt.job))


def needs_decision(
    attempt: Attempt, problem: str, more: str = "", facts: dict[str, Any] | None = None
) -> Outcome:
    """The task is held, and `outlive land` accepts its worktree as it stands."""
    task = shlex.quote(attempt.spec.name)
    ways = f"{TO_ACCEPT} `outlive land {task}`. To have it changed: `outlive retry {task} -m TEXT`"
    reason = storable(f"{problem}. {ways}\n\n{more}".strip())
    return Outcome("parked", reason, facts=facts, hold_cause="unaccepted")
