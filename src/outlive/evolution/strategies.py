"""Named set-ups, of which one is active and gives the spawn policy."""

import builtins
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from outlive.evolution import catalog, trials
from outlive.graph import Graph
from outlive.graph.controls import DEFAULT_IDENTITY
from outlive.model.errors import InvalidArguments
from outlive.model.values import check_name, quoted
from outlive.recovery import SpawnPolicy
from outlive.store.records.evolution import STRATEGIES, Strategy
from outlive.store.session import Tx


class StrategyStore:
    """Also a `SpawnPolicySource`."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._run = graph.session.run

    def bootstrap(self) -> None:
        """Seed an empty store with `bootstrap-root`, and make it active."""
        self._run("lease", catalog.bootstrap)

    def active(self) -> Strategy | None:
        return self._run("read", catalog.active)

    def active_spawn_policy(self) -> SpawnPolicy:
        return catalog.spawn_policy(self.active())

    def list(self) -> builtins.list[Strategy]:
        return [*self._run("read", STRATEGIES.all).values()]

    def in_use(self) -> builtins.list[Strategy]:
        """Those that an attempt may now be made under: the active one, and any on trial."""

        def read(tx: Tx) -> list[Strategy]:
            active, trial = catalog.active(tx), trials.current(tx)
            return ([active] if active else []) + (trials.candidates(tx, trial) if trial else [])

        return self._run("read", read)

    def add(self, strategy: Strategy | str, params: Mapping[str, Any] | None = None) -> Strategy:
        """Add a strategy, given whole or as an id and its params. This does not activate it."""
        if not isinstance(strategy, Strategy):
            strategy = Strategy(strategy, dict(params or {}))
        new = replace(strategy, id=check_name(strategy.id, "the strategy's id"))
        catalog.check_params(new.params)

        def add(tx: Tx) -> Strategy:
            catalog.lock(tx)
            if STRATEGIES.get(tx, new.id):
                raise InvalidArguments(f"the strategy {quoted(new.id)} exists; set its params")
            return catalog.put(tx, new)

        return self._run("write", add)

    def set(self, strategy_id: str, params: Mapping[str, Any]) -> Strategy:
        """Change some params. None removes one."""
        catalog.check_params({name: value for name, value in params.items() if value is not None})

        def change(tx: Tx) -> Strategy:
            old = catalog.require(tx, strategy_id)
            if not all(name.startswith(catalog.SPAWN) for name in params):
                trials.check_not_on_trial(tx, old)
            merged = {
                k: value for k, value in (old.params | dict(params)).items() if value is not None
            }
            new = catalog.put(tx, replace(old, params=merged))
            if catalog.pointers(tx).active == new.id:
                catalog.activate(tx, new)
            return new

        return self._run("write", change)

    def set_score(self, strategy_id: str, score: float) -> None:
        def write(tx: Tx) -> None:
            old = catalog.require(tx, strategy_id)
            if old.score != score:
                catalog.put(tx, replace(old, score=score))

        self._run("lease", write)

    def activate(self, strategy_id: str, *, by: str = DEFAULT_IDENTITY) -> Strategy:
        """This ends a trial that is on: whoever calls it has decided."""

        def activate(tx: Tx) -> Strategy:
            strategy = catalog.require(tx, strategy_id)
            trials.stop(tx, by)
            catalog.activate(tx, strategy)
            return strategy

        return self._run("write", activate)
