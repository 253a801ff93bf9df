"""The address, search, filters, small screens and the keyboard, in a real Chromium."""

import re
import signal

from playwright.sync_api import expect

from support.board import accessibility_faults, add_plan, button, card, listed
from support.graphs import only

pytestmark = only("sqlite")


def test_reload_back_and_a_copied_address_keep_the_place(diamond, serve, visit):
    board = serve()
    page = visit(board)
    page.get_by_label("Search tasks").press_sequentially("long")
    button(page, "4 blocked").click()
    card(page, "long").click()
    card(page, "longer").click()

    def is_at(page, subject):
        expect(page.locator("#detail-subject")).to_have_text(subject)
        expect(page.get_by_label("Search tasks")).to_have_value("long")
        expect(page.locator(".chip[aria-pressed=true]")).to_have_text("4 blocked")

    is_at(visit(board, page.url.partition("#")[2]), "longer")
    page.reload()
    is_at(page, "longer")
    page.go_back()
    is_at(page, "long")
    for _ in range(3):
        page.go_back()
    expect(listed(page)).to_have_count(5)
    assert page.url == board.url


def test_a_restarted_board_is_noticed_and_keeps_the_theme(diamond, serve, visit):
    board = serve()
    page = visit(board)
    page.get_by_label("Switch between light and dark").click()
    expect(listed(page)).to_have_count(5)
    board.process.terminate()
    expect(page.locator("#problem")).to_contain_text("Run `outlive board` again")
    board.process.wait(30)
    again = serve()
    assert (again.port, again.token == board.token) == (board.port, False)
    expect(page.locator("#problem")).to_contain_text("Open the new address")
    beside = serve()
    assert beside.port != board.port
    expect(visit(beside).locator("html")).to_have_attribute("data-theme", "dark")


def test_a_suspended_board_is_noticed_and_the_typed_reason_is_kept(live, diamond, serve, visit):
    board = serve()
    page = visit(board)
    card(page, "start").click()
    board.process.send_signal(signal.SIGSTOP)
    button(page, "Hold…").click()
    page.get_by_label("Reason").fill("not today")
    button(page, "Hold").click()
    expect(page.locator("#confirm .refusal")).to_contain_text("not answering")
    expect(page.locator("#problem")).to_contain_text("type `fg`")
    expect(page.get_by_label("Reason")).to_have_value("not today")
    board.process.send_signal(signal.SIGCONT)
    expect(page.locator("#detail-why")).to_have_text("Held by user: not today")
    expect(page.locator("#confirm")).to_be_hidden()
    expect(page.locator("#problem")).to_be_hidden()


def test_search_reads_all_of_a_subject_and_puts_the_right_task_first(live, serve, visit):
    keys = dict.fromkeys(["lint", "redeploy", "deploy", "wordy"], ())
    ids = add_plan(live, "deploy-site", keys, wordy=f"{'word ' * 100}needle")
    live.hold(ids["lint"], f"{'word ' * 100}haystack")
    page = visit(serve())
    for words, found in [
        ("needle", [re.compile("needle$")]),
        ("haystack", ["lint"]),
        ("deploy", ["deploy", "redeploy"]),
        ("deploy-site/lint", ["lint"]),
        ("site lint", ["lint"]),
    ]:
        page.get_by_label("Search tasks").fill(words)
        expect(listed(page)).to_have_text(found)


def test_what_is_looked_for_comes_into_view_with_its_neighbours(live, serve, visit):
    for n in range(14):
        live.create(f"lane {n}")
        live.acquire(f"w{n}").complete()
    ids = add_plan(live, "p", {f"s{n}.": [f"s{n - 1}."] * (n > 0) for n in range(40)})
    live.hold(ids["s35."])
    page = visit(serve())
    page.get_by_label("Search tasks").fill("s20.")
    expect(listed(page)).to_have_text(["s20."])
    page.keyboard.press("Enter")
    for name in ("s19.", "s20.", "s21."):
        expect(card(page, name)).to_be_in_viewport(ratio=1)
        expect(card(page, name)).not_to_contain_class("dim")
    expect(card(page, "s22.")).to_contain_class("dim")
    assert accessibility_faults(page, "color-contrast") == []
    for _ in range(2):
        page.keyboard.press("Escape")
    button(page, "1 ready").click()
    expect(card(page, "s0.")).to_be_in_viewport(ratio=1)
    page.keyboard.press("Escape")
    page.locator("#list .row", has_text="lane 12").click()
    expect(page.locator("#timeline [aria-current=true]")).to_be_in_viewport(ratio=1)


def test_two_plans_with_the_same_keys_can_be_told_apart(live, serve, visit):
    add_plan(live, "api", {"build": ()})
    live.hold(add_plan(live, "web", {"build": ()})["build"])
    page = visit(serve())
    expect(listed(page)).to_have_text(["web: build", "api: build"])
    page.get_by_label("Plan", exact=True).select_option("api")
    expect(listed(page)).to_have_text(["api: build"])
    expect(page).to_have_title(re.compile(r"^\(1\) 0 of 1 done"))
    expect(button(page, "1 in other plans needs you")).to_be_visible()
    page.keyboard.press("Escape")
    expect(listed(page)).to_have_count(2)


def test_narrow_screens_show_what_was_just_asked_for(diamond, serve, visit):
    page = visit(serve(), width=390)
    card(page, "end").click()
    expect(page.locator("#detail-subject")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    for width in (390, 1024):
        page.set_viewport_size({"width": width, "height": 760})
        page.get_by_label("Search tasks").fill("short")
        expect(listed(page)).to_have_text(["short"])
        listed(page).click()
        expect(page.locator("#detail-subject")).to_have_text("short")


def test_the_keyboard_goes_row_by_row_and_retraces_its_steps(live, serve, visit):
    wide = {f"t{n}": ["root"] for n in range(200)}
    live.skip(add_plan(live, "p", {"root": (), **wide, "last": ["t0"]})["root"], "no need", by="al")
    page = visit(serve(), "task=p/t28")
    subject = page.locator("#detail-subject")
    expect(subject).to_have_text("t28")
    for key, reached in [("j", "t29"), ("j", "t30"), ("j", "t31")]:
        page.keyboard.press(key)
        expect(page.locator("#list :focus > span")).to_have_text(reached)
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#detail-why")).to_have_text("skipped by al: no need")
    page.keyboard.press("ArrowRight")
    expect(subject).to_have_text("t31")


def test_the_counts_stay_where_they_are_during_a_run(live, serve, visit):
    add_plan(live, "p", dict.fromkeys("abcdefghijkl", ()))
    page = visit(serve())
    expect(button(page, "12 ready")).to_be_visible()

    def places():
        return [chip.bounding_box() for chip in page.locator(".chip").all()]

    before = places()
    for _ in range(10):
        live.acquire("w").complete()
    live.acquire("w").fail()
    expect(button(page, "1 held")).to_be_visible()
    assert places() == before
