"""What a task has done in its worktree: one commit, on top of one commit of the plan's branch."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from outlive.attempt import Ended
from outlive.landing import changes, submodules
from outlive.landing.changes import SUBMODULE, Change, Edit
from outlive.landing.git import listed
from outlive.landing.worktree import Worktree
from outlive.model.state import Outcome
from outlive.process import Cancelled

_MARKER = re.compile(rb"^(<{7,}|>{7,}) (HEAD|[0-9a-f]{40,})", re.M)
_ADD_ALL = ("add", "--all", "--sparse")  # even what is outside the user's sparse checkout


class Work(Struct, frozen=True):
    commit: str  # `base` itself, or its child
    tree: str
    base: str
    edits: list[Edit]


def commit(worktree: Worktree, subject: str, tip: Callable[[], str]) -> Work:
    """Commit all that is there. The agent's own commits, if it made any, become one."""
    git, state = worktree.git, worktree.state
    if not worktree.exists():
        raise Ended(Outcome("failed", "its worktree was deleted, or lost its .git file"))
    _return_to_own_branch(worktree)
    if stray := set(submodules.filled(git)) - set(state.get("filled")):
        where = f"{min(stray)!r}, which is a submodule"
        raise Ended(Outcome("failed", f"it wrote files in {where}, so they cannot land; move them"))
    git(*_ADD_ALL, ending="failed")
    staged = _as_written(worktree, changes.edits(git, "--cached", "HEAD", command="diff-index"))
    if staged or (worktree.admin / "MERGE_HEAD").exists():
        message = ("--cleanup=verbatim", "--file=-")
        git("commit", "--quiet", "--no-verify", "--allow-empty", *message, stdin=subject)
    head, tree, *parents = git("rev-parse", "HEAD", "HEAD^{tree}", "HEAD^@").split()
    known = state.get("base")
    if known == [head]:
        return Work(head, tree, head, [])
    if known == parents and len(known) == 1:
        return Work(head, tree, known[0], staged or changes.edits(git, known[0], head))
    base = _find_base(worktree, known, tip())
    state.put("base", [base])
    head = git.commit(tree, [base], subject)
    git("update-ref", worktree.ref, head)
    return Work(head, tree, base, changes.edits(git, base, head))


def take_in(worktree: Worktree, work: Work, tip: str, *, conflicts: bool) -> Work | None:
    """Put committed work on top of `tip`. None if they conflict.

    With `conflicts`, those are then left in the files. Otherwise nothing has changed.
    """
    if work.base == tip:
        return work
    return lay(worktree, Change("HEAD", work.base), tip, conflicts=conflicts)


def lay(worktree: Worktree, change: Change, tip: str, *, conflicts: bool) -> Work | None:
    """The same for any change, which takes the place of what the worktree has."""
    git, state = worktree.git, worktree.state
    merged = changes.merge(git, change, tip)
    if merged.conflicts and not conflicts:
        return None
    head = git.commit(merged.tree, [tip], "The task's work, on the newest branch")
    state.put("merging", [head, tip, *dict.fromkeys([*state.get("conflicts"), *merged.conflicts])])
    _settle(worktree, clean=False)
    return None if merged.conflicts else Work(head, merged.tree, tip, changes.edits(git, tip, head))


@contextmanager
def kept_as_it_is(worktree: Worktree, work: Work) -> Iterator[None]:
    """What a check or a reviewer writes meanwhile is dropped, by a successor if need be."""
    worktree.state.put("merging", [work.commit, work.base])
    try:
        yield
    except (Ended, Cancelled) as ending:
        if isinstance(ending, Ended) or ending.cause == "timeout":
            _settle(worktree)
        raise
    _settle(worktree)


def recover(worktree: Worktree) -> None:
    """Finish the rewriting of its files, if a crash cut that off."""
    if worktree.state.has("merging"):
        worktree.git.ask(*_ADD_ALL)  # a person may have been here since
        if saved := worktree.git.ask("stash", "create").out.strip():
            worktree.job.note(f"dropped what a merge or a check left: git show {saved}")
        _settle(worktree)


def describe_conflicts(worktree: Worktree) -> str:
    """What an agent has to do about those that are open."""
    marked, unmarked = _open_conflicts(worktree)
    advice = []
    if marked:
        advice.append(
            f"Edit {listed(marked, 100)} to keep what both sides meant, and remove the conflict "
            "markers. The first side of each is this task's."
        )
    if unmarked:
        tip = worktree.state.get("base")[-1][:12]
        advice.append(
            f"Git could put no markers in {listed(unmarked, 100)}: it is binary, is not to be "
            "merged, or was deleted or moved on one side. What is there is only one side's "
            f"version. `git show {tip}:PATH` prints the one that has landed, if there is one. Make "
            "the file again with both changes, or take the one that has landed."
        )
    return "\n".join(advice)


def require_resolved(worktree: Worktree, work: Work, *, trusted: bool) -> None:
    """A file with no markers that is as it was left would silently undo the other side's work.
    Only a person is `trusted` to mean that."""
    marked, unmarked = _open_conflicts(worktree)
    if marked:
        raise Ended(_unresolved(worktree, f"it left conflict markers in {listed(marked)}"))
    if unmarked and not trusted and (left := worktree.state.get("left")):
        touched = {edit.path for edit in changes.edits(worktree.git, left[0], work.commit)}
        if undoing := sorted({edit.path for edit in work.edits} & {*unmarked} - touched):
            what = f"it left {listed(undoing)} as it was, which would undo what has landed there"
            raise Ended(_unresolved(worktree, what))
    worktree.state.drop("conflicts")


def require_no_nested_repository(worktree: Worktree, work: Work) -> None:
    """Git would commit a bare pointer to one, and none of its files."""
    nested = [edit.path for edit in work.edits if edit.old_mode != edit.new_mode == SUBMODULE]
    if nested and all(edit.path != ".gitmodules" for edit in work.edits):
        worktree.git("update-index", "--force-remove", "--", *nested)
        raise Ended(Outcome("failed", f"{nested[0]!r} is a git repository; remove its .git folder"))


def is_untouched(file: Path, blob: str) -> bool:
    """Git takes a file for changed if it would now store it otherwise, as with CRLF endings."""
    if file.is_symlink() or not file.is_file():
        return False
    with file.open("rb") as stream:
        header = b"blob %d\0" % file.stat().st_size
        begun = hashlib.new("sha1" if len(blob) == 40 else "sha256", header)
        return hashlib.file_digest(stream, lambda: begun).hexdigest() == blob


def _as_written(worktree: Worktree, staged: list[Edit]) -> list[Edit]:
    """Unstage the files that git only normalised, unless that is what the task is about."""
    if any(os.path.basename(edit.path) == ".gitattributes" for edit in staged):
        return staged
    same = {
        edit
        for edit in staged
        if edit.old_mode == edit.new_mode and is_untouched(Path(worktree.path, edit.path), edit.old)
    }
    if same:
        lines = "".join(f"{edit.old_mode} {edit.old}\t{edit.path}\0" for edit in same)
        worktree.git("update-index", "-z", "--index-info", stdin=lines)
    return [edit for edit in staged if edit not in same]


def _find_base(worktree: Worktree, known: Sequence[str], tip: str) -> str:
    """The newest commit of the plan's branch that HEAD has, whatever the agent did with git."""
    git = worktree.git
    base = next((each for each in reversed(known) if git.contains("HEAD", each)), None)
    shared = git.ask("merge-base", "--all", "HEAD", tip, *([base] if base else known)).out.split()
    return shared[0] if len(shared) == 1 else base or (known[0] if known else tip)


def _settle(worktree: Worktree, *, clean: bool = True) -> None:
    """Give it the files that its `merging` file names. All else is known to be nobody's work."""
    git, state = worktree.git, worktree.state
    head, base, *conflicts = state.get("merging") or ["HEAD", ""]
    _return_to_own_branch(worktree)
    git("reset", "--quiet", "--hard", head)
    if clean:
        git("clean", "--quiet", "--force", "-d")
    submodules.follow(git)
    if base and state.get("base") != [base]:
        state.put("base", [base])
    if conflicts:
        state.put("left", [head])
        state.put("conflicts", conflicts)
    else:
        state.drop("conflicts")
    state.drop("merging")


def _return_to_own_branch(worktree: Worktree) -> None:
    """If the agent switched branches, its work must not be committed to one of the user's."""
    git = worktree.git
    if (worktree.admin / "HEAD").read_bytes().strip() == f"ref: {worktree.ref}".encode():
        return
    if git.ask("symbolic-ref", "-q", "HEAD").out.strip() != worktree.ref:  # reftables hide it
        git("update-ref", worktree.ref, "HEAD")
        git("symbolic-ref", "HEAD", worktree.ref)


def _open_conflicts(worktree: Worktree) -> tuple[list[str], list[str]]:
    """Those files that have markers, and the others."""
    names = worktree.state.get("conflicts")
    marked = [name for name in names if _has_markers(Path(worktree.path, name))]
    return marked, [name for name in names if name not in marked]


def _has_markers(file: Path) -> bool:
    return file.is_file() and _MARKER.search(file.read_bytes()) is not None


def _unresolved(worktree: Worktree, what: str) -> Outcome:
    return Outcome("failed", what, facts={"conflicts": listed(worktree.state.get("conflicts"))})
