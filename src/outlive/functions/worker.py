"""The worker of an App: it takes its functions' tasks, starts them, and reports how they end."""

import asyncio
import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from outlive.evolution import StrategyPicker
from outlive.functions.codecs import Misfit
from outlive.functions.context import Context
from outlive.functions.execution import LOST, STOPPED, Execution
from outlive.functions.function import Functions
from outlive.functions.threads import Threads
from outlive.functions.writer import Writer
from outlive.graph import Graph, Lease, dispatch, leases, signals, steps
from outlive.graph.heartbeat import BEATS_PER_LEASE, Heartbeat
from outlive.graph.worker import LONGEST_WAIT, SURVEY_EVERY, failure, put_off
from outlive.model.errors import Later, OutliveError
from outlive.model.state import DEFAULT_TTL, Outcome, Record, State, Terms, Want
from outlive.model.values import storable
from outlive.store.session import Tx

_COMPLETED = Outcome("completed")
_SOON = 0.01  # how long to wait for a task to end before asking the store when to look again
_LISTEN = 0.05  # a listener cannot be interrupted, so closing may take this long
_CHECK_EVERY = 0.25  # whether a person has held a task that is running
_SPARE_THREADS = 32  # beyond one for each task, for steps under `asyncio.gather`
_CRASHES_ALONE = 3  # how many of the crashes that get a task held must be its own
_log = logging.getLogger("outlive")


class _Granted(Struct):
    lease: Lease
    params: dict[str, Any]
    stored: dict[str, str]


class _Ask(Struct):
    """What the event loop asks of a turn."""

    reports: list[dispatch.Report]
    room: int
    busy: bool


class AppWorker:
    """It works from its making until `close`. Its `task` ends only if the store fails for good.

    Methods that take a transaction, and `_tend_leases`, run in the writer's thread.
    """

    def __init__(
        self,
        graph: Graph,
        writer: Writer,
        functions: Functions,
        ttl: float,
        on_ended: Callable[[list[State]], None],
    ) -> None:
        self._concurrency = 0
        self._graph, self._writer, self._functions = graph, writer, functions
        self._ttl, self._on_ended = ttl, on_ended
        self._owner = f"worker-{os.getpid()}"
        self._loop = asyncio.get_running_loop()
        self._threads = Threads(_SPARE_THREADS)
        self._wake = asyncio.Event()
        self._running: set[Execution] = set()
        self._alone: Execution | None = None
        self._reports: list[dispatch.Report] = []  # kept until they are committed
        self._closed = False
        self._listener = threading.Thread(target=self._listen, name="outlive-listen", daemon=True)
        self.task = asyncio.create_task(self._run())
        self._watching = ExitStack()
        self._watching.enter_context(signals.on_terminate.first(self._abandon))

        self._picker = StrategyPicker(graph)
        self._heartbeat = Heartbeat(graph.session, ttl)
        self._dispatcher = dispatch.Dispatcher(self._grant, self._heartbeat, SURVEY_EVERY)
        self._want = Want((), functions=frozenset())
        self._terms: Terms | None = None
        self._leases: dict[tuple[int, int], Lease] = {}  # by `seq` and epoch
        self._busy = False
        self._next_beat = time.monotonic() + ttl / BEATS_PER_LEASE
        self._next_check = time.monotonic() + _CHECK_EVERY

    def resize(self, concurrency: int) -> None:
        self._concurrency = concurrency
        self._threads.allow(concurrency + _SPARE_THREADS)
        self._wake.set()

    def poke(self) -> None:
        """There may be something new to take."""
        self._wake.set()

    async def _run(self) -> None:
        self._writer.chores.append(self._tend_leases)
        await self._take_turn(patient=False)  # a store that is broken from the start is an error
        while True:
            if not await self._woken(_SOON):
                if self._listener.ident is None:
                    self._listener.start()
                await self._woken(await self._idle_time())
            await self._take_turn(patient=True)

    async def close(self) -> None:
        """Keep what was finished, and give the rest back at no charge."""
        self._closed = True
        self.task.cancel()
        for execution in list(self._running):
            execution.stop(STOPPED)
        with self._watching:
            try:
                while self._running:
                    await self._woken(LONGEST_WAIT)
            finally:  # a second Ctrl-C does not wait for functions to unwind
                with suppress(ValueError):
                    self._writer.chores.remove(self._tend_leases)
                await self._end_leases()
        if self._listener.is_alive():  # the caller may be about to delete the workspace
            await asyncio.to_thread(self._listener.join, 1.0)

    def _abandon(self) -> None:
        """From a thread of its own, when SIGTERM is about to end the process."""
        self._closed = True
        asyncio.run(self._end_leases())

    async def _end_leases(self) -> None:
        with suppress(OutliveError, TimeoutError):  # the leases lapse instead
            async with asyncio.timeout(max(self._ttl, DEFAULT_TTL)):
                await self._writer.request("write", self._give_back, None, patient=False)

    async def _take_turn(self, *, patient: bool) -> None:
        room = 0 if self._alone else max(0, self._concurrency - len(self._running))
        if not room and not self._reports:
            return
        ask = _Ask(self._reports.copy(), room, bool(self._running))
        turn = await self._writer.request("write", self._turns, ask, patient=patient)
        del self._reports[: len(ask.reports)]
        self._on_ended(list(turn.ended.values()))
        # A task may have been held and retried before this worker noticed.
        again = {each.lease.record.state.seq for each in turn.granted if each.lease.epoch > 1}
        for old in self._running if again else ():
            if old.record.state.seq in again:
                old.stop(LOST)
        for granted in turn.granted:
            self._start(granted)

    def _start(self, granted: _Granted) -> None:
        record = granted.lease.record
        execution = Execution(self._writer, record, granted.stored, self._ended, self.poke)
        self._running.add(execution)
        if _runs_alone(record.state):
            self._alone = execution
        execution.start(partial(self._call, execution, granted.params))

    async def _call(self, execution: Execution, params: dict[str, Any]) -> Outcome:
        spec = execution.record.spec
        function = self._functions.by_name[spec.function or ""]
        try:
            codec, arguments = function.result, function.thaw(spec.arguments)
        except Misfit as error:
            return Outcome("gave_up", storable(str(error)))
        context = Context(execution, self._functions, self._threads, params)
        try:
            value = await function.body(context, **arguments)
        except KeyboardInterrupt, GeneratorExit:
            raise
        except BaseException as error:  # such as SystemExit, which would end every other task too
            if execution.outcome or self.task.cancelling():  # perhaps the whole loop is ending
                return STOPPED
            if later := _later_in(error):
                await execution.finish_steps()
                return put_off(later, execution.now())
            _log.exception("task %r failed", spec.name)
            return failure(error)
        try:
            result, _ = codec.freeze(value)
        except Misfit as error:
            return Outcome("gave_up", storable(f"its result cannot be stored: {error}"))
        return _COMPLETED if value is None else Outcome("completed", result=result)

    def _ended(self, execution: Execution) -> None:
        assert execution.outcome is not None
        self._running.discard(execution)
        if execution is self._alone:
            self._alone = None
        self._reports.append((execution.record, execution.outcome))
        self._wake.set()

    def _cancel(self, lost: set[tuple[int, int]]) -> None:
        for execution in self._running:
            if _which(execution.record) in lost:
                execution.stop(LOST)

    async def _woken(self, timeout: float) -> bool:
        if not self._wake.is_set():
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    await self._wake.wait()
        woken = self._wake.is_set()
        self._wake.clear()
        return woken

    async def _idle_time(self) -> float:
        if self._alone or len(self._running) >= self._concurrency:
            return LONGEST_WAIT
        return await self._writer.request("read", self._idle_times, None)

    def _listen(self) -> None:
        # Without a listener the worker still looks now and then. A closed loop raises RuntimeError.
        store, saves = self._graph.session.store, self._writer.saves
        with suppress(OutliveError, OSError, RuntimeError), closing(store.listen()) as listener:
            while not self._closed:
                if saves != (saves := self._writer.saves):  # it would only hear those steps
                    time.sleep(_LISTEN)
                elif not listener.wait(_LISTEN):
                    continue
                self._loop.call_soon_threadsafe(self._wake.set)

    def _turns(self, tx: Tx, asks: list[_Ask]) -> list[dispatch.Turn[_Granted]]:
        (ask,) = asks
        if self._terms is None:
            self._terms = self._graph.terms(tx, self._ttl)
        if len(self._want.functions) != len(self._functions.by_name):
            self._want = Want((), functions=frozenset(self._functions.by_name))
        self._busy = ask.busy
        self._picker.read_ahead(tx)
        turn = self._dispatcher.turn(tx, ask.reports, self._want, 0 if self._closed else ask.room)
        tx.after_commit.append(partial(self._keep, ask.reports, turn.granted))
        return [turn]

    def _grant(self, tx: Tx, records: list[Record]) -> list[_Granted]:
        assert self._terms is not None
        for n, record in enumerate(records):
            if _runs_alone(record.state):
                records = records[: n or (0 if self._busy else 1)]
                break
        stored = steps.values(tx, [record.state for record in records if record.state.attempts])
        groups: dict[str | None, tuple[dict[str, Any], list[Record]]] = {}
        for record in records:
            strategy = self._picker.pick(tx, record)
            name, params = (strategy.id, strategy.params) if strategy else (None, {})
            groups.setdefault(name, (params, []))[1].append(record)
        session = self._graph.session
        return [
            _Granted(Lease(session, record, None), params, stored.get(record.state.seq, {}))
            for name, (params, group) in groups.items()
            for record, _ in leases.grant(
                tx, group, self._owner, replace(self._terms, strategy=name)
            )
        ]

    def _keep(self, reports: list[dispatch.Report], granted: list[_Granted]) -> None:
        """At once, as a blocked event loop may not hear of its new leases for a long time."""
        self._heartbeat.drop([self._leases.pop(_which(record)) for record, _ in reports])
        self._leases.update((_which(each.lease.record), each.lease) for each in granted)
        self._heartbeat.keep(each.lease for each in granted)

    def _idle_times(self, tx: Tx, _: list[None]) -> list[float]:
        outlook = dispatch.outlook(tx, self._want)
        expiry = outlook.expiry and max(outlook.expiry, self._heartbeat.wariness())
        return [min(each for each in (outlook.wait, expiry, LONGEST_WAIT) if each is not None)]

    def _give_back(self, tx: Tx, callers: list[None]) -> list[None]:
        outcomes = {_which(record): outcome for record, outcome in self._reports.copy()}
        held = self._leases.items()
        leases.finish(tx, [(lease.record, outcomes.get(which, STOPPED)) for which, lease in held])
        return callers

    def _tend_leases(self) -> float:
        """Between commits and not beside them, as the two would lock rows in different orders."""
        now = time.monotonic()
        if now >= min(self._next_check, self._next_beat):
            self._next_check = now + _CHECK_EVERY
            try:
                if now >= self._next_beat:
                    self._heartbeat.beat()
                    self._next_beat = now + self._ttl / BEATS_PER_LEASE
                if self._leases:
                    self._graph.session.run("read", self._find_lost)
            except OutliveError:
                self._next_beat = max(self._next_beat, time.monotonic() + _CHECK_EVERY)
        return max(0.0, min(self._next_check, self._next_beat) - time.monotonic())

    def _find_lost(self, tx: Tx) -> None:
        states = steps.fence(tx, [lease.record for lease in self._leases.values()])
        pairs = zip(self._leases, states, strict=True)
        if lost := {which for which, state in pairs if not isinstance(state, State)}:
            with suppress(RuntimeError):  # the loop has been closed
                self._loop.call_soon_threadsafe(self._cancel, lost)


def _later_in(error: BaseException) -> Later | None:
    """A TaskGroup wraps what its tasks raise."""
    if not isinstance(error, BaseExceptionGroup):
        return error if isinstance(error, Later) else None
    found = [later for each in error.exceptions if (later := _later_in(each))]
    return (
        max(found, key=lambda later: later.seconds) if len(found) == len(error.exceptions) else None
    )


def _which(record: Record) -> tuple[int, int]:
    return record.state.seq, record.state.epoch


def _runs_alone(state: State) -> bool:
    """A crash is charged to every task in the process. So one that crashes could get the others
    held too, were the last few tries of each not made alone.

    The first few are made together, or one kill would leave a worker doing its tasks one by one.
    """
    if not state.restarts or state.policy is None:
        return False
    left = state.policy.max_restarts - state.restarts
    died = state.last is not None and state.last.kind in ("crashed", "lapsed")
    return left <= 0 or (died and left < _CRASHES_ALONE)
