"""Which tasks this run can take, and which profile gets each."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from outlive.attempt.attempt import Runner
from outlive.coding import pauses
from outlive.evolution import Attribution, DeterministicScorer, Tally
from outlive.graph import Graph
from outlive.model.errors import InvalidArguments
from outlive.model.events import attempts_in
from outlive.model.state import Record, Want
from outlive.model.task import Runner as Kind
from outlive.model.task import Spec
from outlive.model.values import quoted, suggest
from outlive.run.gate import Gate, GatedRunner
from outlive.run.shell import Command
from outlive.settings import ProfileSettings, RunSettings, Settings
from outlive.store.records.coding import Pause
from outlive.store.session import Tx
from outlive.store.workspace import SETTINGS_FILE

if TYPE_CHECKING:
    from outlive.coding.preset import Preset


class Profile(Struct, frozen=True):
    name: str
    runner: Runner
    capabilities: tuple[str, ...] = ()
    coding: bool = False
    has_shell_switch: bool = False
    reports_cost: bool = False


def profiles_for(
    settings: Settings, gate: Gate, command: Sequence[str], capabilities: Sequence[str]
) -> list[Profile]:
    """The agents of a run: the command given, the one named, or else every profile."""
    chosen, tables = settings.run.agent, settings.agents
    if command:
        runner = GatedRunner(Command(command, gate.brakes), gate)
        return [Profile("command", runner, tuple(capabilities))]
    if chosen is None:
        return [_profile(name, table, gate) for name, table in tables.items()]
    if chosen not in tables and chosen not in (presets := _presets()):
        raise InvalidArguments(
            f"there is no agent {quoted(chosen)}{suggest(chosen, [*tables, *presets])}; name one "
            f"of {', '.join(presets)}, define it in outlive.toml, or give a command after --"
        )
    table = tables.get(chosen) or ProfileSettings(capabilities=tuple(capabilities))
    return [_profile(chosen, table, gate)]


def plain_profiles(settings: Settings) -> dict[str, ProfileSettings]:
    """The tables of the run's agents that are commands of the user's, and not coding agents."""
    chosen, presets = settings.run.agent, _presets()
    tables = {n: t for n, t in settings.agents.items() if not t.preset and n not in presets}
    if chosen not in tables and chosen in (*settings.agents, *presets):
        return {}
    checked = profiles_for(Settings(settings.run, tables), Gate(settings.run), (), ())
    return {profile.name: tables[profile.name] for profile in checked}


def _profile(name: str, table: ProfileSettings, gate: Gate) -> Profile:
    where, presets = f"{SETTINGS_FILE}: the agent {quoted(name)}", _presets()
    preset = table.preset or (name if name in presets else None)
    if preset is None:
        if table.command is None:
            raise InvalidArguments(f"{where}: the field 'command' is missing; give it, or 'preset'")
        if table != ProfileSettings(table.command, table.capabilities):
            raise InvalidArguments(f"{where} has no preset, so only a command and capabilities")
        argv = ("/bin/sh", "-c", table.command) if isinstance(table.command, str) else table.command
        return Profile(name, GatedRunner(Command(argv, gate.brakes), gate), table.capabilities)
    if preset not in presets:
        raise InvalidArguments(f"{where}: its preset must be one of {', '.join(presets)}")
    from outlive.coding.agent import CodingAgent

    agent = CodingAgent(name, presets[preset].overridden(table, where), table, gate)
    runner, switch = GatedRunner(agent, gate, capped=True), bool(agent.preset.shell_args)
    priced = agent.preset.stream.reports_cost
    return Profile(
        name, runner, table.capabilities, coding=True, has_shell_switch=switch, reports_cost=priced
    )


def _presets() -> "dict[str, Preset]":
    from outlive.coding import PRESETS

    return PRESETS


class Roster:
    """With `limit`, the run takes only tasks that need one of those capabilities, or none."""

    def __init__(
        self,
        graph: Graph,
        profiles: Sequence[Profile],
        scorer: DeterministicScorer,
        limit: Sequence[str] = (),
        gate: Gate | None = None,
    ) -> None:
        # It takes the tasks that have a command of their own.
        self._shell = Profile("shell", GatedRunner(Command(), gate or Gate(RunSettings())))
        self._profiles = profiles
        self._attribution = Attribution(graph)
        self._scorer = scorer
        self._limit = tuple(limit) or None

    def paused(self, tx: Tx) -> dict[str, Pause]:
        coding = {profile.name for profile in self._profiles if profile.coding}
        found = pauses.in_force(tx) if coding else {}
        return {name: pause for name, pause in found.items() if name in coding}

    def want(self, plan: str | None, also: tuple[int, ...], paused: Collection[str] = ()) -> Want:
        runners: list[tuple[Kind, tuple[str, ...] | None]] = [("command", self._limit)]
        if profiles := [profile for profile in self._profiles if profile.name not in paused]:
            able = {each for profile in profiles for each in profile.capabilities}
            allowed = tuple(sorted(able.intersection(self._limit or able)))
            runners += [("anyone", allowed), ("gated", allowed)]
        return Want(tuple(runners), plan, also)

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
