"""Telling the `notify` command of questions, holds and the end of a run.

A process of its own does the telling, so that a slow command never delays the run or its exit.
"""

import subprocess
import sys
lazy from tempfile import TemporaryFile

from msgspec import Struct, json

from outlive.graph import Graph, views
from outlive.graph.views import Entry, TaskView
from outlive.model.reasons import problem_in
from outlive.process import Site
from outlive.run.status import next_step
from outlive.settings import RunSettings
from outlive.store.records.run import NOTIFIED
from outlive.store.session import Tx

_PAGE = 5000
# Gives each line of its input to the command in turn, and gives up on one after a minute.
_SENDER = """
import subprocess, sys
for line in sys.stdin.buffer:
    try:
        subprocess.run(sys.argv[1:], input=line, timeout=60)
    except (OSError, subprocess.TimeoutExpired) as error:
        print(error, flush=True)
"""


class Notification(Struct, frozen=True):
    event: str  # question, held or ended
    text: str
    task: TaskView | None = None


class Notifier:
    """Runs that share a graph share one place in its history, so each hold is told once."""

    def __init__(self, graph: Graph, site: Site, settings: RunSettings) -> None:
        self._graph, self._site, self._settings = graph, site, settings
        self._sender: subprocess.Popen[bytes] | None = None

    def catch_up(self) -> None:
        if self._settings.notify and (self._sender is None or self._sender.poll() is not None):
            self._send(self._news())

    def tell_end(self, text: str) -> None:
        if self._settings.notify:
            self._send([*self._news(), Notification("ended", text)])

    def _news(self) -> list[Notification]:
        news: dict[str, Notification] = {}
        while (held := self._graph.session.run("lease", _newly_held)) is not None:
            news |= {entry.record.spec.id: _of_hold(entry) for entry in held}
        return list(news.values())

    def _send(self, notifications: list[Notification]) -> None:
        if not notifications:
            return
        command = self._settings.script(self._settings.notify or "")
        with TemporaryFile() as lines, open(f"{self._site.logs}/notify.log", "ab") as log:
            lines.write(json.Encoder().encode_lines(notifications))
            lines.seek(0)
            self._sender = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _SENDER, *command],
                stdin=lines,
                stdout=log,
                stderr=log,
                cwd=self._settings.cwd,
                env=self._site.env,
                start_new_session=True,
            )


def _newly_held(tx: Tx) -> list[Entry] | None:
    """Tasks that the next page of the history held, and that still are. None at its end."""
    NOTIFIED.lock(tx, "events")
    events = tx.ledger.events(NOTIFIED.get(tx, "events") or 0, _PAGE)
    if not events:
        return None
    NOTIFIED.put(tx, "events", events[-1].seq)
    ids = {event.task_id for event in events if event.task_id and event.data.get("hold")}
    return [
        each for each in views.entries(tx, tx.ledger.find(ids).values()) if each.phase == "held"
    ]


def _of_hold(entry: Entry) -> Notification:
    spec, state = entry.record.spec, entry.record.state
    asks = state.hold_kind == "question"
    why = state.question or problem_in(state.hold or "")
    why += f" ({spec.subject})" if spec.approve else ""
    text = f"{spec.name} {'asks' if asks else 'is held'}: {why}\nNext: {next_step(entry)}"
    return Notification("question" if asks else "held", text, entry.view)
