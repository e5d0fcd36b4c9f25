"""Rows, blobs and marks inside one LMDB write transaction, whose lock stands for every finer one."""

import heapq
import json
import operator
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice, takewhile
from typing import Any, NamedTuple

import attrs
import lmdb

from lmdb_cache import keys as k
from tplqueue.contracts import (
    ALL_QUEUES,
    BlobKey,
    JobKey,
    JobRow,
    MarkKind,
    ReadyPlace,
    RootQuery,
    Stage,
    Tally,
    Transaction,
)

_fields = operator.attrgetter(*attrs.fields_dict(JobRow))


class Kind(NamedTuple):
    """Rows that are counted together. Counts are stored, since a scan would keep every other process waiting."""

    queue: str
    stage: str
    payload_id: str
    timed: bool
    unfinished_root: bool


def _kind(row: JobRow) -> Kind:
    unfinished_root = row.number == 0 and row.finished_at is None
    return Kind(row.queue, row.stage, row.payload_id, row.due_at is not None, unfinished_root)


def _counters(row: JobRow) -> Iterator[tuple[bytes, tuple[object, ...]]]:
    """The keys of the counts that a row adds to, each with what is stored beside the count."""
    kind = _kind(row)
    yield k.counts(row.queue) + k.digest(*map(str, kind)), kind
    if row.stage == Stage.READY and row.group is not None:
        yield k.group_names(row.queue, row.payload_id, row.priority) + row.group.encode(), (row.group,)
        yield k.group_sizes(row.queue) + k.digest(row.group), (row.group,)


class LmdbTransaction(Transaction):
    def __init__(self, txn: "lmdb.Transaction[bytes]") -> None:
        self._txn = txn

    def _load(self, key: bytes) -> Any:
        return json.loads(self._txn.get(key, b"null"))

    def _store(self, key: bytes, value: object) -> None:
        self._txn.put(key, json.dumps(value, separators=(",", ":")).encode())

    def _scan(
        self, prefix: bytes, until: float | None = None, *, back: bool = False, start: bytes = b""
    ) -> Iterator[tuple[bytes, bytes]]:
        """The entries under a prefix. `until` is for an index whose keys go on with a time, and `start` skips some."""
        end = prefix + (b"" if until is None else k.moment(until)) + b"\xff" * 64
        cursor = self._txn.cursor()
        if back:
            found = cursor.prev() if cursor.set_range(end) else cursor.last()
            entries = cursor.iterprev() if found else ()
        else:
            entries = cursor.iternext() if cursor.set_range(prefix + start) else ()
        return takewhile(lambda entry: prefix <= entry[0] < end, entries)

    def _follow(self, entries: Iterable[tuple[bytes, bytes]], limit: int) -> list[JobRow]:
        return [JobRow(*self._load(key)) for _, key in islice(entries, limit)]

    def now(self) -> float:
        return time.time()

    def next_sequence(self, count: int) -> range:
        last = self._load(k.SEQUENCE) or 0
        self._store(k.SEQUENCE, last + count)
        return range(last + 1, last + 1 + count)

    def get(self, keys: Sequence[JobKey], *, lock: bool) -> list[JobRow]:
        return [JobRow(*fields) for key in keys if (fields := self._load(k.job(*key)))]

    def add(self, rows: Sequence[JobRow]) -> None:
        self._replace([], rows)

    def save(self, rows: Sequence[JobRow]) -> None:
        self._replace(self.get([(row.run_id, row.number) for row in rows], lock=True), rows)

    def delete(self, keys: Sequence[JobKey]) -> None:
        self._replace(self.get(keys, lock=True), [])
        for key in keys:
            for blob, _ in list(self._scan(k.blob((*key, "")))):
                self._txn.delete(blob)

    def _replace(self, old: Sequence[JobRow], new: Sequence[JobRow]) -> None:
        """Every change of rows comes through here, to keep the indexes and the counts in step."""
        for row in old:
            for key in (k.job(row.run_id, row.number), *k.indexes(row)):
                self._txn.delete(key)
        for row in new:
            self._store(key := k.job(row.run_id, row.number), _fields(row))
            for entry in k.indexes(row):
                self._txn.put(entry, key)
        changes = Counter(chain.from_iterable(map(_counters, new)))
        changes.subtract(chain.from_iterable(map(_counters, old)))
        for (key, label), change in changes.items():
            if count := (self._load(key) or [0])[-1] + change:
                self._store(key, [*label, count])
            else:
                self._txn.delete(key)

    def read(self, keys: Sequence[BlobKey]) -> dict[BlobKey, bytes]:
        return {key: data for key in keys if (data := self._txn.get(k.blob(key))) is not None}

    def read_some(self, keys: Sequence[BlobKey], most_bytes: int) -> list[bytes | None]:
        blobs: list[bytes | None] = []
        for key in keys:
            data = self._txn.get(k.blob(key))  # the binding tells a size only by copying from the map
            if (most_bytes := most_bytes - len(data or b"")) < 0:
                break
            blobs.append(data)
        return blobs

    def write(self, blobs: Mapping[BlobKey, bytes]) -> None:
        for key, data in blobs.items():
            self._txn.put(k.blob(key), data)

    def _run(self, run_id: str, after: int = -1) -> Iterator[JobRow]:
        return (JobRow(*json.loads(fields)) for _, fields in self._scan(k.run(run_id), start=k.integer(after + 1)))

    def of_run(self, run_id: str, stages: Sequence[Stage], limit: int | None, *, after: int = -1) -> list[JobRow]:
        return list(islice((row for row in self._run(run_id, after) if row.stage in stages), limit))

    def ready(
        self, queue: str, payload_ids: Sequence[str], limit: int, *, lock: bool, after: ReadyPlace | None = None
    ) -> list[JobRow]:
        start = b"" if after is None else k.place(after) + b"\xff"
        ranges = [self._scan(k.ready(queue, payload_id), start=start) for payload_id in payload_ids]
        return self._merge(ranges, len(k.ready("", "")), limit)

    def _merge(self, ranges: Iterable[Iterator[tuple[bytes, bytes]]], prefix: int, limit: int) -> list[JobRow]:
        return self._follow(heapq.merge(*ranges, key=lambda entry: entry[0][prefix:]), limit)

    def ready_groups(
        self, queue: str, payload_ids: Sequence[str], limit: int, after: str, below: int | None
    ) -> tuple[int, list[str]] | None:
        start = b"" if below is None else k.integer(1 - below)
        ranges = (self._scan(k.grouped(queue, payload_id), start=start) for payload_id in payload_ids)
        if not (heads := [row for entries in ranges for row in self._follow(entries, 1)]):
            return None
        priority = max(row.priority for row in heads)
        names = {
            json.loads(value)[0]
            for row in heads
            for start in (after.encode(), b"")
            for _, value in islice(self._scan(k.group_names(queue, row.payload_id, priority), start=start), limit + 1)
        }
        return priority, sorted(names, key=lambda name: (name <= after, name))[:limit]

    def ready_of_groups(
        self, queue: str, payload_ids: Sequence[str], priority: int, groups: Sequence[str], each: int, *, lock: bool
    ) -> list[JobRow]:
        rows, prefix = [], len(k.grouped("", ""))
        for group in groups:
            ranges = [self._scan(k.of_group(queue, payload_id, priority, group)) for payload_id in payload_ids]
            rows += self._merge(ranges, prefix, each)
        return rows

    def permit_holders(self) -> list[JobRow]:
        return [JobRow(*self._load(key)) for _, key in self._scan(k.PERMIT_HOLDERS)]

    def lock_limits(self, names: Sequence[str]) -> None:
        """The one lock is held already."""

    def due(self, queue: str, until: float, limit: int) -> list[JobRow]:
        rows: list[JobRow] = []
        prefix, start = k.delayed(queue), b""
        while len(rows) < limit and (first := next(self._scan(prefix, start=start), None)):
            priority = first[0][len(prefix) :][: len(k.integer(0))]
            rows += self._follow(self._scan(prefix + priority, until), limit - len(rows))
            start = priority + b"\xff" * 9  # past every time
        return rows

    def timed(
        self, queue: str, stages: Sequence[Stage], until: float | None, limit: int, *, latest: bool = False
    ) -> list[JobRow]:
        ranges = (self._scan(k.timed(queue, stage), until, back=latest) for stage in stages)
        return [row for entries in ranges for row in self._follow(entries, limit)]

    def expiring(self, queue: str, until: float | None, limit: int) -> list[JobRow]:
        return self._follow(self._scan(k.expiring_runs(queue), until), limit)

    def _roots(self, start: str = "") -> Iterator[JobRow]:
        while (entry := next(self._scan(b"J", start=start.encode()), None)) is not None:
            yield (root := JobRow(*json.loads(entry[1])))
            start = root.run_id + " "

    def roots(self, query: RootQuery, limit: int, *, oldest: bool = False) -> list[JobRow]:
        """This reads every root, which is too slow for a large store. An index for each field would mend that."""
        first = heapq.nsmallest if oldest else heapq.nlargest
        return first(limit, filter(query.matches, self._roots()), key=operator.attrgetter("enqueued_at", "run_id"))

    def roots_from(self, run_id: str, limit: int) -> list[JobRow]:
        return list(islice(self._roots(run_id), limit))

    def lane_heads(self, queue: str, lanes: Sequence[str]) -> list[JobRow]:
        return [row for lane in lanes for row in self._follow(self._scan(k.lane(queue, lane)), 1)]

    def _counts(self, prefix: bytes) -> dict[Kind, int]:
        stored = (json.loads(value) for _, value in self._scan(prefix))
        return {Kind(*kind): count for *kind, count in stored}

    def count_runs(self, queue: str, limit: int | None) -> int:
        runs = sum(count for kind, count in self._counts(k.counts(queue)).items() if kind.unfinished_root)
        return runs if limit is None else min(runs, limit)

    def tally(self, queue: str, run_id: str | None = None) -> list[Tally]:
        counts = self._counts(k.counts(queue)) if run_id is None else Counter(map(_kind, self._run(run_id)))
        jobs, timed = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
        for kind, count in counts.items():
            jobs[kind.stage, kind.payload_id] += count
            timed[kind.stage, kind.payload_id] += count * kind.timed
        return [Tally(*pair, count, timed[pair]) for pair, count in jobs.items()]

    def tally_groups(self, queue: str, limit: int) -> dict[str, int]:
        sizes = (json.loads(value) for _, value in self._scan(k.group_sizes(queue)))
        return dict(heapq.nlargest(limit, sizes, key=operator.itemgetter(1)))

    def queues(self) -> list[str]:
        names = {kind.queue for kind in self._counts(k.COUNTS)}
        cursor, start = self._txn.cursor(), k.MARKS
        while cursor.set_range(start) and cursor.key().startswith(k.MARKS):
            names.add(queue := json.loads(cursor.value())[0])
            start = k.MARKS + k.digest(queue) + b"\xff" * 64  # past the rest of this queue's marks
        return list(names - {ALL_QUEUES})

    def marks(self, queue: str, kind: MarkKind, name: str | None = None) -> dict[str, str]:
        prefix = k.marks(queue, kind) + (b"" if name is None else k.digest(name))
        stored, now = (json.loads(mark) for _, mark in self._scan(prefix)), self.now()
        return {name: value for _, name, value, expires_at in stored if expires_at is None or expires_at > now}

    def swap_mark(
        self, queue: str, kind: MarkKind, name: str, old: str | None, new: str | None, expires_at: float | None = None
    ) -> bool:
        if self.marks(queue, kind, name).get(name) != old:
            return False
        self._drop_mark(key := k.marks(queue, kind) + k.digest(name))
        if new is not None:
            self._store(key, [queue, name, new, expires_at])
            if expires_at is not None:
                self._txn.put(k.expiring(queue) + k.moment(expires_at) + key, key)
        return True

    def sweep_marks(self, queue: str, limit: int) -> int:
        expired = list(islice(self._scan(k.expiring(queue), self.now()), limit))
        for _, key in expired:
            self._drop_mark(key)
        return len(expired)

    def _drop_mark(self, key: bytes) -> None:
        if stored := self._txn.pop(key):
            queue, _, _, expires_at = json.loads(stored)
            if expires_at is not None:
                self._txn.delete(k.expiring(queue) + k.moment(expires_at) + key)
