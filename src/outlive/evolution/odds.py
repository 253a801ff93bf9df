"""A trial's arithmetic: what is believed of each option, which to try next, and when to stop.

The options are drawn by Thompson sampling, each factor on its own evidence. Nothing here reads or
writes the ledger.
"""

import math
from random import Random

from msgspec import Struct

from outlive.store.records.evolution import Choice, StrategyTrial, Sums

EVEN_SHARE = 0.25  # of draws, spread over the options that are not yet beaten
FALSE_ALARMS = 0.1  # the chance, over any length of trial, that one of two equals beats the other
FEWEST = 10  # results that an option needs before it can beat another, or be beaten
_TUNING = 0.1  # the bound in `beats` is tightest at some tens of results
_FITS = 3  # passes over the factors, in `beliefs`
_Z95 = 1.96


class Belief(Struct, frozen=True, gc=False):
    """What an option's tasks are worth on average, as a normal distribution."""

    tasks: int
    mean: float
    variance: float  # of the mean


def counted(trial: StrategyTrial) -> dict[str, tuple[Choice, Sums]]:
    """The results that count, by strategy."""
    return {
        name: (entrant.choice, entrant.measured if trial.measured else entrant.ended)
        for name, entrant in trial.entrants.items()
    }


def beliefs(trial: StrategyTrial) -> list[list[Belief]]:
    """For each factor, the belief in each of its options."""
    results = [(choice, sums) for choice, sums in counted(trial).values() if sums.tasks]
    sizes = [len(options) for options in trial.factors.values()]
    tasks = sum(sums.tasks for _, sums in results)
    centre = sum(sums.value for _, sums in results) / tasks if tasks else 0.0
    effects = [[0.0] * size for size in sizes]
    # Options are tried unevenly, and the mix changes as the trial learns. So each option is judged
    # on its results less the effects of the options that it was tried with.
    for _ in range(_FITS if len(sizes) > 1 else 1):
        found = []
        for factor, size in enumerate(sizes):
            totals = [[0.0, 0.0, 0.0] for _ in range(size)]
            for choice, sums in results:
                others = sum(map(list.__getitem__, effects, choice, strict=True))
                others -= effects[factor][choice[factor]]
                total = totals[choice[factor]]
                total[0] += sums.tasks
                total[1] += sums.value - sums.tasks * others
                total[2] += sums.value_squared - others * (2 * sums.value - sums.tasks * others)
            found.append([_belief(int(n), value, squared, centre) for n, value, squared in totals])
            effects[factor] = [belief.mean - centre for belief in found[-1]]
    return found


def _belief(tasks: int, value: float, squared: float, centre: float) -> Belief:
    # Two made-up results, a whole task apart around the trial's mean, keep a short run of equal
    # results from looking certain.
    count = tasks + 2
    mean = (value + 2 * centre) / count
    spread = squared + 2 * centre**2 + 0.5 - count * mean**2
    return Belief(tasks, mean, max(spread, 0.5) / count / (count - 1))


def beats(one: Belief, other: Belief) -> bool:
    """Whether `one` is clearly better. This may be asked after every result.

    A fixed threshold would be crossed by chance sooner or later. This one is the boundary of a
    mixture sequential probability ratio test, which grows just fast enough to prevent that.
    """
    if min(one.tasks, other.tasks) < FEWEST or one.mean <= other.mean:
        return False
    weight = _TUNING * one.tasks * other.tasks / (one.tasks + other.tasks)
    bound = (1 + 1 / weight) * (math.log(1 + weight) - 2 * math.log(FALSE_ALARMS))
    return (one.mean - other.mean) ** 2 > bound * (one.variance + other.variance)


def contenders(options: list[Belief]) -> list[int]:
    """The options that the leading one has not beaten, itself included."""
    leader = max(options, key=lambda belief: belief.mean)
    return [place for place, belief in enumerate(options) if not beats(leader, belief)]


def winner(factors: list[list[Belief]]) -> Choice | None:
    left = [contenders(options) for options in factors]
    return tuple(places[0] for places in left) if all(len(each) == 1 for each in left) else None


def draw(factors: list[list[Belief]], seed: int, drawn: int) -> Choice:
    """The choice for a trial's next task, after `drawn` others."""
    random = Random(seed << 32 | drawn)
    return tuple(
        random.choice(contenders(options))
        if random.random() < EVEN_SHARE
        else _sample_best(options, random)
        for options in factors
    )


def chances(options: list[Belief], samples: int = 4000) -> list[float]:
    """Each option's chance of being the best."""
    random, wins = Random(0), [0] * len(options)
    for _ in range(samples):
        wins[_sample_best(options, random)] += 1
    return [count / samples for count in wins]


def _sample_best(options: list[Belief], random: Random) -> int:
    values = [random.gauss(belief.mean, math.sqrt(belief.variance)) for belief in options]
    return values.index(max(values))


def interval(sums: Sums) -> tuple[float, float]:
    """Wilson's 95% interval for the mean quality, narrowed where qualities lie between 0 and 1."""
    mean = min(1.0, max(0.0, sums.quality / sums.tasks))
    most = sums.tasks * mean * (1 - mean)  # the spread if every quality were 0 or 1
    spread = max(0.0, sums.quality_squared - sums.tasks * mean**2)
    pull = _Z95**2 / sums.tasks * (spread + 0.5) / (most + 0.5)
    reach = math.sqrt(pull * mean * (1 - mean) + pull**2 / 4)
    low, high = ((mean + pull / 2 + side * reach) / (1 + pull) for side in (-1, 1))
    return max(0.0, low), min(1.0, high)
