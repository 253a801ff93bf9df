"""The manual's examples, run as they are printed. Each page starts in an empty workspace."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

import outlive
from outlive.settings import read_settings
from support import OUTLIVE
from support.plans import FIXTURES

ROOT = Path(__file__).parents[2]
# Lines that need a server, or that never end.
LEFT_OUT = re.compile(r"postgresql://|PGPASSWORD|--follow")


def examples(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)
    assert found, f"{page} has no {language} example"
    return found


def example(page, language):
    (found,) = examples(page, language)
    return found


@pytest.fixture(autouse=True)
def _in_the_workspace(workspace, monkeypatch):
    monkeypatch.chdir(workspace)


@pytest.fixture
def shell(workspace):
    def run(script):
        lines = [line for line in script.splitlines() if not LEFT_OUT.search(line)]
        command = f'outlive() {{ {shlex.join(OUTLIVE)} "$@"; }}'
        done = subprocess.run(
            ["sh", "-ec", "\n".join([command, *lines])],
            env=os.environ | {"HOME": str(workspace)},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, script + done.stdout + done.stderr
        return done.stdout

    return run


def python(page):
    names = {}
    exec(compile("\n".join(examples(page, "python")), page, "exec"), names)
    return names


def shown(reference):
    with outlive.open(".") as graph:
        return graph.show(graph.resolve(reference))


def test_readme(shell):
    Path("plan.toml").write_text(example("README.md", "toml"))
    assert "Finished." in shell(example("README.md", "sh"))
    assert Path("book.txt").read_text().count("page") == 6
    assert shown("pages").attempts == 2
    python("README.md")
    assert shown("letters").result == 8


def test_python():
    with python("docs/python.md")["graph"] as graph:
        assert graph.counts()["done"] == 104


def test_commands(shell):
    assert json.loads(shell(example("docs/commands.md", "sh")).splitlines()[-1])["result"]
    assert (shown("schema").checkpoint, shown("api").phase) == ({"tables": 2}, "done")
    task, refusal = examples("docs/commands.md", "json")
    assert shell("outlive add schema --key a --json") == task
    assert shell("outlive show zz --json || true") == refusal


def test_plans(shell):
    words, pages = examples("docs/plans.md", "toml")
    Path("plan.toml").write_text(words)
    Path("nightly.toml").write_text(pages)
    shell("".join(examples("docs/plans.md", "sh")))
    assert shown("count").result.strip() == "3"
    assert shown("pages").key.startswith("nightly-") and shown("pages").checkpoint == 5


def test_recovery(shell, workspace):
    python("docs/recovery.md")
    shutil.rmtree(".agent_tutorial")
    resuming = example("docs/recovery.md", "sh")
    shell(f"outlive add rows --key rows --command {shlex.quote(resuming)}\noutlive run")
    assert shown("rows").checkpoint == 3 and Path("out-2.txt").exists()


def test_running(shell, workspace):
    assert "exited with status 1" in shell(example("docs/running.md", "sh"))
    Path("outlive.toml").write_text("\n".join(examples("docs/running.md", "toml")))
    assert "ntfy" in read_settings(str(workspace)).run.notify
    assert list(read_settings(str(workspace)).agents) == ["small", "large"]


def test_steering(shell):
    with outlive.open(".") as graph:
        fetch = graph.create("Fetch the pages", key="site/fetch")
        html = graph.create("Render them", key="site/html", blocked_by=[fetch.id])
        index = graph.create("Index them", key="site/index", blocked_by=[fetch.id])
        graph.create("Publish", key="site/publish", blocked_by=[html.id, index.id])
        graph.skip(fetch.id)
        graph.claim(html.id, "me")
    command, _, screen = example("docs/steering.md", "console").partition("\n")
    assert shell(command.removeprefix("$ ")) == screen
    shell("outlive skip site/html; outlive skip site/index; outlive skip site/publish")
    *steps, history = examples("docs/steering.md", "sh")
    assert "to eu-west-1" in shell("".join(steps))
    assert (shown("count").result.strip(), shown("count").messages[0].by) == ("3", "user")
    assert [shown(key).phase for key in ("deploy@1", "deploy", "go")] == [
        "done",
        "ready",
        "blocked",
    ]
    assert shell(history).count("created") == 10


def test_importing(shell):
    places = {
        "issues.jsonl": ".beads",
        "tasks.json": ".taskmaster/tasks",
        "tasks.md": "specs/001-login",
    }
    for file, folder in places.items():
        os.makedirs(folder)
        shutil.copy(FIXTURES / file, folder)
    shutil.copytree(FIXTURES / "claude", ".claude/tasks/LIST")
    assert shell(example("docs/importing.md", "sh")).count("Loaded") == 4


def test_stores(shell):
    file = example("docs/stores.md", "json")
    task_id = json.loads(file)["id"]
    os.makedirs(".agent_tutorial/.tasks")
    Path(f".agent_tutorial/.tasks/{task_id}.json").write_text(file)
    _, moving, backing_up = examples("docs/stores.md", "sh")
    assert "to sqlite" in shell(moving)
    export, restore = backing_up.splitlines()
    shell(export)
    shutil.rmtree(".agent_tutorial")
    shell(restore)
    assert shown(task_id).owner == "w1"


def test_mcp(shell):
    assert '"key":"schema"' in shell(examples("docs/mcp.md", "sh")[1]).splitlines()[-1]


def test_the_readmes_review_is_an_excerpt_of_the_guides():
    night = examples("README.md", "console")[0].partition("$ outlive review\n")[2]
    real = example("docs/guide-night.md", "console").splitlines()
    assert [line for line in night.splitlines() if line not in real] == ["  ...", "  ..."]
