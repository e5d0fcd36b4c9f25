"""What a cache is. It stores, finds and locks rows; every decision about them is core's."""

import abc
import contextlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Literal, TypeAlias

import attrs

from tplqueue.contracts.errors import Conflict, DuplicateKey
from tplqueue.contracts.rows import BlobKey, JobKey, JobRow, NewRun, ReadyPlace, RootQuery, Stage, Tally

MarkKind: TypeAlias = Literal["key", "cursor", "worker", "seen", "pause", "limit"]
"""A mark is a string stored under a queue, a kind and a name, with an optional time at which it expires."""
NO_LIMIT = 2**62
"""For a finder's `limit`, to get every row."""
ALL_QUEUES = ""
"""The queue of the marks that belong to the whole cache. It is not among `queues()`."""


class Transaction(abc.ABC):
    """One all-or-nothing visit to a cache. It sees its own writes, and each read sees what is committed by then.

    A lock lasts until the transaction ends. A cache that has one writer at a time needs no finer locks: it takes its
    one lock at the start, or at the first call that locks or writes. Rows that it returns are the caller's to change.
    """

    @abc.abstractmethod
    def now(self) -> float:
        """Return the cache's time as it is at this call, in Unix seconds."""

    @abc.abstractmethod
    def get(self, keys: Sequence[JobKey], *, lock: bool) -> list[JobRow]:
        """Return those of the rows that exist. With `lock`, first lock them, in the order of `keys`."""

    @abc.abstractmethod
    def of_run(self, run_id: str, stages: Sequence[Stage], limit: int | None, *, after: int = -1) -> list[JobRow]:
        """Return a run's rows that are at one of `stages` and have numbers above `after`, by number."""

    @abc.abstractmethod
    def ready(
        self, queue: str, payload_ids: Sequence[str], limit: int, *, lock: bool, after: ReadyPlace | None = None
    ) -> list[JobRow]:
        """Return the first `READY` rows with these payload ids and no group: by priority, highest first, sequence and
        number.

        With `lock`, lock them, and pass over rows that are locked. With `after`, return only rows later than that.
        The cost must not grow with the other rows.
        """

    @abc.abstractmethod
    def ready_groups(
        self, queue: str, payload_ids: Sequence[str], limit: int, after: str, below: int | None
    ) -> tuple[int, list[str]] | None:
        """Of the `READY` rows with these payload ids and a group, find the highest priority that is under `below`.

        Return it with up to `limit` of the groups that have such rows at it, in the order of their names' code points:
        first those after `after`, and then the others. The cost must not grow with the rows or the other groups.
        """

    @abc.abstractmethod
    def ready_of_groups(
        self, queue: str, payload_ids: Sequence[str], priority: int, groups: Sequence[str], each: int, *, lock: bool
    ) -> list[JobRow]:
        """Return each group's first `each` such rows at a priority, by sequence and number. `lock` is as in `ready`."""

    @abc.abstractmethod
    def permit_holders(self) -> list[JobRow]:
        """Return the `LEASED` and `OVERDUE` rows of all queues that have `permits`, at a cost that only they add to."""

    @abc.abstractmethod
    def due(self, queue: str, until: float, limit: int) -> list[JobRow]:
        """Return the first `DELAYED` rows with a `due_at` at or before `until`: by priority, highest first, and time.

        The cost may grow with the number of distinct priorities, but not with the other rows, due or not.
        """

    @abc.abstractmethod
    def timed(
        self, queue: str, stages: Sequence[Stage], until: float | None, limit: int, *, latest: bool = False
    ) -> list[JobRow]:
        """Return, for each stage, up to `limit` rows that have a `due_at` at or before `until`.

        They are the earliest, or with `latest` the latest, and may come in any order. `READY` is never asked for.
        """

    @abc.abstractmethod
    def expiring(self, queue: str, until: float | None, limit: int) -> list[JobRow]:
        """Return the `limit` unfinished roots with the earliest `expires_at`, if that is at or before `until`."""

    @abc.abstractmethod
    def lane_heads(self, queue: str, lanes: Sequence[str]) -> list[JobRow]:
        """Return each lane's first unfinished root: the one with `has_turn`, or else the lowest in sequence."""

    @abc.abstractmethod
    def roots(self, query: RootQuery, limit: int, *, oldest: bool = False) -> list[JobRow]:
        """Return the roots that match, by `enqueued_at` and `run_id`: the newest first, or with `oldest` the oldest."""

    @abc.abstractmethod
    def roots_from(self, run_id: str, limit: int) -> list[JobRow]:
        """Return the first roots, in any queue, whose ids are this text or sort after it."""

    def count_roots(self, query: RootQuery) -> int:
        """Count the roots that match. Override this only to be quicker."""
        return len(self.roots(query, NO_LIMIT))

    def tally_causes(self, query: RootQuery, limit: int) -> list[tuple[str, str, int]]:
        """Count the matches by payload id and cause, and return the commonest. Override this only to be quicker."""
        counts = Counter(
            (root.payload_id, root.cause) for root in self.roots(query, NO_LIMIT) if root.cause is not None
        )
        return [(*pair, count) for pair, count in counts.most_common(limit)]

    def lock_lanes(self, queue: str, lanes: Sequence[str]) -> None:  # noqa: B027
        """Lock lanes by name, in one order that all callers share. This comes first, and before a locking `get`."""

    @abc.abstractmethod
    def lock_limits(self, names: Sequence[str]) -> None:
        """Lock limits by name, in one order that all callers share and apart from lanes. This comes after rows."""

    @abc.abstractmethod
    def next_sequence(self, count: int) -> Sequence[int]:
        """Return `count` rising numbers, above those of every transaction that has committed."""

    @abc.abstractmethod
    def add(self, rows: Sequence[JobRow]) -> None:
        """Store new rows."""

    @abc.abstractmethod
    def save(self, rows: Sequence[JobRow]) -> None:
        """Store the changes to rows that exist."""

    def save_fields(self, rows: Sequence[JobRow], fields: tuple[str, ...]) -> None:
        """Do `save` for rows in which only `fields` have changed, alike in all. Override this only to be quicker."""
        self.save(rows)

    def save_unread(self, roots: Sequence[JobRow], fields: tuple[str, ...]) -> None:
        """Lock roots that were not read here, in this order, and do `save_fields`. Override this only to be quicker.

        Raise `Conflict` unless each is still `LEASED` with the same `token` and not `cancelled`. It may come from this
        call, a later one or the commit, and the caller lets it end the transaction, so nothing is committed.
        """
        stored = self.get([(root.run_id, 0) for root in roots], lock=True)
        held = {(row.run_id, row.token) for row in stored if row.stage is Stage.LEASED and not row.cancelled}
        if any((root.run_id, root.token) not in held for root in roots):
            raise Conflict
        self.save([attrs.evolve(row, **{name: getattr(roots[0], name) for name in fields}) for row in stored])

    @abc.abstractmethod
    def delete(self, keys: Sequence[JobKey]) -> None:
        """Delete rows and their blobs."""

    @abc.abstractmethod
    def read(self, keys: Sequence[BlobKey]) -> dict[BlobKey, bytes]:
        """Return those of the blobs that exist."""

    @abc.abstractmethod
    def read_some(self, keys: Sequence[BlobKey], most_bytes: int) -> list[bytes | None]:
        """Return the blobs of the longest prefix of `keys` that fits in `most_bytes`, and fetch no others.

        It may be empty. A blob that is missing is `None`, and has no size.
        """

    @abc.abstractmethod
    def write(self, blobs: Mapping[BlobKey, bytes]) -> None:
        """Store blobs, in place of any with the same keys."""

    @abc.abstractmethod
    def marks(self, queue: str, kind: MarkKind, name: str | None = None) -> dict[str, str]:
        """Return the unexpired marks of a kind by name: all of them, or just the one named."""

    @abc.abstractmethod
    def swap_mark(
        self, queue: str, kind: MarkKind, name: str, old: str | None, new: str | None, expires_at: float | None = None
    ) -> bool:
        """Lock a mark and, if it holds `old`, make it hold `new`. `None` is a mark that is absent or has expired."""

    def drop_mark(self, queue: str, kind: MarkKind, name: str, old: str) -> None:
        """Delete a mark if it holds `old`. Override this only to be quicker: nobody waits for an answer."""
        self.swap_mark(queue, kind, name, old, None)

    @abc.abstractmethod
    def sweep_marks(self, queue: str, limit: int) -> int:
        """Delete up to `limit` expired marks, passing over locked ones, and return how many went."""

    @abc.abstractmethod
    def count_runs(self, queue: str, limit: int | None) -> int:
        """Count unfinished roots, stopping at `limit`."""

    @abc.abstractmethod
    def tally(self, queue: str, run_id: str | None = None) -> list[Tally]:
        """Count the jobs of a queue, or of one run, by stage and payload id.

        For a whole queue only `READY` jobs need be told apart by payload id.
        """

    @abc.abstractmethod
    def tally_groups(self, queue: str, limit: int) -> dict[str, int]:
        """Count the `READY` rows of each of the `limit` groups that have the most."""

    @abc.abstractmethod
    def queues(self) -> list[str]:
        """Return the names of the queues that have rows or marks."""

    def notify(self, queue: str) -> None:  # noqa: B027
        """Wake the queue's watchers once this transaction has committed. Only a hint, so it may do nothing."""


class Cache(abc.ABC):
    """A store for jobs. Its calls block, come from many threads, and go on working in a forked child.

    It raises `CacheUnavailable` for trouble that may pass, and `CacheError` for any other, with no password in either.
    """

    @abc.abstractmethod
    def open(self, *, create: bool) -> None:
        """Connect, and refuse a store that is newer or not ours without touching it. This comes before any other call.

        If there is no store, `create` says whether to make one or raise. Many processes may do so at once.
        A store of an older format is migrated, unless that would stop a live worker.
        """

    def migrate(self) -> bool:
        """Open a store that exists, migrate it even if that stops older workers, and return whether it needed it."""
        self.open(create=False)
        return False

    @abc.abstractmethod
    def transaction(self) -> AbstractContextManager[Transaction]:
        """Begin a transaction. It is on disk when the block ends, or is undone if the block raises."""

    @abc.abstractmethod
    def close(self) -> None:
        """Let go of connections. A later call may connect again."""

    def watch(self, queue: str, wake: Callable[[], None]) -> AbstractContextManager[object]:
        """Inside the block, call `wake` on any thread when the queue may have changed. Workers poll all the same."""
        return contextlib.nullcontext()

    def insert(self, runs: Sequence[NewRun], connection: object = None) -> list[str]:
        """Do `insert_runs` in a transaction of its own. Override this only to be quicker, or to take `connection`."""
        if connection is not None:
            raise self._takes_no_connection()
        with self.transaction() as transaction:
            return insert_runs(transaction, runs)

    async def insert_async(self, runs: Sequence[NewRun], connection: object) -> list[str]:
        """Do `insert` on a caller's async connection, if the cache can."""
        raise self._takes_no_connection()

    def _takes_no_connection(self) -> TypeError:
        return TypeError(f"connection= works only with a PostgreSQL cache, not with {self!r}")


def insert_runs(transaction: Transaction, runs: Sequence[NewRun]) -> list[str]:
    """Store runs of one queue, and return for each the id of the run that stands for it.

    That is another's when its key is taken. A run that is stored already is left as it is, so a producer that never
    heard whether its commit went through can safely try again.
    """
    queue = runs[0].rows[0].queue
    sequences = transaction.next_sequence(len(runs))
    now = transaction.now()
    stored = {row.run_id for row in transaction.get([(run.rows[0].run_id, 0) for run in runs], lock=False)}
    ids = [run.rows[0].run_id for run in runs]
    # In the order of the keys, or two producers could each wait for one that the other has taken.
    for key, place in sorted((run.key, place) for place, run in enumerate(runs) if run.key is not None):
        if ids[place] not in stored and (holder := _take_key(transaction, runs[place], key, now)) is not None:
            stored.add(ids[place])  # even if the holder is this very run, since deleted
            ids[place] = holder
    rows: list[JobRow] = []
    blobs: dict[BlobKey, bytes] = {}
    for run, sequence in zip(runs, sequences, strict=True):
        if run.rows[0].run_id not in stored:
            for row in run.rows:
                row.sequence, row.enqueued_at = sequence, now
                rows.append(row if row.due_at is None else attrs.evolve(row, due_at=now + row.due_at))
            blobs.update(run.blobs)
    if rows:
        transaction.add(rows)
        transaction.write(blobs)
        transaction.notify(queue)
    return ids


def _take_key(transaction: Transaction, run: NewRun, key: str, now: float) -> str | None:
    """Take a key for a run, or return the run that has it."""
    root = run.rows[0]
    expires_at = None if run.key_lifetime is None else now + run.key_lifetime
    while not transaction.swap_mark(root.queue, "key", key, None, root.run_id, expires_at):
        holder = transaction.marks(root.queue, "key", key).get(key)
        if holder is not None:  # or else it expired just now
            if run.exclusive:
                raise DuplicateKey(key, holder)
            return holder
    return None
