"""The queue's lock. One process on a machine checks and lands at a time, in each repository."""

import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from outlive.landing.repository import Repository
from outlive.process import Job, Site
from outlive.store.system import is_suspended

_POLL = 0.02
_PATIENCE = 1.0  # with a holder that is suspended


@contextmanager
def take_turn(site: Site, repository: Repository, wait: Callable[[float], object]) -> Iterator[Job]:
    """The job ends whatever a killed or suspended run still has going. `wait` may raise."""
    with ExitStack() as stack:
        # Whoever is next holds the first lock, so that the last holder cannot come straight back.
        with _locked(repository.own("queue.next"), wait):
            stack.enter_context(_locked(repository.own("queue.turn"), wait))
        job = stack.enter_context(site.job("queue", time.time_ns()))
        repository.git(job)("version")  # a job's first process is what takes its fence
        yield job


@contextmanager
def _locked(path: str, wait: Callable[[float], object]) -> Iterator[None]:
    """Landing once does not rest on this lock, so it can be taken from a suspended run."""
    suspended = 0.0
    while True:
        with open(path, "a+b", buffering=0) as file:
            if _try_lock(file.fileno()):
                file.truncate(0)
                file.write(b"%d" % os.getpid())
                yield
                return
            pid = os.pread(file.fileno(), 20, 0)
            suspended = suspended + _POLL if pid.isdigit() and is_suspended(int(pid)) else 0
            if suspended >= _PATIENCE and os.fstat(file.fileno()).st_nlink:
                with suppress(FileNotFoundError):
                    os.unlink(path)
        wait(_POLL)


def _try_lock(fd: int) -> bool:
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return os.fstat(fd).st_nlink > 0
