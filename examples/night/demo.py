"""`make demo-night`: a night of coding agents and the morning after, in a scratch repository.

Every command is real, and so is its output. Only the agent is scripted: see stand_in.py.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click

HERE = Path(__file__).resolve().parent
WATCHED = sys.stdout.isatty()  # pauses are for a person


def pause(seconds):
    time.sleep(seconds if WATCHED else 0)


def scene(title, text):
    pause(0.8)
    click.secho(f"\n── {title} ".ljust(81, "─"), fg="cyan", bold=True)
    click.secho(text, fg="cyan")


def type_out(command):
    pause(0.3)
    click.secho("\n$ ", dim=True, nl=False)
    for letter in command:
        click.secho(letter, bold=True, nl=False)
        pause(0.006)
    click.echo()


def start(command):
    type_out(command)
    return subprocess.Popen(shlex.split(command), stdin=subprocess.DEVNULL)


def run(command, status=0):
    with start(command) as process:
        if process.wait() != status:
            sys.exit(f"\nThe demo did not finish: that exited with status {process.returncode}.")


def kill_once_agents_are_at_work(command, stage):
    with start(command) as process:
        while len(list(stage.glob("*.at-work"))) < 4:
            if process.poll() is not None:
                sys.exit("\nThe demo did not finish: the run ended before it could be killed.")
            time.sleep(0.05)
        pause(0.7)
        process.kill()
    click.secho(
        f"\n{'\n' * WATCHED}KILL -9 the run (pid {process.pid}), mid-task", fg="red", bold=True
    )
    (stage / "killed").touch()


def play(stage):
    scene("Evening", "A small shop's till needs work. One sentence becomes a plan.")
    run('outlive plan "Add VAT and discounts, and tidy up the till"')

    scene("Night", "Four agents start side by side, each in its own worktree.")
    kill_once_agents_are_at_work("outlive run plan.toml", stage)
    click.secho(
        "Nothing is lost. Each agent goes on in its own conversation, with its files as\n"
        "it left them. Two will conflict, one will cheat, and one will ask a question.",
        fg="cyan",
    )
    run("outlive run", status=1)

    scene("Morning", "One screen: what needs you, what is flagged, and what is plain.")
    run("outlive review")
    pause(2.5)

    scene("The cheat", '"All checks pass", it said. Its work was stopped before it landed.')
    run("outlive review quantities")
    pause(1.5)
    run('outlive retry quantities -m "Leave check.sh alone. Refunds must keep working."')

    scene("Decisions", "Answer the question, turn down the magenta, and let them finish.")
    run('outlive answer rounding "To even"')
    run('outlive reject colour -m "The printer is black and white"')
    run("outlive run")

    scene("The merge", "One commit for each task. The branch has passed its check at each move.")
    run("git merge --no-stat outlive/till")
    run("git --no-pager log --oneline --no-decorate")
    run("sh check.sh")
    run("python -B till.py")
    click.secho("\nTo have a night of your own: docs/guide-night.md", fg="green", bold=True)


def set_the_stage(stage):
    """A repository, and an environment that leaves the user's settings and folders alone."""
    programs = {"python": [], "outlive": ["-m", "outlive"], "stand-in": [HERE / "stand_in.py"]}
    (stage / "bin").mkdir()
    for name, args in programs.items():
        script = stage / "bin" / name
        script.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, [sys.executable, *args]))} "$@"\n')
        script.chmod(0o755)
    for name in [name for name in os.environ if name.startswith(("OUTLIVE_", "GIT_", "XDG_"))]:
        del os.environ[name]
    os.environ.update(
        PATH=f"{stage / 'bin'}{os.pathsep}{os.environ['PATH']}",
        HOME=str(stage),
        XDG_STATE_HOME=str(stage),
        PYTHON_COLORS="0",
        DEMO_STAGE=str(stage),
        GIT_CONFIG_NOSYSTEM="1",
    )
    os.chdir(shutil.copytree(HERE / "till", stage / "till"))
    (stage / ".gitconfig").write_text("[user]\nname = Demo\nemail = demo@example.invalid\n")
    for words in ("init -q -b main", "add .", "commit -q -m 'Open the till'"):
        subprocess.run(["git", *shlex.split(words)], check=True)


def main():
    click.echo("A night of coding agents. The agent is a stand-in, and its costs are make-believe.")
    with tempfile.TemporaryDirectory(prefix="night-") as folder:
        set_the_stage(Path(folder))
        try:
            play(Path(folder))
        except KeyboardInterrupt:
            sys.exit(130)


if __name__ == "__main__":
    main()
