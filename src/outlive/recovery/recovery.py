"""From a dead agent to a successor at work. Every step is one transaction, so a recovery that
is itself killed leaves nothing behind, and the next one simply does it."""

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import suppress

from msgspec import Struct, json
from msgspec.structs import replace

from outlive import agents
from outlive.agents import Agent, CognitiveState, SpawnSpec
from outlive.graph import Graph, Lease, claims, dispatch, leases
from outlive.graph.lookup import check_task, not_found, require
from outlive.model import rules
from outlive.model.errors import (
    InvalidArguments,
    OutliveError,
    SpawnDisabled,
    SpawnLimitReached,
    TaskStateError,
)
from outlive.model.policy import RestartPolicy
from outlive.model.state import DEFAULT_TTL, Outcome, Record, Terms, Want
from outlive.model.values import check_function, check_kind, check_name, storable
from outlive.recovery.spawner import EvolutionAwareSpawner
from outlive.store.session import Tx

ANY_TASK = Want()


class Placement(Struct, frozen=True):
    """How a task is to be run: the terms of its lease, and what its agent is able to do."""

    terms: Terms
    capabilities: tuple[str, ...] = ()


class Recovery:
    """`launch` gets each recovered lease once it is committed, and starts the successor.

    `place` lets a runtime choose the terms. By default they are the graph's, with `policy`.
    """

    def __init__(
        self,
        graph: Graph,
        policy: RestartPolicy | None = None,
        spawner: EvolutionAwareSpawner | None = None,
        launch: Callable[[Lease], object] | None = None,
        *,
        place: Callable[[Tx, Record], Placement] | None = None,
    ) -> None:
        check_kind(graph, "graph", Graph)
        self._graph = graph
        self._run = graph.session.run
        self._policy = graph.policy if policy is None else policy
        check_kind(self._policy, "policy", RestartPolicy)
        if launch is not None:
            check_function(launch, "launch")
        self._spawner = spawner or EvolutionAwareSpawner(graph.agents)
        self._launch = launch
        self._place = place or self._place_here

    def requeue_expired_leases(
        self, *, by_expiry: bool = True, spare: Container[int] = ()
    ) -> list[str]:
        """Requeue overdue leases, or hold those that may not restart. Returns the requeued ids."""
        if not self._graph.exists():
            return []
        ended = self._run("write", leases.requeue, by_expiry=by_expiry, spare=spare)
        return [state.id for state in ended if state.hold is None]

    def recover_task_checkpoint(self, task_id: str, replacement_id: str | None = None) -> Lease:
        """Lease a requeued task to a new agent, or to the one named, with its checkpoint."""
        check_task(task_id)
        if replacement_id is not None:
            check_name(replacement_id, "replacement_id")
        if not self._graph.exists():
            raise not_found(task_id)

        def recover(tx: Tx) -> Lease:
            # An overdue lease already reads as requeued, so it must act as one.
            if (state := require(tx, task_id).state).lease is not None:
                overdue = [each for each in leases.overdue(tx) if each[0].spec.id == state.id]
                leases.end(tx, overdue, rules.ENGINE)
            record = require(tx, task_id)
            if not record.state.requeued or record.state.status != "in_progress":
                raise TaskStateError(
                    f"task {record.spec.name} is not requeued, so there is nothing to recover"
                )
            placement = self._place(tx, record)
            rules.check_takeable(record, supervised=placement.terms.supervised)
            claims.check_unblocked(tx, record)
            claims.check_due(tx, record)
            if replacement_id is None:
                return self._recover(tx, record, placement)
            return self._grant(tx, record, _briefed(tx, replacement_id, record), placement.terms)

        return self._run("write", recover)

    def restart_agent(
        self,
        dead_id: str,
        cognitive: CognitiveState | None = None,
        capabilities: Sequence[str] | None = None,
    ) -> Agent:
        """Spawn a successor in the dead agent's lineage. By default it inherits from that agent."""

        def restart(tx: Tx, dead: Agent) -> Agent:
            wait = agents.spend_restart(tx, dead, self._policy)
            died = agents.set_alive(tx, dead, False).died or tx.now()
            return self._spawner.spawn_for_recovery(
                SpawnSpec(
                    dead.capabilities if capabilities is None else capabilities,
                    agents.whole(tx, dead).cognitive if cognitive is None else cognitive,
                    successor_of=dead.id,
                    not_before=died + wait,
                )
            )

        return agents.run_on(self._graph.session, "lease", dead_id, restart)

    def restart_count(self, agent_id: str) -> int:
        return self._graph.agents.restart_count(agent_id)

    def recover_from_agent_death(self) -> int:
        """The whole chain: requeue, then recover each task past its backoff. Returns how many."""
        self.requeue_expired_leases()
        recovered = 0
        try:
            while self._graph.exists() and self._run("write", self.recover_next):
                recovered += 1
        except SpawnLimitReached:
            pass
        except SpawnDisabled:
            if not recovered:
                raise
        return recovered

    def recover_next(self, tx: Tx, want: Want = ANY_TASK) -> Lease | None:
        """Recover the first requeued task that is past its backoff, if there is one."""
        due = dispatch.choose(tx, want, 1, ("requeued",))
        try:
            return next(self.start(tx, due), None)
        except SpawnLimitReached:
            if healing := dispatch.healing(tx, want, 1):
                return next(self.start(tx, healing))
            raise

    def start(self, tx: Tx, records: list[Record]) -> Iterator[Lease]:
        """Lease each of these ready or requeued tasks to a new agent: a `Dispatcher`'s grant."""
        for record in records:
            placement = self._place(tx, record)
            if record.state.requeued:
                # As a step of its own, so that a refusal leaves the rest of `tx` as it was.
                yield self._run("write", self._recover, record, placement)
            else:
                agent = self._spawner.spawn(_spawn_spec(record, placement))
                yield self._grant(tx, record, agent, replace(placement.terms, dedicated=True))

    def _recover(self, tx: Tx, record: Record, placement: Placement) -> Lease:
        agent = self._spawn_successor(tx, record, placement)
        return self._grant(tx, record, agent, replace(placement.terms, dedicated=True))

    def _grant(self, tx: Tx, record: Record, agent: Agent, terms: Terms) -> Lease:
        lease = self._graph.grant(tx, record, agent.id, terms)
        if (launch := self._launch) is not None:
            tx.after_commit.append(lambda: self._hand_over(lease, launch))
        return lease

    def _hand_over(self, lease: Lease, launch: Callable[[Lease], object]) -> None:
        try:
            launch(lease)
        except BaseException as error:
            # No successor started, so the task goes back for the next recovery, at no charge.
            outcome = Outcome("released", storable(f"its launch failed: {error!r}"))
            with suppress(OutliveError):
                self._run("write", leases.finish, [(lease.record, outcome)])
            raise

    def _spawn_successor(self, tx: Tx, record: Record, placement: Placement) -> Agent:
        dead = agents.find(tx, record.state.owner)
        known = agents.recall(tx, dead.id) if dead else agents.BLANK
        if dead is not None:
            agents.note_successor(tx, dead)
            if dead.task_id is not None:  # it has no other use for what its successor takes over
                tx.ledger.agents.drop_parts([dead.id])
        needed = (record.spec.capability,) if record.spec.capability else ()
        spec = replace(
            _spawn_spec(record, placement),
            capabilities=placement.capabilities or (dead.capabilities if dead else needed),
            cognitive=replace(known, checkpoint=None),
            successor_of=dead.id if dead else None,
        )
        spawner = self._spawner
        return (spawner.spawn_for_recovery if record.state.healing else spawner.spawn)(spec)

    def _place_here(self, tx: Tx, record: Record) -> Placement:
        return Placement(replace(self._graph.terms(tx, DEFAULT_TTL), policy=self._policy))


def _briefed(tx: Tx, agent_id: str, record: Record) -> Agent:
    """A living agent, which now has the task's checkpoint."""
    agent, seq = agents.require(tx, agent_id), record.state.seq
    if not agent.alive:
        raise InvalidArguments(f"agent {agent.id} is dead; name a living one, or none")
    checkpoint = json.decode(tx.ledger.payloads("checkpoint", [seq]).get(seq, "null"))
    agents.remember(tx, agent.id, replace(agents.recall(tx, agent.id), checkpoint=checkpoint))
    return agent


def _spawn_spec(record: Record, placement: Placement) -> SpawnSpec:
    terms = placement.terms
    return SpawnSpec(
        placement.capabilities, task_id=record.spec.id, profile=terms.profile, host=terms.host
    )
