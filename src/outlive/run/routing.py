"""Which tasks this run can take, and who gets each."""

import threading
import time
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from outlive.attempt import Attempt
from outlive.coding import pauses
from outlive.evolution import Attribution, DeterministicScorer, StrategyStore, Tally
from outlive.graph import Graph, dispatch
from outlive.model.events import attempts_in
from outlive.model.state import Outcome, Record, Want
from outlive.model.task import Lane, Runner
from outlive.run.pipeline import Pipeline
from outlive.run.plan_setup import PlanSetup
from outlive.run.profiles import Profile
from outlive.store.records.coding import Pause
from outlive.store.records.evolution import Strategy
from outlive.store.session import Tx

_RUNNERS: tuple[Runner, ...] = ("command", "anyone", "gated", "chore")


class Assignment(Struct, frozen=True):
    profile: Profile
    model: str | None
    strategy: Strategy | None
    pipeline: Pipeline

    def run(self, attempt: Attempt) -> Outcome:
        attempt.model, attempt.strategy = self.model, self.strategy
        coding = self.profile.coding_agent is not None
        return self.pipeline.run(attempt, self.profile.worker, coding=coding)


class RunScope(Struct, frozen=True):
    """The tasks that a run is for."""

    plan: str | None = None  # with those that it waits for. None is the whole graph
    capabilities: tuple[str, ...] = ()  # if any, tasks that need one of these, or none
    only: tuple[int, ...] | None = None  # tasks that are only to be landed, with no agent


class Routing:
    """A plan's tasks are taken only once the plan is open: its base is checked, its branch ready.

    When the scheduler meets a plan that is not open, it sets `needs_opening`, and the supervisor's
    thread opens it. All else happens on the scheduler's thread.
    """

    def __init__(self, graph: Graph, scope: RunScope, scorer: DeterministicScorer) -> None:
        self._graph, self._scope, self._scorer = graph, scope, scorer
        self._open: dict[str | None, tuple[PlanSetup, Pipeline | None]] = {}
        self._met: dict[str | None, None] = {}  # every plan that the run has met, in order
        self._paused: dict[str, Pause] = {}
        self._strategies: Sequence[Strategy | None] = ()
        self._strategies_stale_at = 0.0
        self._also: tuple[int, ...] = ()  # tasks outside the plan that it waits for
        self._also_plans: set[str | None] = set()
        self._also_stale_at = 0.0
        self._last_want: tuple[object, Want] | None = None
        self.needs_opening = threading.Event()

    # Opening plans

    def meet(self, plan: str | None) -> None:
        if plan not in self._met:
            self._met[plan] = None
            self.needs_opening.set()

    def unopened(self) -> list[str | None]:
        return [plan for plan in list(self._met) if plan not in self._open]

    def opened(self, setup: PlanSetup, pipeline: Pipeline | None) -> None:
        """With no pipeline, the plan may not start, and its budget has the reason."""
        self._open = self._open | {setup.plan: (setup, pipeline)}

    def is_taking(self) -> bool:
        """False once every plan that the run has met, or the one that it is for, has stopped."""
        stopped = {plan for plan, (setup, _) in self._open.items() if setup.budget.reason}
        own = self._scope.plan
        return not stopped or not (own in stopped if own else stopped >= set(self._met))

    def is_halted(self, plan: str | None) -> bool:
        return self._open[plan][0].budget.halted

    # Choosing

    def want(self, tx: Tx) -> Want:
        """What can start now. It is the same object until that changes, which spares a survey."""
        setups = [setup for setup, _ in self._open.values()]
        for setup in setups:
            setup.budget.catch_up(tx)
        self._paused = pauses.in_force(tx) if any(setup.coding for setup in setups) else {}
        facts = self._also, list(self._paused), [setup.budget.reason for setup in setups]
        if self._last_want is None or self._last_want[0] != facts:
            self._last_want = facts, self._want(self._paused)
        return self._last_want[1]

    def pauses(self) -> list[Pause]:
        """Those that hold back an agent of this run, as of the last `want`."""
        names = {agent.name for setup, _ in self._open.values() for agent in setup.coding_agents}
        return [pause for name, pause in self._paused.items() if (pause.profile or name) in names]

    def outlook(self, tx: Tx, busy: bool) -> dispatch.Outlook:
        """A task that only a pause holds back counts as due."""
        outlook = dispatch.outlook(tx, self._want({}))
        # What the plan waits for outside itself is costly to find, and seldom anything.
        due = (not busy and outlook.expiry is None) or time.monotonic() > self._also_stale_at
        if self._scope.plan and not self._scope.only and outlook.wait is None and due:
            self._also = tuple(tx.ledger.awaited_by(self._scope.plan))
            awaited = tx.ledger.records(self._also) if self._also else []
            self._also_plans = {record.spec.plan for record in awaited}
            self._also_stale_at = time.monotonic() + 5
            outlook = dispatch.outlook(tx, self._want({})) if self._also else outlook
        return outlook

    def assign(self, tx: Tx, record: Record, strategy: Strategy | None) -> Assignment | None:
        """None if the strategy has changed to one whose agents cannot take the task now."""
        setup, pipeline = self._open[record.spec.plan]
        assert pipeline is not None
        if self._scope.only:
            return Assignment(setup.shell, None, strategy, pipeline)
        free = _free(setup.candidates(record.spec.lane, strategy), self._paused)
        if not free:
            self._strategies_stale_at, self._last_want = 0.0, None
            return None
        profile, model = free[0] if len(free) == 1 else self._best(tx, record, free)
        return Assignment(profile, model, strategy, pipeline)

    def _want(self, paused: dict[str, Pause]) -> Want:
        def accepts(lane: Lane) -> bool:
            if lane.plan not in self._open:
                if (scope.plan is None and not scope.only) or lane.plan in self._also_plans:
                    self.meet(lane.plan)
                return False
            setup = self._open[lane.plan][0]
            if setup.budget.reason or scope.only or lane.runner in ("command", "chore"):
                return not setup.budget.reason
            return all(_free(setup.candidates(lane, each), paused) for each in self._in_use())

        scope = self._scope
        able = tuple((runner, scope.capabilities or None) for runner in _RUNNERS)
        return Want(able, scope.plan, self._also, only=scope.only, accepts=accepts)

    def _in_use(self) -> Sequence[Strategy | None]:
        if time.monotonic() >= self._strategies_stale_at:
            self._strategies = StrategyStore(self._graph).in_use() or [None]
            self._strategies_stale_at = time.monotonic() + 1
        return self._strategies

    def _best(
        self, tx: Tx, record: Record, candidates: list[tuple[Profile, str | None]]
    ) -> tuple[Profile, str | None]:
        """The best score for the capability, among those that have failed the task least."""
        past = attempts_in(tx.ledger.history(record.state, checkpoints=False))
        # The death of a supervisor is not its agent's failure, and has no exit status.
        failures = Counter(
            attempt.facts.get("profile")
            for attempt in past
            if attempt.outcome in ("failed", "gave_up", "timeout")
            or (attempt.outcome == "crashed" and "exit" in attempt.facts)
        )
        last = record.state.last.profile if record.state.last else None
        tallies = Attribution(self._graph).by_profile(record.spec.capability)

        def rank(candidate: tuple[Profile, str | None]) -> tuple[int, bool, float]:
            name = candidate[0].name
            # One that was only interrupted goes on, since the conversation so far is its own.
            interrupted = name == last and not failures[last]
            return failures[name], not interrupted, -self._scorer.score(tallies.get(name, Tally()))

        return min(candidates, key=rank)


def _free(
    candidates: list[tuple[Profile, str | None]], paused: dict[str, Pause]
) -> list[tuple[Profile, str | None]]:
    def is_paused(profile: Profile, model: str | None) -> bool:
        agent = profile.coding_agent
        return agent is not None and pauses.key(agent.name, model or agent.model) in paused

    return [candidate for candidate in candidates if not is_paused(*candidate)]
