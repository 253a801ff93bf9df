"""One trial: run a plan in a scratch graph, inject the faults, let it finish, and check it."""

import time
from collections.abc import Sequence
from contextlib import suppress

import psutil
from msgspec import Struct

from outlive.chaos.faults import Fault, Kind
from outlive.chaos.fleet import Agent, Fleet
from outlive.chaos.history import Violation, check_graph
from outlive.chaos.scratch import Scratch, Setup, scratch_for
from outlive.graph import Graph
from outlive.graph.leases import Ticket
from outlive.model.errors import LeaseLost
from outlive.model.events import Event
from outlive.model.task import id_for
from outlive.plans import Plan
from outlive.run.scheduler import STORE_TROUBLE
from outlive.run.status import Standing, standing

_POLL = 0.02
_SUSPENDED_LEASES = 1.5  # long enough for a lease to lapse
_STALL = 60.0  # with no agent and no event for this long past a lease, the run is stuck
_MOST_NAMED = 20


class Injected(Struct):
    """A fault that struck."""

    kind: Kind
    key: str
    epoch: int
    pid: int
    time: float  # by the store's clock
    after_work: bool  # the command had succeeded, and that was not yet recorded
    recovery: float | None = None  # seconds until a successor had the task, if one was needed


class Report(Struct, frozen=True):
    planned: int
    faults: list[Injected]
    violations: list[Violation]
    stale_writes: int  # how many were tried under replaced leases
    events: int
    seconds: float
    stopped: bool
    standing: Standing
    kept: str | None  # the scratch workspace

    @property
    def passed(self) -> bool:
        return not (self.violations or self.stopped)


class Observer:
    def struck(self, fault: Injected) -> None:
        """Called before any event that follows from the fault."""

    def happened(self, graph: Graph, event: Event, key: str | None) -> None:
        """`key` is None for a task that an agent added."""


class Trial:
    def __init__(
        self, plan: Plan, faults: Sequence[Fault], setup: Setup, observer: Observer | None = None
    ) -> None:
        self._plan, self._faults, self._setup = plan, faults, setup
        self._observer = observer or Observer()
        self._stopped = False

    def stop(self) -> None:
        """Make `run` clean up and return. A signal handler may call it."""
        self._stopped = True

    def run(self) -> Report:
        began = time.monotonic()
        with scratch_for(self._plan, self._faults, self._setup) as scratch:
            graph, fleet = scratch.graph, Fleet(scratch)
            try:
                injector = _Injector(self._plan, scratch, fleet, self._setup, self._observer)
                for _ in range(self._setup.supervisors):
                    fleet.start_supervisor()
                while not self._stopped and fleet.is_running() and not injector.stalled:
                    injector.step()
                    time.sleep(_POLL)
            finally:
                left = fleet.close()
            injector.follow()
            stopped = self._stopped
            violations = check_graph(graph, finished=not stopped) + injector.violations
            violations += [Violation("supervisor", words) for words in fleet.failures]
            violations += [Violation("processes", f"process {name} was left") for name in left]
            return Report(
                len(self._faults),
                injector.injected,
                violations,
                injector.stale_writes,
                injector.events,
                time.monotonic() - began,
                stopped,
                standing(graph, None, _MOST_NAMED),
                graph.workspace.root if self._setup.keep else None,
            )


class _Injector:
    def __init__(
        self, plan: Plan, scratch: Scratch, fleet: Fleet, setup: Setup, observer: Observer
    ) -> None:
        self._scratch, self._graph, self._fleet = scratch, scratch.graph, fleet
        self._lease, self._observer = setup.lease, observer
        self._keys = {id_for(f"{plan.name}/{task.key}"): task.key for task in plan.tasks}
        self._skew = self._graph.session.run("read", lambda tx: tx.now()) - time.time()
        self._seq = 0
        self._active = time.monotonic()
        # By task id:
        self._oldest_live: dict[str, int] = {}  # any earlier epoch has been killed or replaced
        self._checkpointed: dict[str, int] = {}  # the epoch that last saved one
        self._watched: dict[str, tuple[int, float]] = {}  # an epoch, and when it was first seen
        self._unrecovered: dict[str, list[tuple[Injected, str]]] = {}  # with each victim's claim
        self.injected: list[Injected] = []
        self.violations: list[Violation] = []
        self.events = self.stale_writes = 0

    @property
    def stalled(self) -> bool:
        return time.monotonic() - self._active > _STALL + _SUSPENDED_LEASES * self._lease

    def step(self) -> None:
        with suppress(*STORE_TROUBLE):  # a suspended process can be holding the graph lock
            self.follow()
        for agent in self._fleet.agents():
            self._active = time.monotonic()
            waiting = self._scratch.faults.get(agent.task_id)
            if waiting and self._is_due(waiting[0], agent):
                self._strike(waiting[0], agent)

    def follow(self) -> None:
        for event in self._graph.events(self._seq):
            self._seq, self._active = event.seq, time.monotonic()
            self.events += 1
            if event.task_id is None:
                continue
            self._observer.happened(self._graph, event, self._keys.get(event.task_id))
            if event.kind == "checkpoint":
                self._checkpointed[event.task_id] = event.epoch
            elif event.kind == "acquired":
                self._replaced(event.task_id, event)

    def _is_due(self, fault: Fault, agent: Agent) -> bool:
        task_id, now = agent.task_id, time.monotonic()
        if agent.epoch < self._oldest_live.get(task_id, 0) or self._fleet.is_suspended(agent):
            return False
        if self._watched.get(task_id, (0, 0))[0] != agent.epoch:
            self._watched[task_id] = (agent.epoch, now)
        if fault.delay is None:
            return agent.at_gate or self._checkpointed.get(task_id) == agent.epoch
        return agent.at_gate or now >= self._watched[task_id][1] + fault.delay

    def _strike(self, fault: Fault, agent: Agent) -> None:
        fleet, task_id, now = self._fleet, agent.task_id, time.time() + self._skew
        action, _, whom = fault.kind.partition("_")
        victim: psutil.Process = agent.process if whom == "agent" else getattr(agent, whom)
        claim = self._claim_of(agent)
        if claim is None or not fleet.is_alive(agent):
            return  # the task's next process will get it
        if action == "kill":
            if not fleet.kill(victim):
                return
            self._oldest_live[task_id] = agent.epoch + 1
        elif not fleet.suspend(victim, _SUSPENDED_LEASES * self._lease):
            return
        self._scratch.take_fault(task_id)
        del self._watched[task_id]
        injected = Injected(fault.kind, fault.key, agent.epoch, victim.pid, now, agent.at_gate)
        self.injected.append(injected)
        if fault.kind != "suspend_agent":
            # An attempt that rode out an earlier fault was not replaced because of that one.
            earlier = [v for v in self._unrecovered.get(task_id, ()) if v[0].epoch < agent.epoch]
            self._unrecovered[task_id] = [*earlier, (injected, claim)]
        self._observer.struck(injected)

    def _claim_of(self, agent: Agent) -> str | None:
        """None if its lease has ended, or the store cannot say."""
        with suppress(*STORE_TROUBLE):
            state = self._graph.entry(agent.task_id).record.state
            if state.lease and state.epoch == agent.epoch:
                return str(Ticket(state.id, state.epoch, state.lease.token))
        return None

    def _replaced(self, task_id: str, acquired: Event) -> None:
        self._oldest_live[task_id] = max(acquired.epoch, self._oldest_live.get(task_id, 0))
        victims = self._unrecovered.get(task_id, [])
        while victims and victims[0][0].epoch < acquired.epoch:
            fault, claim = victims.pop(0)
            fault.recovery = max(0.0, acquired.time - fault.time)
            self._try_stale_write(task_id, claim, fault.epoch)

    def _try_stale_write(self, task_id: str, claim: str, epoch: int) -> None:
        """A history cannot show a stale write that was taken for the successor's."""
        with suppress(LeaseLost):
            self._graph.under(claim).save_checkpoint(task_id, "chaos", "stale")
            message = f"a checkpoint from epoch {epoch} was accepted after it was replaced"
            self.violations.append(Violation("stale", message, task_id))
        self.stale_writes += 1
