"""What a coding agent may do unasked."""

import os
import re
import shlex
from collections.abc import Iterator
from itertools import pairwise
from typing import Literal

from msgspec import Struct

from outlive.store.workspace import is_within

# sandbox: any command, confined. list: the listed commands, not confined. read: no change at all.
Mode = Literal["sandbox", "list", "read"]
# The forms of --allow: `npm install` or `WebFetch`, `Bash(git diff:*)`, `network`,
# `network:example.com` and `write:~/.gradle`.
Grant = Literal["command", "rule", "network", "host", "write"]

CHANGES_FILES = ("chmod", "cp", "ln", "mkdir", "mv", "rm", "rmdir", "tee", "touch")
_ORDINARY = (
    *CHANGES_FILES,
    *("awk", "cat", "cd", "cut", "diff", "echo", "find", "grep", "head", "ls", "printf", "pwd"),
    *("rg", "sed", "sort", "tail", "test", "tr", "true", "uniq", "wc", "which"),
    *(f"git {verb}" for verb in ("blame", "diff", "grep", "log", "mv", "rm", "show", "status")),
    *("make", "mypy", "node", "npm run", "npm test", "pytest", "python", "python3", "ruff"),
    *(f"cargo {verb}" for verb in ("build", "check", "clippy", "fmt", "test")),
    *(f"go {verb}" for verb in ("build", "fmt", "test", "vet")),
)
_RUNS_ANYTHING = ("bash", "dash", "env", "eval", "exec", "sh", "ssh", "sudo", "timeout", "zsh")
_CACHES = (
    *("~/.npm", "~/.cargo/registry", "~/.cargo/git", "~/go/pkg/mod", "~/.m2/repository"),
    *("~/.gradle/caches", "~/Library/Caches"),
)

_QUOTED = r"""'[^']*'|"(?:\\.|[^"\\])*"|\\."""
# One command of a list or a pipeline. A quoted separator, or the & of 2>&1, is none.
_COMMAND = re.compile(rf"(?:{_QUOTED}|[<>]&|[^;&|\n])+", re.S)
_PROGRAM = re.compile(r"(?:\w+=\S* +)*(\S+)( +-m +[\w.]+| +[a-z][a-z-]*(?!\S))?")


def grant_of(entry: str) -> tuple[Grant, str]:
    """An entry of `allow`: its form, and what it names."""
    if entry == "network":
        return "network", "*"
    if entry.startswith("network:"):
        return "host", entry.removeprefix("network:").strip()
    if entry.startswith("write:"):
        return "write", os.path.expanduser(entry.removeprefix("write:").strip())
    return ("rule" if re.fullmatch(r"\w+\(.*\)", entry, re.S) else "command"), entry


class Access(Struct, frozen=True):
    """What one process of an agent may do. Each preset says it in its program's own terms."""

    mode: Mode
    folder: str  # where it works
    checkout: str  # the user's, where a relative `write:` starts
    allow: tuple[str, ...] = ()
    scripts: tuple[str, ...] = ()  # the setup and the checks, which it must be able to run

    def granted(self, *forms: Grant) -> list[str]:
        return [named for form, named in map(grant_of, self.allow) if form in forms]

    @property
    def granted_commands(self) -> list[str]:
        return [part for entry in self.granted("command") for part in _commands_in(entry)]

    @property
    def commands(self) -> list[str]:
        """How the commands that it may run outside any sandbox start."""
        listed: list[str] = []
        if self.mode == "list":
            parts = (part for script in self.scripts for part in _commands_in(script))
            listed = [*_ORDINARY, *map(_program_of, parts)]
        # The programs' own rules cannot hold a parenthesis.
        usable = (each for each in listed + self.granted_commands if not re.search("[()]", each))
        return list(dict.fromkeys(usable))

    @property
    def tools(self) -> list[str]:
        """A single word may be a command or a tool, so it is taken for both."""
        words = [each for each in self.granted("command") if re.fullmatch(r"[\w*-]+", each)]
        return words + self.granted("rule")

    @property
    def hosts(self) -> list[str]:
        return self.granted("network", "host")

    @property
    def folders(self) -> list[str]:
        """Those that it may write to besides its own."""
        return [os.path.realpath(os.path.join(self.checkout, p)) for p in self.granted("write")]

    def may_write(self, path: str) -> bool:
        real = os.path.realpath(os.path.join(self.folder, path))
        roots = () if self.mode == "read" else (os.path.realpath(self.folder), *self.folders)
        return any(
            is_within(real, root) and ".git" not in os.path.relpath(real, root).split(os.sep)
            for root in roots
        )

    def may_run(self, script: str) -> bool:
        """For a program that asks. It stops accidents, and no more: `python` can do anything."""
        expanded = re.sub(_QUOTED, lambda quote: quote[0] * quote[0].startswith('"'), script)
        if re.search(r"`|[$<>]\(", expanded):
            return False
        known, parts = self.commands, list(_commands_in(script))
        try:
            return bool(parts) and all(self._may_run_one(part, known) for part in parts)
        except ValueError:  # an open quote
            return False

    def _may_run_one(self, command: str, known: list[str]) -> bool:
        lexer = shlex.shlex(command, posix=True, punctuation_chars="<>&")
        lexer.whitespace_split, lexer.commenters = True, ""
        words = list(lexer)
        paths = [after for word, after in pairwise(words) if set(word) <= {*">&"} and word]
        if words[0] in (*CHANGES_FILES, "cd"):
            paths += words[1:] or ["~"]
        return any(f"{command} ".startswith(f"{each} ") for each in known) and all(
            path == os.devnull or ("$" not in path and self.may_write(os.path.expanduser(path)))
            for path in paths
        )


def caches() -> list[str]:
    """Where build tools keep what they can make again. A sandbox takes only those that exist."""
    usual = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    if os.path.isdir(os.path.dirname(usual)) and os.access(os.path.dirname(usual), os.W_OK):
        os.makedirs(usual, exist_ok=True)  # a command in the sandbox could not
    return [path for path in (usual, *map(os.path.expanduser, _CACHES)) if os.path.isdir(path)]


def _commands_in(script: str) -> Iterator[str]:
    return filter(None, map(str.strip, _COMMAND.findall(script)))


def _program_of(command: str) -> str:
    """A check less its arguments, so that `npx jest --ci` lets an agent run one test file."""
    found = _PROGRAM.match(command)
    if not found or os.path.basename(found[1]) in _RUNS_ANYTHING or re.search("['\"]", found[0]):
        return command
    return command[: found.end(1)] if "/" in found[1] else found[0]
