"""Which fault strikes which task, and when.

Faults are tied to tasks and not to the clock, so they spread over a plan of any length.
"""

import random
from collections.abc import Sequence
from typing import Literal, get_args

from msgspec import Struct

from outlive.plans import Plan

Kind = Literal[
    "kill_agent",
    "suspend_agent",
    "kill_guardian",
    "kill_supervisor",
    "suspend_supervisor",
    "kill_worker",
    "suspend_worker",
]
KINDS: tuple[Kind, ...] = get_args(Kind)[:-2]  # for a plan
WORKER_KINDS: tuple[Kind, ...] = get_args(Kind)[-2:]  # for Python functions

USUAL_FAULTS = 12


class Fault(Struct, frozen=True):
    """It strikes `delay` seconds into an attempt at a task, or with None at its first checkpoint.

    If the work is over before then, it strikes between the work and the record of it. With
    `landing`, the delay runs from when the task's work enters the landing queue.
    """

    kind: Kind
    key: str  # of the task, as the plan has it. Empty for Python functions: whichever is running
    delay: float | None = None
    landing: bool = False


def schedule(
    plan: Plan, seed: int, count: int | None = None, mix: Sequence[Kind] = KINDS
) -> list[Fault]:
    """`count` faults, spread evenly over the tasks, with the kinds in the proportions of `mix`."""
    spared = spared_by(plan)
    if spared:
        mix = ["kill_agent"]  # any other kind can cost a bystander its lease
    unrun = {key for key, start in plan.progress.items() if start.status != "pending" or start.hold}
    unrun.update(spared)
    keys = [task.key for task in plan.tasks if not task.milestone and task.key not in unrun]
    if not keys:
        return []
    if count is None:
        count = min(USUAL_FAULTS, len(KINDS) * len(keys))
    rng = random.Random(seed)
    keys, kinds = rng.sample(keys, len(keys)), rng.sample(mix, len(mix))
    faults = []
    for n in range(count):
        # A task that saves no checkpoint is then run to its end, so only its last fault waits.
        waits = n >= count - len(keys) and rng.random() < 0.5
        delay = None if waits else _delay(rng)
        if n % len(kinds) == 0:
            rng.shuffle(kinds)
        faults.append(Fault(kinds[n % len(kinds)], keys[n % len(keys)], delay))
    return faults


def while_landing(faults: Sequence[Fault], seed: int) -> list[Fault]:
    """The same, except that every other task's last fault strikes its supervisor in the queue."""
    rng, moved = random.Random(seed), list(faults)
    last = {fault.key: place for place, fault in enumerate(faults)}
    for n, (key, place) in enumerate([*last.items()][::2]):
        kind: Kind = "suspend_supervisor" if n % 3 == 2 else "kill_supervisor"
        moved[place] = Fault(kind, key, rng.uniform(0, 0.1), landing=True)
    return moved


def schedule_for_functions(seed: int, count: int | None = None) -> list[Fault]:
    """Two kills of a worker for each suspension. The tasks are not known until they are made."""
    rng, mix = random.Random(seed), (WORKER_KINDS[0], *WORKER_KINDS)
    total = USUAL_FAULTS if count is None else count
    return [Fault(mix[n % len(mix)], "", _delay(rng)) for n in range(total)]


def _delay(rng: random.Random) -> float:
    return float(10 ** rng.uniform(-2, 0.5))  # 10 ms to 3 s, at every scale


def spared_by(plan: Plan) -> list[str]:
    """The tasks whose author has said that they must not be repeated unasked."""
    return [task.key for task in plan.tasks if task.resume == "manual"]
