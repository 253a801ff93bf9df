"""Where Linux and macOS differ, for a guardian.

With OUTLIVE_TEST_SYSTEM=macos, Linux takes macOS's path, under the limits that Apple documents:
nothing adopts orphans, and the system's own programs hide their environments. The store
obeys the same variable, in store/system.py, which a guardian cannot import.
"""

import os
import select
import sys
lazy import ctypes

lazy import psutil
lazy from psutil import Process

_AS_MACOS = os.environ.get("OUTLIVE_TEST_SYSTEM") == "macos"
_SYSTEM_FOLDERS = ("/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/")
_PR_SET_CHILD_SUBREAPER = 36

ADOPTS_ORPHANS = sys.platform == "linux" and not _AS_MACOS


def adopt_orphans() -> None:
    """On Linux, a descendant whose parent dies becomes this process's child, and cannot escape."""
    if ADOPTS_ORPHANS:
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def has_ended_input(pid: int) -> bool:
    """Whether its standard input is a pipe that nobody can write to. Only Linux tells."""
    path = f"/proc/{pid}/fd/0"
    try:
        if _AS_MACOS or not os.readlink(path).startswith("pipe:"):
            return False
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return False
    try:
        hang_up = select.poll()
        hang_up.register(fd, 0)
        return bool(hang_up.poll(0))
    finally:
        os.close(fd)


def environment(process: Process) -> dict[str, str]:
    """Empty where it cannot be read, as on macOS for a shell or `sleep`."""
    try:
        return {} if _AS_MACOS and process.exe().startswith(_SYSTEM_FOLDERS) else process.environ()
    except psutil.Error, OSError, SystemError:  # the last is psutil's, for a hidden one
        return {}
