"""The page works in Firefox too."""

from support.firefox import ENTER, firefox
from support.graphs import only


@only("sqlite")
def test_a_failure_is_found_read_and_retried(cli, live, serve, tmp_path):
    task = live.create("index", command=r"printf '1%%\r\033[31mdisk full\033[m\n'; exit 1")
    live.create("publish", blocked_by=[task.id], command="true")
    cli("run", status=1)
    with firefox(tmp_path / "profile") as page:
        page.visit(serve().url)
        page.wait_for(".card", "index", "publish")
        page.click("#timeline .held")
        page.wait_for("#log span", "disk full")
        assert page.style("#log span", "color") == "rgb(185, 43, 39)"
        page.type("#log", "j")
        page.wait_for("#detail-subject", "publish")
        page.click("#detail-actions button")
        page.type("#confirm textarea", f"not today{ENTER}")
        page.wait_for("#detail-why", "Held by user: not today")
        page.click("#views [value=inbox]")
        page.wait_for("#inbox .reason", "disk full", "user: not today")
        page.click("#inbox .primary")
        page.wait_for("#inbox-advice code", "outlive run")
