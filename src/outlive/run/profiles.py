"""The agents that a run can give a task to."""

from collections.abc import Sequence

from msgspec import Struct

from outlive.attempt.command import CommandWorker
from outlive.coding.budget import Budget
from outlive.model.errors import InvalidArguments
from outlive.model.values import quoted, suggest
from outlive.settings import ProfileSettings, RunSettings, Settings
from outlive.store.workspace import SETTINGS_FILE
lazy from outlive.coding import acp
lazy from outlive.coding.agent import CodingAgent
lazy from outlive.coding.catalog import PRESETS
lazy from outlive.coding.preset import Preset
lazy from outlive.coding.program import Program
lazy from outlive.coding.reviewer import AgentReviewer

# An alias is evaluated on demand, so a run of plain commands imports no coding agent.
type _Worker = CommandWorker | CodingAgent


class Profile(Struct, frozen=True):
    name: str
    worker: _Worker
    capabilities: tuple[str, ...] = ()

    @property
    def coding_agent(self) -> CodingAgent | None:
        return None if isinstance(self.worker, CommandWorker) else self.worker


def chosen_tables(
    settings: Settings, capabilities: Sequence[str] = ()
) -> dict[str, ProfileSettings]:
    """The agents that take tasks which name none: the one that is chosen, or else every one."""
    chosen = settings.run.agent
    if chosen is None:
        return settings.agents
    return {chosen: table_of(chosen, settings, capabilities)}


def table_of(name: str, settings: Settings, capabilities: Sequence[str] = ()) -> ProfileSettings:
    if name not in settings.agents and name not in PRESETS:
        raise InvalidArguments(
            f"there is no agent {quoted(name)}{suggest(name, [*settings.agents, *PRESETS])}; name "
            f"one of {', '.join(PRESETS)}, define it in outlive.toml, or give a command after --"
        )
    return settings.agents.get(name) or ProfileSettings(capabilities=tuple(capabilities))


def is_coding(name: str, table: ProfileSettings) -> bool:
    return bool(table.preset or table.protocol) or name in PRESETS


def plain_profiles(settings: Settings) -> dict[str, ProfileSettings]:
    """The tables of the run's agents that are commands of the user's, and not coding agents."""
    tables = {n: t for n, t in settings.agents.items() if not is_coding(n, t)}
    for name, table in tables.items():
        profile_of(name, table, settings.run, Budget(settings.run, None))
    return {} if all(is_coding(*each) for each in chosen_tables(settings).items()) else tables


def profile_of(name: str, table: ProfileSettings, settings: RunSettings, budget: Budget) -> Profile:
    preset = _preset_of(name, table, settings)
    if not is_coding(name, table):
        return Profile(name, CommandWorker(settings, preset.command), table.capabilities)
    return Profile(name, CodingAgent(name, preset, table, settings, budget), table.capabilities)


def program_of(name: str, settings: Settings) -> Program:
    """Any agent, for a job in which it only reads."""
    preset = _preset_of(name, table_of(name, settings), settings.run)
    return Program(name, preset, settings.run.cwd)


def reviewer_of(settings: Settings, budget: Budget) -> AgentReviewer | None:
    """It has its profile's model: --model is for the agent that does the work."""
    if (name := settings.run.review) is None:
        return None
    return AgentReviewer(program_of(name, settings), table_of(name, settings).model, budget)


def refuse_unusable(allow: Sequence[str], agents: Sequence[CodingAgent]) -> None:
    """Each --allow must have an effect on one of the run's agents."""
    for entry in allow:
        reasons = [agent.why_unusable(entry) for agent in agents]
        if reasons and all(reasons):
            raise InvalidArguments(reasons[0])


def _preset_of(name: str, table: ProfileSettings, settings: RunSettings) -> Preset:
    where = f"{SETTINGS_FILE}: the agent {quoted(name)}"
    if not is_coding(name, table):
        if table.command is None:
            raise InvalidArguments(f"{where}: the field 'command' is missing; give it, or 'preset'")
        if table != ProfileSettings(table.command, table.capabilities):
            raise InvalidArguments(f"{where} has no preset, so only a command and capabilities")
        argv = settings.script(table.command) if isinstance(table.command, str) else table.command
        return Preset(tuple(argv), model_args=(), needs=())
    preset = PRESETS.get(table.preset or name)
    if table.protocol and not table.preset and not (preset and preset.bridged):
        preset = acp.ANY
    if preset is None:
        raise InvalidArguments(f"{where}: its preset must be one of {', '.join(PRESETS)}")
    if table.protocol and not preset.bridged:
        raise InvalidArguments(f"{where}: that preset does not speak ACP; drop it or the protocol")
    return preset.overridden(table, where)
