"""A transaction on PostgreSQL."""

import time
import zlib
from collections.abc import Callable, Sequence
from typing import TypeAlias

import orjson
from psycopg.pq.abc import PGresult

from tplqueue.contracts import BlobKey, Conflict, JobRow, ReadyPlace, Tally
from tplqueue_adapters.caches._sql.transaction import SqlTransaction, to_json
from tplqueue_adapters.caches.postgres._dialect import SQL, PostgresStatements
from tplqueue_adapters.caches.postgres._link import COMMIT, IDLE_LIMIT, Binary, Command, Link, first_value

_Send: TypeAlias = Callable[[Sequence[Command], float], list[PGresult]]

_STRIPES = 256  # lanes share this many locks, since the server's table of them is small
_MOST_UNSENT = 4 * 2**20
_BYTES_A_SECOND = 4 * 2**20  # a pace at which even a crowded process gets through rows
_BLOB_DISCOUNT = 4  # blobs are only copied
_USUAL_WORK = 0.25
_FEW_IDS = 4  # up to this many, reading the first rows of each costs less than ranking them
_COUNTING_PATIENCE = 20
_READ_SOME = Binary(SQL.read_some)


class PostgresTransaction(SqlTransaction):
    """Holds back whatever has no answer, and sends it along with the next question or the commit.

    On the server it begins only with its first lock or write. Until then each question is a transaction of its own,
    which at READ COMMITTED sees the same. The server ends it if it pauses for `idle_limit`, and for longer the more
    rows it has handled.
    """

    sql: PostgresStatements = SQL

    def __init__(self, link: Link, idle_limit: float) -> None:
        self.sound = True
        """Whether the link can be used again."""
        self._link = link
        self._unsent: list[Command] = []
        self._unsent_bytes = 0
        self._answered_at: float | None = None
        """When the server last answered, once it has begun there."""
        self._writing = self._knows_time = False
        self._patience = 1
        self._idle_limit = idle_limit
        self._work = self._longest_pause = 0.0
        self._work_allowed_for = _USUAL_WORK

    @property
    def next_idle_limit(self) -> float:
        """The limit for this thread's next transaction. Work that outlasts a fixed one would be retried for ever."""
        return max(IDLE_LIMIT, min(2 * self._longest_pause, 4 * self._allowed))

    @property
    def _allowed(self) -> float:
        return self._idle_limit + self._work_allowed_for

    def _begin_writing(self) -> None:
        self._writing = True

    def _flush(self, *, extend: bool = False) -> list[PGresult]:
        commands, self._unsent, self._unsent_bytes = self._unsent, [], 0
        if not self._writing:
            return self._greet(self._link.visit, [], commands)
        if extend or (self._answered_at is None and self._allowed > IDLE_LIMIT + _USUAL_WORK):
            # It goes first, since the server counts the time that a batch's first message takes to arrive as idle.
            commands.insert(0, (SQL.allow_idling, (f"{self._allowed * 1000:.0f}ms",)))
        if self._answered_at is None:
            return self._greet(self._link.exchange, self._link.begin, commands)
        self._longest_pause = max(self._longest_pause, time.monotonic() - self._answered_at)
        return self._send(self._link.exchange, commands)

    def _greet(self, send: _Send, begin: Sequence[Command], commands: Sequence[Command]) -> list[PGresult]:
        """Send the first commands of a transaction on the server, and with them check the format and read the clock."""
        asked_at = time.monotonic()
        *results, clock = self._send(send, [*begin, (SQL.check_format, ()), *commands, (SQL.now, ())])
        self._link.clock.note(float(first_value(clock) or ""), asked_at)
        self._knows_time = True
        return results

    def _send(self, send: _Send, commands: Sequence[Command]) -> list[PGresult]:
        self.sound = False
        try:
            results = send(commands, self._patience)
            self.sound = True
        except Conflict:
            self.sound = True
            raise
        finally:
            self._answered_at = time.monotonic() if self._writing else None
        return results

    def _outgrows_limit(self, size: float) -> bool:
        """Note bytes that go either way, and return whether the server must be told to allow longer pauses."""
        self._work += size / _BYTES_A_SECOND
        if outgrown := self._work > self._work_allowed_for:
            self._work_allowed_for = 2 * self._work
        return outgrown and self._writing

    def _queue(self, statement: str, parameters: Sequence[object]) -> bool:
        """Hold back a command, and return whether the batch is now large."""
        rows = sum(len(parameter) for parameter in parameters if isinstance(parameter, str))
        blobs = sum(len(parameter) for parameter in parameters if isinstance(parameter, bytes))
        self._unsent.append((statement, parameters))
        self._unsent_bytes += rows + blobs
        return self._outgrows_limit(rows + blobs / _BLOB_DISCOUNT) or self._unsent_bytes > _MOST_UNSENT

    def _write(self, statement: str, *parameters: object) -> None:
        self._begin_writing()
        if self._queue(statement, parameters):
            self._flush(extend=True)

    def _ask(self, statement: str, parameters: Sequence[object]) -> PGresult:
        return self._flush(extend=self._queue(statement, parameters))[-1]

    def _value(self, statement: str, *parameters: object) -> bytes | None:
        value = first_value(self._ask(statement, parameters))
        if self._outgrows_limit(len(value or b"")):
            self._flush(extend=True)
        return value

    def _change(self, statement: str, *parameters: object) -> int:
        self._begin_writing()
        return self._ask(statement, parameters).command_tuples or 0

    def _change_all(self, count: int, statement: str, *parameters: object) -> None:
        self._write(SQL.changing_all(statement, f"${len(parameters) + 1}"), *parameters, count)

    def _read_some(self, keys: Sequence[BlobKey], most_bytes: int) -> list[bytes | None]:
        result = self._ask(_READ_SOME, (to_json(keys), most_bytes))
        found = {
            int.from_bytes(result.get_value(row, 0) or b""): result.get_value(row, 1) for row in range(result.ntuples)
        }
        if self._outgrows_limit(sum(map(len, filter(None, found.values()))) / _BLOB_DISCOUNT):
            self._flush(extend=True)
        fitting = min((place for place, data in found.items() if data is None), default=len(keys))
        return list(map(found.get, range(fitting)))

    def commit(self) -> None:
        """Send what is left, and commit."""
        if self._answered_at is not None or self._unsent:
            self._unsent.append(COMMIT)
            self._flush()

    def roll_back(self) -> None:
        """Undo what was sent."""
        if self._answered_at is not None:
            self._unsent = [("ROLLBACK", ())]
            self._flush()

    def now(self) -> float:
        if not (self._knows_time or self._link.clock.is_fresh()):
            self._flush()
        return self._link.clock.now()

    def _ready(self, queue: str, payload_ids: Sequence[str], limit: int, after: ReadyPlace | None) -> list[JobRow]:
        statement = SQL.ready_unlocked(after is not None, len(payload_ids) > _FEW_IDS)
        return self._rows(statement, queue, to_json(payload_ids), limit, *after or ())

    def _ready_locked(
        self, queue: str, payload_ids: Sequence[str], limit: int, after: ReadyPlace | None
    ) -> list[JobRow]:
        self._begin_writing()
        statement = SQL.ready_locked(after is not None, len(payload_ids) > _FEW_IDS)
        window = limit + 64
        while True:
            seen, found = self._list(statement, queue, to_json(payload_ids), limit, *after or (), window)
            if seen < window or len(found or ()) == limit:
                return [JobRow(*fields) for fields in found or ()]
            window *= 4  # other workers are taking those that we saw

    def lock_lanes(self, queue: str, lanes: Sequence[str]) -> None:
        stripes = {zlib.crc32(b"%b/%b" % (queue.encode(), lane.encode())) % _STRIPES for lane in lanes}
        self._write(SQL.lock_stripes, to_json(sorted(stripes)))

    def lock_limits(self, names: Sequence[str]) -> None:
        stripes = {_STRIPES + zlib.crc32(name.encode()) % _STRIPES for name in names}
        self._write(SQL.lock_stripes, to_json(sorted(stripes)))

    def _ready_of_groups_locked(self) -> str:
        return SQL.ready_of_groups_locked

    def next_sequence(self, count: int) -> Sequence[int]:
        return sorted(orjson.loads(self._value(SQL.next_sequence, count) or "[]"))

    def tally(self, queue: str, run_id: str | None = None) -> list[Tally]:
        self._patience = _COUNTING_PATIENCE
        return super().tally(queue, run_id)

    def notify(self, queue: str) -> None:
        self._write(SQL.notify, queue)
