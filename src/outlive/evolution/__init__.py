"""Which set-up works best: strategies, their scores, and trials between them. No model is called.

strategies    named set-ups, of which one is active
catalog       the same, inside a transaction
picker        which strategy each attempt is made under
attribution   running totals, folded from the history
scorer        a score from a total
feedback      writing scores back to strategies
trials        a trial's start, its draws and its end
odds          a trial's arithmetic
evidence      what is known, for a person to judge
"""

from outlive.evolution.attribution import Attribution
from outlive.evolution.evidence import Evidence, read_evidence
from outlive.evolution.feedback import ScoredFeedbackAdapter, StrategyScoreAdapter
from outlive.evolution.picker import StrategyPicker
from outlive.evolution.scorer import DeterministicScorer
from outlive.evolution.strategies import StrategyStore
from outlive.evolution.trials import Trials
from outlive.store.records.evolution import Strategy, Tally

__all__ = [
    "Attribution",
    "DeterministicScorer",
    "Evidence",
    "ScoredFeedbackAdapter",
    "Strategy",
    "StrategyPicker",
    "StrategyScoreAdapter",
    "StrategyStore",
    "Tally",
    "Trials",
    "read_evidence",
]
