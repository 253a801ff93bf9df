"""One connection to PostgreSQL, on which any number of statements make one round trip.

This drives libpq's pipeline mode through `psycopg.pq`. A psycopg cursor would cost more for each
statement than the server does, and could wait for ever on a server that has gone silent.
"""

import os
import re
import select
from collections.abc import Callable, Sequence
from typing import Any

import psycopg
from msgspec import json
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.pq import DiagnosticField, ExecStatus
from psycopg.pq.abc import PGresult

from outlive.model.errors import InvalidArguments, TaskStorageError
from outlive.store.contract import Conflict, Row
from outlive.store.postgres.url import Address

Statement = tuple[bytes, list[bytes | None]]

SILENCE = 60.0  # how long a server that still acknowledges packets may give no answer
_DEFAULTS = {
    "connect_timeout": "5",
    "keepalives_idle": "3",
    "keepalives_interval": "1",
    "keepalives_count": "5",
    "tcp_user_timeout": "8000",
    "fallback_application_name": "outlive",
}
_PARSERS: dict[int, Callable[[bytes], Any]] = {
    16: b"t".__eq__,
    **dict.fromkeys((20, 21, 23), int),
    **dict.fromkeys((700, 701, 1700), float),
}
_SYNC, _FATAL = int(ExecStatus.PIPELINE_SYNC), int(ExecStatus.FATAL_ERROR)
_encode = json.Encoder(enc_hook=str.__str__).encode  # the hook is for subclasses of str
_control_escape = re.compile(rb"\\[bfnrtu]").search


class Lost(Conflict):
    """The connection is gone, and with it any transaction that had not been told to commit."""


class Away(TaskStorageError):
    """The server cannot be reached now, for a reason that may pass."""


class Locked(TaskStorageError):
    """The server gave up waiting for a lock."""


class Wire:
    def __init__(self, address: Address) -> None:
        self.name = address.name
        try:
            options: dict[str, Any] = _DEFAULTS | conninfo_to_dict(address.server) | address.secrets
            self._owner = psycopg.connect(make_conninfo(**options), client_encoding="UTF8")
        except (psycopg.Error, UnicodeError) as error:
            hint = "; set PGPASSWORD, or use ~/.pgpass" if "no password" in str(error) else ""
            lasting = re.search("password|authentication|does not exist", str(error))
            passing = isinstance(error, psycopg.OperationalError) and not lasting
            kind = Away if passing else TaskStorageError
            raise kind(f"cannot reach {self.name}: {_brief(error)}{hint}") from None
        self._pq = self._owner.pgconn
        self._pq.enter_pipeline_mode()
        self.socket = self._pq.socket
        self.closed = False
        self._poll = select.poll()
        self._poll.register(self.socket, select.POLLIN)
        self._prepared: dict[bytes, bytes] = {}
        self._unread = False  # whether the answer to a `post` is still to come
        self._ahead = False  # the same for `send_ahead`
        # A pooler makes up the process id that it reports. Behind one, nothing lasts longer than a
        # transaction: no setting, no prepared statement and no LISTEN.
        self.pooled = True
        self.pooled = self.ask("SELECT pg_backend_pid()") != [(self._pq.backend_pid,)]

    def ask(self, sql: str, *params: object) -> list[Row]:
        return rows_of(self.trip([statement(sql, *params)], prepare=False)[0])

    def trip(self, statements: Sequence[Statement], *, prepare: bool = True) -> list[PGresult]:
        """One result for each statement. After a statement that fails, none is run."""
        if self.closed:
            raise Lost(f"the connection to {self.name} was closed")
        try:
            fresh = self._send(statements, prepare and not self.pooled)
            if self._unread:
                self._unread = False
                self._receive()
            earlier = self._receive()[1] if self._ahead else None
            self._ahead = False
            results, failure = self._receive()
            failure = failure if earlier is None else earlier
        except BaseException as error:
            self.close()  # there is no telling how much of the exchange is left
            if isinstance(error, psycopg.Error | TimeoutError):
                raise Lost(f"lost the connection to {self.name}: {_brief(error)}") from None
            raise
        for position, sql, name in reversed(fresh):
            if results.pop(position).status == ExecStatus.COMMAND_OK:
                self._prepared[sql] = name
        if failure is not None:
            raise self._refusal(failure)
        return results

    def post(self, last: Statement) -> None:
        """End a transaction whose fate does not matter, without waiting for the answer."""
        self._unread = True
        self._send_unanswered([last], prepare=False)

    def send_ahead(self, statements: Sequence[Statement]) -> bool:
        """Start writes that are already prepared. The next trip raises their error."""
        if self._ahead or self.closed or any(sql not in self._prepared for sql, _ in statements):
            return False
        self._ahead = True
        self._send_unanswered(statements, prepare=True)
        return True

    def has_ended(self) -> bool:
        """For an idle connection that does not listen, which hears of nothing but its end."""
        if self._unread and self._poll.poll(0):
            self._unread = False
            try:
                self._receive()
            except psycopg.Error, TimeoutError:
                return True
        return not self._unread and bool(self._poll.poll(0))

    def senders(self) -> set[str]:
        """Take in the notifications that have arrived, and say who sent them."""
        try:
            self._pq.consume_input()
        except psycopg.Error as error:
            raise Lost(f"lost the connection to {self.name}: {_brief(error)}") from None
        return {each.extra.decode(errors="replace") for each in iter(self._pq.notifies, None)}

    def close(self) -> None:
        self.closed = True
        self._owner.close()

    def abandon(self) -> None:
        """In a forked child: let go of the socket without saying goodbye for the parent."""
        if not self.closed:
            with open(os.devnull, "rb+") as nowhere:
                os.dup2(nowhere.fileno(), self.socket, inheritable=False)
            self.close()

    def _send_unanswered(self, statements: Sequence[Statement], *, prepare: bool) -> None:
        try:
            self._send(statements, prepare)
        except BaseException as error:
            self.close()
            if not isinstance(error, psycopg.Error | TimeoutError):
                raise

    def _send(
        self, statements: Sequence[Statement], prepare: bool
    ) -> list[tuple[int, bytes, bytes]]:
        """Returns the statements that it prepared, each with the place of that step's result."""
        pq, names = self._pq, {}
        fresh: list[tuple[int, bytes, bytes]] = []
        for n, (sql, params) in enumerate(statements):
            if not prepare:
                pq.send_query_params(sql, params)
                continue
            name = self._prepared.get(sql)
            if name is None:
                if sql not in names:
                    names[sql] = os.urandom(8).hex().encode()
                    pq.send_prepare(names[sql], sql)
                    fresh.append((n + len(fresh), sql, names[sql]))
                name = names[sql]
            pq.send_query_prepared(name, params)
        pq.pipeline_sync()
        while pq.flush():
            self._poll.modify(self.socket, select.POLLIN | select.POLLOUT)
            self._wait()
            self._poll.modify(self.socket, select.POLLIN)
        return fresh

    def _receive(self) -> tuple[list[PGresult], PGresult | None]:
        pq, failure = self._pq, None
        results: list[PGresult] = []
        while True:
            while pq.is_busy():
                self._wait()
            result = pq.get_result()
            if result is None:  # between the results of two statements
                if pq.status:
                    raise psycopg.OperationalError(pq.get_error_message())
                continue
            status = result.status
            if status == _SYNC:
                return results, failure
            if status == _FATAL and failure is None:
                failure = result
                if result.error_field(DiagnosticField.SEVERITY_NONLOCALIZED) != b"ERROR":
                    raise psycopg.OperationalError(result.get_error_message())
            results.append(result)

    def _wait(self) -> None:
        if not self._poll.poll(SILENCE * 1000):
            raise TimeoutError(f"it gave no answer for {SILENCE:.0f} s")
        self._pq.consume_input()

    def _refusal(self, failure: PGresult) -> TaskStorageError:
        code = failure.error_field(DiagnosticField.SQLSTATE)
        cause = (failure.error_field(DiagnosticField.MESSAGE_PRIMARY) or b"").decode()
        if code in (b"40001", b"40P01"):
            return Conflict(f"{self.name}: {cause}; try again")
        if code == b"55P03":
            return Locked(
                f"{self.name} is locked by a transaction that has been open for too long; "
                "let it finish, or find it in pg_stat_activity and end it, then try again"
            )
        if code == b"25006":  # a failover left this server a standby, and the URL may name others
            self.close()
        return TaskStorageError(f"{self.name}: {cause}")


def statement(sql: str, *params: object) -> Statement:
    return sql.encode(), [literal(param) for param in params]


def literal(value: object) -> bytes | None:
    """A parameter in PostgreSQL's text form."""
    if isinstance(value, str):
        if "\0" in value:  # libpq would end the text there
            raise InvalidArguments("a name holds a NUL character; remove it")
        return value.encode()
    if isinstance(value, list | tuple):
        return array(value)
    return None if value is None else _encode(value)


def array(values: Sequence[object]) -> bytes:
    # JSON writes numbers, nulls, quotes and backslashes as an array does, but not a line break.
    items = _encode(values)[1:-1]
    if _control_escape(items):
        items = b",".join(
            b'"%b"' % item.replace(b"\\", b"\\\\").replace(b'"', b'\\"')
            if item is not None
            else b"null"
            for item in map(literal, values)
        )
    return b"{%b}" % items


def rows_of(result: PGresult) -> list[Row]:
    get, rows = result.get_value, range(result.ntuples)
    columns = []
    for column in range(result.nfields):
        parse = _PARSERS.get(result.ftype(column), bytes.decode)
        columns.append([None if (v := get(row, column)) is None else parse(v) for row in rows])
    return list(zip(*columns, strict=True))


def _brief(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0].removeprefix("connection failed: ")
