"""A task's attempts, their marks and their logs, in a real Chromium."""

import re
from itertools import combinations

import pytest
from playwright.sync_api import expect

from support import wait_until
from support.board import add_plan, button, card
from support.graphs import kinds, only
from support.runs import UNTIL_GO, words, write_plan

pytestmark = only("sqlite")

SELECTION = "getSelection().toString()"


@pytest.fixture
def log_file(cli, live, workspace):
    """The log of a finished task, `p/a`, for a test to write in."""
    task = live.create("a", key="p/a", command="echo")
    cli("run")
    return workspace / ".agent_tutorial/logs" / f"{task.id}.1.log"


def overlap(one, other):
    return all(
        one[start] < other[start] + other[size] and other[start] < one[start] + one[size]
        for start, size in (("x", "width"), ("y", "height"))
    )


def test_a_quick_failure_has_a_mark_of_its_own(graph, clock, serve, visit):
    clock.now = 1_700_000_000
    for subject, seconds in [("before", 60), ("one", 0.2), ("two", 0.2), ("after", 60)]:
        graph.create(subject)
        lease = graph.acquire("w", ttl=100)
        clock.advance(seconds)
        lease.complete() if seconds == 60 else lease.fail()
    page = visit(serve())
    expect(page.locator("#timeline .held")).to_have_text(["one", "two"])
    boxes = [bar.bounding_box() for bar in page.locator(".attempt").all()]
    assert min(box["width"] for box in boxes) > 15
    assert not any(overlap(*pair) for pair in combinations(boxes, 2))
    expect(page.locator(".legend [data-sign='!']")).to_be_visible()


def test_a_hold_says_who_and_shows_what_the_trap_printed(cli, live, workspace, serve, visit):
    trap = "trap 'echo cleaned up; exit' TERM"
    task = live.create("a", command=f"{trap}; echo started; while :; do sleep 0.05 || :; done")
    cli.start("run")
    page = visit(serve("--as", "ada"))
    card(page, "a").click()
    expect(page.locator("#log")).to_contain_text("started")
    button(page, "Hold…").click()
    page.get_by_label("Reason").fill("too slow")
    page.keyboard.press("Enter")
    expect(page.locator("#detail-why")).to_have_text("Held by ada: too slow")
    expect(page.locator("#attempts span")).to_have_text("1. held by ada")
    expect(page.locator("#log")).to_contain_text("cleaned up")

    # A trap may print after the page has seen the end. This one has too little time to wait for it.
    with page.expect_response(re.compile("/api/log")):
        pass
    with (workspace / ".agent_tutorial/logs" / f"{task.id}.1.log").open("a") as log:
        log.write("last words\n")
    expect(page.locator("#log")).to_contain_text("last words")
    assert "revoked" not in page.content()


def test_retry_happens_once_and_says_when_no_run_is_live(cli, live, workspace, serve, visit):
    task = live.create("a", command="echo ran >>runs; echo 'No such table'; exit 1")
    cli("run", status=1)
    page = visit(serve())
    expect(page.locator("#list .held small")).to_have_text("No such table")
    card(page, "a").click()
    expect(page.locator("#detail-why")).to_contain_text("No such table")
    button(page, "Retry").dblclick()
    expect(page.locator("#detail-advice")).to_contain_text("No run is live")
    expect(page.locator("#confirm")).to_be_hidden()
    assert "is due" not in page.locator("#detail").text_content()
    cli(*page.locator("#detail-advice code").text_content().split()[1:], status=1)
    expect(page.locator("#log-title")).to_have_text("Log of attempt 2")
    assert (kinds(live, task).count("retried"), len(words(workspace / "runs"))) == (1, 2)


def test_retry_says_when_the_plan_file_has_changed(cli, workspace, serve, visit):
    cli("run", write_plan(workspace, a="false"), status=1)
    page = visit(serve(), "task=plan/a")
    expect(button(page, "Retry")).to_be_visible()
    write_plan(workspace, a="true")
    button(page, "Retry…").click()
    expect(page.locator("#confirm")).to_contain_text("plan.toml has changed")
    button(page, "Cancel").click()
    expect(page.locator("#detail-advice code")).to_have_text("outlive run plan.toml")
    cli("run", "plan.toml")
    expect(page.locator("#detail-phase")).to_have_text("done")


def test_a_log_reads_as_in_a_terminal_and_can_be_enlarged(log_file, serve, visit):
    frame = f'  File "{"/srv" * 15}/app.py", line 12, in main'
    bar = "".join(f"\r{n / 100:3.0f}%|{'█' * (n // 500):20}|" for n in range(10_001))
    colours = "\x1b[31mred\x1b(B\x1b[m spinner |\b/\b-\bdone"
    log_file.write_text(f"WARNING early\n{'x' * 118_000}\n{bar}\n{colours}\n{frame}\n")
    page = visit(serve(), "task=p/a")
    log = page.locator("#log")
    expect(log).to_contain_text("in main")
    lines = log.text_content().splitlines()
    assert (lines[0], log.text_content().count("x")) == ("WARNING early", 118_000)
    assert lines[-4:-1] == [f"100%|{'█' * 20}|", "red spinner done", frame]
    expect(log.get_by_text("red", exact=True)).to_have_css("color", "rgb(185, 43, 39)")
    assert log.get_by_text("in main").bounding_box()["height"] < 20
    button(page, "Enlarge").click()
    size = log.bounding_box()
    assert (size["width"] > 1300, size["height"] > 700) == (True, True)
    page.keyboard.press("Escape")
    expect(button(page, "Enlarge")).to_be_visible()


def test_a_growing_log_leaves_its_reader_alone(log_file, serve, visit):
    def grow(text):
        with log_file.open("a") as file:
            file.write(text)

    grow("".join(f"line {n}\n" for n in range(100)) + "bar 1%")
    page = visit(serve(), "task=p/a")
    log, more = page.locator("#log"), page.locator("#log-more")
    log.get_by_text("bar 1%").dblclick(position={"x": 8, "y": 8})
    grow("\rbar 2%\nsecond\n")
    expect(more).to_be_visible()
    assert page.evaluate(SELECTION) == "bar"
    page.keyboard.press("Shift+ArrowRight")
    assert page.evaluate(SELECTION) == "bar "
    more.click()
    expect(log).to_contain_text("bar 2%")

    log.evaluate("(log) => log.scrollTo(0, 300)")
    grow("".join(f"more {n}\n" for n in range(6000)))
    expect(more).to_be_visible()
    assert log.evaluate("(log) => log.scrollTop") == 300
    expect(log).to_contain_text("line 0")
    more.click()
    expect(log.get_by_text("more 5999")).to_be_in_viewport()
    expect(page.locator("#log-cut")).to_be_visible()


def test_a_new_attempt_does_not_take_the_log_away(cli, live, workspace, serve, visit):
    work = f"echo attempt $OUTLIVE_ATTEMPT; {UNTIL_GO}; [ $OUTLIVE_ATTEMPT = 2 ]"
    task = live.create("a", command=work, retries=1)
    live.create("b", blocked_by=[task.id], command="true")
    cli.start("run", "--backoff", "0")
    page = visit(serve())
    card(page, "a").click()
    log = page.locator("#log")
    expect(log).to_contain_text("attempt 1")
    (workspace / "go").touch()
    wait_until(lambda: live.get(task.id).status == "completed")
    later = page.get_by_role("button", name="Go to attempt 2")
    expect(later).to_be_visible()
    expect(log).to_contain_text("attempt 1")
    later.click()
    expect(log).to_contain_text("attempt 2")

    first = page.locator("#attempts .row").first
    first.press("Enter")
    expect(log).to_contain_text("attempt 1")
    expect(first).to_be_focused()
    for key in ("Shift+ArrowRight", "ArrowRight"):
        log.press(key)
        expect(page.locator("#detail-subject")).to_have_text("a")


def test_every_blocker_and_attempt_can_be_reached_with_the_log_in_view(live, serve, visit):
    blockers = [f"b{n}" for n in range(40)]
    ids = add_plan(live, "p", dict.fromkeys(blockers, ()) | {"a": blockers})
    with live.transaction():
        for key in blockers:
            live.skip(ids[key])
        for _ in range(104):
            live.acquire("w").release()

    def fail(lease):
        raise KeyError("the last words")

    live.work(fail)
    page = visit(serve(), "task=p/a")
    expect(page.locator("#log").get_by_text("KeyError: 'the last words'")).to_be_in_viewport()
    attempts = page.locator("#attempts .row")
    expect(attempts).to_have_count(105)
    expect(attempts.last).to_be_in_viewport()
    button(page.locator("#detail"), "28 more…").click()
    expect(page.locator("#detail-below .row")).to_have_count(40)
