"""A seeded night: a person's moves and kills, with promise 6 checked after each, and a morning.

world      the repository, its plans, and a record of what the person did
person     the moves
terminal   starting, trapping and killing a command
stand_ins  the agent, the check, and a git that can be trapped
checker    what must hold
"""

import random
from collections import Counter

from nights import checker
from nights.person import ENDS, MOVES, Person, advice_in, new_task
from nights.world import World


def play(folder, store, seed, steps):
    """Returns what was done. If the promise is broken, that is in the error's notes."""
    dice = random.Random(seed)
    world = World(folder, store, _plans(dice), remote=dice.random() < 0.2)
    person = Person(world)
    world.log += [
        f"{p}/{k}: {task}" for p, tasks in world.plans.items() for k, task in tasks.items()
    ]
    try:
        person.dice = dice
        for plan in world.plans:
            person.start(plan)
            checker.check(world)
        for step in range(steps):
            # Dice of its own, so that a race which goes otherwise changes the later steps less.
            person.dice = random.Random(f"{seed} {step}")
            _step(person)
            checker.check(world)
        _morning(person)
    except AssertionError as error:
        kind = store if store in ("files", "sqlite") else "postgres"
        again = f"make soak-nights NIGHTS='--seed {seed} --steps {steps} --store {kind}'"
        error.add_note("\n".join([*world.log, f"It was played in {folder}. Again: {again}"]))
        raise
    finally:
        world.close()
    return world.log


def _plans(dice):
    """One plan, and now and then a second."""
    first = {}
    for number in range(1, dice.randint(3, 6) + 1):
        first[f"t{number}"] = new_task(dice, list(first))
    if dice.random() < 0.7:
        return {"plan": first}
    second = {"t1": new_task(dice, []), "t2": new_task(dice, ["t1"])}
    return {"plan": first, "next": second}


def _step(person):
    world, dice = person.world, person.dice
    trapped = [command for command in world.live if command.is_trapped]
    if trapped and (dice.random() < 0.4 or len(world.live) > 2):
        command, end = dice.choice(trapped), _choose(dice, ENDS)
        world.log.append(f"{end}: outlive {command.words[0]}")
        getattr(person, end)(command)
        world.wait()
        return
    while True:
        world.log.append(move := _choose(dice, MOVES))
        if getattr(person, move)() is not False:
            return


def _morning(person):
    """From here on the person only does as they are advised, and that has to finish the night."""
    world, person.is_patient = person.world, True
    world.log.append("morning")
    for command in world.live:
        command.let_go()
    world.wait()
    seen = Counter()
    while True:
        checker.check(world)
        status = person.type("status").output
        if not (advice := advice_in(status)):
            return checker.check_finished(world)
        seen[status] += 1
        assert seen[status] < 4 and seen.total() < 40, f"this advice leads nowhere:\n{status}"
        person.mend_by_hand(status)
        for line in advice:
            command = person.follow(line)
            if command and command.status and "$ " not in command.output:  # it was refused
                for remedy in advice_in(command.output)[:1]:
                    person.follow(remedy)


def _choose(dice, odds):
    return dice.choices(list(odds), odds.values())[0]
