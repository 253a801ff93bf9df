"""Where the graph is kept. A store supplies transactions and rows, and holds no rule.

contract            what a store must do
session             running an operation in a transaction
ledger              the queries on tasks, edges and payloads; schema/ has the tables
history             those on events
agent_rows, sweeps  those on agents, and on how far sweeps have got
records/            every other stored record, with its type
tables              reading and filling whole tables
results, pruning    the queries of those two commands
upgrade             the part of a format's migration that is not plain SQL
workspace           the folder, and which store it remembers
finding             finding it from a subfolder or a linked git worktree
git_clean           keeping `git clean` away from it
holders             knowing that a holder on this machine is dead
moving              making an embedded store for a graph that moves in

sqlite              the ledger in one SQLite file
sqlite_connection   its SQL dialect; wal_lock keeps its write-ahead log in place
files               the same, with one JSON file a task as the truth for its six fields
taskfile            one such file's bytes
changes             finding the files that changed
staging             committing them together with the ledger
postgres/           the ledger on PostgreSQL, for many machines

lock                the one lock for an embedded graph, taken in turn
listener, inotify   waking up when it changes
disk                the file operations that durability rests on
system              whether this is Linux, and whether a process is suspended
forks               keeping a fork from sharing connections and locks
"""

from outlive.model.errors import TaskStorageError, needs_extra
from outlive.store.contract import TaskStore
from outlive.store.workspace import Workspace, is_url
lazy from outlive.store.files import JsonTaskStore
lazy from outlive.store.postgres.url import parse
lazy from outlive.store.sqlite import SqliteTaskStore


def open_store(workspace: Workspace, requested: str | None) -> TaskStore:
    """The store that the workspace remembers. A new workspace gets the requested one."""
    name = workspace.choose_store(requested)
    if is_url(name):
        return open_postgres(workspace, name)
    if name == "files":
        return JsonTaskStore(workspace)
    return SqliteTaskStore(workspace)


def open_postgres(workspace: Workspace | None, url: str) -> TaskStore:
    """With no workspace, it is a graph that none uses yet."""
    address = parse(url)
    try:
        from outlive.store.postgres.store import PostgresTaskStore
    except ImportError as error:
        raise TaskStorageError(needs_extra("PostgreSQL", "postgres")) from error
    return PostgresTaskStore(workspace, address)
