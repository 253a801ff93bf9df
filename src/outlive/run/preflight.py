"""What a run does before its first attempt and after its last: the branch, the base, the tab."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import get_args

from outlive.attempt.attempt import Attempt, Interrupted, Site, check
from outlive.graph import Graph, Lease
from outlive.landing import opening
from outlive.landing.git import Git
from outlive.landing.worktree import Worktree
from outlive.model.state import Grant, Outcome, Record, Stage, State, Terms, Want
from outlive.model.task import Spec, id_for
from outlive.process.link import Slot
from outlive.run import presence
from outlive.run.gate import Gate, GatedRunner
from outlive.run.pool import environment
from outlive.run.scheduler import STORE_TROUBLE
from outlive.run.shell import Command
from outlive.store.records.coding import SPENT
from outlive.store.records.landing import BASE_CHECKS, FINISHED, PLACES
from outlive.store.session import Tx

_BASE = "the base"
# As a git hook has them. They would point every worktree's git at the user's checkout.
_GIT_PLACES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")


class Preflight:
    """`coding` says whether the run has a coding agent, and `named` that a flag asked for it."""

    def __init__(
        self,
        graph: Graph,
        gate: Gate,
        plan: str | None,
        notice: Callable[[str], None],
        *,
        store: str | None,
        coding: bool,
        named: bool,
        watch: bool,
    ) -> None:
        self._graph, self._gate, self._plan, self._notice = graph, gate, plan, notice
        self._settings, self._store, self._watch = gate.settings, store, watch
        self._site = Site.of(graph, gate.settings)
        self._stages = graph.session.run("read", self._stages_of_agent_tasks)
        self.coding, self.worktrees = coding, bool(gate.settings.worktrees)
        cwd = Path(self._site.cwd)
        in_git = any((folder / ".git").exists() for folder in (cwd, *cwd.parents))
        if coding and in_git and gate.settings.worktrees is None:
            # An agent that is merely in the settings must not move a plan of commands out of the
            # workspace. It sits that run out, since it must not work in the user's checkout either.
            self.coding = self.worktrees = named or watch or bool(self._stages)

    def prepare(self, inputs: list[str]) -> bool:
        """Whether the run may start. `inputs` are its own files, which need not be committed."""
        graph, settings, brakes = self._graph, self._settings, self._gate.brakes
        # With a remote, the branch here may have yet to hear how it finished.
        if self._is_finished() and not (self._watch or (self.worktrees and settings.remote)):
            return False
        if self.coding:
            self._gate.has_coding_agent = True
            graph.session.run("lease", brakes.open_tab, self._plan)
        for name in _GIT_PLACES if self.worktrees else ():
            os.environ.pop(name, None)
        with self._stand_in() as attempt:
            try:
                if self.worktrees:
                    self._gate.integration = opening.open_integration(
                        attempt, self._plan, settings.remote, inputs, self._notice
                    )
                if self.coding:  # what would end every attempt is better found before paying
                    attempt.timeout, attempt.idle = settings.timeout, settings.idle_timeout
                ending = self._check_base(attempt)
            except Interrupted as interruption:
                ending = interruption.outcome
                if ending.kind == "timeout":
                    advice = " Mend the setup or the check, or raise that cap in outlive.toml."
                    ending = _on_the_base(ending, advice)
        if ending:
            brakes.halt(ending.reason)
        return brakes.reason is None

    def conclude(self) -> None:
        integration = self._gate.integration
        if integration and integration.remote:  # the report names the branch here
            with self._stand_in() as attempt:
                try:
                    integration.tip(Git(attempt))
                except Interrupted as trouble:
                    self._notice(f"{integration.branch} may be behind the remote's: {trouble}")
        with suppress(*STORE_TROUBLE):
            alone = not any(run.plan == self._plan for run in presence.live_runs(self._graph))
            self._graph.session.run("lease", self._tidy, alone, self._is_finished())

    def _tidy(self, tx: Tx, alone: bool, finished: bool) -> None:
        """Drop the records that only unfinished work needs."""
        if alone and self.coding:
            self._gate.brakes.close_tab(tx, self._plan)
        if finished and self._gate.integration:
            PLACES.drop(tx, self._gate.integration.branch)
        for kind in (SPENT, FINISHED):
            for task in tx.ledger.find(kind.all(tx)).values():
                if task.state.status == "completed":
                    kind.drop(tx, task.spec.id)

    def _is_finished(self) -> bool:
        counts = self._graph.counts(self._plan)
        return sum(counts.values()) == counts["done"]

    def _stages_of_agent_tasks(self, tx: Tx) -> set[Stage]:
        also = tuple(tx.ledger.awaited_by(self._plan)) if self._plan else ()
        want = Want((("anyone", None), ("gated", None)), self._plan, also)
        return {s for s in get_args(Stage) if tx.ledger.earliest(s, want) is not None}

    @contextmanager
    def _stand_in(self) -> Iterator[Attempt]:
        """An attempt at no task, so that these processes too have a guardian and a fence."""
        graph = self._graph
        spec = Spec(id_for(f"{_BASE} of {self._plan}"[:400]), _BASE)
        grant = Grant(os.urandom(12).hex(), 0, 0, Terms())
        state = State(0, spec.id, "in_progress", "outlive", epoch=1, attempts=1, lease=grant)
        lease = Lease(graph.session, Record(spec, state), None)
        attempt = Attempt(self._site, lease, GatedRunner(Command(), self._gate), float("inf"))
        lock = graph.workspace.path(".tasks.lock")
        with open(os.devnull, "wb") as no_holder:
            slot = Slot(lock, no_holder.fileno(), environment(graph, self._store))
        with closing(slot):
            attempt.enter(slot)
            try:
                yield attempt
            finally:
                attempt.leave()

    def _check_base(self, attempt: Attempt) -> Outcome | None:
        integration, setup = self._gate.integration, self._settings.setup
        verify = self._settings.verify if self._is_base_in_doubt() else None
        if integration is None:
            ending = check(attempt, "setup", setup, attempt.cwd) if setup else None
            return _on_the_base(ending) or self._verify(attempt, verify, attempt.cwd)
        if verify is None:
            return None
        tip = integration.tip(Git(attempt))
        worktree = Worktree(attempt, integration, f"base-{attempt.spec.id[:13]}")
        worktree.remove()
        worktree.open(tip)
        ending = _on_the_base(worktree.set_up(setup))
        ending = ending or self._verify(attempt, verify, worktree.folder)
        worktree.remove()
        return ending

    def _is_base_in_doubt(self) -> bool:
        """Half-done work may well be red, so a run that carries it on does not check again."""
        checked = self._graph.session.run("read", lambda tx: BASE_CHECKS.get(tx, self._plan or ""))
        if self._stages & {"leased", "requeued"} and checked == self._settings.verify:
            return False
        return self._watch or bool(self._stages - {"done"}) or (self.coding and not self._stages)

    def _verify(self, attempt: Attempt, verify: str | None, folder: str) -> Outcome | None:
        if verify is None:
            return None
        self._notice(f"Checking the base: {verify}")
        if ending := check(attempt, "verify", verify, folder):
            if not self._settings.allow_red:
                return _on_the_base(ending, " Mend that, or pass --allow-red.")
            self._notice("The base is red. A task is done only when it is green.")
        self._graph.session.run("lease", lambda tx: BASE_CHECKS.put(tx, self._plan or "", verify))
        return None


def _on_the_base(ending: Outcome | None, advice: str = "") -> Outcome | None:
    if ending is None:
        return None
    summary, _, output = ending.reason.partition("\n\n")
    return Outcome("failed", f"before any task was started, {summary}.{advice}\n{output}")
