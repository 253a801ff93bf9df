"""What tests share. Fixtures are in conftest.py."""

import json
import os
import subprocess
import sys
import time

import psutil
import pytest

OUTLIVE = [sys.executable, "-m", "outlive"]
# Deadlines are this many times longer for the real agent programs, which are slow to start.
PATIENCE = 6 if os.environ.get("OUTLIVE_TEST_AGENTS") else 1


class Clock:
    def __init__(self, now=1_800_000_000.0):
        self.now = now

    def __call__(self):
        return self.now

    def advance(self, seconds):
        self.now += seconds


def wait_until(condition, timeout=30 * PATIENCE):
    """The condition's first true value. The deadline only turns a hang into a failure."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


def missing(what):
    """Skip a test for want of a program, unless everything is required."""
    if os.environ.get("OUTLIVE_TEST_EVERYTHING"):
        pytest.fail(f"{what} is not installed")
    pytest.skip(f"{what} is not installed")


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Cli:
    """The real command, in a process of its own, in one workspace."""

    def __init__(self, folder, store):
        self.folder = folder
        self.env = {**os.environ, "OUTLIVE_STORE": store}
        self.started = []

    def __call__(self, *args, status=0, env=None, cwd=None, **options):
        done = subprocess.run(
            [*OUTLIVE, *map(str, args)],
            cwd=cwd or self.folder,
            env=self.env | (env or {}),
            capture_output=True,
            text=True,
            timeout=90 * PATIENCE,
            **options,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def json(self, name, *args, **options):
        return json.loads(self(name, "--json", *args, **options).stdout)

    def error(self, *args, status=1, **options):
        return self.json(*args, status=status, **options)["error"]

    def start(self, *args, env=None, **options):
        """Start it in the background. The fixture kills whatever is left."""
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True} | options
        process = subprocess.Popen(
            [*OUTLIVE, *map(str, args)],
            cwd=self.folder,
            env=self.env | (env or {}),
            start_new_session=True,
            **options,
        )
        self.started.append(process)
        return process

    def close(self):
        for process in self.started:
            process.kill()
            with process:
                pass
