"""A run that outlives its terminal."""

import os
import select
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from outlive.store.workspace import Workspace

# Each keeps the machine awake for as long as the command that follows it runs.
_INHIBITORS = (
    ("caffeinate", "-i"),
    ("systemd-inhibit", "--what=sleep:idle", "--who=outlive", "--why=a run is going"),
)


class Detached:
    """The two sides of a fork. Make it before any thread starts or any store is opened.

    The child is the run, in a session of its own and with a log for its output. The parent shows
    that log until the run is under way, so that a bad plan or a red base is seen at once.
    """

    def __init__(self, workspace: Workspace) -> None:
        stamp = time.strftime("%Y%m%d-%H%M%S")
        self.log = f"{workspace.folder('logs')}/run-{stamp}-{os.getpid()}.log"
        log = os.open(self.log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        heard, told = os.pipe()
        sys.stdout.flush()
        self.pid = os.fork()
        if self.pid == 0:
            os.setsid()
            os.dup2(log, 1)
            os.dup2(log, 2)
        os.close(log)
        os.close(told if self.pid else heard)
        self._pipe: int | None = heard if self.pid else told
        self._inhibitor: subprocess.Popen[bytes] | None = None

    # In the parent

    def watch(self, show: Callable[[bytes], object]) -> int | None:
        """The run's exit status, or None once it is under way."""
        assert self._pipe is not None
        with open(self.log, "rb") as log:
            while not select.select([self._pipe], [], [], 0.05)[0]:
                show(log.read())
            under_way = bool(os.read(self._pipe, 1))
            status = None if under_way else os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
            show(log.read())
        return status

    # In the child

    def keep_awake(self) -> None:
        """The inhibitor's `cat` ends when this process does, however that happens."""
        if found := next((each for each in _INHIBITORS if shutil.which(each[0])), None):
            quiet = subprocess.DEVNULL
            self._inhibitor = subprocess.Popen(
                [*found, "cat"], stdin=subprocess.PIPE, stdout=quiet, stderr=quiet
            )

    def let_parent_go(self, notice: Callable[[str], None]) -> None:
        if self._pipe is None:
            return
        if self._inhibitor is None or self._inhibitor.poll() is not None:
            notice("Nothing here could keep the machine from sleeping. The run pauses if it does.")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        with suppress(BrokenPipeError):
            os.write(self._pipe, b"!")
        os.close(self._pipe)
        self._pipe = None
