"""What a run does for a plan before its first attempt and after its last: the branch, the base."""

from collections.abc import Callable
from typing import get_args

from outlive.attempt import Ended, Halt
from outlive.coding.budget import Budget
from outlive.graph import Graph
from outlive.landing import Integration, opening
from outlive.landing.checks import Checks
from outlive.landing.git import Git
from outlive.landing.worktree import Worktree
from outlive.model.state import Outcome, Stage, Want
from outlive.model.task import id_for
from outlive.process import Cancelled, Job, Site
from outlive.run.pipeline import Pipeline
from outlive.settings import RunSettings
from outlive.store.records.landing import BASE_CHECKS, PLACES
from outlive.store.session import Tx


class Preflight:
    """`coding` says whether the plan has a coding agent. `settings.worktrees` is decided."""

    def __init__(
        self,
        graph: Graph,
        site: Site,
        plan: str | None,
        settings: RunSettings,
        notice: Callable[[str], None],
        *,
        coding: bool,
        watch: bool,
    ) -> None:
        self._graph, self._site, self._plan, self._notice = graph, site, plan, notice
        self._settings, self._coding, self._watch = settings, coding, watch
        self._checks = Checks(settings, capped=coding)
        self._name = id_for(f"the base of {plan}"[:400])

    def open(self, budget: Budget, inputs: list[str]) -> Pipeline:
        """Raises Halt if the plan may not start. `inputs` need not be committed."""
        settings, integration = self._settings, None
        if settings.worktrees or settings.setup or settings.verify:
            with self._site.job(self._name) as job:
                if self._coding:  # what would end every attempt is better found before paying
                    job.timeout, job.idle = settings.timeout, settings.idle_timeout
                try:
                    if settings.worktrees:
                        git, remote = Git(job, settings.cwd), settings.remote
                        integration = opening.open_integration(
                            self._graph, git, self._plan, remote, inputs, self._notice
                        )
                    self._check_base(job, integration)
                except (Ended, Cancelled) as ending:
                    if isinstance(ending, Cancelled) and ending.cause == "timeout":
                        advice = " Mend the setup or the check, or raise that cap in outlive.toml."
                        raise _on_the_base(ending.reason, advice) from None
                    raise Halt(str(ending)) from None
        return Pipeline(settings, budget, self._checks, integration)

    def close(self, pipeline: Pipeline, *, finished: bool) -> None:
        integration = pipeline.integration
        if integration and integration.remote:  # the report names the branch here
            with self._site.job(self._name) as job:
                try:
                    integration.tip(Git(job, self._settings.cwd))
                except (Ended, Cancelled) as trouble:
                    self._notice(f"{integration.branch} may be behind the remote's: {trouble}")
        if finished and integration:
            self._graph.session.run("lease", PLACES.drop, integration.branch)

    def _check_base(self, job: Job, integration: Integration | None) -> None:
        checks, cwd = self._checks, self._settings.cwd
        verify = self._settings.verify if self._is_base_in_doubt() else None
        if integration is None:
            _require(checks.run(job, "setup", checks.setup, cwd) if checks.setup else None)
            self._verify(job, verify, cwd)
        elif verify is not None:
            tip = integration.tip(Git(job, cwd))
            worktree = Worktree(job, self._graph.workspace, integration, f"base-{self._name[:13]}")
            worktree.remove()
            worktree.open(tip)
            try:
                _require(worktree.set_up(checks))
                self._verify(job, verify, worktree.folder)
            finally:
                worktree.remove()

    def _is_base_in_doubt(self) -> bool:
        """Half-done work may well be red, so a run that carries it on does not check again."""
        stages = self._graph.session.run("read", stages_of_agent_tasks, self._plan)
        checked = self._graph.session.run("read", BASE_CHECKS.get, self._plan or "")
        if stages & {"leased", "requeued"} and checked == self._settings.verify:
            return False
        return self._watch or bool(stages - {"done"}) or (self._coding and not stages)

    def _verify(self, job: Job, verify: str | None, folder: str) -> None:
        if verify is None:
            return
        self._notice(f"Checking the base: {verify}")
        if ending := self._checks.run(job, "verify", verify, folder):
            if not self._settings.allow_red:
                raise _on_the_base(ending.reason, " Mend that, or pass --allow-red.")
            self._notice("The base is red. A task is done only when it is green.")
        self._graph.session.run("lease", BASE_CHECKS.put, self._plan or "", verify)


def stages_of_agent_tasks(tx: Tx, plan: str | None) -> set[Stage]:
    want = Want((("anyone", None), ("gated", None)), plan)
    return {s for s in get_args(Stage) if tx.ledger.earliest(s, want) is not None}


def _require(ending: Outcome | None) -> None:
    if ending is not None:
        raise _on_the_base(ending.reason)


def _on_the_base(reason: str, advice: str = "") -> Halt:
    summary, _, output = reason.partition("\n\n")
    return Halt(f"before any task was started, {summary}.{advice}\n{output}")
