"""Agents: disposable workers with a durable identity, lineage and cognitive state.

The functions work inside a caller's transaction. `Agents` gives each one a transaction of its own.
"""

import builtins
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from msgspec import Struct, json
from msgspec.structs import asdict, force_setattr, replace

from outlive.model.errors import (
    AgentNotFound,
    InvalidArguments,
    LeaseLost,
    RecoveryExhausted,
    SpawnLimitReached,
)
from outlive.model.policy import RestartPolicy
from outlive.model.task import id_for
from outlive.model.values import (
    check_id,
    check_integer,
    check_kind,
    check_name,
    check_names,
    quoted,
    to_json,
)
from outlive.store.contract import Mode
from outlive.store.ledger import encode
from outlive.store.records.graph import LINEAGES, Lineage
from outlive.store.session import Session, Tx


class CognitiveState(Struct, frozen=True):
    """What a successor needs in order to carry on. Each part is any JSON."""

    context: Any = None
    observation: Any = None
    working_memory: Any = None
    decision: Any = None
    tool_state: Any = None
    checkpoint: Any = None


BLANK = CognitiveState()


class SpawnSpec(Struct, frozen=True):
    capabilities: Sequence[str] = ()
    cognitive: CognitiveState = BLANK
    successor_of: str | None = None  # the agent whose lineage this one joins
    task_id: str | None = None  # the one task that it exists for
    profile: str | None = None
    host: str | None = None
    not_before: float = 0.0

    def __post_init__(self) -> None:
        force_setattr(self, "capabilities", check_names(self.capabilities, "capabilities"))
        check_kind(self.cognitive, "cognitive", CognitiveState)
        if self.task_id is not None:
            check_id(self.task_id, "task_id")
        for name in ("successor_of", "profile", "host"):
            if (value := getattr(self, name)) is not None:
                force_setattr(self, name, check_name(value, name))
        if type(self.not_before) not in (int, float) or not 0 <= self.not_before < 2**62:
            raise InvalidArguments(f"not_before must be a time, not {quoted(self.not_before)}")


class Agent(Struct, frozen=True, omit_defaults=True):
    id: str
    lineage: str  # the id of its first ancestor
    born: float
    capabilities: tuple[str, ...] = ()
    cognitive: CognitiveState = BLANK
    alive: bool = True
    died: float | None = None
    not_before: float = 0.0
    task_id: str | None = None
    profile: str | None = None
    host: str | None = None


_agent = json.Decoder(Agent).decode


def find(tx: Tx, agent_id: str | None) -> Agent | None:
    """The agent, without its cognitive state."""
    docs = tx.ledger.agents.find([agent_id])() if agent_id else []
    return _agent(docs[0]) if docs else None


def require(tx: Tx, agent_id: str) -> Agent:
    agent = find(tx, check_name(agent_id, "agent id"))
    if agent is None:
        raise _not_found(agent_id)
    return agent


def run_on[T](session: Session, mode: Mode, agent_id: str, op: Callable[[Tx, Agent], T]) -> T:
    """Run `op` on one agent, in a transaction. A refusal creates no workspace."""
    check_name(agent_id, "agent id")
    if not session.store.exists():
        raise _not_found(agent_id)
    return session.run(mode, lambda tx: op(tx, require(tx, agent_id)))


def spawn(tx: Tx, spec: SpawnSpec, cap: int = 0) -> Agent:
    if cap and tx.ledger.agents.count_living() >= cap:
        raise SpawnLimitReached(f"{cap} agents are alive, which is the cap; wait for one")
    agent_id = id_for(None)
    agent = Agent(
        agent_id,
        lineage=agent_id if spec.successor_of is None else require(tx, spec.successor_of).lineage,
        born=tx.now(),
        capabilities=tuple(spec.capabilities),
        not_before=spec.not_before,
        task_id=spec.task_id,
        profile=spec.profile,
        host=spec.host,
    )
    tx.ledger.agents.add(agent.id, encode(agent))
    if spec.cognitive != BLANK:
        remember(tx, agent.id, spec.cognitive)
    return replace(agent, cognitive=spec.cognitive)


def set_alive(tx: Tx, agent: Agent, alive: bool, at: float | None = None) -> Agent:
    """An agent that is already dead keeps its time of death, from which a backoff runs."""
    if alive == agent.alive:
        return agent
    agent = replace(agent, alive=alive, died=None if alive else at or tx.now())
    tx.ledger.agents.save(agent.id, alive, encode(agent))
    return agent


@contextmanager
def retiring(tx: Tx, agent_ids: list[str]) -> Iterator[None]:
    """These agents are dead after the block. They are read along with its first read."""
    docs = tx.ledger.agents.find(agent_ids)
    yield
    for doc in docs():
        set_alive(tx, _agent(doc), False)


def recall(tx: Tx, agent_id: str) -> CognitiveState:
    parts = tx.ledger.agents.parts(agent_id)
    state = json.decode(parts.pop(0), type=CognitiveState) if 0 in parts else BLANK
    if not parts:
        return state
    earlier = state.context if isinstance(state.context, list) else []
    return replace(state, context=earlier + [json.decode(doc) for doc in parts.values()])


def remember(tx: Tx, agent_id: str, state: CognitiveState) -> None:
    _store(tx, agent_id, _parts(state))


def _parts(state: CognitiveState) -> list[str]:
    check_kind(state, "the state", CognitiveState)
    # Each part and each item of a context has the limits to itself, so that whatever was once
    # accepted can be handed to a successor.
    items = state.context if isinstance(state.context, list) else []
    fields = asdict(replace(state, context=[]) if items else state)
    whole = ",".join(f'"{name}":{to_json(value, name)}' for name, value in fields.items())
    return [f"{{{whole}}}", *(to_json(item, "context") for item in items)]


def _store(tx: Tx, agent_id: str, parts: list[str]) -> None:
    tx.ledger.agents.drop_parts([agent_id])
    tx.ledger.agents.add_parts(agent_id, 0, parts)


def lineage_of(tx: Tx, agent: Agent) -> Lineage:
    if tx.mode != "read":
        LINEAGES.lock(tx, agent.lineage)
    return LINEAGES.get(tx, agent.lineage) or Lineage()


def spent_before(tx: Tx, agent: Agent) -> int:
    """Restarts that the lineage had used before this agent's death."""
    lineage = lineage_of(tx, agent)
    return lineage.restarts - (lineage.charged == agent.id)


def charge_death(tx: Tx, agent: Agent, policy: RestartPolicy, restarts: int) -> None:
    """One death costs the lineage one restart, however many leases it ends.

    A lineage that took over a task also takes over the `restarts` that the task had used.
    """
    lineage = lineage_of(tx, agent)
    if lineage.charged != agent.id:
        restarts = max(restarts, lineage.restarts + 1)
        charged = Lineage(restarts, lineage.policy or policy, agent.id, unspent=True)
        LINEAGES.put(tx, agent.lineage, charged)


def spend_restart(tx: Tx, dead: Agent, policy: RestartPolicy) -> float:
    """Pay for a successor, unless the end of a lease already has. Returns its backoff."""
    lineage = lineage_of(tx, dead)
    policy = lineage.policy or policy
    if not (lineage.charged == dead.id and lineage.unspent):
        if lineage.restarts >= policy.max_restarts:
            raise RecoveryExhausted(
                f"the lineage of agent {dead.id} has used its {policy.max_restarts} restarts; "
                "find out why it dies, then `outlive retry` its task"
            )
        lineage = replace(lineage, restarts=lineage.restarts + 1, policy=policy, charged=dead.id)
    LINEAGES.put(tx, dead.lineage, replace(lineage, unspent=False))
    return policy.delay(lineage.restarts)


def note_successor(tx: Tx, dead: Agent) -> None:
    """The restart that a lease's end paid for has now been used."""
    lineage = lineage_of(tx, dead)
    if lineage.charged == dead.id and lineage.unspent:
        LINEAGES.put(tx, dead.lineage, replace(lineage, unspent=False))


def forgive(tx: Tx, agent_ids: Iterable[str]) -> None:
    if lineages := {_agent(doc).lineage for doc in tx.ledger.agents.find(agent_ids)()}:
        LINEAGES.drop(tx, *lineages)


class Agents:
    """`graph.agents`. Nothing here touches a task."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def spawn(self, spec: SpawnSpec | None = None, *, cap: int = 0) -> Agent:
        """With a `cap`, refuse if that many agents are already alive."""
        spec = SpawnSpec() if spec is None else spec
        check_kind(spec, "spec", SpawnSpec)
        check_integer(cap, "cap")
        if not self._session.store.exists():  # a refusal must not create a workspace
            _parts(spec.cognitive)
            if spec.successor_of is not None:
                raise _not_found(spec.successor_of)
        return self._session.run("lease", spawn, spec, cap)

    def get(self, agent_id: str) -> Agent:
        """Living or dead."""
        return run_on(self._session, "read", agent_id, whole)

    def list(self) -> builtins.list[Agent]:
        """The living, oldest first."""

        def living(tx: Tx) -> list[Agent]:
            return [whole(tx, _agent(doc)) for doc in tx.ledger.agents.living()]

        return self._session.run("read", living)

    def kill(self, agent_id: str) -> None:
        run_on(self._session, "lease", agent_id, lambda tx, agent: set_alive(tx, agent, False))

    def set_cognitive_state(self, agent_id: str, state: CognitiveState) -> None:
        parts = _parts(state)
        run_on(self._session, "lease", agent_id, lambda tx, it: _store(tx, _writable(it), parts))

    def extend_context(self, agent_id: str, items: Sequence[Any]) -> None:
        """Append to `cognitive.context`, at a cost that does not depend on its length."""
        if not isinstance(items, list | tuple):
            raise InvalidArguments(f"items must be a list, not {quoted(items)}")
        docs = [to_json(item, "context") for item in items]

        def extend(tx: Tx, agent: Agent) -> None:
            rows = tx.ledger.agents
            rows.add_parts(agent.id, rows.last_part(_writable(agent)) + 1, docs)

        run_on(self._session, "lease", agent_id, extend)

    def recover(self, agent_id: str, state: CognitiveState) -> Agent:
        """Bring an agent back to life with this state."""
        parts = _parts(state)

        def revive(tx: Tx, agent: Agent) -> Agent:
            if (lineage := lineage_of(tx, agent)).charged == agent.id:
                anew = replace(lineage, charged=None, unspent=False)  # its next death costs again
                LINEAGES.put(tx, agent.lineage, anew)
            _store(tx, agent.id, parts)
            return replace(set_alive(tx, agent, True), cognitive=state)

        return run_on(self._session, "lease", agent_id, revive)

    def restart_count(self, agent_id: str) -> int:
        """Restarts charged to the agent's lineage."""
        return run_on(self._session, "read", agent_id, lineage_of).restarts

    def lineages(self) -> builtins.list[tuple[str, int]]:
        """(lineage, restarts) for each lineage that has been charged."""
        found = self._session.run("read", LINEAGES.all)
        return [(name, lineage.restarts) for name, lineage in found.items()]


def whole(tx: Tx, agent: Agent) -> Agent:
    """With its cognitive state. One that exists for a task has the task's checkpoint, uncopied."""
    state = recall(tx, agent.id)
    if agent.task_id is not None and state.checkpoint is None:
        seqs = [record.state.seq for record in tx.ledger.find([agent.task_id]).values()]
        for saved in tx.ledger.payloads("checkpoint", seqs).values():
            state = replace(state, checkpoint=json.decode(saved))
    return replace(agent, cognitive=state)


def _not_found(agent_id: str) -> AgentNotFound:
    return AgentNotFound(f"there is no agent {quoted(agent_id)}; see `outlive agents`")


def _writable(agent: Agent) -> str:
    if agent.task_id is not None and not agent.alive:
        raise LeaseLost(f"the attempt of agent {agent.id} has ended; stop working on its task")
    return agent.id
