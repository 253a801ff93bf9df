"""Building a run from its settings, and running it to its end."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from outlive.attempt import Attempt, Halt
from outlive.attempt.command import Command
from outlive.attempt.site import site_for
from outlive.coding.budget import Budget
from outlive.graph import Graph
from outlive.model.errors import InvalidArguments, TaskStorageError
from outlive.run import presence
from outlive.run.pool import make_room
from outlive.run.preflight import Preflight, stages_of_agent_tasks
from outlive.run.profiles import Profile, chosen_tables, is_coding, profile_of
from outlive.run.routing import Routing
from outlive.run.scheduler import STORE_TROUBLE, Observer
from outlive.run.supervisor import Supervisor
from outlive.settings import read_settings
from outlive.store.workspace import SETTINGS_FILE

# As a git hook has them. They would point every worktree's git at the user's checkout.
_GIT_PLACES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")


class Request(Struct, frozen=True):
    """What a person asked to be run, and how."""

    checkout: str  # where commands run, and settings are sought first
    plan: str | None = None  # None for the whole graph
    flags: dict[str, Any] = field(default_factory=dict)  # in place of settings under [run]
    command: tuple[str, ...] = ()  # the agent, as a program
    capabilities: tuple[str, ...] = ()
    watch: bool = False
    store: str | None = None  # as it was given, to pass on to agents
    file: str | None = None


class Run:
    def __init__(self, graph: Graph, request: Request, observer: Observer) -> None:
        self._graph, self._request, self._observer = graph, request, observer
        self._supervisor: Supervisor | None = None
        flags = request.flags
        settings = read_settings(graph.workspace.root, request.checkout, **flags)
        if not os.path.isdir(settings.run.cwd):
            raise InvalidArguments(f"[run] cwd names {settings.run.cwd}, which is not a folder")
        tables = {} if request.command else chosen_tables(settings, request.capabilities)
        coding, run = any(is_coding(*each) for each in tables.items()), settings.run
        worktrees = bool(run.worktrees)
        cwd = Path(run.cwd)
        if (
            coding
            and run.worktrees is None
            and any((f / ".git").exists() for f in (cwd, *cwd.parents))
        ):
            stages = graph.session.run("read", stages_of_agent_tasks, request.plan)
            coding = worktrees = bool(flags.get("agent")) or request.watch or bool(stages)
        self.settings = run = replace(run, worktrees=worktrees)
        self.budget, self.coding = Budget(run, request.plan), coding
        profiles = [profile_of(name, table, run, self.budget) for name, table in tables.items()]
        if request.command:
            profiles = [Profile("command", Command(run, request.command), request.capabilities)]
        agents = [p.coding_agent for p in profiles if p.coding_agent]
        if not agents and (flags.get("model") or flags.get("allow") or flags.get("max_cost")):
            raise InvalidArguments(
                "--model, --allow and --max-cost are for a coding agent; add --agent"
            )
        if flags.get("allow_shell") and not any(agent.preset.shell_args for agent in agents):
            raise InvalidArguments(
                "--allow-shell is for --agent builtin; other agents take --allow"
            )
        unpriced = [agent.name for agent in agents if not agent.preset.stream.reports_cost]
        if unpriced and run.max_cost:
            uncapped = f"no cost is reported by {', '.join(unpriced)}"
            if len(unpriced) == len(agents):
                raise InvalidArguments(
                    f"{uncapped}, so a cap could not hold; "
                    f"drop --max-cost, or max_cost in {SETTINGS_FILE}"
                )
            observer.notice(f"--max-cost covers only part of this run: {uncapped}.")
        profiles = [profile for profile in profiles if coding or not profile.coding_agent]
        self.routing = Routing(graph, request.plan, run, profiles, request.capabilities)
        self.branch: str | None = None
        self.stopping = False

    @property
    def running(self) -> list[Attempt]:
        return list(self._supervisor.pool.running) if self._supervisor else []

    def stop(self, *, now: bool = False) -> None:
        """A signal handler may call this."""
        self.stopping = True
        if self._supervisor is None:
            raise KeyboardInterrupt
        self._supervisor.scheduler.wind_down(now=now)

    def execute(self, tick: Callable[[], None]) -> None:
        graph, request, settings = self._graph, self._request, self.settings
        if not (request.watch or graph.exists()):
            return
        # With a remote, the branch here may have yet to hear how it finished.
        if self._is_finished() and not (request.watch or (settings.worktrees and settings.remote)):
            return
        make_room(settings.workers)
        for name in _GIT_PLACES if settings.worktrees else ():
            os.environ.pop(name, None)
        site = site_for(graph, settings, request.store)
        preflight = Preflight(
            graph,
            site,
            request.plan,
            settings,
            self._observer.notice,
            coding=self.coding,
            watch=request.watch,
        )
        if self.coding:
            graph.session.run("lease", self.budget.open_tab)
        inputs = [os.path.join(request.checkout, SETTINGS_FILE), *filter(None, [request.file])]
        try:
            self.routing.pipeline = pipeline = preflight.open(self.budget, inputs)
        except Halt as halt:
            self.budget.halt(str(halt))
            return
        self.branch = pipeline.integration.branch if pipeline.integration else None
        self._supervisor = Supervisor(
            graph, site, settings, self.routing, self._observer, request.plan, watch=request.watch
        )
        self._supervisor.run(tick)
        with suppress(*STORE_TROUBLE):
            preflight.close(pipeline, finished=self._is_finished())
            if self.coding and not any(r.plan == request.plan for r in presence.live_runs(graph)):
                graph.session.run("lease", self.budget.close_tab)

    def _is_finished(self) -> bool:
        counts = self._graph.counts(self._request.plan)
        return sum(counts.values()) == counts["done"]


def refuse_lost_ledger(graph: Graph) -> None:
    graph.counts()  # opening the store is what finds out
    if graph.workspace.ledger_was_lost():
        raise TaskStorageError(
            "the ledger was lost, and with it what was running and how far it had got; "
            "`outlive check --repair` says what is gone, and then you can run again"
        )
