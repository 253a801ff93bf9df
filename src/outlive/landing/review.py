"""What each task did, for a person to read. It changes nothing, and needs no run."""

import os
import shlex
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, get_args

from msgspec import Struct, convert, field, json
from msgspec.structs import astuple, replace

from outlive.graph import Graph
from outlive.graph.views import Entry, TaskView
from outlive.landing.branch import branch_for, commits_to_merge, restarts_in, was_squashed
from outlive.landing.git import read_git
from outlive.landing.gone import Gone, find_gone
from outlive.landing.state_files import StateFiles
from outlive.landing.worktree import find_worktree, name_for
from outlive.model import rules
from outlive.model.events import AttemptRecord, attempts_in
from outlive.model.state import HoldKind, Record
from outlive.model.task import Chore, Spec
from outlive.store.finding import git_folder_of
from outlive.store.records.coding import Usage
from outlive.store.records.landing import BASES, QUEUES, UNLANDED, Flag, FlagName, QueueState
from outlive.store.session import Tx

Group = Literal["needs_you", "flagged", "done", "rejected", "skipped", "unfinished"]
GROUPS: tuple[Group, ...] = get_args(Group)

_PAGE = 1000


class TaskReview(TaskView, frozen=True, kw_only=True, gc=True):
    plan: str | None
    group: Group
    command: str | None  # None for an agent's task
    summary: str  # its result, as text
    commit: str | None  # that landed
    branch: str | None
    flags: list[FlagName]
    findings: list[Flag]  # the same flags, with what was found and the agent's reason
    rejected: bool
    attempts: int
    seconds: float
    tokens: int
    cost: float | None  # None where the agent does not say
    reason: str | None  # why it is held, or was rejected or skipped
    hold_kind: HoldKind | None
    landable: bool  # it is held for a decision, and `outlive land` accepts it
    worktree: str | None  # where its unlanded work is
    commits: list[str]  # all that hold its work, landed or not
    files: list[str]
    lines: dict[str, tuple[int, int]]  # added and removed, by file
    merged: bool  # it is finished, and nothing of it is left to merge


class Unmerged(Struct, frozen=True):
    """A plan's branch that has work which the user has not merged."""

    plan: str | None
    branch: str
    base: str | None
    commits: int
    merge: str  # the command that merges it
    behind: int  # commits of the base that it lacks
    conflicts: bool  # with those, in git or in the check, so it needs `outlive sync` first


class Review(Struct, frozen=True):
    tasks: list[TaskReview]  # flagged ones first, then held ones
    branches: list[Unmerged] = field(default_factory=list)
    not_started: int = 0
    gone: list[Gone] = field(default_factory=list)


def review(graph: Graph, plan: str | None = None, checkout: str | None = None) -> Review:
    """Of every task that has been started or is held. `checkout` is where the user would merge."""
    with graph.snapshot():
        found, counts = tasks(graph, plan), graph.counts(plan)
    started = [task for task in found if task.phase in ("ready", "blocked")]
    not_started = counts["ready"] + counts["blocked"] - len(started)
    plans = {task.plan for task in found if task.branch}
    branches, gone = unmerged(graph, plans, checkout), find_gone(graph, plans, checkout)
    found = _with_merged(checkout or graph.workspace.root, with_files(graph, found), branches)
    found = _with_gone(found, gone)
    found.sort(key=lambda task: (not task.flags, task.phase != "held"))
    return Review(found, branches, not_started, gone)


def tasks(graph: Graph, plan: str | None) -> list[TaskReview]:
    """From the store alone, so without their files."""
    found: list[TaskReview] = []
    after = 0
    with graph.snapshot():
        while page := graph.entries(plan=plan, after=after, limit=_PAGE):
            worked = [e for e in page if e.record.state.attempts or e.phase == "held"]
            worked = [e for e in worked if e.record.spec.runner != "chore" or e.phase != "done"]
            found += graph.session.run("read", _read, graph, worked)
            after = page[-1].record.state.seq
    return found


def of_task(graph: Graph, task_id: str) -> TaskReview:
    found = with_files(graph, graph.session.run("read", _read, graph, [graph.entry(task_id)]))
    return _with_gone(found, find_gone(graph, [found[0].plan]) if found[0].commit else [])[0]


def with_files(graph: Graph, found: list[TaskReview]) -> list[TaskReview]:
    """One git process does for all of them."""
    commits = "".join(f"{commit}\n" for task in found for commit in task.commits)
    how = ("--ignore-missing", "--no-walk", "--stdin", "--diff-merges=first-parent", "--no-renames")
    log = ("log", *how, "--no-relative", "--numstat", "-z", "--format=%H")
    output = read_git(graph.workspace.root, *log, stdin=commits) if commits else None
    by_commit: dict[str, list[list[str]]] = {}
    for line in filter(None, (word.lstrip("\n") for word in (output or "").split("\0"))):
        if "\t" not in line:
            edits = by_commit[line] = []
        else:
            edits.append(line.split("\t", 2))
    changed = (_summed(e for c in task.commits for e in by_commit.get(c, ())) for task in found)
    return [
        replace(t, files=list(lines), lines=lines) for t, lines in zip(found, changed, strict=True)
    ]


def diff(graph: Graph, task_id: str) -> str:
    """What it landed, or else what is in its worktree now."""
    entry, root = graph.entry(task_id), graph.workspace.root
    if entry.phase != "done" and (worktree := worktree_of(graph, entry.record.spec)):
        return _as_text(_unlanded_diff(common_folder(graph) or "", worktree))
    commits = graph.session.run("read", _read, graph, [entry])[0].commits
    patches = (read_git(root, "diff-tree", "-p", "-M", f"{each}^", each) for each in commits)
    return _as_text("".join(filter(None, patches)))


def unmerged(
    graph: Graph, plans: Iterable[str | None] | None = None, checkout: str | None = None
) -> list[Unmerged]:
    """Of these plans, or of all that have a branch."""
    bases, folder = graph.session.run("read", BASES.all), checkout or graph.workspace.root
    plans = [name or None for name in bases] if plans is None else list(plans)
    current = (read_git(folder, "branch", "--show-current") or "").strip() if plans else ""
    found = []
    for plan in sorted(plans, key=str):
        branch, base = branch_for(plan), bases.get(plan or "") or None
        if base and read_git(folder, "show-ref", "--verify", f"refs/heads/{base}") is None:
            base = None
        ref, into = f"refs/heads/{branch}", f"refs/heads/{base}" if base else "HEAD"
        if not (commits := commits_to_merge(folder, ref, into)):
            continue
        # It may have been merged into another of the user's branches.
        if current not in ("", branch, base) and not commits_to_merge(folder, ref, "HEAD"):
            continue
        behind = int(read_git(folder, "rev-list", "--count", f"{ref}..{into}", "--") or 0)
        if behind and was_squashed(partial(read_git, folder), ref, into):
            continue
        conflicts = behind > 0 and (
            bool(graph.session.run("read", unfinished_chores, plan, "mend"))
            or read_git(folder, "merge-tree", "--write-tree", into, ref) is None
        )
        switch = f"git switch {shlex.quote(base)} && " if base and base != current else ""
        merge = f"{switch}git merge {shlex.quote(branch)}"
        found.append(Unmerged(plan, branch, base, commits, merge, behind, conflicts))
    return found


def unfinished_chores(tx: Tx, plan: str | None, kind: Chore) -> list[Record]:
    records = tx.ledger.page(("ready", "leased", "requeued", "held"), plan=plan or "")
    return [each for each in records if each.spec.chore == kind]


def queue_states(tx: Tx) -> dict[str, QueueState]:
    """By plan, for each queue that has tasks in it. Those that wait have `lease.landing`."""
    if not (states := QUEUES.all(tx)):
        return {}
    landing = [
        r.spec for r in tx.ledger.page(["leased"]) if r.state.lease and r.state.lease.landing
    ]
    ids, plans = {spec.id for spec in landing}, {spec.plan or "" for spec in landing}
    return {
        plan: replace(state, checking=tuple(each for each in state.checking if each in ids))
        for plan, state in states.items()
        if plan in plans  # else it was left by a run that was killed
    }


def worktree_of(graph: Graph, spec: Spec) -> str | None:
    return _worktree_in(graph, common_folder(graph), spec)


def common_folder(graph: Graph) -> str | None:
    found = read_git(
        graph.workspace.root, "rev-parse", "--path-format=absolute", "--git-common-dir"
    )
    return os.path.realpath(found.removesuffix("\n")) if found else None


def _read(tx: Tx, graph: Graph, entries: Sequence[Entry]) -> list[TaskReview]:
    states = [entry.record.state for entry in entries]
    results = tx.ledger.payloads("result", [state.seq for state in states])
    unlanded = UNLANDED.some(tx, [e.record.spec.id for e in entries if e.phase != "done"])
    events = tx.ledger.histories(states)
    verdicts = {
        e.task_id: e.data.get("reason") for e in events if e.kind in ("rejected", "skipped")
    }
    tried: dict[str, list[AttemptRecord]] = defaultdict(list)
    for attempt in attempts_in(events):
        tried[attempt.task_id].append(attempt)
    common = cache(partial(common_folder, graph)) if BASES.all(tx) else None
    found = []
    for entry in entries:
        spec, state = entry.record.spec, entry.record.state
        attempts = tried[spec.id]
        usage = Usage.shown_in(attempt.facts for attempt in attempts)
        last = attempts[-1].facts if attempts else {}
        result = unlanded[spec.id].summary if spec.id in unlanded else results.get(state.seq)
        findings = convert(last.get("flags", []), list[Flag])
        commits = [*last.get("earlier", ()), last.get("commit") or last.get("work")]
        found.append(
            TaskReview(
                *astuple(entry.view),
                plan=spec.plan,
                group=_group(entry, flagged=bool(findings)),
                command=spec.command,
                summary=_summary(result),
                commit=last.get("commit"),
                branch=last.get("branch"),
                flags=[flag.name for flag in findings],
                findings=findings,
                rejected=state.rejected,
                attempts=len(attempts),
                seconds=round(sum(each.ended - each.started for each in attempts if each.ended), 3),
                tokens=usage.tokens,
                cost=usage.cost or None,
                reason=state.hold or verdicts.get(spec.id) or None,
                hold_kind=state.hold_kind,
                landable=rules.awaits_acceptance(state),
                worktree=_kept_worktree(graph, entry, last, common),
                commits=list(dict.fromkeys(filter(None, commits))),
                files=[],
                lines={},
                merged=False,
            )
        )
    return found


def _group(entry: Entry, *, flagged: bool) -> Group:
    state = entry.record.state
    if entry.phase != "done":
        return "needs_you" if entry.phase in ("held", "orphaned") else "unfinished"
    if state.rejected or state.skipped:
        return "rejected" if state.rejected else "skipped"
    return "flagged" if flagged else "done"


def _summary(result: str | None) -> str:
    value = json.decode(result or '""')
    return value.strip() if isinstance(value, str) else result or ""


def _summed(edits: Iterable[list[str]]) -> dict[str, tuple[int, int]]:
    """Git gives a dash for each count of a binary file."""
    lines: dict[str, tuple[int, int]] = {}
    for added, removed, name in edits:
        more, fewer = lines.get(path := _as_text(name), (0, 0))
        lines[path] = more + int(added.strip("-") or 0), fewer + int(removed.strip("-") or 0)
    return lines


def _with_merged(folder: str, found: list[TaskReview], open_: list[Unmerged]) -> list[TaskReview]:
    """A task that landed nothing goes with the rest of its plan."""
    settled = {task.plan for task in found if task.branch} - {each.plan for each in open_}
    in_base: set[str] = set()
    for each in open_:
        commits = {task.commit for task in found if task.commit and task.plan == each.plan}
        base = f"refs/heads/{each.base}" if each.base else "HEAD"
        restarts = restarts_in(folder, f"{base}..refs/heads/{each.branch}")
        asked = "\n".join([*commits, *(f"^{taken}" for taken in (base, *restarts)), ""])
        if (lacking := read_git(folder, "rev-list", "--stdin", stdin=asked)) is not None:
            in_base |= commits - set(lacking.split())

    def is_merged(task: TaskReview) -> bool:
        if task.phase != "done":
            return False
        # The base may have a rejected task's commit, and not yet its revert.
        return task.plan in settled or (task.commit in in_base and not task.rejected)

    return [replace(task, merged=True) if is_merged(task) else task for task in found]


def _with_gone(found: list[TaskReview], gone: list[Gone]) -> list[TaskReview]:
    ids = {task_id for each in gone for task_id in each.tasks}
    flag = Flag("gone", "its commit is on no branch any more")

    def flagged(task: TaskReview) -> TaskReview:
        flags, findings = [flag.name, *task.flags], [flag, *task.findings]
        return replace(task, group="flagged", flags=flags, findings=findings, merged=False)

    return [flagged(task) if task.id in ids else task for task in found]


def _kept_worktree(
    graph: Graph, entry: Entry, facts: dict[str, Any], common: Callable[[], str | None] | None
) -> str | None:
    if named := facts.get("worktree"):
        elsewhere = facts.get("host") != os.uname().nodename
        return str(named) if elsewhere or Path(graph.workspace.root, named).exists() else None
    # An attempt that was ended from outside, as by a question or a crash, has named none.
    state = entry.record.state
    if common and state.attempts and (state.skipped or entry.phase not in ("done", "running")):
        return _worktree_in(graph, common(), entry.record.spec)
    return None


def _worktree_in(graph: Graph, common: str | None, spec: Spec) -> str | None:
    path = common and find_worktree(graph.workspace, common, name_for(spec))
    whole = path and os.path.isfile(f"{path}/.git") and not StateFiles(path).has("disposable")
    return path if whole else None


def _unlanded_diff(common: str, worktree: str) -> str:
    """Through a copy of its index, so that new files show and its own stays as it is."""
    state = StateFiles(worktree)
    ignore = ["-c", f"core.excludesFile={state.path('ignore')}"] if state.has("ignore") else []
    # Until its next attempt, a worktree names the place that the repository was moved from.
    admin = os.path.join(common, "worktrees", os.path.basename(git_folder_of(worktree)))
    with tempfile.TemporaryDirectory() as scratch:
        index = shutil.copy2(Path(admin, "index"), scratch)
        env = {"GIT_DIR": admin, "GIT_WORK_TREE": worktree, "GIT_INDEX_FILE": index}
        read_git(worktree, *ignore, "add", "--all", "--sparse", env=env)
        base = (state.get("base") or ["HEAD"])[-1]
        return read_git(worktree, "diff-index", "--cached", "-p", "-M", base, env=env) or ""


def _as_text(text: str) -> str:
    """Git's bytes need not be UTF-8."""
    return os.fsencode(text).decode(errors="replace")
