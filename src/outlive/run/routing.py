"""Which tasks this run can take, and which profile gets each."""

import time
from collections import Counter
from collections.abc import Collection, Sequence

from msgspec import Struct

from outlive.attempt import Attempt
from outlive.attempt.command import Command
from outlive.coding import pauses
from outlive.evolution import Attribution, DeterministicScorer, Tally
from outlive.graph import Graph, views
from outlive.model.events import attempts_in
from outlive.model.state import Outcome, Record, Want
from outlive.model.task import Runner as Kind
from outlive.model.task import Spec
from outlive.model.values import quoted
from outlive.run.pipeline import Pipeline
from outlive.run.profiles import Profile
from outlive.settings import RunSettings
from outlive.store.records.coding import Pause
from outlive.store.session import Tx


class Assignment(Struct, frozen=True):
    worker: str
    profile: Profile
    pipeline: Pipeline

    def run(self, attempt: Attempt) -> Outcome:
        return self.pipeline.run(
            attempt, self.profile.worker, coding=bool(self.profile.coding_agent)
        )


class Routing:
    """With `limit`, the run takes only tasks that need one of those capabilities, or none."""

    def __init__(
        self,
        graph: Graph,
        plan: str | None,
        settings: RunSettings,
        profiles: Sequence[Profile],
        limit: Sequence[str] = (),
    ) -> None:
        # It takes the tasks that have a command of their own.
        self._shell = Profile("shell", Command(settings))
        self._profiles = profiles
        self._attribution = Attribution(graph)
        self._scorer = DeterministicScorer(settings.score_scale)
        self._plan = plan
        self._also: tuple[int, ...] = ()
        self._also_stale_at = 0.0
        self.pipeline: Pipeline
        self._limit = tuple(limit) or None

    def paused(self, tx: Tx) -> dict[str, Pause]:
        coding = {profile.name for profile in self._profiles if profile.coding_agent}
        found = pauses.in_force(tx) if coding else {}
        return {name: pause for name, pause in found.items() if name in coding}

    def want(self, paused: Collection[str] = ()) -> Want:
        runners: list[tuple[Kind, tuple[str, ...] | None]] = [("command", self._limit)]
        if profiles := [profile for profile in self._profiles if profile.name not in paused]:
            able = {each for profile in profiles for each in profile.capabilities}
            allowed = tuple(sorted(able.intersection(self._limit or able)))
            runners += [("anyone", allowed), ("gated", allowed)]
        return Want(tuple(runners), self._plan, self._also)

    def is_taking(self) -> bool:
        return self.pipeline.budget.reason is None

    def is_halted(self) -> bool:
        return self.pipeline.budget.halted

    def outlook(self, tx: Tx, busy: bool) -> views.Outlook:
        outlook = views.outlook(tx, self.want())
        # What the plan waits for outside itself is costly to find, and seldom anything.
        due = (not busy and outlook.expiry is None) or time.monotonic() > self._also_stale_at
        if self._plan is not None and outlook.wait is None and due:
            self._also = tuple(tx.ledger.awaited_by(self._plan))
            self._also_stale_at = time.monotonic() + 5
            outlook = views.outlook(tx, self.want()) if self._also else outlook
        return outlook

    def assign(self, tx: Tx, record: Record, worker: str, paused: Collection[str]) -> Assignment:
        return Assignment(worker, self.choose(tx, record, paused), self.pipeline)

    def why_not(self, spec: Spec) -> str | None:
        """Why this run can never take a task, if it cannot."""
        if spec.capability and self._limit and spec.capability not in self._limit:
            return f"it needs the capability {quoted(spec.capability)}, which this run leaves out"
        if spec.command or self._able(spec):
            return None
        if not self._profiles:
            return "it has no command, and the run has no agent"
        return f"it needs the capability {quoted(spec.capability)}, which no agent has"

    def choose(self, tx: Tx, record: Record, paused: Collection[str] = ()) -> Profile:
        """The best score for the capability, among those that have failed the task least."""
        if record.spec.command:
            return self._shell
        able = [profile for profile in self._able(record.spec) if profile.name not in paused]
        if len(able) == 1:
            return able[0]
        past = attempts_in(tx.ledger.history(record.state, checkpoints=False))
        # The death of a supervisor is not its agent's failure, and has no exit status.
        failures = Counter(
            attempt.facts.get("profile")
            for attempt in past
            if attempt.outcome in ("failed", "gave_up", "timeout")
            or (attempt.outcome == "crashed" and "exit" in attempt.facts)
        )
        last = record.state.last.profile if record.state.last else None
        tallies = self._attribution.by_profile(record.spec.capability)

        def rank(profile: Profile) -> tuple[int, bool, float]:
            # One that was only interrupted goes on, since the conversation so far is its own.
            interrupted = profile.name == last and not failures[last]
            score = self._scorer.score(tallies.get(profile.name, Tally()))
            return failures[profile.name], not interrupted, -score

        return min(able, key=rank)

    def _able(self, spec: Spec) -> list[Profile]:
        return [p for p in self._profiles if spec.capability in (None, *p.capabilities)]
