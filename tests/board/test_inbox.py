"""The inbox, sweeps, functions and the strategies, in a real Chromium."""

import json
import re
import subprocess
import sys
from textwrap import dedent

import pytest
from playwright.sync_api import expect

from outlive.evolution import StrategyStore, Trials
from support.board import accessibility_faults, button, card, item, listed
from support.graphs import only
from support.runs import shown, write_plan

pytestmark = only("sqlite")

MARKUP = "<b>Which</b> region?"


@pytest.fixture
def night(cli, live):
    """A run that left a question, an approval, a failure and a person's hold."""
    mended = "[ -e mended ] || { echo loading; echo 'KeyError: price'; exit 1; }"
    live.create("asks", key="asks")
    live.work(lambda lease: lease.ask(MARKUP))
    live.create("ship", approve=True)
    fails = live.create("fails", key="fails", command=mended)
    live.create("report", key="report", command="true", blocked_by=[fails.id])
    cli("run", status=1)
    live.hold(live.resolve("report"), "not before Monday", by="ada")


def test_each_thing_in_the_inbox_has_its_reason_and_its_way_on(
    night, cli, live, workspace, serve, visit
):
    page = visit(serve(), "view=inbox", width=390)
    titles = ["Questions1", "Approvals1", "Failures1", "On hold1"]
    expect(page.locator("#inbox h3")).to_have_text(titles)
    for name, reason in [("asks", MARKUP), ("fails", "KeyError: price"), ("report", "ada: not")]:
        expect(item(page, name).locator(".reason")).to_contain_text(reason)

    button(page, "Answer…").click()
    button(page, "Answer").click()
    expect(page.locator("#confirm .refusal")).to_contain_text("the answer")
    page.locator("#confirm textarea").fill("north")
    page.keyboard.press("Escape")
    button(page, "Answer…").click()
    button(page, "Answer").click()
    button(page, "Decline").click()
    expect(item(page, "ship")).to_contain_text("user answered no")
    button(page, "Approve…").click()
    button(page, "Approve").click()
    button(item(page, "fails"), "Retry with a message…").click()
    page.locator("#confirm textarea").fill("Use the list price")
    page.keyboard.press("Enter")
    button(item(page, "report"), "Retry").click()
    expect(page.get_by_text("Nothing needs you")).to_be_visible()

    (workspace / "mended").touch()
    live.work(lambda lease: lease.ask(MARKUP))
    cli(*page.locator("#inbox-advice code").text_content().split()[1:])
    expect(page.locator("#verdict")).to_have_text("4 of 4 done")
    assert shown(live, "asks").result == "north"
    assert [each.text for each in shown(live, "fails").messages] == ["Use the list price"]


def test_redo_makes_a_new_task_under_the_key(live, serve, visit):
    first = live.create("write", key="write")
    live.create("check", key="check", blocked_by=[first.id])
    live.work(lambda lease: None)
    page = visit(serve(), "task=write")
    button(page, "Redo…").click()
    page.locator("#confirm textarea").fill("Shorter")
    page.get_by_label("Also redo").check()
    button(page, "Redo").click()
    expect(page.locator("#verdict")).to_have_text("2 of 4 done")
    page.locator("#list .ready").click()
    expect(page.locator("#detail-above")).to_contain_text("user: Shorter")


def test_a_sweep_is_one_row_and_one_group(cli, workspace, serve, visit):
    items = {"for_each": [f"i{n}" for n in range(30)], "subject": "Score {item}"}
    plan = write_plan(workspace, score=items | {"command": "[ $OUTLIVE_ITEM != i7 ]"})
    cli("run", plan, status=1)
    page = visit(serve())
    expect(page.locator("#list .row")).to_contain_text(["Score i7", "29 of 30 items done, 1 held"])
    expect(listed(page)).to_have_count(2)
    page.locator(".group", has_text="30 items").click()
    expect(page.locator("#detail-below h3").first).to_have_text("Items30")
    page.get_by_label("Search tasks").fill("i12")
    expect(card(page, "Score i12")).to_be_visible()
    button(page, "Review").click()
    expect(page.locator("#review .reason")).to_contain_text(["status 1", "29 of 30 items done"])
    expect(page.locator("#review .item:visible")).to_have_count(2)


def test_a_sweep_shows_its_time_left_and_the_limit_that_it_waits_for(cli, workspace, serve, visit):
    work = "while [ $OUTLIVE_ITEM != a ]; do sleep 0.1; done"
    uses = {"command": work, "uses": ["gpu"]}
    plan = write_plan(
        workspace, score={"for_each": list("abcd"), **uses}, train=uses | {"priority": -1}
    )
    (workspace / "outlive.toml").write_text("[limits]\ngpu = 1\n")
    cli.start("run", plan)
    page = visit(serve())
    limit = r"waits for the limit gpu \(1 at once\)"
    expect(page.locator("#list small")).to_have_text(
        [
            re.compile(rf"^1 of 4 items done, 1 running; {limit}; about \d+ s left$"),
            re.compile(limit),
        ]
    )


def test_a_function_shows_its_steps_and_children(cli, workspace, serve, visit):
    (workspace / "flow.py").write_text(
        dedent("""
        import outlive
        app = outlive.App(".", store="sqlite")

        @app.task
        async def square(ctx: outlive.Context, n: int) -> int:
            return n * n if n < 3 else int(await ctx.ask("And three?"))

        @app.task
        async def total(ctx: outlive.Context, most: int) -> int:
            numbers = await ctx.step("count", lambda: list(range(1, most + 1)))
            return sum(await ctx.map(square, numbers))

        if __name__ == "__main__":
            import asyncio
            asyncio.run(app.run(total, 3, key="sum"))
    """)
    )
    cli.started.append(subprocess.Popen([sys.executable, "flow.py"], cwd=workspace, env=cli.env))
    page = visit(serve())
    page.locator("#list .row", has_text="waits for its children").click()
    below = page.locator("#detail-below")
    expect(below.locator("section", has_text="Steps")).to_contain_text(
        re.compile(r"count.*\[1,2,3]")
    )
    expect(below.locator("section", has_text="Children").locator(".done")).to_have_count(2)
    below.locator(".held").click()
    button(page, "Answer…").click()
    page.locator("#confirm textarea").fill("9")
    page.keyboard.press("Enter")
    below.locator("section", has_text="Parent").locator(".done").click()
    expect(below.locator("section", has_text="Result").locator("pre")).to_have_text("14")


def test_a_trial_shows_its_evidence(cli, live, serve, visit):
    for name in ("cheap", "dear"):
        StrategyStore(live).add(name, {"model": name})
    Trials(live).start(["cheap", "dear"], seed=1)
    for n in range(4):
        live.create(f"t{n}", command="true")
    cli("run")
    evidence = json.loads(cli("strategy", "list", "--json").stdout)["trial"]
    page = visit(serve(), "view=strategies")
    trial = page.locator(".item", has_text="Trial 1 is on")
    expect(trial).to_contain_text(evidence["verdict"])
    expect(trial.locator("tbody th")).to_have_text(["cheap", "dear"])
    counts = [str(option["counted"]) for option in evidence["options"]]
    expect(trial.locator("td:nth-child(2)")).to_have_text(counts)
    assert accessibility_faults(page) == []


def test_the_page_passes_an_accessibility_check(night, serve, visit):
    page = visit(serve(), "task=fails")
    expect(page.locator("#log")).to_contain_text("KeyError")
    assert accessibility_faults(page) == []
    page.emulate_media(color_scheme="dark")
    assert accessibility_faults(page, "color-contrast") == []
    button(page, "Inbox 4").click()
    page.set_viewport_size({"width": 390, "height": 760})
    assert accessibility_faults(page) == []
    button(page, "Answer…").click()
    assert accessibility_faults(page) == []
    page.locator("#confirm .primary").evaluate("(button) => (button.textContent = '')")
    assert [rule for rule, *_ in accessibility_faults(page, "button-name")] == ["button-name"]
