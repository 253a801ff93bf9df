"""What all the jobs of one program share: their folders, their environment and their limits."""

import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field

from outlive.process.guardian.fence import SLOT_SUFFIX, SUFFIX, Fence
from outlive.process.job import Job
from outlive.process.link import GuardianLink
from outlive.process.logs import log_path
from outlive.store import disk

_STALE_FILE = 3600.0


@dataclass(frozen=True)
class Site:
    scratch: str  # the folder for fences and private files
    logs: str
    log_bytes: int
    grace: float  # seconds between SIGTERM and SIGKILL
    env: dict[str, str]
    freeze_lock: str  # a lock that no process may have when it is frozen
    life_lock: int  # an open file that guardians inherit, so that it closes when all are gone
    _own_jobs: set[Job] = field(default_factory=set, init=False)

    def new_job(self, name: str, rank: int, freeze_at: float, log: str | None = None) -> Job:
        """Jobs of one name never overlap on a machine. A higher rank ends a lower one."""
        log = log or log_path(self.logs, name, rank)
        return Job(f"{self.scratch}/{name}", rank, log, self.log_bytes, self.grace, freeze_at)

    def new_guardian(self) -> GuardianLink:
        return GuardianLink(self.freeze_lock, self.life_lock, self.env)

    @contextmanager
    def job(self, name: str, rank: int = 1) -> Iterator[Job]:
        """A job with a guardian of its own. Its name must do for a file, and have no dot."""
        job = self.new_job(name, rank, float("inf"), log_path(self.logs, name, 1))
        with closing(self.new_guardian()) as guardian, job.under(guardian):
            self._own_jobs.add(job)
            try:
                yield job
            finally:
                self._own_jobs.remove(job)

    @property
    def own_jobs(self) -> list[Job]:
        """Those that `job` has given out and that are open, for whoever must stop them all."""
        return list(self._own_jobs)

    def kill_leftovers(self) -> None:
        """Kill the processes of jobs whose guardians were killed, even with no successor due."""
        with disk.storage_errors():
            for name in os.listdir(self.scratch):
                if name.endswith(SUFFIX):
                    Fence(os.path.join(self.scratch, name)).clear()

    def remove_stale_files(self) -> None:
        """A killed guardian leaves its job's private files. A live job's have a fence."""
        names = os.listdir(self.scratch)
        fenced = {name.split(".")[0] for name in names if name.endswith(SUFFIX)}
        for name in names:
            path = os.path.join(self.scratch, name)
            with suppress(OSError):
                old = time.time() - os.lstat(path).st_mtime > _STALE_FILE
                if old and name.split(".")[0] not in fenced and not name.endswith(SLOT_SUFFIX):
                    os.unlink(path)
