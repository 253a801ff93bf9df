"""What was said, saved step by step as an agent's `cognitive.context`."""

import fcntl
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from outlive import agents
from outlive.agents import SpawnSpec
from outlive.graph import Graph
from outlive.model.errors import AgentNotFound, InvalidArguments, TaskStateError
from outlive.model.values import quoted
from outlive.store.records.coding import SOLOS, Solo
from outlive.store.session import Tx


class _Step(Struct, frozen=True, omit_defaults=True, kw_only=True, tag_field="step"):
    delegated: bool = False  # it belongs to the sub-agent


class Prompt(_Step, frozen=True, tag="prompt"):
    text: str
    supersedes: bool = False  # it stands in for a prompt just before it, which got no answer


class ToolCall(Struct, frozen=True):
    id: str
    name: str
    arguments: str  # JSON, if the model got that right


class ModelAnswer(_Step, frozen=True, tag="answer"):
    text: str
    calls: tuple[ToolCall, ...]
    message: Any  # as the provider needs it back, with its reasoning and signatures


class ToolResult(_Step, frozen=True, tag="result"):
    call_id: str
    name: str
    text: str


Step = Prompt | ModelAnswer | ToolResult


class Conversation:
    """With no `agent_id`, it is not saved."""

    def __init__(
        self, graph: Graph, agent_id: str | None, saved: list[Step], *, delegated: bool = False
    ) -> None:
        self._graph = graph
        self._delegated = delegated
        self.agent_id = agent_id
        self.steps: list[Step] = []
        for step in saved:
            if step.delegated == delegated:
                self._keep(step)
        # Calls run one at a time, so what follows the agent's last step is the sub-agent at work.
        start = len(saved)
        while start and saved[start - 1].delegated:
            start -= 1
        self._unfinished = saved[start:]

    @classmethod
    @contextmanager
    def open(cls, graph: Graph, agent_id: str) -> Iterator[Self]:
        """For one process at a time: two would interleave their steps."""
        with open(os.path.join(graph.workspace.folder(), "conversations.lock"), "a") as lock:
            try:
                fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, zlib.crc32(agent_id.encode()))
            except BlockingIOError, PermissionError:
                raise TaskStateError(
                    f"conversation {agent_id[:8]} is running in another process; stop that first"
                ) from None
            context = graph.agents.get(agent_id).cognitive.context
            # An earlier attempt may have been another kind of agent, with a context of its own.
            items = context if isinstance(context, list) else []
            ours = [item for item in items if isinstance(item, dict) and "step" in item]
            yield cls(graph, agent_id, msgspec.convert(ours, list[Step]))

    def add(self, step: Step) -> None:
        step = replace(step, delegated=self._delegated)
        if self.agent_id:
            self._graph.agents.extend_context(self.agent_id, [msgspec.to_builtins(step)])
        self._keep(step)
        self._unfinished = []

    def delegate(self) -> Conversation:
        """The sub-agent's: empty, unless one was at work when this process's forerunner died."""
        return Conversation(self._graph, self.agent_id, self._unfinished, delegated=True)

    def forget(self) -> None:
        if self.agent_id:
            known = self._graph.agents.get(self.agent_id).cognitive
            self._graph.agents.set_cognitive_state(self.agent_id, replace(known, context=None))
        self.steps = []

    @property
    def final(self) -> str | None:
        """The model's last words, if it has nothing more to do."""
        last = self.steps[-1] if self.steps else None
        return last.text if isinstance(last, ModelAnswer) and not last.calls else None

    @property
    def unanswered(self) -> tuple[ToolCall, ...]:
        """By position, since some servers give every call the same id."""
        for results, step in enumerate(reversed(self.steps)):
            if not isinstance(step, ToolResult):
                return step.calls[results:] if isinstance(step, ModelAnswer) else ()
        return ()

    def _keep(self, step: Step) -> None:
        match self.steps[-1:], step:
            case [Prompt()], Prompt(supersedes=True):
                self.steps.pop()
        self.steps.append(step)


def begin_solo(graph: Graph, model: str, folder: str, identity: str) -> Solo:
    def begin(tx: Tx) -> Solo:
        agent = agents.spawn(tx, SpawnSpec(profile="builtin"))
        # No supervisor would record its death, and it would then fill a spawn cap for ever.
        agents.set_alive(tx, agent, False)
        solo = Solo(agent.id, model, folder, identity, tx.now())
        SOLOS.put(tx, solo.id, solo)
        return solo

    return graph.session.run("lease", begin)


def find_solo(graph: Graph, prefix: str = "") -> Solo:
    """The one whose id starts so, or else the newest."""
    known = graph.session.run("read", SOLOS.all)
    found = [solo for solo in known.values() if solo.id.startswith(prefix)]
    if not found:
        which = f" {quoted(prefix)}" if prefix else ""
        raise AgentNotFound(f"this workspace has no conversation{which}; start one with a prompt")
    if prefix and len(found) > 1:
        raise InvalidArguments(f"{quoted(prefix)} fits several conversations; give more of the id")
    return max(found, key=lambda solo: solo.started)
