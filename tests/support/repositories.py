"""Plain git repositories."""

import subprocess


def git(folder, *args):
    settings = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    return subprocess.check_output(["git", *settings, *args], cwd=folder, text=True)


def new_repository(folder):
    git(folder, "init", "-q")
    git(folder, "commit", "-q", "--allow-empty", "-m", "first")
    return folder
