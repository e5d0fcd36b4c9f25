"""The cache contract, on top of the statements."""

import abc
import itertools
import operator
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import orjson

from tplqueue.contracts import (
    NO_LIMIT,
    BlobKey,
    Conflict,
    JobKey,
    JobRow,
    MarkKind,
    ReadyPlace,
    RootQuery,
    Stage,
    Tally,
    Transaction,
)
from tplqueue_adapters.caches._sql.schema import CHANGING_COLUMNS, COLUMNS
from tplqueue_adapters.caches._sql.statements import ADDED_ALIKE, OWN_COLUMNS, SAVED_ALIKE, Statements

T = TypeVar("T")
_Fields: TypeAlias = Callable[[JobRow], tuple[object, ...]]

_MOST_ROWS = 5_000
_MOST_BYTES = 32 * 2**20
_WORTH_A_STATEMENT = 16

whole_row = operator.attrgetter(*COLUMNS)
_changes = operator.attrgetter("run_id", "number", *CHANGING_COLUMNS)
_own, _own_saved = operator.attrgetter(*OWN_COLUMNS), operator.attrgetter("run_id", "number", "sequence")
_added_alike, _saved_alike = operator.attrgetter(*ADDED_ALIKE), operator.attrgetter(*SAVED_ALIKE)
_key, _lease = operator.attrgetter("run_id", "number"), operator.attrgetter("run_id", "token")
_ready_order = operator.attrgetter("sequence", "number")


def to_json(value: object) -> str:
    """Encode a batch as a statement's parameter."""
    return orjson.dumps(value).decode()


def chunks(items: Sequence[T]) -> Iterator[Sequence[T]]:
    """Split items into batches that each suit one statement."""
    for start in range(0, len(items), _MOST_ROWS):
        yield items[start : start + _MOST_ROWS]


def joined_blobs(blobs: Mapping[BlobKey, bytes]) -> Iterator[tuple[str, bytes]]:
    """Yield blobs in batches, each as an index and the bytes that it points into."""
    index: list[tuple[Any, ...]] = []
    parts: list[bytes] = []
    size = 0
    for key, data in blobs.items():
        if size > _MOST_BYTES or len(index) == _MOST_ROWS:
            yield to_json(index), b"".join(parts)
            index, parts, size = [], [], 0
        index.append((*key, size + 1, len(data)))
        parts.append(data or b"\0")  # to SQLite, any part of no bytes at all is NULL
        size += len(parts[-1])
    if index:
        yield to_json(index), b"".join(parts)


class SqlTransaction(Transaction):
    """A transaction on any database that has `Statements`."""

    sql: Statements

    @abc.abstractmethod
    def _value(self, statement: str, *parameters: object) -> Any:
        """Run a query, and return the first column of its first row, or `None`."""

    @abc.abstractmethod
    def _change(self, statement: str, *parameters: object) -> int:
        """Run a write, and return how many rows it changed."""

    def _write(self, statement: str, *parameters: object) -> None:
        """Run a write, now or along with the next statement."""
        self._change(statement, *parameters)

    def _change_all(self, count: int, statement: str, *parameters: object) -> None:
        """Run an update, now or along with the next statement, and raise `Conflict` unless it changes `count` rows."""
        if self._change(statement, *parameters) != count:
            raise Conflict

    @abc.abstractmethod
    def _read_some(self, keys: Sequence[BlobKey], most_bytes: int) -> list[bytes | None]:
        """Do `read_some` for a batch."""

    def _begin_writing(self) -> None:
        """Get ready to lock rows."""

    def _list(self, statement: str, *parameters: object) -> list[Any]:
        answer: list[Any] = orjson.loads(self._value(statement, *parameters) or "[]")
        return answer

    def _rows(self, statement: str, *parameters: object) -> list[JobRow]:
        return list(itertools.starmap(JobRow, self._list(statement, *parameters)))

    def get(self, keys: Sequence[JobKey], *, lock: bool) -> list[JobRow]:
        if lock and keys:
            self._begin_writing()
        statement = self.sql.get_locked if lock else self.sql.get
        return [row for chunk in chunks(keys) for row in self._rows(statement, to_json(chunk))]

    def of_run(self, run_id: str, stages: Sequence[Stage], limit: int | None, *, after: int = -1) -> list[JobRow]:
        rows: list[JobRow] = []
        while (most := min(_MOST_ROWS, (limit or NO_LIMIT) - len(rows))) > 0:
            page = self._rows(self.sql.of_run, run_id, to_json(stages), most, rows[-1].number if rows else after)
            rows += sorted(page, key=operator.attrgetter("number"))
            if len(page) < most:
                break
        return rows

    def ready(
        self, queue: str, payload_ids: Sequence[str], limit: int, *, lock: bool, after: ReadyPlace | None = None
    ) -> list[JobRow]:
        rows = (self._ready_locked if lock else self._ready)(queue, payload_ids, limit, after)
        rows.sort(key=_ready_order)  # an aggregate promises no order
        rows.sort(key=operator.attrgetter("priority"), reverse=True)
        return rows

    @abc.abstractmethod
    def _ready(self, queue: str, payload_ids: Sequence[str], limit: int, after: ReadyPlace | None) -> list[JobRow]:
        """Do `ready` with no lock, in any order."""

    def _ready_locked(
        self, queue: str, payload_ids: Sequence[str], limit: int, after: ReadyPlace | None
    ) -> list[JobRow]:
        self._begin_writing()
        return self._ready(queue, payload_ids, limit, after)

    def due(self, queue: str, until: float, limit: int) -> list[JobRow]:
        # Usually all that are due fit, and then no priority need be visited.
        if len(rows := self.timed(queue, [Stage.DELAYED], until, limit + 1)) > limit:
            rows = self._rows(self.sql.due, queue, float(until), limit)
        return sorted(rows, key=lambda row: (-row.priority, row.due_at))

    def ready_groups(
        self, queue: str, payload_ids: Sequence[str], limit: int, after: str, below: int | None
    ) -> tuple[int, list[str]] | None:
        bound = NO_LIMIT if below is None else below
        found = self._list(self.sql.ready_groups, queue, to_json(payload_ids), limit, after, bound)
        groups = sorted({group for _, group in found}, key=lambda group: (group <= after, group))
        return (found[0][0], groups[:limit]) if found else None

    def ready_of_groups(
        self, queue: str, payload_ids: Sequence[str], priority: int, groups: Sequence[str], each: int, *, lock: bool
    ) -> list[JobRow]:
        if lock:
            self._begin_writing()
        statement = self._ready_of_groups_locked() if lock else self.sql.ready_of_groups
        rows = self._rows(statement, queue, to_json(payload_ids), priority, to_json(groups), each)
        by_group = defaultdict(list)
        for row in sorted(rows, key=_ready_order):
            by_group[row.group].append(row)
        return [row for group in groups for row in by_group[group][:each]]

    def _ready_of_groups_locked(self) -> str:
        return self.sql.ready_of_groups

    def permit_holders(self) -> list[JobRow]:
        return self._rows(self.sql.permit_holders)

    def tally_groups(self, queue: str, limit: int) -> dict[str, int]:
        return dict(self._list(self.sql.tally_groups, queue, limit))

    def timed(
        self, queue: str, stages: Sequence[Stage], until: float | None, limit: int, *, latest: bool = False
    ) -> list[JobRow]:
        bound = sys.float_info.max if until is None else float(until)
        return self._rows(self.sql.timed(tuple(stages), latest), queue, bound, limit) if stages else []

    def expiring(self, queue: str, until: float | None, limit: int) -> list[JobRow]:
        return self._rows(self.sql.expiring, queue, sys.float_info.max if until is None else float(until), limit)

    def lane_heads(self, queue: str, lanes: Sequence[str]) -> list[JobRow]:
        return self._rows(self.sql.lane_heads, queue, to_json(lanes))

    def roots(self, query: RootQuery, limit: int, *, oldest: bool = False) -> list[JobRow]:
        by, others, parameters = self._listing(query, limit)
        rows = self._rows(self.sql.roots(by, others, oldest=oldest), *parameters)
        return sorted(rows, key=operator.attrgetter("enqueued_at", "run_id"), reverse=not oldest)

    def count_roots(self, query: RootQuery) -> int:
        by, others, parameters = self._listing(query, 1)
        return int(self._list(self.sql.tally_roots(by, others, causes=False), *parameters)[0][0])

    def tally_causes(self, query: RootQuery, limit: int) -> list[tuple[str, str, int]]:
        by, others, parameters = self._listing(query, limit)
        tallies = self._list(self.sql.tally_roots(by, others, causes=True), *parameters)
        return sorted(map(tuple, tallies), key=operator.itemgetter(2), reverse=True)

    def _listing(self, query: RootQuery, limit: int) -> tuple[str, list[tuple[str, bool]], list[object]]:
        """Choose the index: that of the first field with a value, or else each payload id's part of theirs."""
        given = {name: value for name, value in query.equal.items() if value is not None}
        by = next(iter(given), "payload_id")
        endings, most = to_json([ending or "" for ending in query.endings]), sys.float_info.max
        found = [(given.pop(by),)] if given else self._list(self.sql.payload_ids, query.queue, endings)
        others = [(name, value is not None) for name, value in query.equal.items() if name != by]
        bounds = (max(query.above[0], -most), query.above[1], min(query.below[0], most), query.below[1])
        return (
            by,
            others,
            [query.queue, to_json([value for (value,) in found]), endings, *bounds, limit, *given.values()],
        )

    def roots_from(self, run_id: str, limit: int) -> list[JobRow]:
        roots: list[JobRow] = []
        # One at a time, so as not to step over the other rows of a large run.
        while len(roots) < limit and (found := self._rows(self.sql.next_root, run_id)):
            roots += found
            run_id = found[0].run_id + " "
        return roots

    def add(self, rows: Sequence[JobRow]) -> None:
        for chunk in chunks(self._write_alike(self.sql.add_alike, rows, _own, _added_alike)):
            self._write(self.sql.add, to_json(list(map(whole_row, chunk))))

    def save(self, rows: Sequence[JobRow]) -> None:
        for chunk in chunks(self._write_alike(self.sql.save_alike, rows, _own_saved, _saved_alike)):
            self._write(self.sql.save, to_json(list(map(_changes, chunk))))

    def save_fields(self, rows: Sequence[JobRow], fields: tuple[str, ...]) -> None:
        for chunk in chunks(rows):
            values = (getattr(chunk[0], name) for name in fields)
            self._write(self.sql.save_fields(fields), to_json(list(map(_key, chunk))), *values)

    def save_unread(self, roots: Sequence[JobRow], fields: tuple[str, ...]) -> None:
        for chunk in chunks(roots):
            values = (getattr(chunk[0], name) for name in fields)
            self._change_all(len(chunk), self.sql.save_unread(fields), to_json(list(map(_lease, chunk))), *values)

    def _write_alike(self, statement: str, rows: Sequence[JobRow], own: _Fields, shared: _Fields) -> list[JobRow]:
        """Write each large group of rows that are alike, and return the other rows."""
        groups: defaultdict[tuple[object, ...], list[JobRow]] = defaultdict(list)
        for row in rows:
            groups[shared(row)].append(row)
        others: list[JobRow] = []
        for values, group in groups.items():
            if len(group) < _WORTH_A_STATEMENT and len(groups) > 1:
                others += group
                continue
            for chunk in chunks(group):
                self._write(statement, to_json(list(map(own, chunk))), *values)
        return others

    def delete(self, keys: Sequence[JobKey]) -> None:
        for chunk in map(to_json, chunks(keys)):
            self._write(self.sql.delete_jobs, chunk)
            self._write(self.sql.delete_blobs, chunk)

    def read(self, keys: Sequence[BlobKey]) -> dict[BlobKey, bytes]:
        return {key: data for key, data in zip(keys, self.read_some(keys, NO_LIMIT), strict=True) if data is not None}

    def read_some(self, keys: Sequence[BlobKey], most_bytes: int) -> list[bytes | None]:
        blobs: list[bytes | None] = []
        for chunk in chunks(keys) if most_bytes >= 0 else ():
            found = self._read_some(chunk, most_bytes)
            blobs += found
            if len(found) < len(chunk):
                break
            most_bytes -= sum(map(len, filter(None, found)))
        return blobs

    def write(self, blobs: Mapping[BlobKey, bytes]) -> None:
        for index, data in joined_blobs(blobs):
            self._write(self.sql.write, index, data)

    def marks(self, queue: str, kind: MarkKind, name: str | None = None) -> dict[str, str]:
        if name is None:
            return dict(self._list(self.sql.marks, queue, kind, self.now()))
        return dict(self._list(self.sql.mark, queue, kind, name, self.now()))

    def swap_mark(
        self, queue: str, kind: MarkKind, name: str, old: str | None, new: str | None, expires_at: float | None = None
    ) -> bool:
        self._begin_writing()
        mark = (queue, kind, name, self.now())
        if old is None and new is None:
            return not self.marks(queue, kind, name)
        if old is None:
            return self._change(self.sql.make_mark, *mark, new, expires_at) > 0
        if new is None:
            return self._change(self.sql.delete_mark, *mark, old) > 0
        return self._change(self.sql.change_mark, *mark, old, new, expires_at) > 0

    def drop_mark(self, queue: str, kind: MarkKind, name: str, old: str) -> None:
        self._begin_writing()
        self._write(self.sql.delete_mark, queue, kind, name, self.now(), old)

    def sweep_marks(self, queue: str, limit: int) -> int:
        if self._value(self.sql.any_expired_mark, queue, self.now()) is None:
            return 0
        return self._change(self.sql.sweep_marks, queue, self.now(), limit)

    def count_runs(self, queue: str, limit: int | None) -> int:
        return int(self._value(self.sql.count_runs, queue, limit or NO_LIMIT))

    def tally(self, queue: str, run_id: str | None = None) -> list[Tally]:
        found = self._list(self.sql.tally_queue, queue) if run_id is None else self._list(self.sql.tally_run, run_id)
        return [Tally(*fields) for fields in found]

    def queues(self) -> list[str]:
        names = [""]
        while (name := self._list(self.sql.next_queue, names[-1])[0][0]) is not None:
            names.append(name)
        return names[1:]
