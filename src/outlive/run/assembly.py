"""Building a run from its settings, and running it to its end."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from outlive.attempt import Attempt, Halt
from outlive.attempt.site import site_for
from outlive.evolution import DeterministicScorer, StrategyStore
from outlive.graph import Graph, limits, lookup
from outlive.model.errors import InvalidArguments, TaskStorageError
from outlive.model.state import STAGES, UNFINISHED
from outlive.model.task import FOR_AN_AGENT, Spec
from outlive.model.values import quoted
from outlive.process import Site
from outlive.run import presence
from outlive.run.pipeline import Pipeline
from outlive.run.plan_settings import STORED, resolve, store_settings
from outlive.run.plan_setup import PlanSetup
from outlive.run.pool import make_room
from outlive.run.preflight import Preflight
from outlive.run.profiles import refuse_unusable, table_of
from outlive.run.routing import Routing, RunScope
from outlive.run.scheduler import STORE_TROUBLE, RunObserver
from outlive.run.status import end_of_run
from outlive.run.supervisor import Supervisor
from outlive.settings import Settings, read_settings
from outlive.store.records.plans import SOURCES
from outlive.store.records.run import HALTS, PLAN_SETTINGS, PlanSettings
from outlive.store.session import Tx
from outlive.store.workspace import SETTINGS_FILE

# A run started from a git hook inherits these, which point every git at the user's checkout.
_GIT_PLACES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
_FOR_CODING = ("model", "allow", "allow_shell")


class Request(Struct, frozen=True):
    """What a person asked to be run, and how."""

    checkout: str  # where commands run, and settings are sought first
    plan: str | None = None  # None for the whole graph
    flags: dict[str, Any] = field(default_factory=dict)  # in place of settings under [run]
    command: tuple[str, ...] = ()  # the agent, as a program
    capabilities: tuple[str, ...] = ()
    watch: bool = False  # stay, and run tasks as they arrive
    await_answers: bool = False  # stay while a task waits for one
    store: str | None = None  # as it was given, to pass on to agents
    file: str | None = None
    only: tuple[str, ...] | None = None  # the ids of the only tasks to run, all of `plan`


class Run:
    """One `outlive run`. The constructor only checks the request, and `execute` does the work."""

    def __init__(self, graph: Graph, request: Request, observer: RunObserver) -> None:
        self._graph, self._request, self._observer = graph, request, observer
        self._file = check_request(graph, request)
        self.setups = {request.plan: self._set_up(request.plan)}
        self._check_flags(self.setups[request.plan])
        self._opened: list[tuple[PlanSetup, Preflight, Pipeline]] = []
        self._supervisor: Supervisor | None = None
        self._stopped_early = False

    @property
    def running(self) -> list[Attempt]:
        return list(self._supervisor.pool.running) if self._supervisor else []

    @property
    def stopping(self) -> bool:
        """Whether a signal, or `outlive stop`, has asked it to end."""
        return self._stopped_early or bool(self._supervisor and self._supervisor.asked_to_stop)

    @property
    def is_under_way(self) -> bool:
        """Whether it has got past all that would end it at its start."""
        return self._supervisor is not None and self._supervisor.scheduler.is_under_way

    @property
    def reason(self) -> str | None:
        """Why it started nothing more, if something other than a person stopped it."""
        reasons = {s.plan: s.budget.reason for s in list(self.setups.values()) if s.budget.reason}
        named = (
            why if plan in (None, self._request.plan) else f"{plan}: {why}"
            for plan, why in reasons.items()
        )
        return "\n".join(named) or None

    @property
    def branches(self) -> list[str]:
        return [pipeline.branch for _, _, pipeline in self._opened if pipeline.branch]

    def why_not(self, spec: Spec) -> str | None:
        """Why this run can never take a task, if it cannot."""
        limit = self._request.capabilities
        if spec.capability and limit and spec.capability not in limit:
            return f"it needs the capability {quoted(spec.capability)}, which this run leaves out"
        setup = self.setups.get(spec.plan)
        return setup.why_not(spec.lane) if setup and spec.runner in FOR_AN_AGENT else None

    def stop(self, *, now: bool = False) -> None:
        """A signal handler may call this."""
        self._stopped_early = True
        if self._supervisor is not None:
            self._supervisor.scheduler.wind_down(now=now)

    def execute(self, tick: Callable[[], None] = lambda: None) -> None:
        """Return when nothing more can run. `tick` is called a few times a second."""
        graph, request, settings = self._graph, self._request, self._file.run
        own = self.setups[request.plan].settings
        # With a remote, the branch here may have yet to hear how it finished.
        worth_a_look = graph.exists() and own.worktrees and own.remote
        if self._is_finished(request.plan) and not (request.watch or worth_a_look):
            return
        make_room(settings.workers)
        for name in _GIT_PLACES if own.worktrees or request.plan is None else ():
            os.environ.pop(name, None)
        site = site_for(graph, settings, request.store)
        only = graph.session.run("write", self._begin)
        scope = RunScope(request.plan, request.capabilities, only)
        routing = Routing(graph, scope, DeterministicScorer(settings.score_scale))
        if request.plan is not None or only:
            routing.meet(request.plan)
        supervisor = self._supervisor = Supervisor(
            graph, site, settings, routing, self._observer, request.plan, self._stays
        )
        if self._stopped_early:
            return
        try:
            supervisor.run(partial(self._open, site, routing), tick)
            _refuse_lost_ledger(graph)  # the plan has no tasks then, which would pass for finished
            with suppress(*STORE_TROUBLE):
                self._close()
        finally:
            with suppress(OSError, *STORE_TROUBLE):
                if settings.notify and not only:
                    supervisor.notifier.tell_end(end_of_run(graph, request.plan, self.reason))

    def _begin(self, tx: Tx) -> tuple[int, ...] | None:
        limits.define(tx, self._file.limits)
        only = self._request.only
        return None if only is None else tuple(lookup.require(tx, i).state.seq for i in only)

    def _set_up(self, plan: str | None) -> PlanSetup:
        request = self._request

        def read(tx: Tx) -> PlanSetup:
            flags = request.flags | ({"agent": list(request.command)} if request.command else {})
            own = plan == request.plan and request.only is None
            resolved = resolve(PLAN_SETTINGS.get(tx, plan or ""), self._file, flags, own=own)
            if request.only:  # no agent is run, so a cap that is spent stops nothing
                uncapped = replace(resolved.settings.run, max_cost=None)
                resolved = replace(resolved, settings=replace(resolved.settings, run=uncapped))
            return PlanSetup(
                plan,
                resolved,
                request.capabilities,
                [q.lane for q in tx.ledger.queues(*STAGES) if q.lane.plan == plan],
                StrategyStore(self._graph).in_use(),
                expects_agent=request.watch or bool(request.flags.get("agent")),
            )

        return self._graph.session.run("read", read)

    def _check_flags(self, own: PlanSetup) -> None:
        """A flag that can take effect nowhere is refused."""
        flags, setups = self._request.flags, [own]
        if self._request.plan is None and not own.coding_agents:
            plans = self._graph.session.run("read", lambda tx: tx.ledger.queues(*UNFINISHED))
            named = {queue.lane.plan for queue in plans} - {None}
            setups += map(self._set_up, named) if any(map(flags.get, _FOR_CODING)) else ()
        agents = [agent for setup in setups for agent in setup.coding_agents]
        if not agents and any(map(flags.get, ("model", "allow"))):
            raise InvalidArguments("--model and --allow are for a coding agent; add --agent")
        if flags.get("allow_shell") and not any(agent.preset.shell_args for agent in agents):
            raise InvalidArguments(
                "--allow-shell is for --agent builtin; other agents take --allow"
            )
        refuse_unusable([*filter(None, flags.get("allow") or ())], agents)
        own.check_cost_cap(lambda _: None)

    def _open(self, site: Site, routing: Routing, plan: str | None) -> None:
        graph, request, notice = self._graph, self._request, self._observer.notice
        setup = self.setups[plan] = self.setups.get(plan) or self._set_up(plan)
        for line in setup.resolved.notices if request.only is None else ():
            notice(line if plan in (None, request.plan) else f"{plan}: {line}")
        about = {"coding": setup.coding, "watch": request.watch}
        preflight = Preflight(graph, site, plan, setup.settings, setup.reviewer, notice, **about)
        inputs = [os.path.join(request.checkout, SETTINGS_FILE), *filter(None, [request.file])]
        if (source := graph.session.run("read", SOURCES.get, plan or "")) and source.path:
            inputs.append(os.path.join(graph.workspace.root, source.path))
        record, pipeline = setup.resolved.record, None
        if setup.settings.worktrees:
            record = replace(record, values=record.values | {"worktrees": True})
        # Stored before the base check: if the run is killed there, a bare run must check too.
        earlier = graph.session.run("lease", _start_plan, plan, record)
        try:
            if request.only is None:  # else no agent is run, and nothing is spent
                setup.check_cost_cap(notice)
                setup.prepare(site, notice)
                if setup.coding or setup.reviewer or setup.settings.max_cost:
                    graph.session.run("lease", setup.budget.open_tab)
            pipeline = preflight.open(setup.budget, inputs)
            self._opened.append((setup, preflight, pipeline))
        except Halt as halt:
            setup.budget.halt(str(halt))
        except InvalidArguments as refusal:
            graph.session.run("lease", store_settings, plan, earlier)
            if not self._opened:
                raise
            setup.budget.halt(str(refusal))  # the other plans go on
        routing.opened(setup, pipeline)

    def _close(self) -> None:
        run, others = self._graph.session.run, presence.live_runs(self._graph)
        for setup in list(self.setups.values()):
            if (reason := setup.budget.reason) and not setup.budget.is_spent:  # see `raise_cap`
                run("lease", HALTS.put, setup.plan or "", reason)
        for setup, preflight, pipeline in self._opened:
            finished = self._is_finished(setup.plan)
            preflight.close(pipeline, finished=finished)
            if not (
                self._request.only or any(other.plan in (None, setup.plan) for other in others)
            ):
                run("lease", setup.budget.close_tab)
            if finished and setup.plan is None:  # the next such tasks may be another job
                run("lease", PLAN_SETTINGS.drop, "")

    def _stays(self) -> bool:
        if self._request.watch or not self._request.await_answers:
            return self._request.watch
        held = self._graph.entries(phase="held", plan=self._request.plan)
        return any(entry.record.state.hold_kind == "question" for entry in held)

    def _is_finished(self, plan: str | None) -> bool:
        """None stands for the whole graph in a request, and for tasks with no plan in a set-up."""
        queues = self._graph.session.run("read", lambda tx: tx.ledger.queues(*UNFINISHED))
        whole = plan is None and self._supervisor is None
        return not any(whole or queue.lane.plan == plan for queue in queues)


def check_request(graph: Graph, request: Request) -> Settings:
    """Refuse what is wrong whichever plan it is for, so that a file need not be loaded first.

    Returns outlive.toml, with those flags in it that are about the machine.
    """
    flags = {name: value for name, value in request.flags.items() if value not in ("", ("",))}
    read = partial(read_settings, graph.workspace.root, request.checkout)
    asked = read(**flags)
    if not os.path.isdir(asked.run.cwd):
        raise InvalidArguments(f"[run] cwd names {asked.run.cwd}, which is not a folder")
    for name in filter(None, map(flags.get, ("agent", "review"))):
        table_of(name, asked)
    _refuse_lost_ledger(graph)
    return read(**{name: value for name, value in flags.items() if name not in STORED})


def _start_plan(tx: Tx, plan: str | None, settings: PlanSettings) -> PlanSettings:
    """Returns the settings that it had."""
    HALTS.drop(tx, plan or "")
    return store_settings(tx, plan, settings)


def _refuse_lost_ledger(graph: Graph) -> None:
    graph.counts()  # opening the store is what finds out
    if graph.workspace.ledger_was_lost():
        raise TaskStorageError(
            "the ledger was lost, and with it what was running and how far it had got; "
            "`outlive check --repair` says what is gone, and then you can run again"
        )
