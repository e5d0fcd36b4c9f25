"""A transaction on SQLite."""

import bisect
import itertools
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tplqueue.contracts import BlobKey, JobKey, JobRow, ReadyPlace
from tplqueue_adapters.caches._sql.formats import wrong_format
from tplqueue_adapters.caches._sql.schema import FORMAT
from tplqueue_adapters.caches._sql.statements import ALL_COLUMNS
from tplqueue_adapters.caches._sql.transaction import SqlTransaction, chunks, to_json, whole_row
from tplqueue_adapters.caches.sqlite._connection import Connection
from tplqueue_adapters.caches.sqlite._dialect import SqliteStatements, numbered, with_values
from tplqueue_adapters.caches.sqlite._lone import SPARE_NUMBERS

_FEW = 4
_ADD = f"INSERT INTO jobs ({ALL_COLUMNS})"
_WRITE = "INSERT INTO blobs (run_id, number, part, data)"
_OVERWRITE = "ON CONFLICT (run_id, number, part) DO UPDATE SET data = excluded.data"


class SqliteTransaction(SqlTransaction):
    """Takes the file's one write lock only when it must, so that an idle worker never holds up a producer."""

    sql: SqliteStatements = SqliteStatements()

    def __init__(
        self,
        connection: Connection,
        where: object,
        wait_for_turn: Callable[[], "threading.Lock"],
        clock: Callable[[], float],
    ) -> None:
        self.writing = False
        self.turn: threading.Lock | None = None
        self.notified: set[str] = set()
        self.spare = connection.spare
        """The connection's, once this has committed."""
        self._connection = connection
        self._where = where
        self._wait_for_turn = wait_for_turn
        self._clock = clock

    def _begin_writing(self) -> None:
        if not self.writing:
            self.turn = self._wait_for_turn()
            self.writing = True
            if (found := self._connection.run("BEGIN IMMEDIATE; PRAGMA user_version")[0][0]) != FORMAT:
                self.writing = False
                raise wrong_format(found, str(self._where))

    def _value(self, statement: str, *parameters: Any) -> Any:
        return rows[0][0] if (rows := self._connection.run(numbered(statement), parameters)) else None

    def _change(self, statement: str, *parameters: Any) -> int:
        self._begin_writing()
        self._connection.run(numbered(statement), parameters)
        return self._connection.changes()

    def now(self) -> float:
        return self._clock()

    def get(self, keys: Sequence[JobKey], *, lock: bool) -> list[JobRow]:
        if len(keys) != 1:
            return super().get(keys, lock=lock)
        if lock:
            self._begin_writing()
        return [JobRow(*fields) for fields in self._connection.run(self.sql.get_one, keys[0])]

    def add(self, rows: Sequence[JobRow]) -> None:
        if 0 < len(rows) <= _FEW:
            self._insert(_ADD, list(map(whole_row, rows)))
        else:
            super().add(rows)

    def _read_some(self, keys: Sequence[BlobKey], most_bytes: int) -> list[bytes | None]:
        sizes = dict(self._list(self.sql.blob_sizes, to_json(keys)))
        totals = list(itertools.accumulate(sizes.get(place, 0) for place in range(len(keys))))
        fitting = keys[: bisect.bisect_right(totals, most_bytes)]
        return list(map(self.read(fitting).get, fitting))

    def read(self, keys: Sequence[BlobKey]) -> dict[BlobKey, bytes]:
        blobs = {}
        for chunk in chunks(keys):
            for place, digits in self._list(self.sql.read, to_json(chunk)):
                data = self._value(self.sql.read_large, *chunk[place]) if digits is None else bytes.fromhex(digits)
                if data is not None:
                    blobs[chunk[place]] = data
        return blobs

    def write(self, blobs: Mapping[BlobKey, bytes]) -> None:
        if 0 < len(blobs) <= 2 * _FEW:
            self._insert(_WRITE, [(*key, data) for key, data in blobs.items()], _OVERWRITE)
        else:
            super().write(blobs)

    def _insert(self, insert: str, rows: list[tuple[Any, ...]], on_conflict: str = "") -> None:
        self._begin_writing()
        self._connection.run(with_values(insert, len(rows), len(rows[0]), on_conflict), sum(rows, ()))

    def ready(
        self, queue: str, payload_ids: Sequence[str], limit: int, *, lock: bool, after: ReadyPlace | None = None
    ) -> list[JobRow]:
        if lock and not self.writing:
            if not super().ready(queue, payload_ids, 1, lock=False, after=after):
                return []
            self._begin_writing()
        return super().ready(queue, payload_ids, limit, lock=lock, after=after)

    def _ready(self, queue: str, payload_ids: Sequence[str], limit: int, after: ReadyPlace | None) -> list[JobRow]:
        statement = self.sql.ready if after is None else self.sql.ready_after
        return self._rows(statement, queue, to_json(payload_ids), limit, *after or ())

    def lock_lanes(self, queue: str, lanes: Sequence[str]) -> None:
        self._begin_writing()

    def lock_limits(self, names: Sequence[str]) -> None:
        self._begin_writing()

    def next_sequence(self, count: int) -> Sequence[int]:
        self._begin_writing()
        end = self._value(self.sql.next_sequence, count + SPARE_NUMBERS) + 1
        self.spare = range(end - SPARE_NUMBERS, end)
        return range(self.spare.start - count, self.spare.start)

    def notify(self, queue: str) -> None:
        self.notified.add(queue)
