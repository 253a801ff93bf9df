"""Which files define a plan's checks, so that an agent cannot pass one by rewriting it."""

import os
import re
import shlex
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase

from msgspec import DecodeError, json

from outlive.landing.changes import ABSENT, Edit
from outlive.landing.git import Git
from outlive.store.workspace import SETTINGS_FILE

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")  # make reads the first that there is

_PACKAGE = "package.json"
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "source", ".")
_PACKAGE_MANAGERS = ("npm", "pnpm", "yarn", "bun")
# What may stand before the program: shell keywords, and programs that only run another.
_PREFIX = re.compile(
    r"\w+=.*|-.*|[\d.]+[smh]?|[!{]|if|then|elif|else|do|while|until|time|exec|command|env|nice"
    r"|timeout|xvfb-run|uv|poetry|pdm|pipenv|hatch|bundle|run",
    re.S,
)


class Protection:
    """With `patterns`, those paths. Otherwise the settings, plans, and what `checks` run.

    Paths are from the top of the repository. `prefix` is the folder in it where commands run.
    """

    def __init__(
        self,
        git: Git,
        base: str,
        prefix: str,
        patterns: Sequence[str] | None,
        checks: Iterable[str],
    ) -> None:
        self._by_default = patterns is None
        self._patterns = [os.path.normpath(prefix + each.lstrip("/")) for each in patterns or ()]
        self._files: set[str] = set()
        if patterns is None:
            groups = {group for check in checks for group in files_run_by(check, prefix)}
            present = _present(git, base, {name for group in groups for name in group})
            self._files = {name for group in groups if present & {*group} for name in group}
            self.names = [*sorted(present), f"{SETTINGS_FILE} and the plan"]
        else:
            self.names = list(self._patterns)

    def covers(self, git: Git, edit: Edit) -> bool:
        path, name = edit.path, os.path.basename(edit.path)
        if not self._by_default:
            return any(_matches(path, pattern) for pattern in self._patterns)
        if path in self._files:
            return name != _PACKAGE or _scripts(git, edit.old) != _scripts(git, edit.new)
        if name.endswith(".toml") and name != SETTINGS_FILE and edit.old_mode != ABSENT:
            return _is_a_plan(git.blob(edit.old))
        return name == SETTINGS_FILE


def files_run_by(script: str, folder: str = "") -> Iterator[tuple[str, ...]]:
    """The files that say what a shell script does. Those of one tuple stand in for each other."""

    def path(*parts: str) -> str:
        return os.path.normpath(os.path.join(folder, *parts))

    for words in _simple_commands(script):
        while words and _PREFIX.fullmatch(words[0]):
            words = words[1:]
        program, *rest = words or [""]
        name, operands = os.path.basename(program), [w for w in rest if not w.startswith("-")]
        if "/" in program:
            yield (path(program),)
        if program == "cd" and operands:
            folder = path(operands[0])
        elif name in _SHELLS:
            operands = [word for word in operands if word != _value(rest, r"-\w*o")]
            if inner := _value(rest, r"-\w*c"):
                yield from files_run_by(inner, folder)
            elif operands:
                yield (path(operands[0]),)
        elif name in ("make", "gmake"):
            where, file = _value(rest, "-C|--directory"), _value(rest, "-f|--file|--makefile")
            yield tuple(path(where, each) for each in ([file] if file else MAKEFILES))
        elif name in _PACKAGE_MANAGERS:
            yield (path(_value(rest, "-C|--prefix|--cwd|--dir"), _PACKAGE),)


def _simple_commands(script: str) -> Iterator[list[str]]:
    """As far as the script can be read without running it."""
    script = re.sub(r"^\s*#.*", "", script.replace("\\\n", ""), flags=re.M)
    lexer = shlex.shlex(script, posix=True, punctuation_chars="();|&\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    words: list[str] = []
    with suppress(ValueError):
        for word in lexer:
            if word.strip("();|&\n"):
                words.append(word)
            else:
                yield words
                words = []
    yield words


def _value(words: list[str], option: str) -> str:
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if found := re.fullmatch(f"(?:{option})(?:=(.*))?", word):
            return found[1] or following
    return ""


def _present(git: Git, commit: str, paths: set[str]) -> set[str]:
    inside = sorted(path for path in paths if not path.startswith(("/", "..")))
    if not inside:
        return set()
    return set(git.names("ls-tree", "-z", "--name-only", "--full-tree", commit, "--", *inside))


def _matches(path: str, pattern: str) -> bool:
    forms = {pattern, pattern.replace("**/", "")}
    return any(fnmatchcase(path, form + below) for form in forms for below in ("", "/*"))


def _scripts(git: Git, blob: str) -> object:
    with suppress(DecodeError, AttributeError):
        return json.decode(git.blob(blob).removeprefix(b"\xef\xbb\xbf")).get("scripts")
    return blob


def _is_a_plan(text: bytes) -> bool:
    with suppress(ValueError):
        return isinstance(tomllib.loads(text.decode("utf-8-sig")).get("task"), list)
    return False
