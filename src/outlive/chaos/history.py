"""Replaying a history against the promises.

It shares no rule with the code that wrote the history, so that a fault there cannot hide itself.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from outlive.graph import Graph
from outlive.model.events import STARTS, Event
from outlive.model.state import ENDINGS

Check = Literal[
    "finished",  # every task was completed
    "once",  # none was completed twice, or started again afterwards
    "order",  # none started before its blockers were completed
    "holder",  # none had two holders at once
    "epoch",  # each new holder had a higher epoch
    "stale",  # every write came from the holder of the moment
    "checkpoint",  # each new lease came with the last checkpoint saved
    "limit",  # no more tasks ran at once than a limit allows
    # A history cannot show these three, so a trial checks them.
    "landed",  # each task's work is on its branch, once
    "supervisor",  # none died by itself
    "processes",  # none was left running
]
Blockers = Mapping[str, Sequence[str]]
_Found = Iterator[tuple[Check, str]]

_HOLDERS_OWN = ("checkpoint", "reported", "completed")  # other endings can be anyone's doing


class Violation(Struct, frozen=True):
    check: Check
    message: str
    task_id: str | None = None
    seq: int | None = None  # the event that shows it


def check_history(
    events: Sequence[Event], blockers: Blockers, *, finished: bool = False
) -> list[Violation]:
    """Every broken promise in a whole history, given each task's blockers at its end.

    With `finished`, a task that was never completed is a violation too.
    """
    replay = _Replay(events, blockers)
    found = [
        Violation(check, message, event.task_id, event.seq)
        for event in events
        for check, message in replay.step(event)
    ]
    if finished:
        unfinished = [task_id for task_id in blockers if not replay.is_done(task_id)]
        found += [Violation("finished", "it was never completed", each) for each in unfinished]
    return found


def check_graph(graph: Graph, *, finished: bool = False) -> list[Violation]:
    """The same for a stored graph, once nothing is writing to it."""
    with graph.snapshot():
        events, tasks = graph.events(), graph.list()
    return check_history(events, {task.id: task.blocked_by for task in tasks}, finished=finished)


def check_limits(
    events: Sequence[Event], uses: Mapping[str, Sequence[str]], counts: Mapping[str, int]
) -> list[Violation]:
    """Each start that passed a limit, in a history in which no limit and no `uses` changed."""
    users: dict[str, set[str | None]] = {name: set() for name in counts}
    found = []
    for event in events:
        for name in users.keys() & uses.get(event.task_id or "", ()):
            if event.kind in (*ENDINGS, "landing"):
                users[name].discard(event.task_id)
            elif event.kind == "acquired":
                users[name].add(event.task_id)
                if len(users[name]) > counts[name]:
                    message = f"it made {len(users[name])} users of {name}, of {counts[name]}"
                    found.append(Violation("limit", message, event.task_id, event.seq))
    return found


class _Task(Struct):
    epoch: int = 0
    holder: str | None = None
    leased: bool = False
    retried: bool = False  # a person let go of the plain claim, so a lease may replace it
    checkpoint: int | None = None
    done: bool = False

    def hand_to(self, holder: str | None, *, leased: bool = False) -> None:
        self.holder, self.leased, self.retried = holder, leased, False

    def complete(self) -> None:
        self.hand_to(None)
        self.done = True


class _Replay:
    def __init__(self, events: Sequence[Event], blockers: Blockers) -> None:
        self._tasks: dict[str, _Task] = {}
        # A change records the blockers that it replaced, so they are recovered from the end back.
        self._blockers = dict(blockers)
        self._blockers_after: dict[int, Sequence[str]] = {}
        for event in reversed(events):
            if event.task_id and event.kind in ("edited", "removed"):
                self._blockers_after[event.seq] = self._blockers.get(event.task_id, ())
                if "blocked_by" in event.data["was"]:
                    self._blockers[event.task_id] = event.data["was"]["blocked_by"]

    def is_done(self, task_id: str) -> bool:
        return task_id in self._tasks and self._tasks[task_id].done

    def step(self, event: Event) -> _Found:
        task_id, kind, data = event.task_id, event.kind, event.data
        if task_id is None:
            return
        task = self._tasks.setdefault(task_id, _Task())
        if event.seq in self._blockers_after:
            self._blockers[task_id] = self._blockers_after[event.seq]
        unheld = kind == "completed" and bool(data.get("milestone") or data.get("approved"))
        if kind in STARTS or unheld:
            for blocker in self._blockers.get(task_id, ()):
                if not self.is_done(blocker):
                    yield "order", f"it was {kind} before its blocker {blocker} was completed"

        if task.done and kind in (*STARTS, "completed", "skipped"):
            yield "once", f"it was {kind} when it had already been completed"
        elif kind in STARTS:
            yield from _start(task, event)
        elif unheld or kind == "skipped":
            yield from _no_lease(task, event)
            task.complete()
        elif kind in (*ENDINGS, *_HOLDERS_OWN):
            yield from _write(task, event)
        elif kind in ("created", "adopted"):
            yield from _from_outside(task, event)
        elif kind == "retried":
            task.retried = True
        elif kind == "afresh":
            task.checkpoint = None
        elif kind == "removed":
            del self._tasks[task_id]  # its key can be used again, and gives the same id


def _start(task: _Task, event: Event) -> _Found:
    leased = event.kind == "acquired"
    handed_over = task.retried if leased else event.data.get("from") == task.holder
    if task.holder is not None and (task.leased or not handed_over):
        yield "holder", f"{event.actor} took it while {task.holder} still held it"
    if event.epoch <= task.epoch:
        yield "epoch", f"epoch {event.epoch} began after epoch {task.epoch}"
    if leased and event.data.get("checkpoint") != task.checkpoint:
        yield "checkpoint", f"epoch {event.epoch} did not start from the last checkpoint saved"
    task.epoch = event.epoch
    task.hand_to(event.actor, leased=leased)


def _write(task: _Task, event: Event) -> _Found:
    current = task.holder is not None and event.epoch == task.epoch
    if not current or (event.kind in _HOLDERS_OWN and event.actor != task.holder):
        held = f"{task.holder} held it at epoch {task.epoch}" if task.holder else "nobody held it"
        yield "stale", f"{event.actor} wrote `{event.kind}` at epoch {event.epoch}, when {held}"
    if event.kind == "checkpoint":
        task.checkpoint = event.data["checkpoint"]
    elif event.kind == "completed":
        task.complete()
    elif current and event.kind in ENDINGS:
        task.hand_to(None)


def _from_outside(task: _Task, event: Event) -> _Found:
    """An import or an edited file says where a task stands, whatever its blockers."""
    status = event.data.get("status", "pending")
    if task.done and status != "completed":
        yield "once", f"it went back to {status} when it had already been completed"
    elif status == "completed":
        yield from _no_lease(task, event)
        task.complete()
    elif status == "in_progress" and (event.kind == "created" or event.epoch > task.epoch):
        yield from _no_lease(task, event)
        task.epoch = event.epoch
        task.hand_to(event.data["owner"])


def _no_lease(task: _Task, event: Event) -> _Found:
    if task.leased:
        yield "holder", f"it was {event.kind} while the lease of {task.holder} went on"
