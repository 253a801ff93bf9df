"""A plan's `setup`: when it has to run again, and keeping what it makes out of a task's commit."""

import os
import re
from binascii import crc32
from contextlib import suppress
from pathlib import Path

from outlive.landing import submodules, untracked
from outlive.landing.checks import Checks
from outlive.landing.protection import MAKEFILES, files_run_by
from outlive.landing.worktree import Worktree
from outlive.model.state import Outcome

_MANIFEST = re.compile(
    r".*([.-]lock(\.\w+|b|file)?|\.(gemspec|cabal|csproj|fsproj|sbt|gradle(\.kts)?))"
    r"|package\.json|npm-shrinkwrap\.json|pnpm-workspace\.yaml|deno\.jsonc?|composer\.json"
    r"|pyproject\.toml|setup\.(py|cfg)|Pipfile|.*(requirements|constraints).*\.(txt|in)"
    r"|environment.*\.ya?ml|(Cargo|pixi|Project|Manifest|libs\.versions)\.toml|go\.(mod|sum|work)"
    r"|Gemfile|Podfile|pom\.xml|mix\.exs|pubspec\.yaml|Package\.(swift|resolved)|conanfile\..*"
    r"|vcpkg\.json|\.gitmodules|\.(tool|python|node|ruby)-versions?|\.nvmrc"
)
_WORD = re.compile(r"[\w@+./-]+")
_LONGEST_SCRIPT = 100_000
_MOST_IGNORED = 1000


def is_due(worktree: Worktree, command: str) -> bool:
    """Whether it has yet to run here, or a manifest, a lock file or a file it names has changed."""
    state = worktree.state
    if not (state.has("setup") or state.has("ignore")):
        return True
    # Earlier versions noted only that it had run.
    since, checksum = state.get("setup") or ((state.get("base") or ["HEAD"])[0], _checksum(command))
    answer = worktree.git.ask("diff-tree", "-r", "-z", "--name-only", since, "HEAD")
    if answer.code or checksum != _checksum(command):
        return True
    named = _named_by(command, worktree.folder)
    return any(
        os.path.basename(path) in named
        or _MANIFEST.fullmatch(os.path.basename(path))
        or _MANIFEST.fullmatch(path.replace("/", "-"))  # as in requirements/dev.txt
        for path in answer.out.split("\0")[:-1]
    )


def mark_done(worktree: Worktree, command: str) -> None:
    worktree.state.put("setup", [worktree.git("rev-parse", "HEAD"), _checksum(command)])


def set_up(worktree: Worktree, checks: Checks) -> Outcome | None:
    """In a task's worktree, if it is due."""
    if checks.setup is None or not is_due(worktree, checks.setup):
        return None
    git, state = worktree.git, worktree.state
    unignored, changed = ("ls-files", "-z", "--others", "--exclude-standard"), ("diff", "-z")
    # Before the first setup there is nothing, so whatever a failed one left is setup's too.
    earlier = set(git.names(*unignored)) if state.has("used") else set()
    edited = set(git.names(*changed, "--name-only")) if state.has("used") else set()
    with untracked.tool_inside(worktree):
        failure = checks.run(worktree.job, "setup", checks.setup, worktree.folder)
    if failure and not state.has("used"):
        return failure
    # As a lock file that an installer rewrites. Each task would land it, and they conflict.
    if churn := sorted(set(git.names(*changed, "--name-only", "--ignore-submodules")) - edited):
        worktree.job.note(f"undoing what setup did to tracked files, such as {churn[0]!r}")
        git("checkout-index", "--force", "-z", "--stdin", stdin="\0".join(churn))
    made = set(git.names(*unignored)) - earlier
    if len(made) > _MOST_IGNORED and not earlier:
        made = set(git.names(*unignored, "--directory"))
    lines = ("/" + re.sub(r"([\\*?\[ ])", r"\\\1", name).replace("\n", "?") for name in made)
    if filled := submodules.filled(git):
        state.put("filled", filled)
    before = state.get("ignore") or [os.fsdecode(worktree.repository.excludes)]
    state.put("ignore", ["\n".join([*before, *sorted(lines), ""])])
    if failure is None:
        mark_done(worktree, checks.setup)
    return failure


def _named_by(command: str, folder: str) -> set[str]:
    """The names in the command, and in the scripts that it names."""
    words = set(_WORD.findall(command))
    for word in list(words):
        file = Path(folder, word)
        with suppress(OSError):
            small = file.is_file() and file.stat().st_size < _LONGEST_SCRIPT
            if small and file.name not in MAKEFILES and not _MANIFEST.fullmatch(file.name):
                words.update(_WORD.findall(file.read_text(errors="replace")))
    words.update(name for group in files_run_by(command) for name in group)
    return {os.path.basename(word) for word in words}


def _checksum(command: str) -> str:
    return f"{crc32(command.encode()):08x}"
