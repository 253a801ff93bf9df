"""A plan's landing queue. Attempts block in it, and its thread takes them a batch at a time."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from msgspec import Struct
from msgspec.structs import replace

from outlive.attempt import Attempt, Ended
from outlive.landing.batch import Batch, Interrupted, QueueEntry, Verdict
from outlive.landing.branch import Branch
from outlive.landing.repository import Repository
from outlive.landing.reservations import Reservations, is_anyone_working
from outlive.landing.search import is_named
from outlive.landing.turn import take_turn
from outlive.landing.verifier import Verifier
from outlive.model.errors import TaskStorageError
from outlive.model.reasons import details, headline
from outlive.model.state import Outcome
from outlive.process import Cancelled, Job, Site
from outlive.store.records.landing import QUEUES, RESERVATIONS, QueueState
from outlive.store.session import Session

_POLL = 0.1
_LONGEST_POLL = 5.0  # while it is paused
_QUIET, _GATHERING = 0.1, 0.3  # parts of a check's time
_RECHECK, _LONGEST_RECHECK = 2.0, 600.0  # of a branch that is red
_STALL = 5.0  # with nobody at work, before a reservation whose task has not started is dropped


class _Red(Struct, frozen=True):
    """The branch fails its check by itself."""

    tip: str
    reason: str
    entries: frozenset[QueueEntry]  # that failed on it. One that comes later may be what mends it
    since: float
    recheck_at: float


class _Empty(Exception):
    pass


class Queue:
    """The queues of all plans and runs in a repository take turns, under one lock."""

    def __init__(
        self,
        site: Site,
        session: Session,
        plan: str | None,
        repository: Repository,
        branch: Branch,
        verifier: Verifier,
        notice: Callable[[str], None],
        *,
        allow_red: bool,
    ) -> None:
        self._site, self._session, self._plan = site, session, plan or ""
        self._repository, self._branch, self._verifier = repository, branch, verifier
        self._notice, self._allow_red = notice, allow_red
        self._changed = threading.Condition()  # guards the next five
        self._waiting: list[QueueEntry] = []
        self._expected: set[Attempt] = set()
        self._stirred = 0.0  # when an attempt last ended its work, or arrived
        self._thread: threading.Thread | None = None
        self._turn: tuple[Job, list[QueueEntry]] | None = None
        self._shown: QueueState | None = None  # a killed run may have left anything there
        self._red: _Red | None = None
        self._last_blamed: str | None = None  # since anything landed
        self._stalled_since: float | None = None

    # For attempts

    @contextmanager
    def expecting(self, attempt: Attempt) -> Iterator[None]:
        """While an attempt may yet bring something, an idle queue waits a moment for it."""
        with self._changed:
            self._expected.add(attempt)
        try:
            yield
        finally:
            with self._changed:
                self._expected.discard(attempt)
                self._changed.notify()

    def stir(self) -> None:
        """An attempt's work has ended, so it is about to arrive."""
        self._stirred = time.monotonic()

    def submit(self, entry: QueueEntry) -> Verdict:
        """Wait for the verdict, or raise Cancelled if the attempt is stopped first."""
        with self._changed:
            if self._thread is None:
                thread = threading.Thread(target=self._serve, name="queue", daemon=True)
                try:
                    thread.start()
                except RuntimeError as error:
                    return Outcome("deferred", f"it could not be landed: {error}")
                self._thread = thread
            self._waiting.append(entry)
            self._expected.discard(entry.attempt)
            self.stir()
            self._changed.notify()
        try:
            while not entry.over.wait(_POLL):
                entry.attempt.job.check()
        except Cancelled as cancelled:
            entry.settle(cancelled)
            with self._changed:
                if self._turn and all(each.over.is_set() for each in self._turn[1]):
                    self._turn[0].cancel()
                self._changed.notify()
        if isinstance(entry.verdict, BaseException):
            raise entry.verdict
        assert entry.verdict is not None
        return entry.verdict

    def join(self) -> None:
        """Once no attempt is left."""
        if thread := self._thread:
            thread.join()

    # Its own thread

    def _serve(self) -> None:
        poll = _POLL
        while self._goes_on():
            entries: list[QueueEntry] = []
            try:
                if not self._free_to_land():
                    self._sleep(_POLL)
                    continue
                with take_turn(self._site, self._repository, self._sleep) as job:
                    paused = self._take_turn(job, entries)
                self._show(QueueState(paused=paused))
                poll = min(2 * poll, _LONGEST_POLL) if paused else _POLL
                if paused:
                    self._sleep(poll)
            except _Empty, Interrupted:
                continue
            except BaseException as error:
                # Whether the branch moved may be unknown. Each task's next attempt finds out.
                for entry in entries or self._open_entries():
                    entry.settle(_at_no_charge(error))
            finally:
                self._turn = None

    def _goes_on(self) -> bool:
        if not self._open_entries():
            self._show(QueueState())
        with self._changed:
            self._waiting = self._open_entries()
            if not self._waiting:
                self._thread = None
            return bool(self._waiting)

    def _take_turn(self, job: Job, entries: list[QueueEntry]) -> str | None:
        """It fills `entries` with those that it takes. Returns why it must pause, if it must."""
        git = self._repository.git(job)
        if not self._branch.remote and (problem := self._branch.in_use(git)):
            return problem
        self._gather()
        with self._changed:
            entries += self._open_entries()
            self._turn = job, entries
        batch = Batch(git, self._session, self._branch, self._verifier, self._checking)
        stuck = self._still_red(batch)
        if stuck and all(entry in stuck.entries for entry in entries):
            return stuck.reason
        tried = [entry for entry in entries if not (stuck and entry in stuck.entries)]
        try:
            culprit = batch.land(tried)
        finally:
            self._last_blamed = None if batch.has_landed else self._last_blamed
        return self._blame(batch, *culprit, entries) if culprit else None

    def _gather(self) -> None:
        """Attempts that started together end together, and one check will do for them all."""
        seconds = self._verifier.usual_seconds()
        at_the_latest = time.monotonic() + _GATHERING * seconds
        with self._changed:
            while self._expected and self._open_entries():
                left = min(self._stirred + _QUIET * seconds, at_the_latest) - time.monotonic()
                if left <= 0:
                    return
                self._changed.wait(left)

    def _blame(
        self, batch: Batch, culprit: QueueEntry, failure: Outcome, entries: list[QueueEntry]
    ) -> str | None:
        """It fails alone. That is its own fault only if the branch passes without it."""
        task = culprit.attempt.spec.id
        # If two tasks in a row fail, and the output does not point at this one, something around
        # a tree that passed may have broken since: a database, say.
        doubted = self._last_blamed not in (None, task) and not is_named(
            culprit.files, failure.reason
        )
        red = None if self._allow_red else batch.check(batch.tip, (), again=doubted)
        if red is None or not culprit.patient:
            self._last_blamed = task if red is None and not doubted else None
            culprit.settle(failure)
            return None
        reason = (
            f"{self._branch.name} fails its check by itself, so nothing lands until that is "
            f"mended: {headline(red.reason)}\n{details(red.reason)[-1000:]}"
        ).strip()
        now, stuck = time.monotonic(), frozenset(entry for entry in entries if entry.patient)
        self._red = _Red(batch.tip.commit, reason, stuck, now, now + _RECHECK)
        return reason

    def _still_red(self, batch: Batch) -> _Red | None:
        red, self._red = self._red, None
        if red is None or red.tip != batch.tip.commit:
            return None
        if time.monotonic() >= red.recheck_at:
            if batch.check(batch.tip, ()) is None:
                self._last_blamed = None
                return None
            now = time.monotonic()
            red = replace(red, recheck_at=now + min(now - red.since, _LONGEST_RECHECK))
        self._red = red
        return red

    def _free_to_land(self) -> bool:
        """Whether any entry is clear of the files that other tasks have reserved."""
        entries, session = self._open_entries(), self._session
        reservations = session.run("read", Reservations, self._branch.name)
        if not all(reservations.blocks(each.attempt.spec.id, each.files) for each in entries):
            self._stalled_since = None
            return True
        # The task that has reserved may never start: the run is ending, or these fill its places.
        own = {entry.attempt.spec.id for entry in entries}
        if not reservations.unstarted or session.run("read", is_anyone_working, own):
            self._stalled_since = None
        elif self._stalled_since is None:
            self._stalled_since = time.monotonic()
        elif time.monotonic() - self._stalled_since > _STALL:
            session.run("lease", RESERVATIONS.drop, *reservations.unstarted)
        return False

    def _open_entries(self) -> list[QueueEntry]:
        return [entry for entry in self._waiting if not entry.over.is_set()]

    def _sleep(self, seconds: float) -> None:
        with self._changed:
            if not self._open_entries():
                raise _Empty
            self._changed.wait(seconds)

    def _checking(self, entries: Sequence[QueueEntry]) -> None:
        ids = tuple(entry.attempt.spec.id for entry in entries)
        self._show(QueueState(ids, None if entries or not self._shown else self._shown.paused))

    def _show(self, state: QueueState) -> None:
        if state == self._shown:
            return
        if state.paused and state.paused != (self._shown and self._shown.paused):
            self._notice(f"The landing queue is paused: {state.paused}")
        self._shown = state
        with suppress(TaskStorageError):
            if state == QueueState():
                self._session.run("lease", QUEUES.drop, self._plan)
            else:
                self._session.run("lease", QUEUES.put, self._plan, state)


def _at_no_charge(error: BaseException) -> Outcome | BaseException:
    if isinstance(error, Cancelled):
        return Outcome("released", "the landing queue was interrupted")
    return replace(error.outcome, kind="deferred") if isinstance(error, Ended) else error
