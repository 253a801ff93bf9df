"""Renewing a runtime's leases in the background, and knowing when not to trust the clock."""

import threading
import time
from collections.abc import Callable, Iterable

from outlive.graph import leases
from outlive.graph.lease import Lease
from outlive.model.errors import TaskStorageError
from outlive.store.session import Session

BEATS_PER_LEASE = 4

# Told of each renewal: when it began (by `timer`), the leases that it kept, and those now lost.
OnBeat = Callable[[float, list[Lease], list[Lease]], None]


class Heartbeat:
    def __init__(
        self,
        session: Session,
        ttl: float,
        on_beat: OnBeat | None = None,
        timer: Callable[[], float] = time.monotonic,
    ) -> None:
        self._session = session
        self._ttl = ttl
        self._on_beat = on_beat
        self._timer = timer
        self._stop = threading.Event()
        self._mutex = threading.Lock()
        self._leases: dict[int, Lease] = {}
        self._expected: set[int] = set()
        self._last_beat = (time.monotonic(), session.clock())
        self._wary_until = 0.0

    def expect(self, granted: Iterable[Lease]) -> None:
        """Before the commit, as another thread may see these leases long before `keep` has them."""
        self._expected = {lease.record.state.seq for lease in granted}

    def keep(self, granted: Iterable[Lease]) -> None:
        with self._mutex:
            self._leases.update((lease.record.state.seq, lease) for lease in granted)
        self._expected = set()

    def drop(self, ended: Iterable[Lease]) -> None:
        with self._mutex:
            for lease in ended:
                if self._leases.get(lease.record.state.seq) is lease:
                    del self._leases[lease.record.state.seq]

    def __contains__(self, seq: object) -> bool:
        """Whether this runtime is keeping a task's lease, and so must never requeue it."""
        return seq in self._expected or seq in self._leases

    def still_keeps(self, lease: Lease) -> bool:
        """Ask before starting on a lease that has waited its turn: it may have gone to another."""
        if self._out_of_touch():
            self._try_beat()
        return lease.record.state.seq in self._leases

    def wariness(self) -> float:
        """Seconds for which a lapsed lease proves nothing.

        If this process could not renew for a while (the laptop slept, the database was away),
        others probably could not either, and they get one lease period in which to catch up.
        """
        if self._out_of_touch():
            return self._ttl
        return max(0.0, self._wary_until - time.monotonic())

    def run(self) -> None:
        pause = self._ttl / BEATS_PER_LEASE
        while not self._stop.wait(pause):
            pause = self._ttl / BEATS_PER_LEASE
            if not self._try_beat():
                pause = min(0.25, pause)

    def stop(self) -> None:
        self._stop.set()

    def beat(self) -> None:
        began = self._timer()
        with self._mutex:
            kept = list(self._leases.values())
        # With no lease to renew it still reaches for the store, so as to notice an outage.
        records = [lease.record for lease in kept]
        renewed = self._session.run("lease", leases.renew, records)
        if self._out_of_touch():
            self._wary_until = time.monotonic() + self._ttl
        self._last_beat = (time.monotonic(), self._session.clock())
        lost = [lease for lease in kept if lease.record.state.seq not in renewed]
        self.drop(lost)
        if self._on_beat is not None:
            self._on_beat(began, [each for each in kept if each.record.state.seq in renewed], lost)

    def _try_beat(self) -> bool:
        try:
            self.beat()
        except TaskStorageError:
            return False
        return True

    def _out_of_touch(self) -> bool:
        # The monotonic clock stops while a laptop sleeps, and the wall clock can step back.
        monotonic, wall = self._last_beat
        gap = max(time.monotonic() - monotonic, self._session.clock() - wall)
        return gap > self._ttl * (1 - 1 / BEATS_PER_LEASE)
