"""Creating a graph's schema and bringing it to the current format, however many start at once."""

import os
import re

from outlive.model.errors import TaskStorageError
from outlive.store.contract import FORMAT_VERSION, check_format
from outlive.store.postgres.connection import PostgresConnection
from outlive.store.postgres.wire import statement
from outlive.store.upgrade import holds_with_kinds


def prepare(db: PostgresConnection, *, create: bool) -> bool:
    """Make a new connection ready for use. False if there is no graph, and none was to be made."""
    wire = db.wire
    version = _version(db)
    if version == 0 and not create:
        return False
    if version < FORMAT_VERSION:
        if (encoding := wire.ask("SHOW server_encoding")[0][0]) != "UTF8":
            raise TaskStorageError(f"{wire.name} is encoded in {encoding}; use a UTF8 database")
        begin = statement("BEGIN ISOLATION LEVEL READ COMMITTED")
        wire.trip([begin, *db.setup, db.lock_graph], prepare=False)
        steps = []
        # IF NOT EXISTS would ask for a privilege that the owner of a ready-made schema lacks.
        if not wire.ask("SELECT 1 FROM pg_namespace WHERE nspname = $1", db.schema):
            steps.append(f'CREATE SCHEMA "{db.schema}"')
        version = _version(db)  # another process may have done it meanwhile
        for step in range(version + 1, FORMAT_VERSION + 1):
            steps += [*_script(step), f"UPDATE format SET version = {step}"]
        kinds = [
            statement("UPDATE states SET doc = $1 WHERE seq = $2", *row)
            for row in (holds_with_kinds(wire.ask) if version == 1 else ())
        ]
        wire.trip([*map(statement, steps), *kinds, statement("COMMIT")], prepare=False)
    db.alone(
        statement(
            "INSERT INTO uptime SELECT pg_postmaster_start_time(), date_part('epoch', now())"
            " ON CONFLICT DO NOTHING"
        )
    )
    return True


def _version(db: PostgresConnection) -> int:
    # Not to_regclass, whose cache may not yet show what the last holder of the lock created.
    sql = "SELECT 1 FROM pg_tables WHERE schemaname = $1 AND tablename = 'format'"
    if not db.wire.ask(sql, db.schema):
        return 0
    version = int(db.wire.ask(f'SELECT version FROM "{db.schema}".format')[0][0])
    check_format(db.wire.name, version)
    return version


def _script(step: int) -> list[str]:
    path = os.path.join(os.path.dirname(__file__), os.pardir, "schema", f"postgres-{step}.sql")
    with open(path, encoding="utf-8") as file:
        return re.sub("--.*", "", file.read()).split(";")[:-1]
