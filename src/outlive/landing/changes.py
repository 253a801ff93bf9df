"""A change, and merging it onto a commit. This needs no worktree: it reads and writes objects."""

import os
import re
from itertools import takewhile
from operator import eq

from msgspec import Struct

from outlive.landing.git import Git, failure

ABSENT, LINK, SUBMODULE = "000000", "120000", "160000"  # modes

_CHANGELOG = re.compile(
    r"(CHANGELOG|CHANGES|NEWS|HISTORY).*|(?i:(changelog|changes|news|history)(\.(md|rst|txt))?)"
)
_WIDE = 211  # markers that no underlined heading can be mistaken for
_HUNK = re.compile(
    rb"^<{%d}.*?\n(.*?)^\|{%d}.*?\n(.*?)^={%d}\r?\n(.*?)^>{%d}.*?\n" % ((_WIDE,) * 4), re.M | re.S
)


class Edit(Struct, frozen=True):
    """What became of one path."""

    path: str
    old_mode: str
    new_mode: str
    old: str  # object names
    new: str


class Change(Struct, frozen=True):
    """What `commit` does to `base`. With no base, it is all that a branch lacks of `commit`."""

    commit: str
    base: str | None = None
    merges: str | None = None  # the second parent of the commit that lands


class Merged(Struct, frozen=True):
    tree: str  # with conflict markers, if it comes to that
    conflicts: tuple[str, ...] = ()


def edits(git: Git, *compared: str, command: str = "diff-tree") -> list[Edit]:
    raw = git.names(command, "-r", "-z", "--no-renames", "--ignore-submodules=none", *compared)
    return [Edit(path, *at[1:].split()[:4]) for at, path in zip(raw[::2], raw[1::2], strict=True)]


def merge(git: Git, change: Change, onto: str, *, has_base: bool | None = None) -> Merged:
    """Pass `has_base` if it is known whether `onto` descends from the change's base."""
    if change.base and not (git.contains(onto, change.base) if has_base is None else has_base):
        # The branch was rewritten. What was dropped from it must not come back with this change.
        onto = git.commit(f"{onto}^{{tree}}", [change.base], "The branch, on an older base")
    answer = git.ask("merge-tree", "--write-tree", "-z", "--no-messages", change.commit, onto)
    tree, *entries = answer.out.split("\0")[:-1] or [""]
    if not tree or (answer.code and not entries):
        raise failure("merge-tree", answer)
    stages: dict[str, dict[str, tuple[str, str]]] = {}
    for entry in entries:
        about, _, path = entry.partition("\t")
        mode, name, stage = about.split()
        stages.setdefault(path, {})[stage] = mode, name
    joined = {
        path: blob
        for path, sides in stages.items()
        if _CHANGELOG.fullmatch(os.path.basename(path)) and (blob := _join_changelog(git, sides))
    }
    if joined:
        index = {"GIT_INDEX_FILE": git.job.file("index", b"")}
        os.unlink(index["GIT_INDEX_FILE"])  # git takes an empty one for damaged
        lines = "".join(f"{stages[path]['3'][0]} {blob}\t{path}\0" for path, blob in joined.items())
        git("read-tree", tree, env=index)
        git("update-index", "-z", "--index-info", stdin=lines, env=index)
        tree = git("write-tree", env=index)
    return Merged(tree, tuple(path for path in stages if path not in joined))


def paths_of_merge(git: Git, change: Change, onto: str) -> frozenset[str]:
    """From a trial merge, as two branches that have merged each other have no one base to diff."""
    merged = merge(git, change, onto)
    return frozenset((*merged.conflicts, *(edit.path for edit in edits(git, onto, merged.tree))))


def is_in(git: Git, commit: str, tip: str) -> bool:
    """Whether `tip` has what a commit did: by ancestry, or else by content, as after a squash."""
    if git.contains(tip, commit):
        return True
    return merge(git, Change(commit, f"{commit}^"), tip) == Merged(git.tree_of(tip))


def _join_lines(landed: list[bytes], base: list[bytes], own: list[bytes]) -> list[bytes] | None:
    """One conflict in a changelog. None if a side rewrote a line: an agent must settle that."""
    if not base:
        # Keep once a heading that both began with, and a blank line that both ended with.
        shared = sum(takewhile(bool, map(eq, landed, own, strict=False)))
        if 0 < shared < min(len(landed), len(own)) and not (landed[-1] + own[-1]).strip():
            landed = landed[:-1]
        return landed + own[shared:]
    if set(own) <= set(base) <= set(landed):  # a revert. Its heading may be over others' lines now
        return [x for x in landed if x in own or x not in base or not x.strip() or x[:1] == b"#"]
    return None


def _join_changelog(git: Git, sides: dict[str, tuple[str, str]]) -> str | None:
    if not {"2", "3"} <= sides.keys() or any(mode[:3] != "100" for mode, _ in sides.values()):
        return None
    files = [
        git.job.file(f"side{stage}", git.blob(sides[stage][1]) if stage in sides else b"")
        for stage in "312"  # what has landed comes first
    ]
    answer = git.ask("merge-file", "--stdout", "--diff3", f"--marker-size={_WIDE}", *files)
    text, *rest = _HUNK.split(os.fsencode(answer.out))
    for start in range(0, len(rest), 4):
        lines = _join_lines(*(side.splitlines(keepends=True) for side in rest[start : start + 3]))
        if lines is None:
            return None
        text += b"".join(lines) + rest[start + 3]
    return git("hash-object", "-w", "--stdin", stdin=text) if rest else None
