"""A score from 0 to 1, by arithmetic alone."""

from outlive.model.values import check_seconds
from outlive.store.records.evolution import NEUTRAL, Tally

DEFAULT_SCALE = 30.0


class DeterministicScorer:
    """`scale` is the mean latency, in seconds, at which speed earns nothing."""

    def __init__(self, scale: float = DEFAULT_SCALE) -> None:
        self._scale = check_seconds(scale, "scale")

    def score(self, tally: Tally) -> float:
        count = tally.attempts
        if not count:
            return NEUTRAL
        return (
            0.70 * _clamp((tally.successes - tally.shortfall) / count)
            + 0.15 * _clamp(1 - tally.seconds / count / self._scale)
            + 0.10 * _clamp(1 - tally.retries / count / 5)
            + 0.05 * _clamp(1 - tally.recoveries / count / 3)
        )


def _clamp(value: float) -> float:
    return min(1.0, max(0.0, value))
