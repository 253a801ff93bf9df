"""The graph that a trial runs in: a temporary workspace, and on PostgreSQL a schema of its own."""

import json
import os
import shlex
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from msgspec import Struct

from outlive.chaos.faults import Fault
from outlive.graph import Graph, open_graph
from outlive.model.errors import InvalidArguments
from outlive.model.policy import DEFAULT_POLICY
from outlive.model.task import id_for
from outlive.model.values import quoted
from outlive.plans import Plan, load
from outlive.settings import ProfileSettings, read_settings
from outlive.store import disk
from outlive.store.workspace import SETTINGS_FILE, is_url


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
    profile: str | None = None  # the one for tasks that name none. By default, any


class Scratch(Struct, frozen=True):
    graph: Graph
    store: str  # with any password
    faults: dict[str, list[Fault]]  # those still to come, by task id

    @property
    def gates(self) -> str:
        """An attempt that has done its work waits while this folder has a file for its task.

        So even a task that takes a millisecond is still there to be struck.
        """
        return os.path.join(self.graph.workspace.root, "gates")

    def take_fault(self, task_id: str) -> None:
        del self.faults[task_id][0]
        if not self.faults[task_id]:
            del self.faults[task_id]
            disk.remove(os.path.join(self.gates, task_id))


@contextmanager
def scratch_for(plan: Plan, faults: Sequence[Fault], setup: Setup) -> Iterator[Scratch]:
    if not os.path.isdir(setup.cwd):
        raise InvalidArguments(f"{os.path.abspath(setup.cwd)} is not a folder to run commands in")
    store = setup.store
    if is_url(store):  # the last `graph` in a URL counts
        store += f"{'&' if '?' in store else '?'}graph=chaos_{os.urandom(6).hex()}"
    with ExitStack() as removal:
        root = tempfile.mkdtemp(prefix="outlive-chaos-")
        removal.callback(shutil.rmtree, root, ignore_errors=True)
        _write_settings(root, plan, len(faults), setup)
        with open_graph(root, store) as graph:
            if is_url(store):
                removal.callback(_drop, store)
            scratch = Scratch(graph, store, {})
            _fill(scratch, plan, faults, setup)
            if setup.keep:
                removal.pop_all()
            yield scratch


def _profiles(plan: Plan, setup: Setup) -> Mapping[str, ProfileSettings]:
    if not setup.agent:
        return setup.profiles
    needed = {task.capability.strip() for task in plan.tasks if task.capability} - {""}
    return {"command": ProfileSettings(tuple(setup.agent), tuple(sorted(needed)))}


def _write_settings(root: str, plan: Plan, faults: int, setup: Setup) -> None:
    tables: dict[str, dict[str, object]] = {
        "run": {
            "cwd": os.path.abspath(setup.cwd),
            "workers": setup.workers,
            "lease": setup.lease,
            # A fault costs a task one restart at most, so the usual budget is left for its own.
            "max_restarts": DEFAULT_POLICY.max_restarts + faults,
            "backoff": setup.backoff,
            "max_backoff": 1,
        }
    }
    if setup.profile:
        tables["run"]["agent"] = setup.profile
    for name, profile in _profiles(plan, setup).items():
        table_name = f"agents.{json.dumps(name, ensure_ascii=False)}"
        tables[table_name] = {"command": profile.command, "capabilities": profile.capabilities}
    lines = []
    for name, table in tables.items():
        lines += [f"[{name}]"]
        lines += [f"{key} = {json.dumps(v, ensure_ascii=False)}" for key, v in table.items()]
    disk.write(os.path.join(root, SETTINGS_FILE), os.fsencode("\n".join(lines)))
    read_settings(root)  # a refusal now, and not from each supervisor


def _fill(scratch: Scratch, plan: Plan, faults: Sequence[Fault], setup: Setup) -> None:
    graph = scratch.graph
    load(graph, plan)
    records = {entry.record.spec.id: entry.record for entry in graph.entries()}
    profiles = _profiles(plan, setup)
    for record in records.values():
        spec = record.spec
        named = spec.agent or setup.profile
        able = [profile for name, profile in profiles.items() if named in (None, name)]
        if spec.command or spec.milestone:
            continue
        if any(spec.capability in (None, *profile.capabilities) for profile in able):
            continue
        if record.state.stage != "done":
            needs = f" and the capability {quoted(spec.capability)}" if spec.capability else ""
            raise InvalidArguments(
                f"{plan.source}: task {quoted(spec.name)} has no command; give an agent's "
                f"command after --, or {SETTINGS_FILE} a profile with a plain command{needs}"
            )
    for fault in faults:
        scratch.faults.setdefault(id_for(f"{plan.name}/{fault.key.strip()}"), []).append(fault)
    os.mkdir(scratch.gates)
    with graph.transaction():
        for task_id in scratch.faults:
            gate = os.path.join(scratch.gates, task_id)
            disk.write(gate, b"")
            wait = f"while [ -e {shlex.quote(gate)} ]; do sleep 0.05; done"
            graph.edit(task_id, verify=f"{wait}\n{records[task_id].spec.verify or ''}")


def _drop(url: str) -> None:
    from outlive.store.postgres.store import PostgresTaskStore
    from outlive.store.postgres.url import parse

    PostgresTaskStore(None, parse(url)).drop()
