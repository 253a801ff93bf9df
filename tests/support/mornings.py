"""Typing what Outlive tells a person to type."""

import re
import shlex
import signal
import subprocess

from support import OUTLIVE
from support.landing import DIE, wrap_git


def offered(text):
    """The commands that the text offers, without their comments."""
    found = re.findall(r"(?:^ *\$|[Tt]o carry on:|done again:) (.*?)(?:  +#.*)?$", text, re.M)
    return list(dict.fromkeys(found))


def follow(project, command):
    """Type it into a shell, and return what it printed."""
    done = subprocess.run(
        ["sh", "-c", f'outlive() {{ {shlex.join(OUTLIVE)} "$@"; }}; {command}'],
        cwd=project.root,
        env=project.cli.env
        | {"EMAIL": "user@example.invalid", "GIT_AUTHOR_NAME": "user"}
        | {"GIT_COMMITTER_NAME": "user"},
        capture_output=True,
        text=True,
        timeout=90,
    )
    assert done.returncode in (0, 1) and not done.stderr, f"{command}: {done.stdout}{done.stderr}"
    return done.stdout


def reviewed(project, *args):
    """`review --json`, by each task's name in its plan."""
    tasks = project.cli.json("review", *args)["tasks"]
    return {(task["key"] or task["subject"]).removeprefix("plan/"): task for task in tasks}


def after(*blockers, script):
    return {"script": script, "blocked_by": list(blockers)}


def kill_as_the_branch_moves(night, when, *command):
    """SIGKILL the command "before" or "after" its second update of a ref. The first is an offer."""
    second = f'[ -e "$STAGE/offered" ] && {{ {DIE}; }}; : >"$STAGE/offered"'
    wrap_git(night, **{when: f'case "$*" in *update-ref*--stdin) {second} ;; esac'})
    assert night.cli.start(*command).wait() == -signal.SIGKILL
    wrap_git(night)
