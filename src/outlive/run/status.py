"""What is unfinished, why, and what to type next. `status` and the end of a run both ask here."""

import os
import re
import shlex
from collections.abc import Callable
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict, replace

from outlive.graph import Graph, limits, views
from outlive.graph.views import Entry, TaskView
from outlive.model import rules
from outlive.model.reasons import headline, redo_command_in
from outlive.model.state import HoldKind, Phase
from outlive.model.task import Spec
from outlive.model.values import quoted
from outlive.model.wording import duration, plural
from outlive.plans import has_changed
from outlive.plans.sweeps import Sweep, read_progress
from outlive.store.records.coding import TABS
from outlive.store.records.landing import QUEUES
from outlive.store.records.plans import SOURCES
from outlive.store.records.run import HALTS, PLAN_SETTINGS, LiveRun
from outlive.store.session import Tx
lazy from outlive.attempt import logs
lazy from outlive.landing.review import queue_states

WhyNot = Callable[[Spec], str | None]
Verdict = Literal["empty", "idle", "running", "waiting", "stuck", "finished"]

_WORTH_NAMING: tuple[Phase, ...] = ("held", "orphaned", "requeued", "running", "ready")
_LOG_BYTES = 2000


class Unfinished(Struct, frozen=True):
    task: TaskView
    reason: str
    next: str | None = None  # a command that moves it on
    log: str = ""  # the end of its last attempt's output, if it failed or was interrupted
    hold_kind: HoldKind | None = None
    sweep: str | None = None  # that it is an item of

    @property
    def needs_naming(self) -> bool:
        """A sweep's own line covers those of its items that need nothing."""
        return not self.sweep or (self.task.phase != "running" and self.next is not None)


class SweepStatus(Sweep, frozen=True):
    waits_for: tuple[str, ...]  # the limits that are full, if some of its items wait


class GraphStatus(Struct, frozen=True):
    counts: dict[Phase, int]
    unfinished: list[Unfinished]  # the first few of each phase; blocked tasks follow from them
    paused: str | None = None  # why a landing queue is
    raise_cap: str | None = None  # the command that carries on, if --max-cost is what stops it

    @property
    def left(self) -> int:
        return sum(self.counts.values()) - self.counts["done"]


def read_status(
    graph: Graph, plan: str | None, most: int, why_not: WhyNot | None = None
) -> GraphStatus:
    """`why_not` says why a run could not take a task."""

    def read(tx: Tx) -> GraphStatus:
        counts = graph.counts(plan)
        found = [
            entry
            for phase in _WORTH_NAMING
            if counts[phase]
            for entry in graph.entries(phase=phase, plan=plan, limit=most)
        ]
        if plan is not None and counts["blocked"]:
            outside = views.entries(tx, tx.ledger.records(tx.ledger.awaited_by(plan)))
            found += [entry for entry in outside if entry.phase != "blocked"][:most]
        queues = queue_states(tx) if counts["running"] and QUEUES.all(tx) else {}
        pauses = (each.paused for name, each in queues.items() if plan in (None, name))
        return GraphStatus(
            counts,
            [replace(_explain(graph, tx, e, why_not), sweep=e.record.spec.sweep) for e in found],
            next(filter(None, pauses), None),
            raise_cap(tx, plan) if counts["ready"] + counts["requeued"] else None,
        )

    return graph.session.run("read", read)


def raise_cap(tx: Tx, plan: str | None) -> str | None:
    """If all that could start belongs to plans that have spent their --max-cost, the way on."""
    if not (tabs := TABS.all(tx)):
        return None
    names = _plans_that_could_start(tx, plan)
    stored = PLAN_SETTINGS.some(tx, names)
    caps = {name: stored[name].values.get("max_cost") for name in stored.keys() & tabs.keys()}
    if names and all(name and (cap := caps.get(name)) and tabs[name].cost >= cap for name in names):
        return shlex.join(["outlive", "run", "--name", names[0], "--max-cost", "DOLLARS"])
    return None


def halts(tx: Tx, plan: str | None) -> dict[str, str]:
    """For each plan with tasks that could start, why its last run stopped, if something did."""
    return HALTS.some(tx, _plans_that_could_start(tx, plan))


def _plans_that_could_start(tx: Tx, plan: str | None) -> list[str]:
    waiting = {queue.lane.plan for queue in tx.ledger.queues("ready", "requeued")}
    return sorted(name or "" for name in waiting if plan in (None, name))


def sweeps_of(graph: Graph, plan: str | None) -> list[SweepStatus]:
    def read(tx: Tx) -> list[SweepStatus]:
        sweeps = read_progress(tx, plan)
        waiting = any(sweep.uses and sweep.waiting for sweep in sweeps)
        full = limits.full(tx, os.uname().nodename) if waiting else {}
        return [
            SweepStatus(**asdict(s), waits_for=tuple(n for n in s.uses if s.waiting and n in full))
            for s in sweeps
        ]

    return graph.session.run("read", read)


def changed_files(graph: Graph, plan: str | None) -> dict[str, str]:
    """Each plan's file that has changed since it was loaded, with the command that takes it in."""
    sources = graph.session.run(
        "read", lambda tx: SOURCES.some(tx, [plan]) if plan else SOURCES.all(tx)
    )
    changed = {}
    # Another tool rewrites its own file all the time. A file loaded under two names has a newest.
    current = {
        s.path for s in sources.values() if s.kind != "plan" or has_changed(graph, s) is not True
    }
    for name, source in sources.items():
        if source.path and source.path not in current:
            path = os.path.relpath(os.path.join(graph.workspace.root, source.path))
            named = [] if name == os.path.splitext(source.path)[0] else ["--name", name]
            changed[path] = shlex.join(["outlive", "run", path, *named])
    return changed


def verdict(now: GraphStatus, runs: list[LiveRun], plan: str | None = None) -> tuple[Verdict, str]:
    """Whether the graph is moving, as a word for scripts and a sentence for people."""
    counts = now.counts
    if not any(counts.values()):
        return "empty", "No tasks yet. Add one with `outlive add`, or run a plan."
    if not now.left:
        return "finished", "Finished."
    need = counts["held"] + counts["orphaned"]
    needy = f"{plural(need, 'task')} {'needs' if need == 1 else 'need'} a person"
    aside = f", but {needy}." if need else "."
    if runs and all(run.suspended for run in runs):
        pids = " ".join(str(run.pid) for run in runs)
        return (
            "stuck",
            f"Stuck: the run is suspended. Continue it with `fg`, or `kill -CONT {pids}`.",
        )
    if now.paused:
        return "waiting", f"Waiting: nothing can land, since {now.paused.splitlines()[0]}."
    if counts["running"]:
        return "running", f"Running{aside}"
    if not counts["ready"] + counts["requeued"]:
        return "stuck", f"Stuck: {needy}." if need else "Stuck: it waits for tasks of another plan."
    if now.raise_cap:
        return "stuck", f"Stuck: --max-cost is spent. `{now.raise_cap}` sets a higher total{aside}"
    if not runs:
        takers = (each.next for each in now.unfinished if each.task.phase in ("ready", "requeued"))
        run = next(takers, None) or shlex.join(
            ["outlive", "run", *(["--name", plan] if plan else [])]
        )
        return "idle", f"Idle: nothing is running. `{run}` takes what can start{aside}"
    if waiting := next((run.waiting_for for run in runs if run.waiting_for), None):
        return "waiting", f"Waiting: {waiting}."
    return "waiting", f"Waiting for a backoff, a limit, or an agent that is able{aside}"


def end_of_run(graph: Graph, plan: str | None, reason: str | None) -> str:
    """How a run ended, in a line or two."""
    counts = graph.counts(plan)
    word = "Finished" if sum(counts.values()) == counts["done"] else "Unfinished"
    phases = ", ".join(f"{count:,} {phase}" for phase, count in reversed(counts.items()) if count)
    why = f" It stopped: {reason.splitlines()[0]}" if reason and word != "Finished" else ""
    return f"{word}{f' {plan}' if plan else ''}: {phases}.{why}"


def next_step(held: Entry) -> str:
    """The command that moves a held task on."""
    record, name, reason = held.record, to_type(held.view), held.record.state.hold or ""
    if rules.released_by(record) == "answer":
        return f"outlive answer {name} {'yes' if record.spec.approve else 'TEXT'}"
    if rules.lacks_work(record.state):
        return redo_command_in(reason) or f"outlive retry {name}  # once you have done that"
    if rules.awaits_acceptance(record.state):
        return f"outlive review {name}  # then, to accept it: outlive land {name}"
    if record.state.hold_cause == "left_file":
        return f"outlive skip {name}  # or, to do it all the same: outlive retry {name}"
    return f"outlive retry {name}"


def to_type(task: TaskView) -> str:
    """The task's name in a command that is offered for pasting into a shell."""
    plain = task.key and re.fullmatch(r"[\w.][\w./:@+-]*", task.key, re.ASCII)
    return task.key if task.key and plain else task.id[:8]


def _explain(graph: Graph, tx: Tx, entry: Entry, why_not: WhyNot | None) -> Unfinished:
    task, spec, state = entry.view, entry.record.spec, entry.record.state
    name, owner, now = to_type(task), quoted(state.owner), tx.now()
    if entry.phase == "held":
        attempts = graph.attempts(task.id) if state.hold_kind in ("failed", "manual") else []
        log = logs.tail(graph, attempts[-1], _LOG_BYTES) if attempts else ""
        about = f" ({spec.subject})" if spec.approve and not rules.lacks_work(state) else ""
        return Unfinished(task, f"{state.hold}{about}", next_step(entry), log, state.hold_kind)
    if lease := state.lease:
        doing = "landing" if lease.landing else f"attempt {state.attempts}"
        who = "" if lease.terms.dedicated else f" by {owner}"
        where = f"{doing}{who}, on {lease.terms.host} for {duration(now - lease.started)}"
        return Unfinished(
            task, where, f"outlive logs {name} -f" if lease.terms.supervised else None
        )
    if entry.phase in ("running", "orphaned"):
        attempts = graph.attempts(task.id)
        claimed = f"{owner} claimed it" + (
            f" {duration(now - attempts[-1].started)} ago" if attempts else ""
        )
        if entry.phase == "orphaned":
            return Unfinished(task, f"{claimed} and is gone", f"outlive resume {name}")
        return Unfinished(task, f"{claimed}, with no expiry", f"outlive resume {name} --force")
    if why_not and (reason := why_not(spec)):
        plan = f" --name {shlex.quote(spec.plan)}" if spec.plan else ""
        flag = f" --capability {shlex.quote(spec.capability)}" if spec.capability else ""
        agent = (
            "" if spec.command or spec.agent else " --agent NAME  # or, for a program: -- COMMAND"
        )
        return Unfinished(task, reason, f"outlive run{plan}{flag}{agent}")
    taker = "outlive work MODULE:APP" if spec.function else None
    full = limits.full(tx, os.uname().nodename) if spec.uses and state.not_before <= now else {}
    if awaited := [f"{limit} ({full[limit]})" for limit in spec.uses if limit in full]:
        return Unfinished(task, f"it waits for the limit {' and '.join(awaited)}", taker)
    if entry.phase == "requeued":
        wait = state.not_before - now
        when = f"it can go on in {duration(wait)}" if wait >= 1 else "it can go on now"
        why = headline(state.last.reason) if state.last else ""
        return Unfinished(task, f"{why}; {when}" if why else when, taker)
    return Unfinished(task, "it has not been started", taker)
