"""Plans whose agent is a plain program, and ways to watch, hold and cut off their landing."""

import fcntl
import shutil
from contextlib import contextmanager

import pytest

from support import missing, wait_until
from support.coding import Project

every_store = pytest.mark.parametrize("store", ["files", "sqlite", "postgres"], indirect=True)

DIE = "signal KILL; sleep 60"

# A task's script is named for its subject. $n counts the times that it has started.
_AGENT = r"""#!/bin/sh
read -r _ _ task
echo "$task" >>"$STAGE/starts"
n=$(grep -cx "$task" "$STAGE/starts")
cat >"$STAGE/$task.$n.prompt"
until_there() { while [ ! -e "$STAGE/$1" ]; do sleep 0.02; done; }
until_landed() { until git log --format=%s outlive/plan | grep -qx "$1"; do sleep 0.02; done; }
. "$STAGE/$task.sh"
"""

# It holds the graph's lock until every thread has stopped: stopped in a commit, a run blocks all.
_SIGNAL = r"""signal() (
    set -- $1 $({ps} -o ppid= -p $PPID)
    {ps} -ww -o args= -p $2 | grep -qe '-m outlive' || exit  # another git has killed it already
    exec 9>>{lock} && {flock} 9 && kill -$1 $2
    while [ $1 = STOP ] && grep -qs '^State:.[^TZ]' /proc/$2/task/*/status; do sleep 0.02; done
)"""


def watched(check="true"):
    """The flag for a check that notes each tree that it is run on, for `Night.checks`."""
    note = 'echo "$verdict $(git rev-parse HEAD^{tree})" $(ls) >>"$STAGE/checks"'
    return (
        "--verify",
        f"verdict=fail; if {check}; then verdict=pass; fi; {note}; [ $verdict = pass ]",
    )


class Night(Project):
    """A task's script is all that its agent does: it is done when that exits with status 0."""

    def __init__(self, cli, stage):
        super().__init__(cli, stage)
        self.install("agent", _AGENT)
        self.real_git = shutil.which("git")

    def link(self, tool):
        if not (self.bin / tool).exists():
            (self.bin / tool).symlink_to(shutil.which(tool) or missing(tool))

    def reboot(self):
        """As far as later runs can tell."""
        (self.stage / "sitecustomize.py").write_text(
            "import psutil; psutil.boot_time = lambda: 1.0"
        )
        self.cli.env["PYTHONPATH"] = str(self.stage)

    def plan(self, **tasks):
        """A task that is only its script is tried again twice if it fails."""
        retried = {k: {"script": v, "retries": 2} for k, v in tasks.items() if isinstance(v, str)}
        super().plan(**tasks | retried)

    def _words(self, args):
        place = () if "--no-worktrees" in args else ("--worktrees",)
        return ["plan.toml", "--backoff", "0", *place, *args, "--", "agent"]

    def go(self, name="go"):
        (self.stage / name).touch()

    def checks(self):
        """What `watched` noted, each as (verdict, tree, the names in its folder)."""
        lines = map(str.split, self.noted("checks").splitlines())
        return [(verdict, tree, set(names)) for verdict, tree, *names in lines]

    def require_only_passing_tips(self, branch="outlive/plan"):
        tips = self.git("log", "--walk-reflogs", "--format=%T", branch).split()
        assert {*tips} <= {tree for verdict, tree, _ in self.checks() if verdict == "pass"}

    @contextmanager
    def one_batch(self, graph, count, started=None):
        """Agents that wait for `go` all come to the queue before it takes any of them."""
        wait_until(lambda: len(self.starts()) >= (started or count))
        with open(self.root / ".git/outlive/queue.turn", "a") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            self.go()
            wait_until(lambda: len(in_the_queue(graph)) == count)
            yield


def in_the_queue(graph):
    records = (entry.record for entry in graph.entries(phase="running"))
    return {r.spec.name for r in records if r.state.lease and r.state.lease.landing}


def flags(graph, key):
    """Those of its last attempt, by name."""
    found = graph.attempts(graph.resolve(key))[-1].facts.get("flags", ())
    return {flag["name"]: flag for flag in found}


def until_it_says(process, text):
    for line in process.stdout:
        if text in line:
            return line
    raise AssertionError(f"it ended without saying {text!r}")


def wrap_git(project, before="", after=""):
    """Both scripts see git's arguments, and can `signal` the parent of its guardian."""
    ps, flock = (shutil.which(tool) or missing(tool) for tool in ("ps", "flock"))
    lock = project.root / ".agent_tutorial/.tasks.lock"
    lines = [
        "#!/bin/sh",
        _SIGNAL.format(ps=ps, flock=flock, lock=lock),
        before,
        f'{shutil.which("git")} "$@"; status=$?',
        after,
        "exit $status",
    ]
    project.install("git", "\n".join(lines))
