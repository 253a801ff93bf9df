"""However a plan is changed between spells of work, the graph ends up as the file says."""

import json
import random

import pytest

from outlive.model.errors import TaskStateError
from support.graphs import everything, only
from support.plans import do, load_text
from support.runs import shown

KEYS = "abcde"


def table(rng, key):
    earlier = KEYS[: KEYS.index(key)]
    fields = {"description": rng.choice("xy"), "priority": rng.choice([0, 1])}
    fields["blocked_by"] = [other for other in earlier if rng.random() < 0.4]
    if rng.random() < 0.4:
        fields["for_each"] = rng.sample("123", rng.randint(1, 3))
    return fields


def as_toml(tables):
    return "".join(
        f'[[task]]\nkey = "{key}"\n' + "".join(f"{n} = {json.dumps(v)}\n" for n, v in each.items())
        for key, each in tables.items()
    )


def work(graph, most):
    for _ in range(most):
        do(graph, *(entry.view.id for entry in graph.ready(1)))


@only("sqlite")
@pytest.mark.parametrize("seed", range(6))
def test_every_key_ends_done_to_its_last_definition_after_its_blockers(graph, seed):
    rng = random.Random(seed)
    tables = {key: table(rng, key) for key in KEYS}
    for _ in range(8):
        key, other = rng.choice(KEYS), table(rng, "a")
        tables[key] = rng.choice([table(rng, key), tables[key] | other | {"blocked_by": []}])
        text = as_toml(tables)
        try:
            load_text(graph, "plan.toml", text)
        except TaskStateError:
            load_text(graph, "plan.toml", text, redo=True)
        before = everything(graph)
        load_text(graph, "plan.toml", text)
        assert everything(graph) == before
        work(graph, rng.choice([1, 4, 15]))
    work(graph, 15)

    def completed(name):
        history = graph.history(graph.resolve(f"p/{name}"))
        return next(event.seq for event in history if event.kind == "completed")

    for key, fields in tables.items():
        for name in [f"{key}/{item}" for item in fields.get("for_each", ())] or [key]:
            assert shown(graph, f"p/{name}").description == fields["description"]
            assert all(completed(blocker) < completed(name) for blocker in fields["blocked_by"])
            assert completed(name) <= completed(key)
