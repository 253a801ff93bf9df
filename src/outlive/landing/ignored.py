"""Files that git ignores never land, so removing a worktree would be the end of them."""

import os
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from outlive.landing.git import Git
from outlive.model.values import MIB

# Past these, it is a tool's output, which would fill the disk if every task's were saved.
_MOST_FILES = 200
_LARGEST_FILE = MIB


def written_since(git: Git, root: str, since_ns: int) -> Iterator[Iterator[str]]:
    """For each ignored file or folder, the names of its files that are that new."""

    def files(entry: str) -> Iterator[str]:
        top = Path(root, entry)
        under = (Path(folder, name) for folder, _, names in os.walk(top) for name in names)
        for path in under if entry.endswith("/") else [top]:
            if os.path.lexists(path) and path.lstat().st_ctime_ns >= since_ns:
                yield str(path.relative_to(root))

    flags = ("--others", "--ignored", "--exclude-standard", "--directory")
    return map(files, git.names("ls-files", "-z", *flags))


def rescue(groups: Iterable[Iterator[str]], root: str, shelf: str) -> list[str]:
    """Move those that may have been written by hand, and return their names."""
    saved = []
    for group in groups:
        names = list(islice(group, _MOST_FILES + 1))
        for name in names if len(names) <= _MOST_FILES else ():
            if Path(root, name).lstat().st_size <= _LARGEST_FILE:
                Path(shelf, name).parent.mkdir(parents=True, exist_ok=True)
                Path(root, name).replace(Path(shelf, name))
                saved.append(name)
    return saved
