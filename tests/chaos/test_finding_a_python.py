"""What `make demo` does first, on a machine whose `python3` is too old."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/new_env.sh"
OLD = '#!/bin/sh\n[ "$1" = --version ] && echo Python 3.9.6\n'


@pytest.fixture
def programs(tmp_path):
    folder = tmp_path / "bin"
    folder.mkdir()
    (folder / "python3").write_text(OLD)
    (folder / "python3").chmod(0o755)
    (folder / "rm").symlink_to(shutil.which("rm"))
    return folder


def new_env(programs, *arguments):
    command = ["/bin/sh", SCRIPT, programs.parent / "env", *arguments]
    return subprocess.run(command, env={"PATH": str(programs)}, capture_output=True, text=True)


def test_it_says_what_is_needed_and_makes_nothing(programs):
    done = new_env(programs, "-e", ".")
    assert (done.returncode, (programs.parent / "env").exists()) == (1, False)
    assert "needs Python 3.15 or later, and python3 is Python 3.9.6" in done.stderr


def test_it_finds_a_newer_one_and_leaves_no_broken_environment(programs):
    (programs / "python3.15").symlink_to(Path(sys._base_executable).resolve())
    done = new_env(programs, "--no-index", "./not-there")
    assert done.returncode == 1 and "not-there" in done.stderr  # so pip did run
    assert not (programs.parent / "env").exists()
