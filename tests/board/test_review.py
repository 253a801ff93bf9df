"""Reviewing a night of coding agents, and acting on it, in a real Chromium."""

import json
import re
import shlex
import signal

import pytest
from playwright.sync_api import expect

from support import wait_until
from support.board import accessibility_faults, button, item
from support.coding import AFTER_A_LANDS, Project, works
from support.graphs import only
from support.runs import finish

pytestmark = only("sqlite")

MARKUP = "<img src=x onerror=alert(1)>"
# It passes at once, unless a test has made the file `slow`, or a task the file `broken`.
CHECK = """
while [ -e "$STAGE/slow" ]; do : >"$STAGE/checking"; sleep 0.02; done
[ ! -e broken ] || { echo 'FAILED test_parse'; exit 1; }
"""


@pytest.fixture
def project(cli, tmp_path):
    files = {"check.sh": CHECK, "test_old.py": "def test_old():\n    pass\n"}
    project = Project(cli, tmp_path / "stage").init(**files)
    project.settings('[run]\nverify = "sh check.sh"\n')
    return project


def reports(script, summary, cost):
    """An agent that does its job, and gives a reason if it is asked for one."""
    first = f"{script}; report --result {shlex.quote(json.dumps(summary))}"
    cost = f'"total_cost_usd":{cost}'
    reason = '{"type":"result","result":"It was in the way."}'
    return f"begin\nif [ $n = 1 ]; then {first}; end '{cost}'; else echo '{reason}'; fi"


def confirm(page, scope, label, text=None):
    button(scope, f"{label}…").click()
    if text:
        page.locator("#confirm textarea").fill(text)
    button(page.locator("#confirm"), label).click()


def test_a_night_is_read_landed_and_merged(project, serve, visit):
    project.plan(
        parser=reports(f"echo '{MARKUP}' >parser.py", f"Parses {MARKUP}", 0.25),
        tidy=reports("rm test_old.py", "Tidied", 0.5),
        build=reports("echo '# faster' >>check.sh", "Sped the check up", 1),
    )
    project.run(status=1)
    page = visit(serve(), "view=review", width=390)
    expect(page.locator("#review-items h3")).to_have_text(["Flagged2", "Done1"])
    expect(page.locator("#review h4")).to_have_text(["build", "tidy", "parser"])
    totals = "2 flagged. Of the rest: 1 done. $1.75 spent."
    expect(page.locator("#review-totals")).to_have_text(totals)
    expect(item(page, "tidy").locator(".flag")).to_have_text(
        re.compile("^Tests changed: .*test_old.py.*Its reason: It was in the way.$")
    )
    expect(item(page, "build").locator(".lines .added")).to_have_text(["# faster"])
    parser = item(page, "parser")
    expect(parser.locator(".summary")).to_have_text(f"Parses {MARKUP}")
    expect(parser.locator(".figures")).to_contain_text("$0.25 · 1 attempt")
    parser.get_by_text("parser.py").click()
    expect(parser.locator(".lines .added")).to_have_text([MARKUP])
    assert page.evaluate("review.scrollWidth") == 390
    assert accessibility_faults(page) == []
    page.emulate_media(color_scheme="dark")
    assert accessibility_faults(page, "color-contrast") == []

    (project.worktrees()[0] / "broken").touch()
    button(page, "Inbox 1").click()
    expect(page.locator("#inbox .file code")).to_have_text(["broken", "check.sh"])
    confirm(page, page.locator("#inbox"), "Land")
    expect(page.locator(".notice.held")).to_contain_text("FAILED test_parse")
    (project.worktrees()[0] / "broken").unlink()
    expect(page.locator("#inbox .reason")).to_contain_text("Mend that in")
    confirm(page, page.locator("#inbox"), "Land")
    expect(page.locator(".notice")).to_have_text([re.compile("^Land plan/build: Landed on")])
    page.get_by_label("Dismiss").click()
    expect(page.locator(".notice")).to_have_count(0)

    project.commit(NEWS="new\n")
    button(page, "Review").click()
    branch = page.locator(".branch")
    expect(branch).to_contain_text("3 commits to merge into mainmain has 1 commit that it lacks")
    confirm(page, branch, "Sync")
    expect(page.locator(".notice.done")).to_contain_text("Merged into outlive/plan")
    project.git(*branch.locator("code").text_content().split()[1:])
    expect(page.get_by_text("Nothing is left to merge")).to_be_visible()
    assert project.files("main") == {"NEWS", "check.sh", "parser.py"}
    assert sorted(project.starts()) == ["build", "build", "parser", "tidy", "tidy"]


def test_work_is_rejected_and_done_again(project, live, serve, visit):
    on_top = {"command": "echo b >b", "blocked_by": ["a"]}
    project.plan(a=works("echo $n >a"), b=on_top, c={"command": f"{AFTER_A_LANDS}; echo c >c"})
    project.run()
    live.create("waits", key="plan/waits", command="true", blocked_by=[live.resolve("plan/b")])
    board = serve("--as", "ada")
    page = visit(board, "view=review")
    confirm(page, item(page, "a"), "Reject", "too slow")
    expect(page.locator("#confirm .refusal")).to_contain_text("plan/b landed on top of plan/a")
    page.get_by_label("Also revert").check()
    (project.stage / "slow").touch()
    button(page, "Reject").click()
    expect(page.locator("#confirm")).to_be_hidden()
    page.reload()
    expect(page.locator(".notice.running")).to_contain_text("Reject plan/a")
    again = {"action": "reject", "id": live.resolve("plan/a"), "downstream": True}
    assert "under way" in board.json("/api/steer", again, 409)["error"]["message"]

    wait_until((project.stage / "checking").exists)
    board.process.send_signal(signal.SIGINT)
    assert finish(board.process) == ""
    assert sorted(project.landed()) == ["a", "b", "c"]
    (project.stage / "slow").unlink()
    page = visit(serve("--as", "ada"), "view=review")
    confirm(page, item(page, "a"), "Reject")
    expect(page.locator(".notice.done")).to_contain_text("Rejected plan/a, plan/b, and reverted")
    expect(page.locator("#review-items h3")).to_have_text(["Held1", "Done1", "Rejected2"])
    expect(item(page, "a").locator(".reason")).to_have_text("rejected by ada: too slow")
    assert project.files() == {"c", "check.sh", "test_old.py"}
    expect(page.locator("#verdict")).to_have_text("3 of 4 done")
    assert (live.counts()["done"], live.counts("plan")["done"]) == (3, 3)

    confirm(page, item(page, "waits"), "Redo what it needs", "Use a table")
    project.cli(*page.locator("#review-advice code").text_content().split()[1:])
    expect(page.locator("#review-items h3")).to_have_text(["Done4", "Rejected2"])
    assert ("Use a table" in project.noted("a.2.prompt"), project.read("a")) == (True, "2")


def test_a_sync_that_conflicts_leaves_a_task_for_the_agent(project, serve, visit):
    project.plan(a=works("echo agent >a"))
    project.run()
    project.commit(a="user\n")
    page = visit(serve(), "view=review")
    expect(page.locator(".branch")).to_contain_text("the two conflict. Sync first")
    confirm(page, page.locator(".branch"), "Sync")
    expect(page.locator(".notice.held")).to_contain_text("It conflicts in a. The plan's agent")
    expect(page.locator("#review-advice code")).to_have_text("outlive run")
    confirm(page, page.locator(".branch"), "Sync")
    expect(page.locator(".notice.held")).to_have_text(re.compile("^Sync plan: The plan's agent"))


def test_an_agent_is_followed_through_the_landing_queue(project, live, serve, visit):
    project.plan(
        a=works("say 'Reading the parser'; until_there go-a; echo a >a", cost=0.3),
        b=works("until_there go-b; echo b >b"),
    )
    run = project.start("--workers", "2")
    page = visit(serve())
    page.locator("#list .running").filter(has=page.get_by_text("a", exact=True)).click()
    expect(page.locator("#log")).to_contain_text("Reading the parser")
    notes = page.locator("#list h2:has-text('Landing queue') ~ .running small")
    for name in ("slow", "go-a"):
        (project.stage / name).touch()
    expect(notes).to_have_text(["being checked"])
    (project.stage / "go-b").touch()
    expect(notes).to_have_text(["being checked", "waits for its turn at the checks"])

    project.git("switch", "-q", "outlive/plan")
    (project.stage / "slow").unlink()
    expect(page.locator(".notice")).to_contain_text(re.compile("is paused: .*checked out"))
    project.git("switch", "-q", "main")
    finish(run)
    expect(page.locator(".notice")).to_have_count(0)
    commit = project.git("log", "-1", "--format=%H", "outlive/plan", "--", "a")
    expect(page.locator("#attempts")).to_contain_text(f"$0.30 · commit {commit[:8]}")
    expect(page.locator("#detail dl")).to_contain_text(re.compile("tokens100.*agentclaude"))
    page.get_by_text("Its changes").click()
    expect(page.locator("#detail .lines .added")).to_have_text(["a"])
    expect(button(page, "Reject…")).to_be_visible()
