"""The rows that one transaction has locked and changed."""

from collections.abc import Iterable, Sequence

from tplqueue._ledger.encoding import Edges, edges_of, read_edges
from tplqueue.contracts.cache import Transaction
from tplqueue.contracts.rows import BlobKey, JobKey, JobRow, Stage

_LOOK_AHEAD = 500
_ENDING = ("stage", "due_at", "finished_at", "has_turn", "losses", "alone", "attempts", "progress", "result_of")


class UnitOfWork:
    """Holds one copy of each row, so changes add up, and writes them in batches.

    Locks are taken in one order, which is why no two transactions can deadlock: lanes, then roots by id, then other
    rows. A root's lock guards its whole run against all but leasing, which passes over locked rows. After
    the rows come limits, then leasing, and last of all keys.
    """

    def __init__(self, transaction: Transaction, queue: str) -> None:
        self.transaction = transaction
        self.queue = queue
        self.now = 0.0
        """The cache's time when locks were last got. Rows that change together then match, and are quick to save."""
        self.rows: dict[JobKey, JobRow] = {}
        self.changed: dict[JobKey, JobRow] = {}
        self.added: list[JobRow] = []
        self.blobs: dict[BlobKey, bytes] = {}
        self.written: dict[BlobKey, bytes] = {}
        """The blobs that it has stored."""
        self._edges: dict[JobKey, str | bytes | None] = {}
        self._unread = False

    def lock(self, rows: Sequence[JobRow], others: Iterable[JobKey] = ()) -> None:
        """Lock and fetch rows, their roots, and other rows of those runs. This comes before any other lock."""
        roots = {(row.run_id, 0) for row in rows}
        keys = sorted(roots) + sorted({*others, *((row.run_id, row.number) for row in rows)} - roots)
        self.lock_keys({row.lane for row in rows}, keys)

    def lock_keys(self, lanes: set[str | None], keys: Sequence[JobKey]) -> None:
        """Do `lock`, given the runs' lanes and the keys in the order of locking."""
        self._lock_lanes(lanes)
        self.rows = {(row.run_id, row.number): row for row in self.transaction.get(keys, lock=True)}
        self.now = self.transaction.now()

    def _lock_lanes(self, lanes: set[str | None]) -> None:
        if named := sorted(filter(None, lanes)):
            self.transaction.lock_lanes(self.queue, named)

    def trust(self, roots: Sequence[JobRow]) -> None:
        """In place of `lock`, take runs of one job as they were leased, to end them all alike.

        This is optimistic locking: the cache raises `Conflict` if one has been cancelled or reclaimed since.
        """
        self._lock_lanes({root.lane for root in roots})
        self.rows = {(root.run_id, 0): root for root in roots}
        self.now, self._unread = self.transaction.now(), True

    def load(self, keys: Iterable[JobKey]) -> None:
        """Lock and fetch those of the rows that are not here yet."""
        rows = self.rows
        if missing := sorted({key for key in keys if key not in rows}):
            for row in self.transaction.get(missing, lock=True):
                rows[row.run_id, row.number] = row

    def load_following(self, row: JobRow) -> None:
        """Fetch many of the rows from this one on, with their edges. The links of a chain are numbered in order."""
        if (row.run_id, row.number) not in self._edges:
            last = min(row.number + _LOOK_AHEAD, self.rows[row.run_id, 0].size)
            self.load(keys := [(row.run_id, number) for number in range(row.number, last)])
            self._load_edges([self.rows[key] for key in keys])

    def edges(self, rows: Sequence[JobRow]) -> list[Edges]:
        """Return each row's inputs and dependents."""
        self._load_edges(rows)
        return [edges_of(self._edges[row.run_id, row.number]) for row in rows]

    def _load_edges(self, rows: Sequence[JobRow]) -> None:
        missing = [row for row in rows if (row.run_id, row.number) not in self._edges]
        for row, edges in zip(missing, read_edges(self.transaction, missing), strict=True):
            self._edges[row.run_id, row.number] = edges

    def of_run(self, root: JobRow, stages: Sequence[Stage], limit: int | None = None, after: int = -1) -> list[JobRow]:
        """Do the cache's `of_run`, without asking it if the whole run is here."""
        numbers = range(after + 1, root.size)
        if not all((root.run_id, number) in self.rows for number in numbers):
            return self.transaction.of_run(root.run_id, stages, limit, after=after)
        return [row for number in numbers if (row := self.rows[root.run_id, number]).stage in stages][:limit]

    def adopt(self, rows: Iterable[JobRow]) -> list[JobRow]:
        """Take in rows of locked runs that leasing cannot touch, and return our copy of each."""
        return [self.rows.setdefault((row.run_id, row.number), row) for row in rows]

    def touch(self, row: JobRow) -> None:
        """Note that a row has changed."""
        self.changed[row.run_id, row.number] = row

    def flush(self) -> None:
        """Write what has changed, so that the cache's finders see it."""
        if self.added:
            self.transaction.add(self.added)
            for row in self.added:
                self.changed.pop((row.run_id, row.number), None)
        if self._unread:
            self._unread, roots = False, [self.changed[key] for key in sorted(self.changed)]
            self.transaction.save_unread(roots, _ENDING)
        elif self.changed:
            self.transaction.save(list(self.changed.values()))
        if self.blobs:
            self.transaction.write(self.blobs)
            self.written |= self.blobs
        self.added, self.changed, self.blobs = [], {}, {}
