"""One trial: run some work in a scratch graph, inject the faults, let it finish, and check it."""

import time
from collections.abc import Sequence

from msgspec import Struct

from outlive.chaos.calls import FunctionCall
from outlive.chaos.faults import Fault
from outlive.chaos.fleet import Fleet
from outlive.chaos.history import Check, Violation, check_graph, check_limits
from outlive.chaos.injector import Injected, Injector, Observer
from outlive.chaos.repository import check_landings
from outlive.chaos.scratch import Scratch, Setup, scratch_for
from outlive.plans import Plan
from outlive.run.status import GraphStatus, read_status
from outlive.store.records.graph import LIMITS

_POLL = 0.02
_MOST_NAMED = 20


class Report(Struct, frozen=True):
    planned: int
    faults: list[Injected]
    violations: list[Violation]
    stale_writes: int  # how many were tried under replaced leases
    events: int
    seconds: float
    stopped: bool
    status: GraphStatus
    kept: str | None  # the scratch workspace
    unchecked: list[Check]  # those that had nothing to look at

    @property
    def passed(self) -> bool:
        return not (self.violations or self.stopped)


class Trial:
    def __init__(
        self,
        work: Plan | FunctionCall,
        faults: Sequence[Fault],
        setup: Setup,
        observer: Observer | None = None,
    ) -> None:
        self._work, self._faults, self._setup = work, faults, setup
        self._observer = observer or Observer()
        self._stopped = False

    def stop(self) -> None:
        """Make `run` clean up and return. A signal handler may call it."""
        self._stopped = True

    def run(self) -> Report:
        began = time.monotonic()
        with scratch_for(self._work, self._faults, self._setup) as scratch:
            graph, fleet = scratch.graph, Fleet(scratch)
            try:
                injector = Injector(scratch, fleet, self._setup.lease, self._observer)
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
            optional = _optional_checks(scratch)
            violations += [each for found in optional.values() for each in found or ()]
            return Report(
                len(self._faults),
                injector.injected,
                violations,
                injector.stale_writes,
                injector.events,
                time.monotonic() - began,
                stopped,
                read_status(graph, None, _MOST_NAMED),
                graph.workspace.root if self._setup.keep else None,
                [check for check, found in optional.items() if found is None],
            )


def _optional_checks(scratch: Scratch) -> dict[Check, list[Violation] | None]:
    graph = scratch.graph
    limits = graph.session.run("read", LIMITS.all)
    counts = {name: limit.count for name, limit in limits.items() if limit.period is None}
    uses = {e.record.spec.id: e.record.spec.uses for e in graph.entries()} if counts else {}
    return {
        "limit": check_limits(graph.events(), uses, counts) if counts else None,
        "landed": check_landings(scratch.clone, graph.events()) if scratch.clone else None,
    }
