"""Following a trial's history, and striking each fault when its moment comes."""

import time
from contextlib import suppress

import psutil
from msgspec import Struct

from outlive.chaos.faults import Kind
from outlive.chaos.fleet import Fleet, RunningAgent
from outlive.chaos.history import Violation
from outlive.chaos.scratch import Scratch
from outlive.graph import Graph
from outlive.graph.leases import Ticket
from outlive.model.errors import LeaseLost
from outlive.model.events import Event
from outlive.model.state import ENDINGS
from outlive.run.scheduler import STORE_TROUBLE

_SUSPENDED_LEASES = 1.5  # long enough for a lease to lapse
_STALL = 60.0  # with no attempt and no event for this long past a lease, the run is stuck


class Injected(Struct):
    """A fault that struck."""

    kind: Kind
    key: str
    epoch: int
    pid: int
    time: float  # by the store's clock
    after_work: bool  # the command had succeeded, and that was not yet recorded
    recovery: float | None = None  # seconds until a successor had the task, if one was needed
    landing: bool = False  # its work was in the landing queue


class Observer:
    def struck(self, fault: Injected) -> None:
        """Called before any event that follows from the fault."""

    def happened(self, graph: Graph, event: Event, key: str | None) -> None:
        """`key` is None for a task that is not the plan's."""


class _Lease(Struct):
    """One that the history shows to be held. Times are of the monotonic clock."""

    epoch: int
    holder: int  # the pid of its supervisor or worker
    seen: float
    subject: str = ""  # of its task
    agent_seen: float | None = None
    landing_seen: float | None = None
    checkpointed: bool = False
    killed: bool = False


class Injector:
    def __init__(self, scratch: Scratch, fleet: Fleet, lease: float, observer: Observer) -> None:
        self._scratch, self._graph, self._fleet = scratch, scratch.graph, fleet
        self._suspension, self._observer = _SUSPENDED_LEASES * lease, observer
        self._skew = self._graph.session.run("read", lambda tx: tx.now()) - time.time()
        self._seq = 0
        self._active = self._last_strike = time.monotonic()
        self._missed = 0  # leases that have ended by themselves since the last strike
        # By task id:
        self._leases: dict[str, _Lease] = {}
        self._unrecovered: dict[str, list[tuple[Injected, str]]] = {}  # with each victim's claim
        self.injected: list[Injected] = []
        self.violations: list[Violation] = []
        self.events = self.stale_writes = 0

    @property
    def stalled(self) -> bool:
        return time.monotonic() - self._active > _STALL + self._suspension

    def step(self) -> None:
        with suppress(*STORE_TROUBLE):  # a suspended process can be holding the graph lock
            self.follow()
        agents, now = self._fleet.agents(), time.monotonic()
        if agents or (self._scratch.call and self._leases):
            self._active = now
        for agent in agents:
            self._strike_agent(agent)
        for task_id, lease in list(self._leases.items()):
            self._strike_holder(task_id, lease)

    def follow(self) -> None:
        for event in self._graph.events(self._seq):
            self._seq, self._active = event.seq, time.monotonic()
            self.events += 1
            if (task_id := event.task_id) is None:
                continue
            self._observer.happened(self._graph, event, self._scratch.keys.get(task_id))
            if event.kind == "acquired":
                self._leases[task_id] = _Lease(event.epoch, _holder(event), self._active)
                self._replaced(task_id, event)
            elif (lease := self._leases.get(task_id)) is None:
                continue
            elif event.kind == "checkpoint":
                lease.checkpointed = True
            elif event.kind == "landing":
                lease.landing_seen = self._active
            elif event.kind in ENDINGS:
                self._missed += not self._leases.pop(task_id).killed
                if event.kind == "waiting":  # it rode out its fault, and needs no successor
                    self._unrecovered.pop(task_id, None)

    def _strike_agent(self, agent: RunningAgent) -> None:
        """A task's faults strike while its command runs, or at the gate that follows that."""
        lease, waiting = self._leases.get(agent.task_id), self._scratch.faults.get(agent.task_id)
        if not (lease and waiting and lease.epoch == agent.epoch) or waiting[0].landing:
            return
        if lease.killed or self._fleet.is_suspended(agent.process, agent.supervisor):
            return
        fault, now = waiting[0], time.monotonic()
        lease.agent_seen = lease.agent_seen or now
        due = lease.checkpointed if fault.delay is None else now >= lease.agent_seen + fault.delay
        if not (due or agent.at_gate):
            return
        whom = fault.kind.partition("_")[2]
        victim = agent.process if whom == "agent" else getattr(agent, whom)
        # If it has just ended, the task's next process will get the fault.
        claim = self._claim(agent.task_id, lease)
        if claim and self._fleet.is_alive(agent):
            self._strike(agent.task_id, agent.task_id, claim, victim, after_work=agent.at_gate)

    def _strike_holder(self, task_id: str, lease: _Lease) -> None:
        """A Python function, or work that is landing, has no agent. Its holder is struck."""
        name = "" if self._scratch.call else task_id
        waiting, victim = self._scratch.faults.get(name), self._fleet.supervisor(lease.holder)
        if not waiting or not victim or lease.killed or self._fleet.is_suspended(victim):
            return
        delay, now = waiting[0].delay or 0.0, time.monotonic()
        if self._scratch.call:
            # Nothing holds a function back, so the wait shrinks until it is shorter than they are.
            due = now >= max(lease.seen, self._last_strike) + delay * 0.5**self._missed
        else:
            due = waiting[0].landing and now >= (lease.landing_seen or float("inf")) + delay
        if due and (claim := self._claim(task_id, lease)):
            self._strike(name, task_id, claim, victim, after_work=waiting[0].landing)

    def _strike(
        self, name: str, task_id: str, claim: str, victim: psutil.Process, *, after_work: bool
    ) -> None:
        fault, lease = self._scratch.faults[name][0], self._leases[task_id]
        now, kills = time.time() + self._skew, fault.kind.startswith("kill")
        fleet = self._fleet
        if not (fleet.kill(victim) if kills else fleet.suspend(victim, self._suspension)):
            return
        self._scratch.take_fault(name)
        lease.killed, lease.agent_seen = kills, None
        self._last_strike, self._missed = time.monotonic(), 0
        key = fault.key or lease.subject
        injected = Injected(fault.kind, key, lease.epoch, victim.pid, now, after_work)
        injected.landing = fault.landing
        self.injected.append(injected)
        if fault.kind != "suspend_agent":
            # An attempt that rode out an earlier fault was not replaced because of that one.
            earlier = [v for v in self._unrecovered.get(task_id, ()) if v[0].epoch < lease.epoch]
            self._unrecovered[task_id] = [*earlier, (injected, claim)]
        self._observer.struck(injected)

    def _claim(self, task_id: str, lease: _Lease) -> str | None:
        """None if the lease has ended, or the store cannot say."""
        with suppress(*STORE_TROUBLE):
            record = self._graph.entry(task_id).record
            if (held := record.state.lease) and record.state.epoch == lease.epoch:
                lease.subject = record.spec.subject
                return str(Ticket(task_id, lease.epoch, held.token))
        return None

    def _replaced(self, task_id: str, acquired: Event) -> None:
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


def _holder(acquired: Event) -> int:
    """A run's worker is named PID.N, and an App's worker-PID."""
    name = acquired.data.get("worker") or acquired.actor.removeprefix("worker-")
    pid = name.partition(".")[0]
    return int(pid) if pid.isdecimal() else 0
