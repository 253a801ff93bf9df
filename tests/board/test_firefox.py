"""The page works in Firefox too."""

from support.coding import Project
from support.firefox import ENTER, firefox
from support.graphs import only


@only("sqlite")
def test_a_failure_is_retried_and_a_diff_is_read_and_rejected(cli, live, serve, tmp_path):
    task = live.create("index", command=r"printf '1%%\r\033[31mdisk full\033[m\n'; exit 1")
    live.create("publish", blocked_by=[task.id], command="true")
    live.create("write", command="echo hello >greeting")
    Project(cli, tmp_path / "stage").init()
    cli("run", "--worktrees", status=1)
    with firefox(tmp_path / "profile") as page:
        page.visit(serve().url)
        page.wait_for(".card", "index", "write", "publish")
        page.click("#timeline .held")
        page.wait_for("#log span", "disk full")
        assert page.style("#log span", "color") == "rgb(185, 43, 39)"
        page.type("#log", "j")
        page.wait_for("#detail-subject", "publish")
        page.click("#detail-actions button")
        page.type("#confirm textarea", f"not today{ENTER}")
        page.wait_for("#detail-why", "Held by user: not today")
        page.wait_for("dialog[open]")  # none, or it would take the next click
        page.click("#views [value=inbox]")
        page.wait_for("#inbox .reason", "disk full", "user: not today")
        page.click("#inbox .primary")
        page.wait_for("#inbox-advice code", "outlive run")
        page.click("#views [value=review]")
        page.click("#review section:has(.done) .diff > summary")
        page.wait_for(".lines .added", "hello")
        page.click("#review .done ~ .actions button:last-child")
        page.type("#confirm textarea", ENTER)
        page.wait_for("#review .rejected ~ .reason", "rejected by user")
