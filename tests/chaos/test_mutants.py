"""`make mutants` is too slow for every change, but a change must not leave its list behind."""

import runpy
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_each_mutant_names_a_safeguard_and_a_test_that_exist():
    for mutant in runpy.run_path(str(ROOT / "scripts/mutants.py"))["MUTANTS"].values():
        compile(mutant.applied(), mutant.file, "exec")
        file, _, name = mutant.tests.partition("::")
        assert f"def test_{name}" in (ROOT / "tests" / file).read_text(), mutant
