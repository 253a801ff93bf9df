"""The graph that a trial runs in: a temporary workspace, and on PostgreSQL a schema of its own."""

import json
import os
import shlex
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from msgspec import Struct

from outlive.chaos.calls import FunctionCall
from outlive.chaos.faults import Fault
from outlive.chaos.repository import clone
from outlive.graph import Graph, limits, open_graph
from outlive.model.errors import InvalidArguments
from outlive.model.limits import Limit
from outlive.model.policy import DEFAULT_POLICY
from outlive.model.task import id_for
from outlive.model.values import quoted
from outlive.plans import Plan, load
from outlive.settings import ProfileSettings, read_settings
from outlive.store import disk
from outlive.store.workspace import SETTINGS_FILE, is_url
lazy from outlive.store.postgres.store import PostgresTaskStore
lazy from outlive.store.postgres.url import parse


class Setup(Struct, frozen=True):
    cwd: str  # where the commands run
    store: str = "files"
    agent: Sequence[str] = ()  # takes the tasks that have no command
    supervisors: int = 2
    workers: int = 2  # for each supervisor
    lease: float = 1.0
    backoff: float = 0.02
    keep: bool = False  # leave the scratch graph behind
    profiles: Mapping[str, ProfileSettings] = {}  # plain ones, used if there is no `agent`
    limits: Mapping[str, Limit] = {}  # beside the plan's own
    worktrees: bool = False  # in a clone of the repository that `cwd` is in
    settings: Mapping[str, object] = {}  # more for [run], such as `agent`, `shell` and `verify`


class Scratch(Struct, frozen=True):
    graph: Graph
    store: str  # with any password
    call: bool  # its work is a call of a Python function, and not a plan
    clone: str | None  # with worktrees, the copy of the user's folder
    keys: dict[str, str]  # of the plan's tasks, by id
    faults: dict[str, list[Fault]]  # those still to come, by task id, or for a call under ""

    @property
    def gates(self) -> str:
        """An attempt that has done its work waits while this folder has a file for its task.

        So even a task that takes a millisecond is still there to be struck.
        """
        return os.path.join(self.graph.workspace.root, "gates")

    def take_fault(self, name: str) -> None:
        waiting = self.faults[name]
        taken = waiting.pop(0)
        if name and not taken.landing and all(fault.landing for fault in waiting):
            disk.remove(os.path.join(self.gates, name))


@contextmanager
def scratch_for(
    work: Plan | FunctionCall, faults: Sequence[Fault], setup: Setup
) -> Iterator[Scratch]:
    if not os.path.isdir(setup.cwd):
        raise InvalidArguments(f"{os.path.abspath(setup.cwd)} is not a folder to run commands in")
    store = setup.store
    if is_url(store):  # the last `graph` in a URL counts
        store += f"{'&' if '?' in store else '?'}graph=chaos_{os.urandom(6).hex()}"
    with ExitStack() as removal:
        root = tempfile.mkdtemp(prefix="outlive-chaos-")
        removal.callback(shutil.rmtree, root, ignore_errors=True)
        copy = clone(setup.cwd, root) if setup.worktrees else None
        profiles = _profiles(work, setup) if isinstance(work, Plan) else {}
        _write_settings(root, copy or setup.cwd, profiles, len(faults), setup)
        with open_graph(root, store) as graph:
            if is_url(store):
                removal.callback(_drop, store)
            graph.session.run("write", limits.define, setup.limits)
            scratch = Scratch(graph, store, not isinstance(work, Plan), copy, {}, {})
            if isinstance(work, Plan):
                load(graph, work)
                _check_runnable(graph, work, profiles, setup)
                _add_gates(scratch, work, faults)
            else:
                work.save(root)
                scratch.faults[""] = list(faults)
            if setup.keep:
                removal.pop_all()
            yield scratch


def _profiles(plan: Plan, setup: Setup) -> Mapping[str, ProfileSettings]:
    if not setup.agent:
        return setup.profiles
    needed = {task.capability.strip() for task in plan.tasks if task.capability} - {""}
    return {"command": ProfileSettings(tuple(setup.agent), tuple(sorted(needed)))}


def _write_settings(
    root: str, cwd: str, profiles: Mapping[str, ProfileSettings], faults: int, setup: Setup
) -> None:
    tables: dict[str, dict[str, object]] = {
        "run": {
            "cwd": os.path.abspath(cwd),
            "workers": setup.workers,
            "lease": setup.lease,
            # A fault costs a task one restart at most, so the usual budget is left for its own.
            "max_restarts": DEFAULT_POLICY.max_restarts + faults,
            "backoff": setup.backoff,
            "max_backoff": 1,
            "worktrees": setup.worktrees,
            "worktrees_dir": os.path.join(root, "worktrees"),
            **{name: value for name, value in setup.settings.items() if value is not None},
        }
    }
    for name, profile in profiles.items():
        table_name = f"agents.{json.dumps(name, ensure_ascii=False)}"
        tables[table_name] = {"command": profile.command, "capabilities": profile.capabilities}
    lines = []
    for name, table in tables.items():
        lines += [f"[{name}]"]
        lines += [f"{key} = {json.dumps(v, ensure_ascii=False)}" for key, v in table.items()]
    disk.write(os.path.join(root, SETTINGS_FILE), os.fsencode("\n".join(lines)))
    read_settings(root)  # a refusal now, and not from each supervisor


def _check_runnable(
    graph: Graph, plan: Plan, profiles: Mapping[str, ProfileSettings], setup: Setup
) -> None:
    for entry in graph.entries():
        spec = entry.record.spec
        if spec.command or spec.milestone or entry.record.state.stage == "done":
            continue
        where = f"{plan.source}: task {quoted(spec.name)}"
        if spec.approve:
            raise InvalidArguments(
                f"{where} waits for a person's approval, and what follows it would run many times; "
                "try a copy of the plan without them"
            )
        if spec.agent and setup.agent:
            graph.edit(spec.id, agent=None)  # the command stands in for every agent
        elif spec.agent and spec.agent not in profiles:
            raise InvalidArguments(
                f"{where} names the agent {quoted(spec.agent)}, which has no plain command; "
                "give a command after --, to stand in for it"
            )
        named = None if setup.agent else spec.agent or setup.settings.get("agent")
        able = [profile for name, profile in profiles.items() if named in (None, name)]
        if not any(spec.capability in (None, *profile.capabilities) for profile in able):
            needs = f" and the capability {quoted(spec.capability)}" if spec.capability else ""
            raise InvalidArguments(
                f"{where} has no command; give an agent's command after --, or {SETTINGS_FILE} a "
                f"profile with a plain command{needs}"
            )


def _add_gates(scratch: Scratch, plan: Plan, faults: Sequence[Fault]) -> None:
    graph = scratch.graph
    ids = {task.key: id_for(f"{plan.name}/{task.key.strip()}") for task in plan.tasks}
    scratch.keys.update({task_id: key for key, task_id in ids.items()})
    for fault in sorted(faults, key=lambda fault: fault.landing):
        scratch.faults.setdefault(ids[fault.key], []).append(fault)
    os.mkdir(scratch.gates)
    with graph.transaction():
        for task_id, waiting in scratch.faults.items():
            if not waiting[0].landing:
                gate = os.path.join(scratch.gates, task_id)
                disk.write(gate, b"")
                wait = f"while [ -e {shlex.quote(gate)} ]; do sleep 0.05; done"
                own = graph.entry(task_id).record.spec.verify or ""
                graph.edit(task_id, verify=f"{wait}\n{own}")


def _drop(url: str) -> None:
    PostgresTaskStore(None, parse(url)).drop()
