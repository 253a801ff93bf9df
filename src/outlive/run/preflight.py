"""What a run does for a plan before its first attempt and after its last: the branch, the base."""

from collections.abc import Callable
from contextlib import suppress

from outlive.attempt import Ended, Halt
from outlive.coding.budget import Budget
from outlive.graph import Graph
from outlive.landing.checks import Checks
from outlive.model.errors import InvalidArguments
from outlive.model.reasons import details, headline
from outlive.model.state import STAGES, Outcome, Stage
from outlive.model.task import FOR_AN_AGENT, id_for
from outlive.process import Cancelled, Job, Site
from outlive.run.pipeline import Pipeline
from outlive.settings import RunSettings
from outlive.store.records.landing import BASE_CHECKS, FINISHED, PLACES, RESERVATIONS, UNLANDED
from outlive.store.session import Tx
lazy from outlive.landing.opening import Landing, Reviewer
lazy from outlive.landing.turn import take_turn
lazy from outlive.landing.worktree import remove_spares


class Preflight:
    """`coding` says whether the plan has a coding agent. `settings.worktrees` is decided."""

    def __init__(
        self,
        graph: Graph,
        site: Site,
        plan: str | None,
        settings: RunSettings,
        reviewer: Reviewer | None,
        notice: Callable[[str], None],
        *,
        coding: bool,
        watch: bool,
    ) -> None:
        self._graph, self._site, self._plan, self._notice = graph, site, plan, notice
        self._settings, self._coding, self._watch = settings, coding, watch
        self._checks, self._reviewer = Checks(settings, capped=coding), reviewer
        self._name = id_for(f"the base of {plan}"[:400])

    def open(self, budget: Budget, inputs: list[str]) -> Pipeline:
        """Raises Halt if the plan may not start. `inputs` need not be committed."""
        settings, landing = self._settings, None
        stages = self._graph.session.run("read", self._stages_of_agent_tasks)
        if settings.review and not settings.worktrees and stages - {"done"}:
            raise InvalidArguments("a reviewer reads each task's commit; add --worktrees")
        if settings.worktrees or settings.setup or settings.verify:
            with self._site.job(self._name) as job:
                try:
                    if settings.worktrees:
                        landing = self._open_branch(job, inputs, stages)
                    else:
                        self._prepare_in_place(job, stages)
                except (Ended, Cancelled) as ending:
                    if isinstance(ending, Cancelled) and ending.cause == "timeout":
                        raise _on_the_base(Outcome("timeout", ending.reason)) from None
                    raise Halt(str(ending)) from None
        return Pipeline(settings, budget, self._checks, landing)

    def close(self, pipeline: Pipeline, *, finished: bool) -> None:
        if landing := pipeline.landing:
            landing.queue.join()
            self._leave_branch(landing)
        self._graph.session.run(
            "lease", _forget_what_is_done, pipeline.branch if finished else None
        )

    def _open_branch(self, job: Job, inputs: list[str], stages: set[Stage]) -> Landing:
        graph, settings = self._graph, self._settings
        parts = self._checks, self._reviewer, self._notice
        landing = Landing(job, graph, self._site, self._plan, settings, *parts)
        if graph.session.run("read", landing.has_a_persons_order):  # it may be what mends the base
            return landing
        git = landing.repository.git(job)
        for line in landing.introduce(git, inputs):
            self._notice(line)
        if settings.verify and self._is_base_in_doubt(stages):
            with take_turn(self._site, landing.repository, job.wait) as turn:
                tree = git.tree_of(tip := landing.branch.tip(git))
                if not landing.verifier.has_passed(tree):
                    try:
                        self._check_base(lambda: landing.verifier.verify(turn, tip, tree))
                    except Halt:
                        landing.verifier.remove_worktrees(turn)
                        raise
        return landing

    def _prepare_in_place(self, job: Job, stages: set[Stage]) -> None:
        checks, settings = self._checks, self._settings
        if self._coding:  # what would end every attempt is better found before paying
            checks.limit(job)
        if checks.setup and (ending := checks.run(job, "setup", checks.setup, settings.cwd)):
            raise _on_the_base(ending)
        if (verify := settings.verify) and self._is_base_in_doubt(stages):
            self._check_base(lambda: checks.run(job, "verify", verify, settings.cwd))

    def _is_base_in_doubt(self, stages: set[Stage]) -> bool:
        """Half-done work may well be red, so a run that carries it on does not check again."""
        checked = self._graph.session.run("read", BASE_CHECKS.get, self._plan or "")
        if stages & {"leased", "requeued"} and checked == self._settings.verify:
            return False
        return self._watch or bool(stages - {"done"}) or (self._coding and not stages)

    def _check_base(self, check: Callable[[], Outcome | None]) -> None:
        verify = self._settings.verify or ""
        self._notice(f"Checking the base: {verify}")
        if ending := check():
            is_red = ending.step == "verify"
            if not (is_red and self._settings.allow_red):
                raise _on_the_base(ending, " Mend that, or pass --allow-red." if is_red else "")
            self._notice("The base is red. A task is done only when it is green.")
        self._graph.session.run("lease", BASE_CHECKS.put, self._plan or "", verify)

    def _leave_branch(self, landing: Landing) -> None:
        """If another run has the turn, it removes the queue's worktrees when it ends."""
        branch = landing.branch
        remove_spares(landing.repository)
        if branch.remote:  # the report names the branch here
            with self._site.job(self._name) as job:
                try:
                    branch.tip(landing.repository.git(job))
                except (Ended, Cancelled) as trouble:
                    self._notice(f"{branch.name} may be behind the remote's: {trouble}")
        taken = (BlockingIOError, Ended, Cancelled)
        with suppress(*taken), take_turn(self._site, landing.repository, _do_not_wait) as turn:
            branch.withdraw(landing.repository.git(turn), None)
            landing.verifier.remove_worktrees(turn)

    def _stages_of_agent_tasks(self, tx: Tx) -> set[Stage]:
        return {
            queue.stage
            for queue in tx.ledger.queues(*STAGES)
            if queue.lane.plan == self._plan and queue.lane.runner in FOR_AN_AGENT
        }


def _forget_what_is_done(tx: Tx, finished_branch: str | None) -> None:
    if finished_branch:
        PLACES.drop(tx, finished_branch)
    for kind in (FINISHED, UNLANDED, RESERVATIONS):
        tasks = tx.ledger.find(kind.all(tx)).values()
        if done := [task.spec.id for task in tasks if task.state.status == "completed"]:
            kind.drop(tx, *done)


def _do_not_wait(seconds: float) -> None:
    raise BlockingIOError


def _on_the_base(ending: Outcome, advice: str = "") -> Halt:
    if ending.kind == "timeout":
        advice = " Mend the setup or the check, or raise that cap in outlive.toml."
    summary, output = headline(ending.reason), details(ending.reason)
    return Halt(f"before any task was started, the base failed: {summary}.{advice}\n{output}")
