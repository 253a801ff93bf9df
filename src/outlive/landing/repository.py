"""The user's repository: where its parts are, and how Outlive's own git is to behave in it."""

import os
import re
import threading
from binascii import crc32
from contextlib import suppress
from pathlib import Path

from outlive.landing.git import Git
from outlive.model.errors import InvalidArguments
from outlive.process import Job
from outlive.store import disk
from outlive.store.workspace import Workspace

registry = threading.RLock()  # git fails if it lists a worktree that is half made

_OLDEST_GIT = (2, 38)  # for merging without a worktree
_FALLBACK_IDENTITY = ("user.name=Outlive", "user.email=outlive@localhost")
_NEVER_WORK = b"\n__pycache__/\n.pytest_cache/\n.mypy_cache/\n.ruff_cache/\n"
_OF_INTEREST = r"^(hook\..*\.command|filter\..*\.(smudge|process)|core\.excludesfile)$"


class Repository:
    """`cwd` is where commands run, in the user's checkout."""

    def __init__(self, job: Job, workspace: Workspace, cwd: str, worktrees_dir: str | None) -> None:
        git, self.workspace = Git(job, cwd), workspace
        asked = ("--git-common-dir", "--absolute-git-dir", "--show-toplevel", "--show-prefix")
        found = git.ask("rev-parse", *asked)
        if found.code:
            raise InvalidArguments(f"worktrees need git and a repository: {found.err.strip()}")
        common, self.git_folder, self.top, self.prefix = found.out.split("\n")[:4]
        self.common = os.path.realpath(os.path.join(cwd, common))
        version = git("version")
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST_GIT:
            raise InvalidArguments(f"worktrees need git 2.38 or newer, and this is {version}")
        self.worktrees = worktrees_folder(workspace, self.common, worktrees_dir)

        entries = git.ask("config", "-z", "--type=path", "--get-regexp", _OF_INTEREST).out
        config = dict(entry.partition("\n")[::2] for entry in entries.split("\0")[:-1])
        self.has_filters = any(name.startswith("filter.") for name in config)
        self.excludes = self._users_excludes(config.get("core.excludesfile")) + _NEVER_WORK
        excludes_file = Path(self.own("excludes"))
        if not excludes_file.exists() or excludes_file.read_bytes() != self.excludes:
            disk.replace(str(excludes_file), self.excludes)
        # core.hooksPath turns off only the hooks that are files.
        hooks = [name.removesuffix("command") for name in config if name.startswith("hook.")]
        settings = [f"{hook}enabled=false" for hook in hooks]
        if git.ask("-c", "user.useConfigOnly=true", "var", "GIT_COMMITTER_IDENT").code:
            settings += _FALLBACK_IDENTITY
        self.options = [word for setting in settings for word in ("-c", setting)]

    def git(self, job: Job) -> Git:
        """At the top of the user's checkout."""
        return Git(job, self.top, self.options)

    def own(self, name: str) -> str:
        """A file that all the runs in this repository share, whatever their workspace."""
        folder = os.path.join(self.common, "outlive")
        os.makedirs(folder, exist_ok=True)
        return os.path.join(folder, name)

    def _users_excludes(self, named: str | None) -> bytes:
        """Git reads one such file, so Outlive's has to begin with the user's."""
        home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
        with suppress(OSError):
            return Path(self.top, named or f"{home}/git/ignore").read_bytes()
        return b""


def worktrees_folder(workspace: Workspace, common: str, setting: str | None) -> str:
    """Outside the checkout, where its test runner does not look and its packages are not found."""
    state = os.environ.get("XDG_STATE_HOME", "")
    state = state if os.path.isabs(state) else "~/.local/state"
    parent = Path(workspace.root, os.path.expanduser(setting or f"{state}/outlive"))
    name = slug(os.path.basename(common.removesuffix("/.git")))
    return os.path.realpath(parent / f"{name}-{crc32(os.fsencode(common)):08x}")


def slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", text)[:40].strip("-") or "task"
