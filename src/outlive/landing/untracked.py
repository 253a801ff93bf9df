"""Which of the files that git does not track are a worker's own, and so must not be lost."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import batched, chain
from pathlib import Path

from outlive.landing.worktree import Worktree

_CACHE = re.compile(
    r"__pycache__|.*\.py[co]|\.?.*_cache|\..*cache|.*\.egg-info|.*\.tsbuildinfo|node_modules"
    r"|\.(hypothesis|tox|nox|venv|gradle|turbo|next|nuxt|svelte-kit|DS_Store)"
)
_MARKS_OF_A_CACHE = {"CACHEDIR.TAG", "pyvenv.cfg", "conda-meta"}


def entries(worktree: Worktree) -> list[str]:
    """Ignored or not. A folder with no tracked file in it stands for all that it holds."""
    return worktree.git.names("ls-files", "-z", "--others", "--directory")


def workers_own(worktree: Worktree) -> list[str]:
    """All but caches, and the files that are still as `setup` or a check left them."""
    if not worktree.state.has("used"):
        return []
    by_tools = set(batched(worktree.state.get("by_tools"), 2, strict=True))
    return [name for name, stamp in _stamped(worktree) if (name, stamp) not in by_tools]


@contextmanager
def tool_inside(worktree: Worktree) -> Iterator[None]:
    """Around `setup` or a check. If it is cut off, what it wrote passes for the worker's."""
    own = set(workers_own(worktree))
    yield
    by_tools = [file for file in _stamped(worktree) if file[0] not in own]
    if by_tools:
        worktree.state.put("by_tools", chain.from_iterable(by_tools))


def _stamped(worktree: Worktree) -> Iterator[tuple[str, str]]:
    """Each file that is in no cache, with a stamp that changes when it is written."""

    def walk(path: Path) -> Iterator[tuple[str, str]]:
        if _CACHE.fullmatch(path.name):
            return
        if path.is_symlink() or not (path.is_dir() and os.access(path, os.R_OK | os.X_OK)):
            stat = path.lstat()
            yield str(path.relative_to(worktree.path)), f"{stat.st_mtime_ns} {stat.st_size}"
        elif _MARKS_OF_A_CACHE.isdisjoint(names := os.listdir(path)):
            for name in names:
                yield from walk(path / name)

    for entry in entries(worktree):
        yield from walk(Path(worktree.path, entry))
