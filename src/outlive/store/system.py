"""What Outlive asks of the operating system. Tests on Linux can take the paths of macOS."""

import os
import sys
from contextlib import suppress
lazy import ctypes

lazy import psutil

ON_LINUX = sys.platform == "linux" and os.environ.get("OUTLIVE_TEST_SYSTEM") != "macos"


def give_back_memory() -> None:
    """glibc keeps what a large job has freed, until it is asked."""
    if ON_LINUX and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def is_suspended(pid: int) -> bool:
    with suppress(psutil.Error):
        return psutil.Process(pid).status() == psutil.STATUS_STOPPED
    return False
