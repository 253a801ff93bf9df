"""Whatever comes in, the answer is a value or an OutliveError, and a refusal changes nothing."""

import inspect
import json
import os
import resource
import sys
from contextlib import suppress

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import outlive
from outlive import OutliveError, RestartPolicy
from outlive.agents import CognitiveState, SpawnSpec
from outlive.model.task import id_for
from outlive.plans import load, read_plan
from outlive.recovery import EvolutionAwareSpawner, Recovery, SpawnPolicy
from outlive.store import taskfile
from outlive.tools import TOOLS, ToolContext
from support.graphs import NOBODY, everything, only
from support.taskfiles import TaskFiles

MINE, READY = id_for("mine"), id_for("ready")


class Text(str):
    pass


def deep(levels):
    value = []
    for _ in range(levels):
        value = [value]
    return value


ODD = [
    *(None, True, -1, 0, 2**63, 10**5000, 1.5, float("nan"), float("inf")),
    *("", " ", "a\0b", "\ud800", "%' OR 1=1; --", "x" * 2000, Text(MINE), NOBODY, b"bytes"),
    *([], [None], ["\ud800"], [[]], deep(5000), {}, {1: 2}, {"a"}, object(), print),
]

texts = st.text(st.characters(exclude_categories=()), max_size=8)
words = st.sampled_from(
    [
        MINE,
        READY,
        NOBODY,
        "1",
        "1.1",
        "a",
        "b",
        "pending",
        "completed",
        "done",
        "closed",
        "blocks",
        "parent-child",
    ]
)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts | words, inner, max_size=3),
    max_leaves=5,
)
scraps = st.binary(max_size=4) | st.sampled_from(
    [
        b"\\ud800",
        b"\\u0000",
        b"1e999",
        b"9" * 5000,
        b"[" * 5000,
        b'"',
        b"null",
        b"\r\n",
        b"\0",
        b"T001",
    ]
)


def furnish(graph):
    graph.create("mine", key="mine")
    graph.create("ready", key="ready")
    return graph.acquire("alice"), graph.agents.spawn().id


def calls(graph, lease, agent):
    """Every public call, each with arguments that it accepts."""
    good = {"task_id": MINE, "owner": "alice", "subject": "s", "reference": "mine", "state": None}
    good |= {"claim": lease.claim, "agent_id": agent, "dead_id": agent, "items": []}
    recovery, spawner = Recovery(graph), EvolutionAwareSpawner(graph.agents)
    inner = {"terms", "grant", "check_person", "close", "work", "check", "recover_next", "start"}
    inner |= {"requeue_expired_leases"}  # these take a runtime's own objects, or commit themselves
    for target in (graph, graph.agents, lease, recovery, spawner):
        if target is graph.agents:
            good = good | {"state": CognitiveState()}
        for name, method in inspect.getmembers(target, inspect.ismethod):
            if not name.startswith("_") and name not in inner:
                parameters = inspect.signature(method).parameters.values()
                needed = [
                    p.name for p in parameters if p.default is p.empty and p.name != "changes"
                ]
                names = [p.name for p in parameters if p.name != "changes"]
                names += outlive.graph.controls.EDITABLE if name == "edit" else ()
                arguments = {each: good.get(each, [MINE]) for each in needed}
                yield method, arguments, names
                if "task_id" in arguments:
                    yield method, arguments | {"task_id": READY}, names


class Undo(Exception):
    pass


def test_any_value_in_any_argument_is_accepted_or_refused(graph):
    lease, agent = furnish(graph)
    tried, accepted = 0, set()
    with graph.transaction():
        for method, good, names in calls(graph, lease, agent):
            for name in names:
                for odd in ODD:
                    with suppress(OutliveError, Undo), graph.transaction():
                        method(**good | {name: odd})
                        if name not in ("task_id", "reference"):
                            graph.entries(), graph.agents.list()  # what was stored reads back
                        accepted.add(method.__name__)
                        raise Undo
                    tried += 1
    assert tried > 2000 and accepted >= {"create", "edit", "acquire", "save", "spawn", "entries"}


@pytest.mark.parametrize("kind", [outlive.open, RestartPolicy, SpawnSpec, SpawnPolicy])
def test_any_value_given_to_a_constructor_is_accepted_or_refused(kind, workspace, monkeypatch):
    monkeypatch.chdir(workspace)
    for name in inspect.signature(kind).parameters:
        refusals = 0
        for odd in ODD:
            try:
                kind(**{name: odd})
            except OutliveError:
                refusals += 1
        assert refusals > len(ODD) / 2, name


def test_text_and_json_read_back_as_written_or_are_refused(graph):
    lease, _ = furnish(graph)

    @settings(max_examples=60)
    @given(texts, values)
    def write(text, value):
        with suppress(outlive.InvalidArguments):
            graph.edit(READY, subject=text, description=text)
            assert graph.get(READY).subject == graph.get(READY).description == text.strip()
        with suppress(outlive.InvalidArguments):
            lease.save(value)
            assert repr(graph.show(MINE).checkpoint) == repr(value)

    write()


@st.composite
def spliced(draw, data):
    for _ in range(draw(st.integers(1, 2))):
        start = draw(st.integers(0, len(data)))
        data = data[:start] + draw(scraps) + data[start + draw(st.integers(0, 6)) :]
    return data


@st.composite
def mutated(draw, document):
    """The same JSON with one value, at any depth, replaced or gone."""
    if not (isinstance(document, dict | list) and document and draw(st.integers(0, 9))):
        return draw(values)
    copy = document.copy()
    key = draw(st.sampled_from(list(copy) if isinstance(copy, dict) else range(len(copy))))
    if draw(st.integers(0, 9)) == 9:
        del copy[key]
    else:
        copy[key] = draw(mutated(copy[key]))
    return copy


def spoiled(document, write=json.dumps):
    return spliced(write(document).encode()) | mutated(document).map(lambda it: write(it).encode())


@only("files")
def test_any_task_file_is_adopted_or_refused_and_repair_always_mends_it(graph, workspace):
    furnish(graph)
    files = TaskFiles(workspace)

    @settings(max_examples=200)
    @given(spoiled(files.read(READY)))
    def edit(data):
        files.path(READY).write_bytes(data)
        try:
            graph.list()
        except OutliveError as error:
            assert READY in str(error)
            graph.check(repair=True)
        assert graph.get(READY) == taskfile.parse(f"{READY}.json", files.path(READY).read_bytes())

    edit()


def as_toml(document):
    tasks = document if isinstance(document, list) else [document]
    tables = [task if isinstance(task, dict) else {"key": task} for task in tasks]
    lines = [
        ["[[task]]", *(f"{json.dumps(k)} = {json.dumps(v)}" for k, v in t.items())] for t in tables
    ]
    return "\n".join(map("\n".join, lines))


def as_lines(document):
    return "\n".join(map(json.dumps, document if isinstance(document, list) else [document]))


EDGE = {"issue_id": "b", "depends_on_id": "a", "type": "blocks"}
SUBTASK = {"id": 1, "title": "s", "status": "pending", "dependencies": ["1.1", 1]}
PLANS = {
    "plan.toml": spoiled(
        [
            {"key": "a", "command": "true", "priority": 1, "timeout": 5, "retries": 1},
            {"key": "b", "subject": "s", "blocked_by": ["a"], "milestone": True, "resume": "auto"},
        ],
        as_toml,
    ),
    "issues.jsonl": spoiled(
        [
            {"id": "a", "title": "t", "status": "in_progress", "assignee": "x", "priority": 1},
            {
                "id": "b",
                "title": "t",
                "notes": "n",
                "updated_at": "2026-01-01T00:00:00Z",
                "dependencies": [EDGE],
            },
        ],
        as_lines,
    ),
    "tasks.json": spoiled(
        {
            "master": {
                "tasks": [
                    {"id": 1, "title": "t", "status": "done", "priority": "high", "details": "d"},
                    {"id": "2", "title": "t", "dependencies": [1], "subtasks": [SUBTASK]},
                ]
            }
        }
    ),
    "claude/1.json": spoiled(
        {
            "id": "1",
            "subject": "s",
            "status": "in_progress",
            "owner": "x",
            "blockedBy": ["2"],
            "blocks": [],
        }
    ),
    "tasks.md": spliced(
        b"## Phase 1: Setup\n- [x] T001 One\n## Phase 2: User Story 1\n"
        b"- [ ] T002 [P] [US1] Two (depends on T001)\n- [ ] T003 Three\n"
    ),
}


@only("sqlite")
@pytest.mark.parametrize("name", PLANS)
def test_any_plan_or_import_loads_whole_or_is_refused(graph, workspace, name):
    furnish(graph)
    path, loaded = workspace / name, []
    path.parent.mkdir(exist_ok=True)

    @settings(max_examples=150)
    @given(PLANS[name])
    def read(data):
        path.write_bytes(data)
        with suppress(Undo), graph.transaction():
            try:
                plan = read_plan(str(workspace / name.split("/")[0]), str(workspace))
                loaded.append(load(graph, plan).added)
            except OutliveError:
                assert len(graph.list()) == 2
            else:
                assert len(graph.list()) == 2 + loaded[-1]
            raise Undo

    read()
    assert any(loaded)


@only("sqlite")
@pytest.mark.parametrize("tool", list(TOOLS), ids=lambda tool: tool.name)
def test_any_tool_arguments_get_a_json_reply(graph, tool):
    furnish(graph)
    good = {"task_id": MINE, "subject": "s", "blocked_by": [READY], "cursor": "1"}
    good |= {"status": "pending", "phase": "ready"}

    @settings(max_examples=50)
    @given(mutated({name: good.get(name, "a") for name in tool.schema["properties"]}))
    def call(arguments):
        with suppress(Undo), graph.transaction():
            before = everything(graph)
            reply = TOOLS.call(ToolContext(graph, "alice"), tool.name, arguments)
            assert ("error" in json.loads(reply.text.encode())) == bool(reply.code)
            assert not reply.code or everything(graph) == before
            raise Undo

    call()


def doubled(value):
    for _ in range(60):
        value = [value, value]
    return value


def sparse(path):
    path.touch()
    os.truncate(path, 1 << 40)
    return str(path)


PAST_A_LIMIT = {
    "subject": lambda graph, lease, folder: graph.create("x" * 50_000_000),
    "description": lambda graph, lease, folder: graph.create("s", "é" * 50_000_000),
    "blockers": lambda graph, lease, folder: graph.create("s", blocked_by=[NOBODY] * 5_000_000),
    "wrong type": lambda graph, lease, folder: graph.create(doubled("x")),
    "shared text": lambda graph, lease, folder: lease.save(["x" * 1_000_000] * 1_000_000),
    "shared keys": lambda graph, lease, folder: lease.save([{"x" * 1_000_000: 1}] * 100_000),
    "shared numbers": lambda graph, lease, folder: lease.complete([10**4000] * 1_000_000),
    "shared lists": lambda graph, lease, folder: lease.save(doubled([0] * 4096)),
    "depth": lambda graph, lease, folder: lease.save(deep(10_000)),
    "plan": lambda graph, lease, folder: read_plan(sparse(folder / "plan.toml"), str(folder)),
    "endless plan": lambda graph, lease, folder: read_plan("/dev/zero", str(folder)),
}


@only("sqlite")
@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the cap")
@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_input_past_a_limit_is_refused_in_little_memory_and_time(children, workspace, case):
    def capped(graph, me):
        lease, _ = furnish(graph)
        cap = psutil.Process().memory_info().vms + (400 << 20)
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
        PAST_A_LIMIT[case](graph, lease, workspace)

    assert children.start(capped).hear() == "invalid_arguments"
