"""What one plan is run with: its settings, its budget and its agents."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from outlive.attempt import Halt
from outlive.attempt.command import CommandWorker
from outlive.coding.budget import Budget
from outlive.model.errors import InvalidArguments
from outlive.model.task import FOR_AN_AGENT, Lane, id_for
from outlive.model.values import quoted
from outlive.process import Cancelled, Site
from outlive.run.plan_settings import Resolved
from outlive.run.profiles import (
    Profile,
    chosen_tables,
    is_coding,
    profile_of,
    reviewer_of,
    table_of,
)
from outlive.store.records.evolution import Strategy
from outlive.store.workspace import SETTINGS_FILE
lazy from outlive.coding.agent import CodingAgent


class PlanSetup:
    """`lanes` are those of the plan's tasks. `expects_agent` is true if a flag named an agent, or
    if the run watches for more tasks.
    """

    def __init__(
        self,
        plan: str | None,
        resolved: Resolved,
        capabilities: Sequence[str],
        lanes: Sequence[Lane],
        strategies: Sequence[Strategy],
        *,
        expects_agent: bool,
    ) -> None:
        self.plan, self.resolved, self._capabilities = plan, resolved, capabilities
        file, run = resolved.settings, resolved.settings.run
        chosen = {} if resolved.command else chosen_tables(file, capabilities)
        lanes = [lane for lane in lanes if lane.runner in FOR_AN_AGENT]
        names = {lane.agent for lane in lanes if lane.agent}
        names |= {strategy.agent for strategy in strategies if strategy.agent}
        tables = chosen | {name: table_of(name, file, capabilities) for name in names}
        # An agent that is merely in the settings must not move a plan of commands out of the
        # workspace. It sits that run out, since it must not work in the user's checkout either.
        coding = any(is_coding(name, table) for name, table in tables.items())
        by_default = run.worktrees is None and _is_in_git(run.cwd)
        self.coding = coding and (expects_agent or bool(lanes) or not by_default)
        self._admits_coding = self.coding or not by_default
        reviewed = bool(run.review) and (expects_agent or bool(lanes))
        worktrees = (self.coding or reviewed) if by_default else bool(run.worktrees)
        if reviewed and not worktrees:
            raise InvalidArguments("a reviewer reads a commit, so --review needs git and worktrees")
        self.settings = replace(run, worktrees=worktrees)
        self.budget = Budget(self.settings, plan)
        self.reviewer = reviewer_of(file, self.budget) if run.review and worktrees else None
        # For tasks with their own command.
        self.shell = Profile("shell", CommandWorker(self.settings))
        self._usual = [
            profile_of(n, table, self.settings, self.budget) for n, table in chosen.items()
        ]
        if resolved.command:
            program = CommandWorker(self.settings, resolved.command)
            self._usual = [Profile("command", program, tuple(capabilities))]
        self._profiles: dict[str, Profile | None] = {
            profile.name: profile for profile in self._usual
        }
        for name in names - self._profiles.keys():
            self._profiles[name] = self._named_profile(name)

    @property
    def coding_agents(self) -> list[CodingAgent]:
        profiles = filter(None, self._profiles.values())
        return [profile.coding_agent for profile in profiles if profile.coding_agent]

    def prepare(self, site: Site, notice: Callable[[str], None]) -> None:
        """Check the sandboxes, before any money is spent. Raises Halt if an agent cannot work."""
        agents = self.coding_agents if self.coding else []
        if agents or self.reviewer:
            with site.job(id_for(f"the sandboxes of {self.plan}"[:400])) as job:
                try:
                    for agent in agents:
                        agent.prepare(job, notice)
                    if self.reviewer:
                        self.reviewer.prepare(job)
                except Cancelled as cancelled:
                    raise Halt(f"checking the agents' sandboxes: {cancelled.reason}") from None

    def candidates(self, lane: Lane, strategy: Strategy | None) -> list[tuple[Profile, str | None]]:
        """Who may take a task, each with the model to use in place of its own.

        The task's choice comes first, then the strategy's, then the plan's.
        """
        if lane.runner in ("command", "chore"):
            return [(self.shell, None)]
        agent, model = (strategy.agent, strategy.model) if strategy else (None, None)
        if lane.agent:
            profiles, model = (
                self._able(lane, lane.agent),
                model if agent in (None, lane.agent) else None,
            )
        elif not (profiles := self._able(lane, agent)):
            profiles, model = self._able(lane, None), None
        return [(profile, lane.model or model) for profile in profiles]

    def why_not(self, lane: Lane) -> str | None:
        """Why no agent of this plan can take a task, if none can."""
        if self.candidates(lane, None):
            return None
        if lane.agent and not self._able(replace(lane, capability=None), lane.agent):
            return f"it names the agent {quoted(lane.agent)}, which this run was not started with"
        if not lane.agent and not self._able(replace(lane, capability=None), None):
            return "it has no command, and the run has no agent"
        return f"it needs the capability {quoted(lane.capability)}, which no agent has"

    def check_cost_cap(self, notice: Callable[[str], None]) -> None:
        streams = {agent.name: agent.preset.stream for agent in self.coding_agents}
        if self.reviewer and self.reviewer.preset.stream.structured:
            streams[self.reviewer.name] = self.reviewer.preset.stream
        unpriced = [name for name, stream in streams.items() if not stream.reports_cost]
        if not self.settings.max_cost:
            return
        if not streams:
            notice("--max-cost counts only what tasks report with `outlive measure --cost`.")
        elif len(unpriced) == len(streams):
            raise InvalidArguments(
                f"no cost is reported by {', '.join(unpriced)}, so a cap could not hold; "
                f"pass --max-cost '', or drop max_cost from {SETTINGS_FILE}"
            )
        elif unpriced:
            names = ", ".join(unpriced)
            notice(f"--max-cost covers only part of this run: no cost is reported by {names}.")

    def _able(self, lane: Lane, name: str | None) -> list[Profile]:
        if name is not None and name not in self._profiles:  # its task came after the start
            self._profiles[name] = None
            with suppress(InvalidArguments):
                self._profiles[name] = self._named_profile(name)
        return [
            profile
            for profile in (self._usual if name is None else [self._profiles[name]])
            if profile and lane.capability in (None, *profile.capabilities)
            if self._admits_coding or not profile.coding_agent
        ]

    def _named_profile(self, name: str) -> Profile:
        table = table_of(name, self.resolved.settings, self._capabilities)
        return profile_of(name, table, replace(self.settings, model=None), self.budget)


def _is_in_git(folder: str) -> bool:
    return any((each / ".git").exists() for each in (Path(folder), *Path(folder).parents))
