"""`outlive plan`: choosing the agent that writes a plan, and giving it a job to do that in."""

from collections.abc import Callable
from tempfile import TemporaryDirectory

from outlive.attempt import Halt
from outlive.attempt.site import site_for
from outlive.coding.catalog import PRESETS
from outlive.coding.planner import DraftPlan, PlanningFailed, draft_plan
from outlive.graph import open_graph
from outlive.model.errors import InvalidArguments
from outlive.process import Cancelled
from outlive.run.profiles import is_coding, program_of, table_of
from outlive.settings import Settings


def usual_planner(settings: Settings) -> str:
    """The run's agent, or else the only coding agent in the settings."""
    if settings.run.agent:
        return settings.run.agent
    coding = [name for name, table in settings.agents.items() if is_coding(name, table)]
    if len(coding) != 1:
        raise InvalidArguments(f"say who plans, with --agent {'|'.join(coding or PRESETS)}")
    return coding[0]


def ask_for_plan(
    settings: Settings, agent: str, model: str | None, goal: str, notice: Callable[[str], None]
) -> DraftPlan:
    program = program_of(agent, settings)
    usual = settings.run.model if settings.run.agent in (None, agent) else None
    model = model or usual or table_of(agent, settings).model
    program.require(model, tools=False)

    notice(f"{agent} is reading {settings.run.cwd}")
    # In a workspace of its own, so that neither this nor the agent leaves a trace in the user's.
    with (
        TemporaryDirectory() as folder,
        open_graph(folder, "sqlite") as scratch,
        site_for(scratch, settings.run, "sqlite").job("plan") as job,
    ):
        job.timeout, job.idle = settings.run.timeout, settings.run.idle_timeout
        try:
            return draft_plan(program, job, goal, model, notice)
        except (Cancelled, Halt) as error:
            raise PlanningFailed(f"{agent} wrote no plan: {error}") from None
