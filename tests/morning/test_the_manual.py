"""The examples of the guide to a night, and of the page on reviewing, typed as they stand."""

import re
import shutil
import sys
from pathlib import Path

from support import wait_until
from support.mornings import after, follow, reviewed

ROOT = Path(__file__).parents[2]


def blocks(page, language="sh"):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.S | re.M
    )


def test_the_guide(project, cli, live):
    def is_quiet():
        counts = live.counts()
        return not (counts["running"] + counts["ready"] + counts["requeued"])

    till = ROOT / "examples/night/till"
    project.commit(**{n: (till / n).read_text() for n in ("till.py", "test_till.py", "check.sh")})
    project.install("python", f'#!/bin/sh\nexec {sys.executable} "$@"')
    project.install("claude", '#!/bin/sh\nexec python $STAGE/stand_in.py "$@"')
    shutil.copy(till.parent / "stand_in.py", project.stage)
    cli.env["DEMO_STAGE"] = str(project.stage)
    (project.stage / "killed").touch()
    plan, run, status, decide, merge = blocks("guide-night.md")
    try:
        follow(project, f"{{ {plan} }} 2>&1")
        assert "The run goes on" in follow(project, run)
        wait_until(is_quiet, 90)
        assert "2 tasks need a person" in follow(project, status)
        (screen,) = blocks("guide-night.md", "console")
        # Which of two tasks lands first, and so which resolves the conflict, is open.
        printed, real = (
            re.sub(r"\b[0-9a-f]{8}\b", "", text.partition("\nDone\n")[0])
            for text in (screen, "$ outlive review\n" + cli("review").stdout)
        )
        assert printed == real
        if "No run is live" in follow(project, decide):
            cli("run")
        wait_until(is_quiet, 90)
    finally:
        cli("stop")
    assert "Fast-forward" in follow(project, merge)
    assert "round(cents)" in (project.root / "till.py").read_text()


def test_the_page_on_reviewing(night):
    night.plan(
        parser="echo $n >parser",
        cache="echo >cache",
        user=after("cache", script="echo >user"),
        build={"script": "echo >build; exit 1"},
    )
    night.run(status=1)
    night.commit(news="news")
    follow(night, "".join(blocks("review.md")))
    assert night.files() == {"README", "parser", "build", "news"} and night.read("parser") == "2"
    page = (ROOT / "docs/review.md").read_text()
    usual = {"id", "subject", "description", "status", "owner", "blocked_by", "key", "phase"}
    unlisted = {name for name in reviewed(night)["parser"] if f"`{name}`" not in page}
    assert unlisted - usual == set()
