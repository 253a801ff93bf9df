"""Writing scores back to the strategies that earned them."""

from outlive.evolution import catalog
from outlive.evolution.attribution import Attribution
from outlive.evolution.scorer import DeterministicScorer
from outlive.evolution.strategies import StrategyStore
from outlive.model.errors import InvalidArguments
from outlive.store.records.evolution import Tally
from outlive.store.session import Tx


class StrategyScoreAdapter:
    def __init__(self, store: StrategyStore) -> None:
        self._store = store

    def write_active_score(self, score: float) -> None:
        """This changes the score alone, never which strategy is active."""
        self._store.graph.session.run("lease", lambda tx: self._store.set_score(_active(tx), score))


class ScoredFeedbackAdapter:
    def __init__(self, store: StrategyStore, scorer: DeterministicScorer | None = None) -> None:
        self._store = store
        self._scorer = scorer or DeterministicScorer()
        self._attribution = Attribution(store.graph)

    def apply(self) -> float:
        """Score each strategy on its own attempts, and return the active one's score."""
        self._attribution.catch_up()
        return self._store.graph.session.run("lease", self._write)

    def _write(self, tx: Tx) -> float:
        active, totals = _active(tx), self._attribution.by_strategy()
        # Attempts can end after their strategy has stopped being the active one.
        for strategy in self._store.list():
            if strategy.id != active and strategy.id in totals:
                earned = self._scorer.score(totals[strategy.id])
                if earned != strategy.score:  # a trial may have made hundreds of them
                    self._store.set_score(strategy.id, earned)
        score = self._scorer.score(totals.get(active, Tally()))
        StrategyScoreAdapter(self._store).write_active_score(score)
        return score


def _active(tx: Tx) -> str:
    catalog.lock(tx)  # so that it is still the active one at the commit
    active = catalog.pointers(tx).active
    if active is None:
        raise InvalidArguments("no active strategy; bootstrap the store, or activate one")
    return active
