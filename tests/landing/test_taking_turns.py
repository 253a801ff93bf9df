"""The lock that a repository's landing queues share."""

import os
import signal
import subprocess
import sys

import pytest

from outlive.landing.turn import _locked

HOLDER = """
import sys
from outlive.landing.turn import _locked
with _locked(sys.argv[1], print):
    print("held", flush=True)
    sys.stdin.read()
"""


def give_up_after(waits):
    left = iter(range(waits))

    def wait(seconds):
        if next(left, None) is None:
            raise TimeoutError

    return wait


def test_the_turn_is_taken_from_a_suspended_run_and_not_from_a_live_one(tmp_path):
    path = str(tmp_path / "turn")
    command = [sys.executable, "-c", HOLDER, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        try:
            assert holder.stdout.readline() == b"held\n"
            with pytest.raises(TimeoutError), _locked(path, give_up_after(200)):
                pass
            holder.send_signal(signal.SIGSTOP)
            os.waitpid(holder.pid, os.WUNTRACED)
            with _locked(path, give_up_after(200)):
                assert (tmp_path / "turn").read_text() == str(os.getpid())
        finally:
            holder.kill()
