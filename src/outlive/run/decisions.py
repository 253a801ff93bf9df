"""What a person does with a night's work: `reject`, `land` and `sync`.

Each is a task, so it has a lease and survives a crash. This process runs it unless a live run gets
there first, and returns when it is done.
"""

import shlex
from collections.abc import Callable
from typing import Any

from msgspec import Struct, json
from msgspec.structs import replace

from outlive.attempt import Attempt
from outlive.graph import Graph, shape, steering
from outlive.graph.handle import DEFAULT_IDENTITY
from outlive.graph.lookup import require
from outlive.landing import review
from outlive.landing.blockers import completion_facts
from outlive.landing.branch import branch_for
from outlive.landing.git import listed, read_git
from outlive.model.errors import InvalidArguments, TaskStateError
from outlive.model.state import Outcome, Record, State
from outlive.model.task import Chore, Spec, id_for
from outlive.model.values import MAX_SUBJECT, check_text, quoted
from outlive.run.assembly import Request, Run
from outlive.store.records.landing import BASES, UNLANDED, Revert, Unlanded
from outlive.store.session import Tx

_FIRST = 1_000_000  # a priority: someone is waiting


class Caller(Struct, frozen=True):
    """Who asks, from where, and how to keep them told."""

    by: str = DEFAULT_IDENTITY
    checkout: str | None = None  # by default, the workspace
    store: str | None = None  # as it was given
    notice: Callable[[str], None] = lambda text: None
    started: Callable[[Run], None] = lambda run: None  # so that it can be stopped


_HERE = Caller()


class Decided(Struct, frozen=True):
    branch: str
    commit: str | None  # None if the branch had nothing to gain
    tasks: list[str] = []  # the names of those that were rejected or landed
    held: list[str] = []  # unfinished tasks that waited for a rejected one
    mend: str | None = None  # the id of the task that a sync added for the plan's agent
    problem: str | None = None  # why it had to


def reject(
    graph: Graph,
    task_id: str,
    why: str = "",
    *,
    downstream: bool = False,
    caller: Caller = _HERE,
) -> Decided:
    """Revert a task's commit, and with `downstream` those of the tasks that built on it."""

    def order(tx: Tx) -> Spec:
        graph.check_person(tx)
        return _order_revert(
            tx, require(tx, task_id), check_text(why, "why"), downstream, caller.by
        )

    chore = graph.session.run("shape", order)
    facts, given = _carry_out(graph, chore, caller), json.decode(chore.arguments or "", type=Revert)
    tasks, held = ([t.key or t.id[:8] for t in graph.views(i)] for i in (given.tasks, given.held))
    return Decided(branch_for(chore.plan), facts.get("commit"), tasks, held)


def land(graph: Graph, task_id: str, *, caller: Caller = _HERE) -> Decided:
    """Land a held task's worktree as it stands. It still has to pass the checks."""
    worktree = review.worktree_of(graph, graph.entry(task_id).record.spec)

    def accept(tx: Tx) -> Spec:
        graph.check_person(tx)
        record = require(tx, task_id)
        spec, state = record.spec, record.state
        was = UNLANDED.get(tx, spec.id) or Unlanded(spec.definition)
        if state.hold is None:
            if state.status != "completed" and was.accepted == state.messages:
                return spec  # an earlier `land` was cut off
            raise TaskStateError(f"task {spec.name} is not held, so there is nothing to accept")
        if worktree is None:
            raise TaskStateError(
                f"task {spec.name} has no worktree here, so it has nothing to land"
            )
        if state.waiting:
            raise TaskStateError(f"task {spec.name} waits for others, which have to land first")
        UNLANDED.put(tx, spec.id, replace(was, definition=spec.definition, accepted=state.messages))
        steering.release(tx, [record], caller.by)
        return spec

    spec = graph.session.run("write", accept)
    return Decided(
        branch_for(spec.plan), _carry_out(graph, spec, caller).get("commit"), [spec.name]
    )


def sync(graph: Graph, plan: str | None = None, *, caller: Caller = _HERE) -> Decided:
    """Merge the base into a plan's branch. With no plan named, there must be just one."""
    plan, base = _plan_with_a_branch(graph, plan)
    branch = branch_for(plan)

    def order(tx: Tx) -> Spec:
        graph.check_person(tx)
        if mend := _unfinished_chore(tx, plan, "mend"):
            raise TaskStateError(
                f"task {mend.name} is already to merge {base} in; `outlive run` carries it on"
            )
        subject = f"Merge {base} into {branch}"
        return _unfinished_chore(tx, plan, "sync") or _add(tx, plan, "sync", subject, caller.by)

    facts = _carry_out(graph, graph.session.run("shape", order), caller)
    return Decided(
        branch, facts.get("commit"), mend=facts.get("mend"), problem=facts.get("problem")
    )


def _order_revert(tx: Tx, task: Record, why: str, downstream: bool, by: str) -> Spec:
    spec, name = task.spec, shlex.quote(task.spec.name)
    if task.state.rejected:
        raise TaskStateError(f"task {spec.name} is rejected already")
    if task.state.status != "completed":
        raise TaskStateError(
            f"task {spec.name} has landed nothing; to drop it: outlive skip {name}"
        )
    if not completion_facts(tx, task).keys() & {"commit", "flags"}:
        raise TaskStateError(f"task {spec.name} landed no commit, so there is nothing to revert")
    if begun := _unfinished_chore(tx, spec.plan, "reject", spec.id):
        return begun
    landed, unfinished = _dependents(tx, task)
    if elsewhere := [each.spec.name for each in landed if each.spec.plan != spec.plan]:
        raise TaskStateError(
            f"other plans have built on it; reject these first: {listed(elsewhere)}"
        )
    if landed and not downstream:
        names = listed([each.spec.name for each in landed])
        raise TaskStateError(f"{names} landed on top of {spec.name}; --downstream reverts all")
    # Before the revert, or one of them could land on top of it meanwhile.
    held = [each.spec for each in unfinished if each.state.hold is None]
    for each in held:
        reason = (
            f"it waits for {spec.name}, which was rejected. Have that done again with "
            f"`outlive redo {name}{' --downstream' if landed else ''}`, then "
            f"`outlive retry {shlex.quote(each.name)}`"
        )
        steering.hold(tx, each.id, reason, by, "question")
    tasks = (spec.id, *(each.spec.id for each in landed))
    order = json.encode(Revert(tasks, why, by, tuple(each.id for each in held))).decode()
    more = f", and {len(landed)} more that built on it" if landed else ""
    return _add(
        tx, spec.plan, "reject", f'Revert "{spec.subject[: MAX_SUBJECT - 60]}"{more}', by, order
    )


def _dependents(tx: Tx, task: Record) -> tuple[list[Record], list[Record]]:
    """Those that have landed on top of it, and the first unfinished ones on each path."""
    landed, unfinished, seen, level = [], [], set[int](), [task.state.seq]
    while seqs := set(tx.ledger.dependents(level)) - seen:
        seen |= seqs
        records = tx.ledger.records(seqs)
        done = [each for each in records if each.state.status == "completed"]
        unfinished += [each for each in records if each.state.status != "completed"]
        landed += [r for r in done if not r.state.rejected and "commit" in completion_facts(tx, r)]
        level = [each.state.seq for each in done]
    return landed, unfinished


def _plan_with_a_branch(graph: Graph, plan: str | None) -> tuple[str | None, str]:
    """With its base."""
    bases = graph.session.run("read", BASES.all) if graph.exists() else {}

    def has_branch(name: str) -> bool:
        ref = f"refs/heads/{branch_for(name)}"
        return read_git(graph.workspace.root, "show-ref", "--verify", ref) is not None

    names = list(filter(has_branch, bases if plan is None else [plan]))
    if not names:
        which = "no plan has a branch" if plan is None else f"the plan {quoted(plan)} has no branch"
        raise InvalidArguments(f"{which}; a run with worktrees makes one")
    if len(names) > 1:
        names = [each.plan or "" for each in review.unmerged(graph)] or names
    if len(names) > 1:
        raise InvalidArguments(f"say which plan, with --plan: {listed([repr(n) for n in names])}")
    return names[0] or None, bases.get(names[0]) or "HEAD"


def _unfinished_chore(tx: Tx, plan: str | None, kind: Chore, about: str = "") -> Spec | None:
    """One that an earlier command left when it was cut off."""
    records = tx.ledger.page(("ready", "leased", "requeued", "held"), plan=plan or "")
    specs = (each.spec for each in records if each.spec.chore == kind)
    return next((each for each in specs if about in (each.arguments or "")), None)


def _add(
    tx: Tx, plan: str | None, kind: Chore, subject: str, by: str, arguments: str | None = None
) -> Spec:
    spec = Spec(id_for(None), subject, priority=_FIRST, plan=plan, chore=kind, arguments=arguments)
    return shape.create(tx, spec.checked(), by).spec


def _carry_out(graph: Graph, spec: Spec, caller: Caller) -> dict[str, Any]:
    """Run the task, and return what it left in the history. It is refused if it is not done."""
    checkout, flags = caller.checkout or graph.workspace.root, {"worktrees": True}
    request = Request(checkout, spec.plan, flags, store=caller.store, only=(spec.id,))
    run = Run(graph, request, _Quiet(caller.notice))
    caller.started(run)
    run.execute()
    record = graph.entry(spec.id).record
    if record.state.skipped:
        raise TaskStateError(f"nothing was changed: {graph.history(spec.id)[-1].data['reason']}")
    if record.state.status != "completed":
        why = run.reason or run.why_not(spec) or "it was stopped"
        again = f"{why.strip()}. The same command carries on"
        raise TaskStateError(f"it has not landed: {record.state.hold or again}")
    return graph.session.run("read", completion_facts, record)


class _Quiet:
    """An Observer that passes on only notices."""

    def __init__(self, notice: Callable[[str], None]) -> None:
        self._notice = notice

    def started(self, attempt: Attempt) -> None:
        pass

    def ended(self, attempt: Attempt, outcome: Outcome, state: State | None) -> None:
        if outcome.kind == "deferred":
            self._notice(f"trying again soon: {outcome.reason}")

    def notice(self, text: str) -> None:
        self._notice(text)
