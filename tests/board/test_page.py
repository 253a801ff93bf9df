"""The page, in a real Chromium."""

import json
import os
import random
import re
import signal
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from outlive.graph import leases
from outlive.graph.shape import Draft, reshape
from outlive.model.state import Outcome
from outlive.model.task import Spec, id_for
from support.board import card, listed

pytestmark = pytest.mark.parametrize("store", ["sqlite"], indirect=True)

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"


def test_a_kill_shows_as_a_crash_a_backoff_and_a_successor(cli, live, workspace, serve, visit):
    (workspace / "markup").write_text(f"{MARKUP}\n")
    (workspace / "work.sh").write_text("""
        echo "attempt $OUTLIVE_ATTEMPT from $(outlive checkpoint) as $$."
        [ "$OUTLIVE_ATTEMPT" = 1 ] && outlive checkpoint 41 >/dev/null
        cat markup; printf '10%%\\r\\033[32m100%%\\033[0m\\n'
        until [ -e go ]; do sleep 0.05; done
        echo finished
    """)
    page = visit(serve())
    expect(page.get_by_text("No tasks yet")).to_be_visible()
    task = live.create(MARKUP, MARKUP, command="exec sh work.sh")
    live.create("after", blocked_by=[task.id], command="true")
    run = cli.start("run", "--backoff", "0.5")

    card(page, MARKUP).click()
    log = page.locator("#log")
    expect(log).to_contain_text(f"{MARKUP}\n100%")
    assert "10%" not in log.text_content()
    os.kill(int(re.search(r"as (\d+)\.", log.text_content())[1]), signal.SIGKILL)

    page.get_by_role("button", name="Go to attempt 2").click()
    expect(log).to_contain_text("attempt 2 from 41")
    crash = page.locator("#timeline .crash")
    expect(crash).to_have_attribute("title", re.compile("SIGKILL.*backoff of 0.5 s", re.DOTALL))
    successor = page.locator("#timeline .running")
    expect(successor).to_have_attribute("title", re.compile("resumed from a checkpoint"))
    for line in ("backoff", "successor"):
        expect(page.locator(f"#timeline path.{line}")).to_have_attribute("d", re.compile(r"^M\d"))
    expect(page.locator("#detail section:has-text('Checkpoint') pre").last).to_have_text("41")

    (workspace / "go").touch()
    expect(page.locator("#verdict")).to_have_text("2 of 2 done")
    expect(log).to_contain_text("finished")
    page.locator("#detail .row", has_text="1. crashed").click()
    expect(log).to_contain_text("attempt 1 from null")
    expect(page.locator("#detail-subject")).to_have_text(MARKUP)
    assert page.locator("main img, body script").count() == 0
    assert run.wait(30) == 0


def test_held_and_orphaned_tasks_come_first_with_their_reasons(live, workspace, serve, visit):
    live.create("ready")
    claimed, held = live.create("claimed"), live.create("parked")
    live.hold(held.id, MARKUP)
    script = f"import outlive; outlive.open().claim('{claimed.id}', 'bob', tied=True); input()"
    with subprocess.Popen([sys.executable, "-c", script], cwd=workspace, stdin=-1) as holder:
        page = visit(serve())
        expect(page.locator("#list .running")).to_contain_text("bob")
        holder.kill()
    expect(page.locator("#list .orphaned")).to_contain_text("bob, which claimed it, is gone")
    expect(listed(page)).to_have_text(["parked", "claimed", "ready"])
    expect(page.locator("#list .held small")).to_have_text(f"user: {MARKUP}")
    expect(page).to_have_title(re.compile(r"^\(2\) 0 of 3 done"))


def test_hold_retry_and_skip_move_the_longest_path(live, diamond, serve, visit):
    page = visit(serve())
    expect(page.locator(".on-path")).to_have_text(["start", "long", "longer", "end"])
    lefts = [card(page, name).bounding_box()["x"] for name in ("start", "long", "longer", "end")]
    assert lefts == sorted(set(lefts))

    card(page, "long").click()
    page.get_by_role("button", name="Hold…").click()
    page.get_by_label("Reason").fill("not today")
    page.keyboard.press("Enter")
    expect(page.locator("#detail-why")).to_have_text("Held by user: not today")
    page.get_by_role("button", name="Retry", exact=True).click()
    expect(page.locator("#detail-phase")).to_have_text("blocked")

    page.get_by_role("button", name="Skip…").click()
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Skip…").click()
    page.get_by_role("button", name="Skip", exact=True).click()
    expect(page.locator(".on-path")).to_have_text(["start", "short", "end"])
    kinds = [event.kind for event in live.history(diamond["long"])]
    assert kinds == ["created", "held", "retried", "skipped"]


def test_the_keyboard_reaches_search_graph_and_actions(diamond, serve, visit):
    page = visit(serve())
    expect(listed(page)).to_have_count(5)
    subject, press = page.locator("#detail-subject"), page.keyboard.press
    press("/")
    page.keyboard.type("LONG")
    expect(listed(page)).to_have_text(["long", "longer"])
    expect(page.locator(".card:not(.dim)")).to_have_text(["long", "longer"])
    for key, reached in [("Enter", "long"), ("j", "longer"), ("ArrowRight", "end")]:
        press(key)
        expect(subject).to_have_text(reached)
    press("Enter")
    expect(page.get_by_role("button", name="Hold…")).to_be_enabled()
    for _ in range(3):
        press("Tab")
    expect(page.get_by_role("button", name="Hold…")).to_be_focused()
    press("Escape")
    expect(card(page, "end")).to_be_focused()
    press("Escape")
    expect(listed(page)).to_have_count(5)
    page.get_by_role("button", name="1 ready").click()
    expect(listed(page)).to_have_text(["start"])


def test_a_task_shows_its_cost_and_result_in_light_and_dark(live, diamond, serve, visit):
    record = live.acquire("w").record
    outcome = Outcome("completed", result=json.dumps({"rows": 9}), facts={"cost": 1.25})
    live.session.run("write", leases.finish, [(record, outcome)])
    page = visit(serve())
    card(page, "start").click()
    expect(page.locator("#detail")).to_contain_text("$1.25 in all")
    expect(page.locator("#detail")).to_contain_text('"rows": 9')

    body, dark = page.locator("body"), "rgb(17, 20, 25)"
    expect(body).not_to_have_css("background-color", dark)
    page.emulate_media(color_scheme="dark")
    expect(body).to_have_css("background-color", dark)
    page.get_by_label("Switch between light and dark").click()
    expect(body).not_to_have_css("background-color", dark)


def test_any_shape_of_ten_thousand_tasks_is_folded_and_searchable(live, serve, visit):
    dice, size = random.Random(1), 3334
    shapes = {
        "chain": lambda n: range(n)[-1:],
        "fan": lambda n: range(n) if n == size - 1 else range(n)[:1],
        "tangle": lambda n: dice.sample(range(n), min(n, 2)),
    }
    drafts = []
    for plan, blockers in shapes.items():
        ids = [id_for(None) for _ in range(size)]
        for n, id_ in enumerate(ids):
            waits = tuple(ids[blocker] for blocker in blockers(n))
            drafts.append(Draft(Spec(id_, f"{plan} #{n}.", blocked_by=waits, plan=plan)))
    live.session.run("shape", reshape, drafts, "test")
    page = visit(serve())
    expect(page.locator("#path")).to_contain_text("3,334 tasks")
    for plan in shapes:
        page.get_by_label("Plan", exact=True).select_option(plan)
        cards = page.locator(".card").count()
        groups = page.locator(".group b").all_text_contents()
        assert cards < 250
        assert cards + sum(int(re.sub(r"\D", "", group)) for group in groups) == size
        page.get_by_label("Search tasks").fill("#2000.")
        page.keyboard.press("Enter")
        expect(card(page, f"{plan} #2000.")).to_be_in_viewport()
