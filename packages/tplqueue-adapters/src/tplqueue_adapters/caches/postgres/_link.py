"""One connection, on which statements go in batches and every wait has an end.

It uses psycopg's libpq layer because a cursor cannot stop waiting for a server that has gone silent.
"""

import itertools
import selectors
from collections.abc import Callable, Sequence
from typing import TypeAlias

import psycopg
from psycopg.pq import ConnStatus, DiagnosticField, ExecStatus, Format
from psycopg.pq.abc import PGresult

from tplqueue import CacheError, CacheUnavailable
from tplqueue.contracts import Conflict
from tplqueue_adapters.caches.postgres._address import Address
from tplqueue_adapters.caches.postgres._clock import ServerClock
from tplqueue_adapters.caches.postgres._errors import explained, from_driver, is_conflict

Command: TypeAlias = tuple[str, Sequence[object]]
"""A statement and its parameters."""


class Binary(str):
    """A statement whose answer is to come as raw bytes, and not as text."""

    __slots__ = ()


APPLICATION = "tplqueue"
IDLE_LIMIT = 3.0
"""Seconds after which the server ends a transaction whose client says nothing, and so frees its locks."""

_BYTEA = 17
_GLANCE = 0.05
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)

# Each statement is written for one index. Left to its statistics, which lag far behind a queue's swings in size, the
# planner would read whole tables.
_SETTINGS = f"""
    SELECT count(set_config(name, value, $1)) FROM (VALUES
        ('application_name', '{APPLICATION}'),
        ('idle_in_transaction_session_timeout', '{IDLE_LIMIT:g}s'),
        ('lock_timeout', $2),
        ('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on')),
        ('default_transaction_isolation', 'read committed'),
        ('extra_float_digits', '1'),
        ('enable_seqscan', 'off'),
        ('enable_bitmapscan', 'off'),
        ('jit', 'off'),
        ('plan_cache_mode', 'force_generic_plan')
    ) AS settings (name, value)
"""
_BEGIN: Command = ("BEGIN ISOLATION LEVEL READ COMMITTED", ())
COMMIT: Command = ("COMMIT", ())


class Link:
    """A connection. After any error but `Conflict` it is fit only to be closed."""

    def __init__(self, address: Address, timeout: float) -> None:
        self.direct = False
        """Whether one server process serves it throughout. Behind a pooler nothing may outlast a transaction."""
        self.begin = [_BEGIN]
        """What starts a transaction."""
        self.clock = ServerClock()
        self._address = address
        self._timeout = timeout
        self._prepared: dict[str, bytes] = {}
        self._names = (b"s%d" % number for number in itertools.count())
        self._connection = address.connect(timeout)
        self._wire = self._connection.pgconn
        self._selector = _Selector()
        try:
            self._selector.register(self._wire.socket, selectors.EVENT_READ)
            self._wire.enter_pipeline_mode()
            # A pooler makes up the process id that it gives at login.
            self.direct = self.value("SELECT pg_backend_pid()") == b"%d" % self._wire.backend_pid
            settings = (_SETTINGS, (not self.direct, f"{timeout * 1000 * 2 / 3:.0f}ms"))
            self.exchange([settings]) if self.direct else self.begin.append(settings)
        except BaseException:
            self.close()
            raise

    def fileno(self) -> int:
        return self._wire.socket

    def close(self) -> None:
        self._connection.close()

    def has_hung_up(self) -> bool:
        """Whether the server has spoken unasked, which to an idle connection it does to end it."""
        return bool(self._selector.select(0))

    def value(self, statement: str, *parameters: object) -> bytes | None:
        """Run one query, and return its first value."""
        return first_value(self.exchange([(statement, parameters)])[0])

    def visit(self, commands: Sequence[Command], patience: float = 1) -> list[PGresult]:
        """Run commands under our settings as a whole transaction, in one round trip."""
        if self.direct:
            return self.exchange(commands, patience)
        return self.exchange([*self.begin, *commands, COMMIT], patience)[len(self.begin) : -1]

    def exchange(self, commands: Sequence[Command], patience: float = 1) -> list[PGresult]:
        """Run commands in one round trip. Outside a transaction block they are one transaction.

        The server may stay silent for `patience` times the timeout.
        """
        try:
            preparing = [each for command in commands for each in self._send(*command)]
            self._wire.pipeline_sync()
            results = self._receive(self._timeout * patience)
        except psycopg.Error as error:
            if self._wire.status == ConnStatus.BAD:  # psycopg would complain of the pipeline, which went with it
                cause = self._wire.error_message.decode(errors="replace")
                raise explained(self._address, None, f"the connection was lost: {cause}") from None
            raise from_driver(self._address, error) from None
        answers = []
        for result, statement in zip(results, preparing, strict=True):
            if statement is None:
                answers.append(result)
            elif result.status == ExecStatus.PIPELINE_ABORTED:
                del self._prepared[statement]
        if any(answer.status == ExecStatus.FATAL_ERROR for answer in answers):
            raise Conflict
        return answers

    def _send(self, statement: str, parameters: Sequence[object]) -> tuple[str | None, ...]:
        """Queue a command, and return for each result that will come the statement that it prepares, if any."""
        answer = Format.BINARY if isinstance(statement, Binary) else Format.TEXT
        values = [p if p is None or isinstance(p, bytes) else _as_text(p) for p in parameters]
        formats = [Format.BINARY if isinstance(p, bytes) else Format.TEXT for p in parameters]
        if (name := self._prepared.get(statement)) is not None:
            self._wire.send_query_prepared(name, values, formats, answer)
            return (None,)
        types = [_BYTEA if isinstance(p, bytes) else 0 for p in parameters]
        if not self.direct:
            self._wire.send_query_params(statement.encode(), values, types, formats, answer)
            return (None,)
        name = self._prepared[statement] = next(self._names)
        self._wire.send_prepare(name, statement.encode(), types)
        self._wire.send_query_prepared(name, values, formats, answer)
        return (statement, None)

    def _receive(self, timeout: float) -> list[PGresult]:
        wire = self._wire
        if wire.flush():
            self._selector.modify(wire.socket, selectors.EVENT_READ | selectors.EVENT_WRITE)
            self._wait_while(wire.flush, timeout)
            self._selector.modify(wire.socket, selectors.EVENT_READ)
        results: list[PGresult] = []
        while True:
            self._wait_while(wire.is_busy, timeout)
            if (result := wire.get_result()) is None:
                continue
            if result.status == ExecStatus.PIPELINE_SYNC:
                return results
            if result.status == ExecStatus.FATAL_ERROR and not is_conflict(result):
                raise self._failure(result)
            results.append(result)

    def _failure(self, result: PGresult) -> CacheError:
        def field(name: DiagnosticField) -> str:
            return (result.error_field(name) or b"").decode(errors="replace")

        hangs_up = field(DiagnosticField.SEVERITY_NONLOCALIZED) in ("FATAL", "PANIC")
        code = None if hangs_up else field(DiagnosticField.SQLSTATE) or None
        message = field(DiagnosticField.MESSAGE_PRIMARY) or result.error_message.decode(errors="replace")
        return explained(self._address, code, message, field(DiagnosticField.SOURCE_FUNCTION))

    def _wait_while(self, busy: Callable[[], object], timeout: float) -> None:
        # It reads even when the socket is quiet, since some libpqs leave the end of a large TLS record unread. And it
        # counts glances, not the clock's time, which goes on while this process is stopped.
        silence = 0.0
        while busy():
            if silence >= timeout:
                raise CacheUnavailable(f"{self._address} has not answered for {timeout:g} s")
            silence = 0.0 if self._selector.select(_GLANCE) else silence + _GLANCE
            self._wire.consume_input()

    def notifications(self) -> set[bytes]:
        """Return the payloads of the notifications that have come, without waiting."""
        try:
            self._wire.consume_input()
        except psycopg.Error as error:
            raise from_driver(self._address, error) from None
        return {note.extra for note in iter(self._wire.notifies, None)}


def _as_text(value: object) -> bytes:
    """Write a parameter as its base type would. `str()` of an enum's member gives its name, not its value."""
    if isinstance(value, str):
        return str.encode(value)
    if isinstance(value, int) and not isinstance(value, bool):
        return b"%d" % value
    return (float.__repr__(value) if isinstance(value, float) else str(value)).encode()


def first_value(result: PGresult) -> bytes | None:
    """Return the first column of the first row, as the server wrote it."""
    return result.get_value(0, 0) if result.ntuples else None
