"""The guide to large batches, typed as it stands."""

import json
import re
import shlex
import subprocess
from pathlib import Path

from support import OUTLIVE

GUIDE = (Path(__file__).parents[2] / "docs/guide-batch.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", GUIDE, re.S | re.M)


def test_the_guide_works_as_it_says(workspace):
    (workspace / "batch.toml").write_text(*blocks("toml"))
    script = "\n".join([f'outlive() {{ {shlex.join(OUTLIVE)} "$@"; }}', *blocks("sh")])
    done = subprocess.run(["sh", "-ec", script], cwd=workspace, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert blocks("json")[0] in re.sub(r'"result":" +', '"result":"', done.stdout)  # BSD's wc pads
    lines = (workspace / "counts.jsonl").read_text().splitlines()
    assert [int(json.loads(line)["result"]) for line in lines] == [1, 2, 3, 4]
