"""A git repository, and a stand-in for Claude Code that does what a test scripts for it.

No real agent is within reach: the environment is built from nothing, and PATH has only TOOLS.
"""

import json
import shutil
import subprocess

from support import missing

TOOLS = (
    "bash",
    "cat",
    "chmod",
    "git",
    "grep",
    "ls",
    "mkdir",
    "mv",
    "rm",
    "sed",
    "sh",
    "sleep",
    "wc",
)
AFTER_A_LANDS = "until git log outlive/plan | grep -q Outlive-Task; do sleep 0.02; done"

# A task's script is named for its subject. $n counts the times that it has been started.
_STAND_IN = r"""#!/bin/sh
prompt=$(cat)
task=$(sed 's/.*"key":"plan\/\([^"]*\)".*/\1/;t;s/.*/added/' "$OUTLIVE_CONTEXT")
echo "$task" >>"$STAGE/starts"
n=$(grep -cx "$task" "$STAGE/starts")
printf '%s\n' "$prompt" >"$STAGE/$task.$n.prompt"
printf '%s\n' "$@" >"$STAGE/$task.$n.args"
for word; do
    case $last in --session-id) id=$word ;; --resume) id=$word resumed=yes ;; esac
    last=$word
done
begin() { echo '{"type":"system","subtype":"init","session_id":"'$id'"}'; }
say() { echo '{"type":"assistant","message":{"content":[{"type":"text","text":"'"$1"'"}]}}'; }
end() { echo '{"type":"result","result":"Bye.","usage":{"input_tokens":100}'"${1:+,$1}}"; }
refuse() { echo '{"type":"result","is_error":true,"api_error_status":'$1',"result":"'"$2"'"}'; }
report() { outlive complete "$OUTLIVE_TASK_ID" "$@" >&2; }
until_there() { while [ ! -e "$STAGE/$1" ]; do sleep 0.02; done; }
. "$STAGE/$task.sh"
"""


def works(script="true", cost=None):
    """The script of an agent that does its job."""
    return f"begin\n{script}\nreport\nend " + (f"'\"total_cost_usd\":{cost}'" if cost else "")


class Project:
    def __init__(self, cli, stage):
        self.cli, self.root, self.stage = cli, cli.folder, stage
        self.bin = stage / "bin"
        self.bin.mkdir(parents=True)
        for tool in TOOLS:
            (self.bin / tool).symlink_to(shutil.which(tool) or missing(tool))
        self.install("claude", _STAND_IN)
        cli.env = {
            "PATH": str(self.bin),
            "HOME": str(stage),
            "STAGE": str(stage),
            "GIT_CONFIG_NOSYSTEM": "1",
            "OUTLIVE_STORE": cli.env["OUTLIVE_STORE"],
        }

    def install(self, name, script):
        (self.bin / name).unlink(missing_ok=True)
        (self.bin / name).write_text(script)
        (self.bin / name).chmod(0o755)

    def init(self, **files):
        # Some tests look at git's own files, whatever its default layout may become.
        self.git("-c", "init.defaultRefFormat=files", "init", "-q", "-b", "main")
        self.commit(**files or {"README": "hello\n"})
        return self

    def commit(self, **files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(exist_ok=True)
            (self.root / name).write_text(text)
        self.git("add", "--", *files)
        self.git("commit", "-qm", "By the user")

    def git(self, *args, cwd=None):
        user = ("-c", "user.name=user", "-c", "user.email=user@example.invalid")
        return subprocess.run(
            [shutil.which("git"), *user, *map(str, args)],
            cwd=cwd or self.root,
            env=self.cli.env,
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        ).stdout.strip()

    def plan(self, **tasks):
        """Each task is the stand-in's script, or a dict of fields with or without a `script`."""
        lines = []
        for key, task in tasks.items():
            fields = {"key": key, **({"script": task} if isinstance(task, str) else task)}
            (self.stage / f"{key}.sh").write_text(fields.pop("script", ""))
            lines += ["[[task]]", *(f"{k} = {json.dumps(v)}" for k, v in fields.items())]
        (self.root / "plan.toml").write_text("\n".join(lines))

    def settings(self, text):
        (self.root / "outlive.toml").write_text(text)

    def run(self, *args, status=0):
        return self.cli.json("run", *self._words(args), status=status)

    def text(self, *args, status=0):
        return self.cli("run", *self._words(args), status=status).stdout

    def start(self, *args):
        return self.cli.start("run", *self._words(args))

    def _words(self, args):
        agent = () if "--" in args or "--agent" in args else ("--agent", "claude")
        return ["plan.toml", "--backoff", "0", *agent, *args]

    def starts(self):
        return self.noted("starts").split()

    def noted(self, name):
        return (self.stage / name).read_text() if (self.stage / name).exists() else ""

    def landed(self, branch="outlive/plan"):
        """The subjects of the commits that are not the user's, oldest first."""
        subjects = self.git("log", "--reverse", "--format=%s", branch).splitlines()
        return [subject for subject in subjects if subject != "By the user"]

    def files(self, branch="outlive/plan"):
        return set(self.git("ls-tree", "-r", "-z", "--name-only", branch).split("\0")[:-1])

    def read(self, name, branch="outlive/plan"):
        return self.git("show", f"{branch}:{name}")

    def worktrees(self):
        """Those of tasks."""
        found = self.stage.glob(".local/state/outlive/*/*")
        return sorted(p for p in found if p.is_dir() and not p.name.startswith("queue-"))
