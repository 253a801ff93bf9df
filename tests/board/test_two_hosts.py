"""A board on one machine follows runs on two others, through PostgreSQL."""

import shutil
import subprocess

import pytest
from playwright.sync_api import expect

from support import OUTLIVE, missing
from support.board import button, card
from support.graphs import only
from support.runs import UNTIL_GO

AS_HOST = ["unshare", "--uts", "sh", "-c", 'echo "$0" >/proc/sys/kernel/hostname && exec "$@"']


@pytest.fixture
def run_on(cli, tmp_path):
    """Start a run under another host name, in a folder that shares no file with the board."""
    if not shutil.which("unshare"):
        missing("unshare")
    if subprocess.run([*AS_HOST, "probe", "true"], capture_output=True).returncode:
        pytest.skip("naming a host needs root with CAP_SYS_ADMIN")

    def run_on(host):
        (folder := tmp_path / host).mkdir()
        command = [*AS_HOST, host, *OUTLIVE, "run", "--capability", host, "--workspace", folder]
        cli.started.append(subprocess.Popen(command, cwd=folder, env=cli.env))
        return folder

    return run_on


@only("postgres")
def test_lanes_logs_reasons_and_holds_reach_across_hosts(cli, live, run_on, serve, visit):
    work = f"echo started in $(basename $PWD); {UNTIL_GO}; echo 'No space left'; exit 1"
    for host in ("north", "south"):
        live.create(f"on {host}", command=work, capability=host)
    north, _ = run_on("north"), run_on("south")
    runs = list(cli.started)
    page = visit(serve())
    expect(page.locator(".lane")).to_contain_text(["north", "south"])
    card(page, "on north").click()
    log = page.locator("#log")
    expect(log).to_have_text("started in north")
    (north / "go").touch()
    expect(page.locator("#detail-why")).to_contain_text("No space left")
    expect(log).to_have_text("started in north\nNo space left")

    card(page, "on south").click()
    expect(log).to_have_text("started in south")
    button(page, "Hold…").click()
    button(page, "Hold").click()
    expect(page.locator("#attempts span")).to_have_text("1. held by user")
    runs[1].wait(30)
    expect(visit(serve(), page.url.partition("#")[2]).locator("#log")).to_contain_text("in south")
    button(page, "Review").click()
    expect(page.locator("#review .reason")).to_contain_text(["No space left", "user: "])
