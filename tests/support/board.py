"""Finding things on the board's page, and making graphs to show on it."""

from functools import cache

from outlive.graph.shape import Draft, reshape
from outlive.model.task import Spec, id_for


def card(page, subject):
    return page.locator(".card").filter(has=page.get_by_text(subject, exact=True))


def listed(page):
    return page.locator("#list .row > span")


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def item(page, name):
    """A card of the inbox or the review."""
    return page.locator(".item:visible").filter(has=button(page, name))


def add_plan(graph, plan, blockers, **subjects):
    """`blockers` maps each key to the keys that it waits for. Returns the ids, by key."""
    ids = {key: id_for(f"{plan}/{key}") for key in blockers}
    drafts = [
        Draft(
            Spec(
                ids[key],
                subjects.get(key, key),
                blocked_by=tuple(ids[each] for each in waits),
                key=f"{plan}/{key}",
                plan=plan,
            )
        )
        for key, waits in blockers.items()
    ]
    graph.session.run("shape", reshape, drafts, "test")
    return ids


def accessibility_faults(page, *rules):
    """What axe finds wrong with the page as it stands, by all of its rules or by these."""
    options = {"resultTypes": ["violations"]} | ({"runOnly": list(rules)} if rules else {})
    return [
        (violation["id"], node["target"], node["failureSummary"])
        for violation in _axe().run(page, options=options).response["violations"]
        for node in violation["nodes"]
    ]


@cache
def _axe():
    from axe_playwright_python.sync_playwright import Axe

    return Axe()
