"""A task's way from a fresh worktree to one commit on its plan's branch, exactly once."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from msgspec import json, to_builtins
from msgspec.structs import replace

from outlive.attempt import Attempt, Ended
from outlive.attempt.borrowed import give_back
from outlive.graph import steering
from outlive.landing import blockers, cleanup, setup, stash, trailers, work
from outlive.landing.batch import Landed, MergeConflict, QueueEntry
from outlive.landing.blockers import Needed
from outlive.landing.changes import Change
from outlive.landing.gate import FollowUp, Gate, needs_decision
from outlive.landing.git import GitFailed, listed
from outlive.landing.opening import Landing
from outlive.landing.progress import PAUSES, Progress
from outlive.landing.work import Work
from outlive.landing.worktree import Worktree, name_for
from outlive.model import rules
from outlive.model.reasons import details, headline
from outlive.model.state import Outcome, Record
from outlive.store.records.landing import Flag, Merge
from outlive.store.session import Tx


class Delivery:
    """Each step raises Ended if the attempt ends there, and can be cut off and done again."""

    def __init__(self, attempt: Attempt, landing: Landing) -> None:
        self._attempt, self._landing, self._branch = attempt, landing, landing.branch
        self._git = landing.repository.git(attempt.job)
        self._worktree = Worktree(attempt.job, landing.repository, name_for(attempt.spec))
        self._progress = Progress(attempt)
        self._in_queue, self._merges = False, None
        if attempt.spec.chore == "mend":
            self._merges = json.decode(attempt.spec.arguments or "", type=Merge).commit
        self.folder = self._worktree.folder

    def prepare(self) -> bool:
        """Make the worktree ready, and say whether the worker has anything to do."""
        attempt, worktree, progress = self._attempt, self._worktree, self._progress
        has_landed = progress.has_landed(self._git, self._branch)
        needed = self._landing.blockers.require(attempt)
        self._complete_if_landed(has_landed)
        tip = self._with_blockers(needed)
        is_new = self._open(tip)
        attempt.facts["worktree"] = worktree.path
        give_back(attempt.graph.workspace, self.folder)
        self._guard_stash()
        if progress.accepted:
            if is_new:
                raise Ended(Outcome("gave_up", "its worktree is gone, so there is nothing to land"))
            worktree.state.path("used").touch()
            progress.finish(None, self._branch.name)
            return False
        # Conflicts that were laid after the gate saw the work are yet to be resolved.
        sent_back = progress.finished and progress.finished.work and worktree.state.has("conflicts")
        if progress.carries_on(intact=not (is_new or sent_back)):
            return False
        if not is_new:
            self._catch_up(tip, needed)
        self._set_up()
        if self._merges and not worktree.state.has("used"):
            work.lay(worktree, Change(self._merges), tip, conflicts=True)
        self._tell_agent(tip)
        return True

    @contextmanager
    def worker_inside(self) -> Iterator[None]:
        """Around each time that the worker runs."""
        if not self._worktree.state.has("used"):
            self._worktree.state.path("used").touch()
        if not self._attempt.spec.command:
            stash.watch(self._worktree)
        try:
            yield
        except Ended:
            self._guard_stash()
            raise
        self._guard_stash()

    def finish(self, outcome: Outcome) -> None:
        """The worker has said that it is done."""
        self._landing.queue.stir()
        progress, facts = self._progress, self._attempt.facts | (outcome.facts or {})
        denied = tuple(dict.fromkeys([*progress.unlanded.denied, *facts.get("denied", ())]))
        progress.unlanded = replace(progress.unlanded, denied=denied[:100])
        progress.finish(outcome.result, self._branch.name)

    def check(self, follow_up: FollowUp | None) -> Work:
        gate = Gate(self._attempt, self._landing, self._worktree, self._progress, self._merges)
        return gate.inspect(follow_up)

    def land(self, done: Work) -> Outcome | None:
        """None if it has been moved to the newest branch, and has to be checked again."""
        attempt, progress = self._attempt, self._progress
        finished = progress.update(branch=self._branch.name)
        needs_check = self._landing.checks.plans and not attempt.spec.command
        if not (done.edits or self._merges or needs_check):
            progress.update(commit=done.base, empty=True)
            progress.save()
            return self._complete()
        entry = QueueEntry(
            attempt,
            Change(done.commit, done.base, self._merges),
            done.tree,
            frozenset(edit.path for edit in done.edits),
            trailers.message(attempt.spec, finished.result),
            finished,
            conflicted=not finished.cleared,
            reserves=not progress.accepted,
            patient=not progress.accepted,
        )
        self._landing.start_landing(attempt)
        self._in_queue = True
        verdict = self._landing.queue.submit(entry)
        self._in_queue = False
        if isinstance(verdict, Outcome) and verdict.kind in PAUSES:
            return verdict
        if isinstance(verdict, Landed):
            progress.update(commit=verdict.commit, empty=verdict.empty)
            return self._complete()
        if isinstance(verdict, MergeConflict):
            return self._send_back(done)
        attempt.job.note(f"with the newest {self._branch.name}, {verdict.reason}")
        work.take_in(self._worktree, done, self._branch.tip(self._git), conflicts=False)
        return verdict

    def conclude(self, outcome: Outcome) -> Outcome:
        """Forget that the work was finished, if this ending calls for more."""
        progress, accepted = self._progress, self._progress.accepted
        if outcome.kind == "completed" or outcome.kind in PAUSES:
            return outcome
        if self._in_queue or (progress.finished and progress.finished.commit):
            return outcome  # it may have landed, and only the ledger's record can say
        if (outcome.facts or {}).get("unreviewed"):
            return outcome  # it is the reviewer that has to be run again
        if progress.finished or accepted:
            progress.unlanded = replace(progress.unlanded, accepted=None)
            progress.forget_work()
        if not accepted or outcome.kind == "parked":
            return outcome
        # A person asked for what is there to land, and not for an agent to work on it.
        problem, more = headline(outcome.reason), details(outcome.reason)
        again = f"`outlive land {shlex.quote(self._attempt.spec.name)}`"
        reason = f"{problem}. Mend that in {self._worktree.path}, then {again}\n\n{more}".strip()
        return Outcome("parked", reason, hold_cause="unaccepted")

    # Preparing

    def _complete_if_landed(self, has_landed: bool) -> None:
        attempt, progress = self._attempt, self._progress
        if has_landed:
            if progress.is_current() or progress.accepted:
                attempt.job.note("its work had landed before the last attempt ended")
                raise Ended(self._complete())
            self._start_on_top_of_own_work()
            progress.refuse_to_repeat()
        elif progress.finished is None and (found := self._landing.unmerged.get(attempt.spec.id)):
            commit, definition = found
            # It is from a graph that was lost, unless this one has had a hand in the task.
            is_untouched = not (progress.unlanded.earlier or attempt.lease.record.state.messages)
            is_there = self._git.contains(self._branch.tip(self._git), commit)
            if definition in (None, attempt.spec.definition) and is_untouched and is_there:
                attempt.job.note(f"{self._branch.name} has its work already, as {commit[:10]}")
                facts = {"commit": commit, "branch": self._branch.name}
                raise Ended(Outcome("completed", facts=facts))

    def _start_on_top_of_own_work(self) -> None:
        """The task was changed after its commit had landed, so there is more to do."""
        progress, finished = self._progress, self._progress.finished
        assert finished is not None and finished.commit is not None
        self._remove_worktree()
        earlier = progress.unlanded.earlier + (() if finished.empty else (finished.commit,))
        progress.finished, progress.unlanded = None, replace(progress.unlanded, earlier=earlier)
        self._start_afresh("it was changed after its work had landed")
        progress.save()

    def _with_blockers(self, needed: list[Needed]) -> str:
        """The branch's tip, once it has all that the task waited for."""
        while missing := blockers.lacking(self._git, tip := self._branch.tip(self._git), needed):
            self._bring_in(missing[0])
        return tip

    def _bring_in(self, needed: Needed) -> None:
        spec, git, branch = self._attempt.spec, self._git, self._branch
        source = self._landing.branch_named(needed.branch).find_tip(git)
        if not (source and blockers.has(git, source, needed)):
            source = needed.commit
            if not git.contains(branch.base_tip(git), source):
                gone = f"which is gone from {needed.branch} (it was {source[:10]})"
                raise blockers.question(spec, needed, gone, blockers.redo_advice(needed))
        message = f"Merge {needed.branch}, for {needed.blocker.name}\n"
        verdict = self._landing.submit_merge(self._attempt, git, source, message)
        if isinstance(verdict, Outcome) and verdict.kind in PAUSES:
            raise Ended(verdict)
        if isinstance(verdict, Landed) and blockers.has(git, verdict.commit, needed):
            self._attempt.job.note(f"merged {needed.branch} into {branch.name}")
            return
        problem = "fails the check when merged"
        if isinstance(verdict, MergeConflict):
            problem = f"conflicts with {branch.name} in {listed(verdict.paths)}"
        elif isinstance(verdict, Outcome):
            self._attempt.job.note(verdict.reason)
        remedy = f"Merge {needed.branch} into {branch.name} yourself"
        raise blockers.question(spec, needed, f"which {problem}", remedy)

    def _open(self, tip: str) -> bool:
        """True if it had to be made."""
        attempt, worktree, progress = self._attempt, self._worktree, self._progress
        here, was = self._landing.place, progress.unlanded.place
        first = attempt.lease.attempt == 1  # then what is there is left from another graph
        is_new = first or not worktree.reopen()
        if is_new:
            old = None if first else self._git.commit_of(worktree.ref)
            if aside := worktree.set_aside():
                attempt.job.note(f"what was in the place of its worktree is now in {aside}")
            brief = attempt.brief
            if (
                old
                or progress.finished
                or brief.checkpoint is not None
                or brief.cognitive.tool_state
            ):
                last = f" (its last commit was {old[:10]})" if old else ""
                where = f"is on {was}" if was and was != here else f"was lost{last}"
                self._start_afresh(f"its worktree {where}")
            worktree.create(tip)
        else:
            work.recover(worktree)
            if was and was != here:
                self._start_afresh(f"its last attempt's worktree is on {was}")
        if was != here:
            progress.unlanded = replace(progress.unlanded, place=here)
            progress.save()
        return is_new

    def _start_afresh(self, why: str) -> None:
        """Its checkpoint and its conversation describe files that are not there."""

        def forget(tx: Tx, task: Record) -> None:
            steering.start_afresh(tx, [task.state], why, rules.ENGINE)

        self._attempt.as_holder(forget)
        self._attempt.reread_brief()
        self._progress.forget_attempts()
        self._attempt.job.note(f"it starts afresh: {why}")
        self._attempt.notes.append(f"The task starts afresh from the plan's branch: {why}.")

    def _catch_up(self, tip: str, needed: list[Needed]) -> None:
        """A command starts again on what has landed. An agent goes on from the files it knows."""
        worktree, git = self._worktree, self._worktree.git
        if worktree.state.get("base") == [tip]:
            return
        if not worktree.state.has("used"):  # all that is there is what a setup left
            worktree.create(tip)
            return
        must = not blockers.has_all(git, git("rev-parse", "HEAD"), needed)
        if must or not worktree.state.has("conflicts"):
            done = work.commit(worktree, "What earlier attempts left", lambda: tip)
            if must or self._attempt.spec.command or not done.edits:
                work.take_in(worktree, done, tip, conflicts=must)

    def _set_up(self) -> None:
        """Once an agent has been there, a setup that fails may be the agent's to mend."""
        worktree, attempt = self._worktree, self._attempt
        if worktree.state.has("conflicts"):
            return
        if failure := setup.set_up(worktree, self._landing.checks):
            if attempt.spec.command or failure.kind != "failed" or not worktree.state.has("used"):
                raise Ended(failure)
            attempt.notes.append("The setup failed when it was run again here. Find out why.")

    def _tell_agent(self, tip: str) -> None:
        attempt, worktree = self._attempt, self._worktree
        if attempt.spec.command:
            return
        if names := self._landing.protection(self._git, attempt.spec).names:
            attempt.notes.append(
                f"These are protected, and a change to one waits for a person: {listed(names, 50)}."
            )
        earlier, redoes = attempt.brief.earlier, attempt.spec.redoes or ""
        commit = earlier.commit if earlier and earlier.rejected is None else None
        if commit and not trailers.find(self._git, tip, redoes, commit):
            attempt.notes.append(
                f"Commit {commit[:12]} is no longer in this branch's history, so the earlier work "
                "may be missing. Look, and do again whatever is not there."
            )
        if advice := work.describe_conflicts(worktree):
            attempt.notes.append(f"Your work conflicts with what has landed. {advice}")

    def _guard_stash(self) -> None:
        if taken := stash.put_back(self._worktree):
            problem = (
                f"it took {listed(taken)} from your git stash. The stash has it again, but "
                f"{self._worktree.path} may have those changes too"
            )
            raise Ended(needs_decision(self._attempt, problem))

    # Ending

    def _send_back(self, done: Work) -> Outcome | None:
        self._progress.save()  # a successor must know that any conflicts are newer than the work
        if work.take_in(self._worktree, done, self._branch.tip(self._git), conflicts=True):
            return None
        paths = listed(self._worktree.state.get("conflicts"))
        reason = f"its work conflicts with what has landed on {self._branch.name}, in {paths}"
        return Outcome("sent_back", reason, facts={"conflicts": paths})

    def _complete(self) -> Outcome:
        attempt, finished = self._attempt, self._progress.finished
        assert finished is not None and finished.commit is not None
        facts: dict[str, Any] = {}
        flags = list(finished.flags)
        if not finished.empty:
            attempt.job.note(f"landed on {finished.branch} as {finished.commit[:10]}")
            facts |= {"commit": finished.commit, "branch": finished.branch}
        elif not attempt.spec.command and all(flag.name != "no_change" for flag in flags):
            flags.append(Flag("no_change", "all that it changed had landed already"))
        if earlier := self._progress.unlanded.earlier:
            facts = {"commit": earlier[-1], "branch": finished.branch, "earlier": earlier} | facts
        for flag in flags:
            attempt.job.note(f"flagged {flag.name}: {flag.detail}")
        facts |= {"flags": to_builtins(flags)} if flags else {}
        self._remove_worktree()
        return Outcome("completed", result=finished.result, facts=facts)

    def _remove_worktree(self) -> None:
        attempt, worktree, finished = self._attempt, self._worktree, self._progress.finished
        assert finished is not None
        try:
            cleanup.remove_if_landed(worktree, finished, keep_products=bool(attempt.spec.command))
        except (GitFailed, OSError) as error:
            attempt.job.note(f"{worktree.path} is kept: {error}")
        attempt.facts.pop("worktree", None)
        if worktree.exists():
            attempt.facts["worktree"] = worktree.path
