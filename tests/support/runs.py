"""Writing plans whose commands leave evidence, and reading it."""

import json
import signal

import psutil

from support import PATIENCE, wait_until
from support.graphs import only

# For behaviour that has nothing to do with where the graph is kept.
one_store = only("files")

UNTIL_GO = "while [ ! -e go ]; do sleep 0.02; done"


def write_plan(workspace, **tasks):
    """plan.toml, with each task given as its command or as a dict of fields."""
    lines = []
    for key, task in tasks.items():
        fields = {"key": key, **({"command": task} if isinstance(task, str) else task)}
        lines += ["[[task]]", *(f"{name} = {json.dumps(value)}" for name, value in fields.items())]
    (workspace / "plan.toml").write_text("\n".join(lines))
    return "plan.toml"


def words(path):
    return path.read_text().split() if path.exists() else []


def pids(path, count=1):
    """Wait until a command has written this many process ids to the file."""
    wait_until(lambda: len(words(path)) >= count)
    return [int(word) for word in words(path)]


def shown(graph, key):
    return graph.show(graph.resolve(key))


def outcomes(graph, key):
    return [attempt.outcome for attempt in graph.attempts(graph.resolve(key))]


def finish(process, status=0):
    output = process.communicate(timeout=60 * PATIENCE)[0]
    assert "Traceback" not in output, output
    assert process.returncode == status, output
    return output


def suspend_outside_a_transaction(run, live):
    """Any thread that has yet to stop could still take the graph's lock."""
    with live.transaction():
        run.send_signal(signal.SIGSTOP)
        threads = psutil.Process(run.pid).threads()
        wait_until(lambda: all(psutil.Process(t.id).status() == "stopped" for t in threads))


class Deaf:
    """An observer of a run."""

    def __getattr__(self, name):
        return lambda *_: None
