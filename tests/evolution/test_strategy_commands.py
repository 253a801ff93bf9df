import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import outlive
from outlive.evolution import StrategyStore
from outlive.settings import read_settings
from support import OUTLIVE

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs/strategies.md").read_text()
MEASURE = " ".join([*OUTLIVE, "measure"])

pytestmark = pytest.mark.parametrize("store", ["sqlite"], indirect=True)


def examples(language):
    return re.findall(rf"^```{language}\n(.*?)^```", MANUAL, re.S | re.M)


def test_a_run_draws_strategies_and_commands_measure_themselves(cli, live):
    for name, quality in (("low", 0.25), ("high", 0.75)):
        StrategyStore(live).add(name, {"quality": quality})
    read = """sed -n 's/.*"quality": *\\([0-9.]*\\).*/\\1/p' "$OUTLIVE_CONTEXT\""""
    for _ in range(3):
        live.create("work", command=f'{MEASURE} --quality "$({read})" --cost 0.5; echo -n out')
    assert "Trial 1 is on" in cli("strategy", "trial", "low", "high", "--worth", 2).stdout
    cli("run")
    listed = json.loads(cli("strategy", "list", "--json").stdout)
    tried = [row for row in listed["strategies"] if row["attempts"]]
    assert sum(row["counted"] for row in tried) == listed["trial"]["drawn"] == 3
    assert all((row["quality"], row["cost"]) == (row["params"]["quality"], 0.5) for row in tried)
    assert {live.show(task.id).result for task in live.list()} == {"out"}
    stopped = cli("strategy", "trial", "--stop").stdout
    assert "activated nothing. Too little evidence" in stopped
    assert "no trial is on" in cli("strategy", "trial", "--stop", status=2).stderr


def test_a_reported_cost_counts_towards_the_cap(cli, live):
    for _ in range(2):
        live.create("work", command=f"{MEASURE} --cost 3")
    assert "--max-cost" in cli("run", "--workers", 1, "--max-cost", 2, status=1).stdout
    assert live.counts()["done"] == 1


def test_evolve_takes_its_values_and_worth_from_the_settings(cli, workspace):
    assert "no [evolve] table" in cli("strategy", "evolve", status=2).stderr
    (workspace / "outlive.toml").write_text(*examples("toml"))
    cli("strategy", "evolve")
    listed = cli("strategy", "list").stdout
    assert all(words in listed for words in ('model="haiku"', "Too little evidence", "worth $5"))
    assert len(read_settings(str(workspace)).evolve) == 2


def test_a_trial_of_an_agent_that_does_not_exist_is_refused(cli):
    cli("strategy", "add", "typo", "agent=clade")
    refusal = cli("strategy", "trial", "typo", "bootstrap-root", status=2).stderr
    assert "did you mean 'claude'" in refusal


def test_the_manual_s_commands(cli):
    for line in "".join(examples("sh")).splitlines():
        cli(*shlex.split(line)[1:])
    listed = cli("strategy", "list").stdout
    assert re.search(r"\* careful .* 0\.90 +\$0\.02 ", listed)
    assert "It was stopped" in listed


def test_the_manual_s_python_example(store, workspace, monkeypatch):
    monkeypatch.chdir(workspace)
    exec(examples("python")[0], {})
    with outlive.open(workspace) as graph:
        assert graph.counts()["done"] == 100


def test_the_example_promotes_a_method(store):
    output = subprocess.check_output(
        [sys.executable, ROOT / "examples/spelling/trial.py"], text=True
    )
    assert "difflib was clearly the best" in output
