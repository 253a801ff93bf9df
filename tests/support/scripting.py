"""Steps for a scripted model, whose agent is at work on a task."""

import re
from contextlib import suppress
from pathlib import Path

import psutil

from support.model_server import Use


def script(model, *steps):
    """Give these in turn, then the last for ever. A function is called with the request."""
    remaining = list(steps)

    def answer(request):
        step = remaining.pop(0) if len(remaining) > 1 else remaining[0]
        return step(request) if callable(step) else step

    model.script = answer


def agents_folder():
    """Where the one agent that is running works."""
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if "OUTLIVE_JOB" in (env := process.environ()):
                return Path(env["PWD"])
    raise AssertionError("no agent is running")


def shell(command):
    return Use("shell", {"command": command})


def write(name):
    return lambda _: Use("write", {"path": str(agents_folder() / name), "text": "hello"})


def complete(request):
    return Use("complete_task", {"task_id": _task_in(request), "result": "Wrote it."})


def ask(question):
    return lambda request: Use("ask_person", {"task_id": _task_in(request), "question": question})


def _task_in(request):
    return re.search(r"Task id: ([0-9a-f-]{36})", request)[1]
