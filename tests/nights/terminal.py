"""The person's terminals: starting `outlive`, trapping it part of the way, and killing it."""

import os
import shutil
import signal
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import psutil

from outlive import cli
from support import wait_until
from support.children import FORK

STAND_INS = Path(__file__).parent / "stand_ins"
HANG = 100  # seconds. It only turns a hang into a failure


class Trap(NamedTuple):
    """The `time`th process to reach this point of the stand-ins stands still there."""

    point: str
    time: int


class Command:
    """The real command line, in a process of its own. It is forked, to spare the imports."""

    def __init__(self, words, folder, env, files, trap=None):
        self.words, self._files = words, files
        self._file("out").touch()
        if trap:
            self._file("set").touch()
            env = env | {
                "PATH": f"{STAND_INS}{os.pathsep}{env['PATH']}",
                "TRAP": str(files),
                "TRAP_POINT": trap.point,
                "TRAP_TIME": str(trap.time),
            }
        import_module(f"outlive.cli.{cli.COMMANDS[words[0]]}")
        self._process = FORK.Process(target=self._main, args=(folder, env))
        self._process.start()

    @property
    def status(self):
        """None while it runs."""
        return self._process.exitcode

    @property
    def output(self):
        return self._file("out").read_text()

    @property
    def is_trapped(self):
        stands = self._file("sprung").exists() and not self._file("lifted").exists()
        return stands and self.status is None

    def wait(self, seconds=None):
        """Until it ends or is trapped. With `seconds`, it may also be left running."""
        if seconds is None:
            wait_until(lambda: self.status is not None or self.is_trapped, HANG)
        else:
            with suppress(AssertionError):
                wait_until(lambda: self.status is not None or self.is_trapped, seconds)

    def let_go(self):
        self._file("set").unlink(missing_ok=True)
        self._file("lifted").touch()
        self._file("sprung").unlink(missing_ok=True)

    def signal(self, number):
        if self.status is None:
            os.kill(self._process.pid, number)

    def kill(self):
        """The command alone. What it has started is for its guardians to end."""
        self.signal(signal.SIGKILL)
        self._process.join()

    def kill_trapped(self):
        """The agent, the check or the git that stands in its trap."""
        with suppress(psutil.Error, FileNotFoundError):
            pid = int(self._file("sprung").read_text())
            for child in psutil.Process(self._process.pid).children(recursive=True):
                if child.pid == pid:
                    child.kill()
        self.let_go()

    def _file(self, suffix):
        return Path(f"{self._files}.{suffix}")

    def _main(self, folder, env):
        os.setsid()
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(env)
        out = os.open(self._file("out"), os.O_WRONLY | os.O_APPEND)
        os.dup2(out, 1)
        os.dup2(out, 2)
        sys.stdout, sys.stderr = (os.fdopen(fd, "w", buffering=1) for fd in (1, 2))
        sys.argv = ["outlive", *self.words]
        cli.main()


def environment(folder, store):
    """Nothing of the machine's own settings is in it."""
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(folder / "home"),
        "GIT_CONFIG_NOSYSTEM": "1",
        "OUTLIVE_STORE": store,
        "STAND_INS": str(STAND_INS),
        "REAL_GIT": shutil.which("git"),
        "BRANCHES": str(folder / "checkout"),  # the repository in which a move is a landing
        "PASSED": str(folder / "passed"),
    }
