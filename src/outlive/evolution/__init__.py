"""Which set-up works best: strategies, and scores from their own attempts. No model is called.

strategies    named set-ups, of which one is active
attribution   running totals of ended attempts
scorer        a score from a total
feedback      writing scores back to strategies
"""

from outlive.evolution.attribution import Attribution
from outlive.evolution.feedback import ScoredFeedbackAdapter, StrategyScoreAdapter
from outlive.evolution.scorer import DeterministicScorer
from outlive.evolution.strategies import Strategy, StrategyStore
from outlive.store.records.evolution import Tally

__all__ = [
    "Attribution",
    "DeterministicScorer",
    "ScoredFeedbackAdapter",
    "Strategy",
    "StrategyScoreAdapter",
    "StrategyStore",
    "Tally",
]
