"""The workspace folder: keeping paths inside it, and the store that it remembers."""

import os
from contextlib import suppress

from outlive.model.errors import InvalidArguments, TaskStorageError
from outlive.model.values import quoted
from outlive.store import disk
lazy from outlive.store.postgres.url import parse

STATE_FOLDER = ".agent_tutorial"
SETTINGS_FILE = "outlive.toml"
LOST_MARKER = "ledger-lost"
IGNORE_ALL = b"*\n"  # the state folder's own .gitignore
EMBEDDED = ("files", "sqlite")


class GraphMoved(TaskStorageError):
    """Unlike other trouble with a store, this never passes."""


class Workspace:
    def __init__(self, root: str | os.PathLike[str]) -> None:
        try:
            self.root = os.path.realpath(os.fsdecode(root))
        except TypeError, ValueError:
            raise InvalidArguments(f"the workspace must be a path, not {quoted(root)}") from None
        if not os.path.isdir(self.root):
            raise TaskStorageError(f"the workspace {self.root} is not a folder; create it first")
        # Now, so that a link out is refused before anything has been created.
        if os.path.isdir(state := self.path()):
            with disk.storage_errors(), os.scandir(state) as entries:
                for link in filter(os.DirEntry.is_symlink, entries):
                    self.path(link.name)
        self._store_file: str | None = None
        self._store_stamp: object = None

    def path(self, *parts: str) -> str:
        """A path under the state folder, refused if a link would lead it out of the workspace."""
        wanted = os.path.join(self.root, STATE_FOLDER, *parts)
        real = os.path.realpath(wanted)
        if not is_within(real, self.root):
            raise TaskStorageError(f"{wanted} leads out of the workspace; remove the link")
        return real

    def folder(self, *parts: str) -> str:
        """The same, created if need be."""
        path = self.path(*parts)
        if not os.path.isdir(path) or not parts:
            with disk.storage_errors():
                if parts:
                    self.folder(*parts[:-1])
                disk.make_folder(path)
                if not parts and not os.path.exists(self.path(".gitignore")):
                    disk.replace(self.path(".gitignore"), IGNORE_ALL)
        return path

    def ledger_was_lost(self) -> bool:
        """Whether the ledger was rebuilt from the files, and nobody has been told yet."""
        return os.path.exists(self.path(LOST_MARKER))

    def remembered_store(self) -> str | None:
        with disk.storage_errors():
            try:
                with open(self.path("store"), encoding="utf-8", errors="replace") as file:
                    return file.read().strip()
            except FileNotFoundError:
                return None

    def remember_store(self, name: str) -> None:
        self.folder()
        with disk.storage_errors():
            disk.replace(self.path("store"), f"{name}\n".encode())

    def present_store(self) -> str | None:
        """The store that holds this workspace's graph, or None if it has none yet."""
        if remembered := self.remembered_store():
            return remembered
        if os.path.lexists(self.path(".tasks")):
            return "files"
        return "sqlite" if os.path.exists(self.path("ledger.db")) else None

    def remembers(self, name: str) -> bool:
        remembered = self.remembered_store()
        return remembered is not None and same_store(remembered, name)

    def choose_store(self, requested: str | None) -> str:
        """A URL that was asked for is returned as it came, with any password."""
        wanted = None if requested is None else public_name(requested)
        present = self.present_store()
        if present and not is_url(present) and present not in EMBEDDED:
            raise TaskStorageError(f"{self.path('store')} names no store; correct it")
        if present and wanted and not same_store(present, wanted):
            target = f"'{wanted}'" if is_url(wanted) else wanted
            raise TaskStorageError(
                f"this workspace keeps its graph in {public_name(present)}, not {wanted}; "
                f"to move it, run `outlive migrate {target}`"
            )
        return requested or present or "files"

    def check_not_moved(self, name: str) -> None:
        """Refuse a handle that was opened before the graph moved to another store."""
        self._store_file = self._store_file or self.path("store")
        stamp: object = None
        with suppress(OSError):
            found = os.stat(self._store_file)
            stamp = name, found.st_ino, found.st_size, found.st_ctime_ns
        if stamp is None or stamp != self._store_stamp:
            present = self.present_store()
            if present and not same_store(present, name):
                raise GraphMoved(
                    f"this workspace's graph is now in {public_name(present)}; open it again"
                )
            self._store_stamp = stamp


def is_within(path: str, folder: str) -> bool:
    return os.path.commonpath((path, folder)) == folder


def is_url(store: object) -> bool:
    return isinstance(store, str) and store.startswith(("postgresql://", "postgres://"))


def public_name(store: str) -> str:
    """A store's name without any password."""
    if is_url(store):
        return parse(store).name
    if store not in EMBEDDED:
        raise InvalidArguments("the store must be files, sqlite or a postgresql:// URL")
    return store


def same_store(one: str, other: str) -> bool:
    if one == other or not (is_url(one) and is_url(other)):
        return one == other
    return parse(one).place == parse(other).place
