"""Waking up when a graph on PostgreSQL changes."""

import os
import select
import time

from outlive.model.errors import TaskStorageError
from outlive.store.inotify import CLOSE_WRITE, Inotify
from outlive.store.listener import Poller
from outlive.store.postgres.url import Address
from outlive.store.postgres.wire import Wire
from outlive.store.workspace import Workspace

# NOTIFY makes commits take turns across the whole cluster, so a writer sends no second one within
# this many seconds. A listener makes up for that by waking once more when they have passed.
QUIET = 0.05


class PostgresListener:
    """Hears commits from any machine, and the death of a holder on this one."""

    def __init__(self, address: Address, workspace: Workspace | None, deaf_to: str | None) -> None:
        self._deaf_to = {deaf_to}  # the sender whose commits are no news
        self._address = address
        self._workspace = workspace
        self._deaths: Inotify | None = None
        self._wire: Wire | None = None
        self._pooled = False
        self._poller = Poller()  # behind a pooler, or while the server is away
        self._echo: float | None = None  # when to wake once more

    def wait(self, timeout: float) -> bool:
        try:
            if self._wire is not None:
                return self._hear(self._wire, time.monotonic() + timeout)
            if not self._poller.wait(timeout):
                return False
            self._listen()
        except TaskStorageError:
            self.close()
        return True  # anything may have happened until now

    def close(self) -> None:
        if self._wire is not None:
            self._wire.close()
        if self._deaths is not None:
            self._deaths.close()
        self._wire = self._deaths = None

    def _listen(self) -> None:
        if self._pooled:
            return
        self._wire = Wire(self._address)
        self._pooled = self._wire.pooled
        if self._pooled:
            self.close()
            return
        self._wire.ask(f'LISTEN "{self._address.schema}"')
        if self._workspace and os.path.isdir(holders := self._workspace.path("holders")):
            self._deaths = Inotify.open({holders: CLOSE_WRITE})
        self._echo = time.monotonic() + QUIET

    def _hear(self, wire: Wire, deadline: float) -> bool:
        poll = select.poll()
        poll.register(wire.socket, select.POLLIN)
        if self._deaths is not None:
            poll.register(self._deaths, select.POLLIN)
        while wire.senders() <= self._deaf_to and not self._someone_died():
            now = time.monotonic()
            if self._echo is not None and now >= self._echo:
                self._echo = None
                return True
            if now >= deadline:
                return False
            poll.poll((min(deadline, self._echo or deadline) - now) * 1000)
        self._echo = time.monotonic() + 2 * QUIET
        return True

    def _someone_died(self) -> bool:
        return self._deaths is not None and self._deaths.drain() != set()
