"""The pages on durable functions, and the research example, run as they are printed."""

import re
import signal
import subprocess
import sys
from pathlib import Path

from support import Cli

ROOT = Path(__file__).parents[2]


def printed(page, language):
    return "\n".join(
        re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)
    )


def test_the_reference(workspace, monkeypatch):
    monkeypatch.chdir(workspace)
    names = {"__name__": "__main__"}
    exec(compile(printed("docs/functions.md", "python"), "functions.md", "exec"), names)
    assert names["app"].graph.counts()["done"] == 10
    names["app"].close()


def test_the_guide(workspace):
    (workspace / "survey.py").write_text(printed("docs/guide-python.md", "python"))
    _, first, second = printed("docs/guide-python.md", "console").split("$ python survey.py\n")
    command = [sys.executable, "survey.py"]
    options = {
        "cwd": workspace,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.STDOUT,
        "text": True,
    }
    killed = subprocess.run(command, **options)
    assert (killed.returncode, killed.stdout + "Killed\n") == (-signal.SIGKILL, first)
    with subprocess.Popen(command, **options) as again:
        try:
            assert again.stdout.readline() + again.stdout.readline() == second
            for line in printed("docs/guide-python.md", "sh").splitlines():
                Cli(workspace, "files")(*line.split()[1:])
            assert again.stdout.read() == "3 saved\n"
        finally:
            again.kill()


def test_the_research_example_repeats_only_the_calls_in_flight():
    said = subprocess.check_output([sys.executable, ROOT / "examples/research/demo.py"], text=True)
    assert "Published 50 findings." in said
    needed, twice = map(int, re.search(r"(\d+) model calls were needed, and (\d+)", said).groups())
    assert needed == 301 and twice <= 20
