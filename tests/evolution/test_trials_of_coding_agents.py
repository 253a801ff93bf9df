"""A trial over a night of coding agents, and what a person does with their work in the morning."""

import json

import pytest

from support import wait_until
from support.coding import Project, works

pytestmark = pytest.mark.parametrize("store", ["files"], indirect=True)


@pytest.fixture
def project(cli, tmp_path):
    project = Project(cli, tmp_path / "stage").init()
    for name in ("small", "large"):
        cli("strategy", "add", name, "agent=claude", f"model={name}", f"instructions=Think {name}.")
    cli("strategy", "trial", "small", "large")
    return project


def model_of(project, task, start=1):
    words = project.noted(f"{task}.{start}.args").split("\n")
    model = words[words.index("--model") + 1]
    assert f"Think {model}." in project.noted(f"{task}.{start}.prompt")
    return model


def evidence(project):
    """How many tasks were drawn, and each strategy's results and their summed quality."""
    trial = json.loads(project.cli("strategy", "list", "--json").stdout)["trial"]
    counted = [each for each in trial["options"] if each["counted"]]
    return trial["drawn"], {
        each["value"]: (each["counted"], round(each["counted"] * each["quality"], 3))
        for each in counted
    }


def expected(project, **qualities):
    found = {}
    for task, quality in qualities.items():
        count, total = found.get(model := model_of(project, task), (0, 0))
        found[model] = count + 1, total + quality
    return len(qualities), found


def test_a_drawn_strategy_sets_the_agent_up_and_answers_for_its_work(project):
    project.plan(**{key: works(f"echo {key} > {key}") for key in "abc"})
    project.run("--model", "the-plans")
    assert evidence(project) == expected(project, a=1, b=1, c=1)

    project.cli("reject", "a")
    project.cli("redo", "b", "-m", "Do better.")
    assert evidence(project) == expected(project, a=0, b=0.5, c=1)


def test_a_task_keeps_its_strategy_when_its_run_is_killed(project):
    project.plan(a=works("echo a > a; : > $STAGE/began; [ $n = 2 ] || until_there never"))
    run = project.start()
    wait_until((project.stage / "began").exists)
    run.kill()
    run.wait()
    project.run()
    assert model_of(project, "a") in project.noted("a.2.args").split()
    assert evidence(project) == expected(project, a=1)


def test_work_that_a_person_lands_counts_for_the_strategy_that_made_it(project):
    project.settings('[run]\nprotect = ["guarded"]')
    project.plan(a=works("echo a > guarded"))
    project.run(status=1)
    project.cli("land", "a")
    assert evidence(project) == expected(project, a=1)
