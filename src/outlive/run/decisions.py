"""What a person does with a night's work: `reject`, `land` and `sync`.

Each is a task, so it has a lease and survives a crash. This process runs it unless a live run gets
there first, and returns when it is done.
"""

import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct, json
from msgspec.structs import replace

from outlive.attempt import Attempt
from outlive.graph import Graph, shape, steering
from outlive.graph.controls import DEFAULT_IDENTITY
from outlive.graph.lookup import require
from outlive.landing import blockers, review, trailers
from outlive.landing.blockers import Needed, completion_facts
from outlive.landing.branch import branch_for
from outlive.landing.git import listed, read_git
from outlive.model.errors import InvalidArguments, TaskStateError
from outlive.model.reasons import details, headline
from outlive.model.state import Outcome, Record, State
from outlive.model.task import Chore, Spec, id_for
from outlive.model.values import MAX_SUBJECT, check_text, quoted
from outlive.run.assembly import Request, Run
from outlive.run.scheduler import STORE_TROUBLE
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
    redo: str | None = None  # the command that has rejected work done again


def reject(
    graph: Graph,
    task_id: str,
    why: str = "",
    *,
    downstream: bool = False,
    caller: Caller = _HERE,
) -> Decided:
    """Revert a task's commit, and with `downstream` those of the tasks that built on it."""

    check_text(why, "why")

    def order(tx: Tx) -> Spec:
        graph.check_person(tx)
        return _order_revert(tx, require(tx, task_id), why, downstream, caller.by)

    chore = graph.session.run("shape", order)
    facts, given = _carry_out(graph, chore, caller), _revert_in(chore)
    tasks, held = ([t.key or t.id[:8] for t in graph.views(i)] for i in (given.tasks, given.held))
    redo = graph.session.run("read", _redo_command, given.tasks)
    return Decided(branch_for(chore.plan), facts.get("commit"), tasks, held, redo=redo)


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
                f"task {spec.name} has no worktree here, so it has nothing to land. "
                f"To have it done afresh: {shlex.join(['outlive', 'retry', spec.name])}"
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
    _check_shares_history(graph.workspace.root, branch, base)

    def order(tx: Tx) -> Spec:
        graph.check_person(tx)
        if begun := review.unfinished_chores(tx, plan, "mend"):
            return begun[0].spec
        if begun := review.unfinished_chores(tx, plan, "sync"):
            return _take_up(tx, begun[0], caller.by)
        return _add(tx, plan, "sync", f"Merge {base} into {branch}", caller.by)

    chore = graph.session.run("shape", order)
    if chore.chore == "mend":
        return Decided(branch, None, mend=chore.id)
    facts = _carry_out(graph, chore, caller)
    return Decided(
        branch, facts.get("commit"), mend=facts.get("mend"), problem=facts.get("problem")
    )


def _order_revert(tx: Tx, task: Record, why: str, downstream: bool, by: str) -> Spec:
    spec = task.spec
    for begun in review.unfinished_chores(tx, spec.plan, "reject"):
        if spec.id in _revert_in(begun.spec).tasks:
            return _take_up(tx, begun, by)
    _check_can_reject(tx, task)
    landed, unfinished = _dependents(tx, task)
    if elsewhere := [each.spec.name for each in landed if each.spec.plan != spec.plan]:
        raise TaskStateError(
            f"other plans have built on it; reject these first: {listed(elsewhere)}"
        )
    if landed and not downstream:
        names = listed([each.spec.name for each in landed])
        raise TaskStateError(f"{names} landed on top of {spec.name}; --downstream reverts them all")
    tasks, newest = (spec.id, *(each.spec.id for each in landed)), _newest(tx, task).spec
    # Before the revert, or one of them could land on top of it meanwhile.
    held = {each.spec: through for each, through in unfinished if _could_go_on(each)}
    for waiting, through in held.items():
        work = Needed(newest, "", "", through.name)
        asked = blockers.question(waiting, work, "which was rejected", blockers.redo_advice(work))
        steering.hold(tx, waiting.id, asked.outcome.reason, by, "question", "lacks_work")
    order = json.encode(Revert(tasks, why, by, tuple(each.id for each in held))).decode()
    more = f", and {len(landed)} more that built on it" if landed else ""
    return _add(
        tx, spec.plan, "reject", f'Revert "{spec.subject[: MAX_SUBJECT - 60]}"{more}', by, order
    )


def _could_go_on(task: Record) -> bool:
    """An approval is held already, but a yes would be to work that is no longer there."""
    return task.state.hold is None or (task.spec.approve and task.state.hold_kind == "question")


def _check_can_reject(tx: Tx, task: Record) -> None:
    name = task.spec.name
    if task.state.rejected:
        raise TaskStateError(f"task {name} is rejected already")
    if task.state.status != "completed":
        skip = shlex.join(["outlive", "skip", name])
        raise TaskStateError(f"task {name} has landed nothing; to drop it: {skip}")
    if task.spec.chore:  # to revert a merge would undo the user's own commits at the next one
        raise TaskStateError(f"task {name} was made by `reject` or `sync`, and cannot be rejected")
    if not completion_facts(tx, task).keys() & {"commit", "flags"}:
        raise TaskStateError(f"task {name} landed no commit, so there is nothing to revert")
    if (newest := _newest(tx, task)).state.attempts and newest.state.status != "completed":
        raise TaskStateError(
            f"{newest.spec.name} is being done on top of {name}. Let it finish, or skip it, and "
            "then reject them both with --downstream"
        )


def _dependents(tx: Tx, task: Record) -> tuple[list[Record], list[tuple[Record, Spec]]]:
    """Those that have landed on top of it, follow-ups included, and the first unfinished ones on
    each path, each with its blocker on that path."""
    landed, unfinished, seen, level = [], [], {task.state.seq}, [task]
    while level:
        above = {each.spec.id: each.spec for each in level}
        later = tx.ledger.find(filter(None, (each.state.redone_by for each in level))).values()
        seqs = {each.state.seq for each in later if each.state.status == "completed"}
        seqs = (seqs | set(tx.ledger.dependents([each.state.seq for each in level]))) - seen
        seen |= seqs
        level = []
        for each in tx.ledger.records(seqs):
            if each.state.status == "completed":
                level.append(each)
            else:
                through = next(above[b] for b in each.spec.blocked_by if b in above)
                unfinished.append((each, through))
        # A follow-up that changed nothing is done only by the work that it follows up.
        built = (r for r in level if r.spec.redoes in above or "commit" in completion_facts(tx, r))
        landed += [each for each in built if not each.state.rejected]
    return landed, unfinished


def _newest(tx: Tx, task: Record) -> Record:
    """The generation that has its key now."""
    while (later := task.state.redone_by) and (found := tx.ledger.find([later])):
        task = found[later]
    return task


def _redo_command(tx: Tx, rejected: Sequence[str]) -> str | None:
    """None if the first is being done again already."""
    first, *others = (_newest(tx, require(tx, each)) for each in rejected)
    more = ["--downstream"] if any(each != first for each in others) else []
    return shlex.join(["outlive", "redo", first.spec.name, *more]) if first.state.rejected else None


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


def _check_shares_history(folder: str, branch: str, base: str) -> None:
    """To merge them all the same would bring back whatever the user had taken out of the base."""
    ref, into = f"refs/heads/{branch}", f"refs/heads/{base}"
    if not read_git(folder, "show-ref", into) or read_git(folder, "merge-base", ref, into):
        return
    landed = read_git(folder, "rev-list", f"--grep={trailers.TASK}: ", ref, "--") or ""
    start = f"{landed.split()[-1][:12]}~" if landed else branch
    rebase = shlex.join(["git", "rebase", "--onto", base, start, branch])
    raise TaskStateError(
        f"{base} shares no history with {branch}, as when its first commit is amended. "
        f"Move the work over: `{rebase} && git switch {shlex.quote(base)}`"
    )


def _take_up(tx: Tx, chore: Record, by: str) -> Spec:
    """A chore that an earlier command left, when it was cut off or met trouble."""
    if chore.state.hold is not None:
        steering.retry(tx, chore.spec.id, by)
    return chore.spec


def _revert_in(chore: Spec) -> Revert:
    return json.decode(chore.arguments or "", type=Revert)


def _add(
    tx: Tx, plan: str | None, kind: Chore, subject: str, by: str, arguments: str | None = None
) -> Spec:
    spec = Spec(id_for(None), subject, priority=_FIRST, plan=plan, chore=kind, arguments=arguments)
    return shape.create(tx, spec.checked(), by).spec


def _carry_out(graph: Graph, spec: Spec, caller: Caller) -> dict[str, Any]:
    """Run the task, and return what it left in the history. It is refused if it is not done."""
    checkout, flags = caller.checkout or graph.workspace.root, {"worktrees": True}
    request = Request(checkout, spec.plan, flags, store=caller.store, only=(spec.id,))
    watcher = _Watcher(graph, spec, caller.notice)
    run = Run(graph, request, watcher)
    caller.started(run)
    run.execute(lambda: None if run.running else watcher.look_at_queue())
    record = graph.entry(spec.id).record
    if record.state.skipped:
        raise TaskStateError(_why_not_done(graph, spec))
    if record.state.hold is not None:
        raise TaskStateError(f"it has not landed: {record.state.hold}")
    if record.state.status != "completed":
        why = run.reason or "it was stopped. The same command carries on"
        raise TaskStateError(f"it has not landed yet: {why.strip()}")
    return graph.session.run("read", completion_facts, record)


def _why_not_done(graph: Graph, spec: Spec) -> str:
    reason = next(e for e in graph.history(spec.id) if e.kind == "skipped").data["reason"]
    problem = headline(reason)
    if spec.chore == "reject":
        task = graph.session.run(
            "read", lambda tx: _newest(tx, require(tx, _revert_in(spec).tasks[0]))
        )
        redo = shlex.join(["outlive", "redo", task.spec.name, "-m", "Undo this"])
        problem += f". An agent can do it: {redo}"
    return f"nothing was changed, since {problem}\n\n{details(reason)}".strip()


class _Watcher:
    """A RunObserver that passes on only what keeps the person waiting."""

    def __init__(self, graph: Graph, spec: Spec, notice: Callable[[str], None]) -> None:
        self._graph, self._plan, self._notice = graph, spec.plan or "", notice
        self._paused: str | None = None

    def started(self, attempt: Attempt) -> None:
        pass

    def ended(self, attempt: Attempt, outcome: Outcome, state: State | None) -> None:
        if outcome.kind == "deferred":
            self._notice(f"trying again soon: {outcome.reason}")

    def notice(self, text: str) -> None:
        self._notice(text)

    def look_at_queue(self) -> None:
        """If a live run has the task, that run's queue speaks to another terminal."""
        with suppress(*STORE_TROUBLE):
            state = self._graph.session.run("read", review.queue_states).get(self._plan)
            was, self._paused = self._paused, state.paused if state else None
            if self._paused and self._paused != was:
                self._notice(f"The landing queue is paused: {self._paused}")
