"""What `make demo` and `make soak` run."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from soak import PARTS, problems_in, step_problems_in

ROOT = Path(__file__).parents[2]


def run(script, *args, cwd):
    env = os.environ | {"TMPDIR": str(cwd), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, script, *args]
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_demo_resumes_killed_work_and_leaves_nothing(tmp_path):
    example = shutil.copytree(ROOT / "examples" / "index", tmp_path / "index")
    before = sorted(tmp_path.rglob("*"))
    out = run(example / "demo.py", cwd=tmp_path)
    for shard in ("a-f", "q-z"):
        killed = out.index(f"{shard}    KILL -9")
        resumed = re.search(f"{shard} .* resumes from the checkpoint, at file (\\d+)", out[killed:])
        assert int(resumed[1]) > 1
    assert "The answers are identical." in out
    assert sorted(tmp_path.rglob("*")) == before


def test_a_small_soak_passes(tmp_path):
    options = ["--scale", "0.01", "--store", "files", "--seed", "1"]
    out = run(ROOT / "tests" / "soak.py", *options, cwd=tmp_path)
    assert "Injected 20 faults:" in out and out.count("it agrees") == len(PARTS)


@pytest.mark.parametrize(
    ("effects", "problem"),
    [
        ("a 1 start,a 2 start,a 2 end,b 1 start,b 1 end", None),
        ("a 1 start,a 2 start,a 1 tick,a 2 end,b 1 start,b 1 end", "at once"),
        ("a 1 start,a 2 locked-out,a 2 start,a 2 end,b 1 start,b 1 end", "at once"),
        ("a 1 start,b 1 start,a 1 end,b 1 end", "before its blockers"),
        ("a 1 start 0,a 1 end 0,b 1 start 0,a 1 tick 0,b 1 end 0", "one slot"),
        ("a 1 start,a 1 end,b 1 start", "never ran to its end"),
    ],
)
def test_the_soaks_own_witness_can_fail(effects, problem):
    problems = problems_in(effects.split(","), {"a": [], "b": ["a"]})
    assert [problem in each for each in problems] == ([True] if problem else [])


def test_the_witness_of_steps_can_fail():
    sound = ["0 a x", "0 a x", "0 b y", "0 c z", "0 result xyz"]
    assert step_problems_in(sound, 1) == []
    assert "done again" in step_problems_in([*sound, "0 b other"], 1)[0]
    assert "child 0" in step_problems_in([*sound[:-1], "0 result xzy"], 1)[0]
