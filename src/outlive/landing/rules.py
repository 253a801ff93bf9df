"""The gate's rules: what about an agent's change a person has to decide, or should know."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from outlive.landing.changes import ABSENT, LINK, Edit
from outlive.landing.git import Git, listed
from outlive.landing.protection import Protection
from outlive.landing.repository import Repository
from outlive.store.records.landing import Flag
from outlive.store.workspace import is_within

_TEST_FILE = re.compile(
    r"(^|/)(tests?|specs?|__tests__)/.*\.(py|[cm]?[jt]sx?|go|rs|rb|java|kt|cs|php|exs|swift|c|cc"
    r"|cpp|sh|bats|t)$|(^|/)(test_[^/]*|tests?\.\w+|[^/]*([._-](test|spec)s?|[a-z]Tests?)\.\w+)$"
)
# The name is the last group that matched. A bare annotation counts as a test with no name.
_A_TEST = re.compile(
    r"^\s*(?:(?:async\s+)?def\s+(test\w*)|func\s+(?:\(.*\)\s*)?([Tt]est\w*)"
    r"|(?:public\s+)?function\s+(test\w*)|(test\w*)\s*\(\)\s*\{|TEST(?:_[FP])?\((.*)\)"
    r"""|[xf@]?(?:it|test)(?:\.\w+)*[\s(]+["'`](.*?)["'`]"""
    r"|(#\[(?:\w+::)?test\]|@Test\b|\[(?:Test|Fact|Theory|TestMethod)\]))"
)
_A_SKIP = re.compile(
    r"\bmark\.(skip|xfail)|\bpytest\.(skip|xfail)\(|@(unittest\.)?(skip|expectedFailure)"
    r"|\.skipTest\(|\bSkipTest\b|\b(it|test|describe)\.(skip|todo|only)\b|\bx(it|test|describe)\b"
    r"|\bt\.Skip(f|Now)?\(|#\[ignore|@(Disabled|Ignore)\b|\[Ignore|markTestSkipped|GTEST_SKIP"
    r"|\bcollect_ignore|^\s*(skip|pending)\b(?!\s*[=:.])"
)


def protected(
    git: Git, repository: Repository, protection: Protection, changed: Sequence[Edit]
) -> Flag | None:
    """`git` works in the task's worktree."""
    links = [e.path for e in changed if e.new_mode == LINK and _leads_out(git.folder, e.path)]
    added = [edit.path for edit in changed if edit.old_mode == ABSENT]
    found = {
        "it changes {}, which is protected": [e.path for e in changed if protection.covers(git, e)],
        "it adds a link that leads out of the repository: {}": links,
        "merging it would replace what your checkout ignores: {}": _replaced(
            repository.git(git.job), added
        ),
    }
    details = [what.format(listed(paths)) for what, paths in found.items() if paths]
    return Flag("protected", "; ".join(details)) if details else None


def tests_changed(git: Git, old: str, new: str, changed: Sequence[Edit]) -> Flag | None:
    paths = [e for e in changed if _TEST_FILE.search(e.path) or e.path.endswith(".rs")]
    if all(edit.old_mode == ABSENT for edit in paths):
        return None
    moved = {edit.new for edit in paths}
    deleted = [
        edit.path
        for edit in paths
        if edit.new_mode == ABSENT and edit.old not in moved and _TEST_FILE.search(edit.path)
    ]
    only = [f":(top,literal){edit.path}" for edit in paths] if len(paths) < 1000 else []
    removed, skipping = weakened(git("diff-tree", "-r", "-M", "-U0", old, new, "--", *only))
    found = {"it deletes {}": deleted, "it removes {}": removed, "it skips tests in {}": skipping}
    details = [what.format(listed(names)) for what, names in found.items() if names]
    return Flag("tests_changed", "; ".join(details)) if details else None


def weakened(diff: str) -> tuple[list[str], list[str]]:
    """From a diff with no context: the tests that are gone, and the files that skip old ones."""
    hunks = [hunk for hunk in _hunks(diff) if _TEST_FILE.search(hunk[0]) or hunk[0][-3:] == ".rs"]
    before = Counter(name for _, old, _ in hunks for name in _tests_in(old))
    after = Counter(name for _, _, new in hunks for name in _tests_in(new))
    skipping = [
        path
        for path, old, new in hunks
        if sum(map(_skips, new)) > sum(map(_skips, old))
        and all(name in before for name in _tests_in(new))  # else it is a new test that skips
    ]
    return list(before - after), list(dict.fromkeys(skipping))


def no_change(git: Git, since: float) -> Flag:
    """`git` works in the user's checkout, where an agent may have made its change by mistake."""
    status = git.names("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
    touched = [line[3:] for line in status if _changed_at(Path(git.folder, line[3:])) >= since]
    if not touched and float(git.ask("log", "-1", "--format=%ct").out or 0) > since:
        touched = ["a new commit"]
    meanwhile = f", but your checkout changed while it ran: {listed(touched)}" if touched else ""
    return Flag("no_change", f"it changed nothing{meanwhile}")


def _hunks(diff: str) -> Iterator[tuple[str, list[str], list[str]]]:
    """Each with its file, the lines that it removes, and those that it adds."""
    for section in diff.split("\ndiff --git "):
        header, *hunks = section.split("\n@@")
        paths = re.findall(r'^(?:---|\+\+\+) "?[ab]/(.*?)"?\t?$', header, re.M)
        for hunk in hunks:
            lines = hunk.split("\n")[1:]
            old, new = ([line[1:] for line in lines if line[:1] == sign] for sign in "-+")
            yield paths[-1], old, new


def _tests_in(lines: list[str]) -> list[str]:
    return [found[found.lastindex or 0] for found in map(_A_TEST.match, lines) if found]


def _skips(line: str) -> bool:
    return _A_SKIP.search(line) is not None


def _leads_out(worktree: str, link: str) -> bool:
    path = os.path.join(worktree, link)
    if not os.path.islink(path):  # git was told to write links as plain files
        return True
    # Read as text too: a link may go out and come back in by this worktree's own name.
    written = os.path.normpath(os.path.join(os.path.dirname(link), os.readlink(path)))
    leaves = written.startswith("/") or written.split("/")[0] in ("..", ".git")
    return leaves or not is_within(os.path.realpath(path), worktree)


def _replaced(git: Git, added: list[str]) -> list[str]:
    """The ignored files of the user's checkout that `git merge` would overwrite without asking."""
    in_the_way = set()
    for path in (Path(git.folder, name) for name in added):
        there = _nearest(path)
        if there == path or not there.is_dir() or there.is_symlink():
            in_the_way.add(f":(literal){there.relative_to(git.folder)}")
    flags, paths = ("-z", "--others", "--ignored", "--exclude-standard"), sorted(in_the_way)
    chunks = (paths[start : start + 500] for start in range(0, len(paths), 500))
    return [name for chunk in chunks for name in git.names("ls-files", *flags, "--", *chunk)]


def _changed_at(path: Path) -> float:
    return _nearest(path).lstat().st_ctime


def _nearest(path: Path) -> Path:
    """The path, or else the closest folder above it that exists."""
    return next(each for each in (path, *path.parents) if os.path.lexists(each))
