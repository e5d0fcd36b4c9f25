"""Reading leased jobs' payloads and inputs.

It is done once their leases are on record, so that data which kills its worker counts against its job, and on other
threads than the poller's, so that it never delays a renewal.
"""

import asyncio
import time
from collections.abc import Callable, Iterable, Mapping, Sequence

from tplqueue._client.io_threads import IoThreads
from tplqueue._client.store import Store
from tplqueue._ledger.encoding import edges_of, read_edges
from tplqueue._ledger.outcomes import StoredOutcome, blob_key, read_outcomes
from tplqueue._ledger.unit_of_work import UnitOfWork
from tplqueue._plugins.kernel import registry_of
from tplqueue._worker.leases import Lease
from tplqueue._worker.prefetch import MOST_BYTES, Prefetch
from tplqueue.contracts.cache import Transaction
from tplqueue.contracts.errors import CacheUnavailable
from tplqueue.contracts.rows import BlobKey, JobKey, JobRow

_RETRY = 0.05


class Loader:
    """Reads ahead, in one batch, the data that fits in a budget. The rest is read when its job has a slot."""

    def __init__(self, store: Store, io: IoThreads, prefetch: Prefetch) -> None:
        self._store = store
        self._io = io
        self.prefetch = prefetch

    def read_ahead(self, leases: Sequence[Lease], granted_by: UnitOfWork, waiting: Iterable[Lease]) -> None:
        """Mark the new leases that lack data, and begin to read it. `waiting` are the older ones with no slot yet."""
        handlers = registry_of(self._store.kernel).handlers.values
        for lease in leases:
            if lease.row.size == 1 or handlers[lease.row.payload_id].inputs is None:
                lease.inputs = ()
            else:
                lease.lacks_data = True
        if batch := [lease for lease in leases if lease.lacks_data]:
            budget = MOST_BYTES - sum(lease.size for lease in list(waiting))
            reading = self._io.submit(self._read_batch, batch, granted_by, budget)
            for lease in batch:
                lease.reading = reading
        elif leases:
            self.prefetch.job_bytes = 0

    def _read_batch(self, leases: Sequence[Lease], granted_by: UnitOfWork, budget: int) -> None:
        # Only a job whose edges are in its row, and so are few, has its inputs read ahead.
        joins = {lease: _inputs(lease, lease.row.edges) for lease in leases if lease.inputs is None and lease.row.edges}
        needed = {key for keys in joins.values() for key in keys}
        with self._store.transaction() as transaction:
            rows = {key: granted_by.rows[key] for key in needed if key in granted_by.rows}
            if missing := list(needed - rows.keys()):
                rows |= {(row.run_id, row.number): row for row in transaction.get(missing, lock=False)}
            wants = {lease: _blob_keys(lease, [rows[key] for key in joins.get(lease, ())]) for lease in leases}
            keys = list({key: None for each in wants.values() for key in each})
            blobs = _read_within(transaction, keys, granted_by.written, budget)
        served = [lease for lease in leases if all(key in blobs for key in wants[lease])]
        for lease in served:
            lease.size = sum(len(blobs[key] or b"") for key in wants[lease])
            if lease.payload is None:
                lease.payload = blobs[wants[lease][0]] or b""
            if lease in joins:
                inputs = ((row, blob_key(row)) for row in map(rows.__getitem__, joins[lease]))
                lease.inputs = [StoredOutcome(row, None if key is None else blobs[key]) for row, key in inputs]
        self.prefetch.job_bytes = sum(lease.size for lease in served) / len(served) if served else MOST_BYTES

    async def fetch(self, lease: Lease, is_wanted: Callable[[], bool]) -> None:
        """Complete a job's data, through any outage. What keeps it from being read becomes its `error`."""
        if lease.reading is not None and not lease.reading.done():
            waiter = asyncio.wrap_future(lease.reading)
            waiter.add_done_callback(lambda _: waiter.exception())  # the job's own read will tell if it is to blame
            await asyncio.wait([waiter])
        while (lease.payload is None or lease.inputs is None) and is_wanted():
            try:
                await self._io(self._read_rest, lease)
            except CacheUnavailable:  # which the poller reports
                await asyncio.sleep(_RETRY)
            except Exception as error:
                lease.error = error
                return
        # After a long stall another worker may have the job, which the next renewal tells.
        while time.monotonic() > lease.safe_until and is_wanted():  # noqa: ASYNC110
            await asyncio.sleep(_RETRY)

    def _read_rest(self, lease: Lease) -> None:
        with self._store.transaction() as transaction:
            if lease.payload is None:
                (key,) = _blob_keys(lease, ())
                lease.payload = transaction.read([key]).get(key, b"")
            if lease.inputs is None:
                keys = _inputs(lease, read_edges(transaction, [lease.row])[0])
                found = {
                    each.row.number: each for each in read_outcomes(transaction, transaction.get(keys, lock=False))
                }
                lease.inputs = [found[number] for _, number in keys]


def _read_within(
    transaction: Transaction, keys: Sequence[BlobKey], written: Mapping[BlobKey, bytes], budget: int
) -> Mapping[BlobKey, bytes | None]:
    """Return the first blobs that fit. A step of a chain needs only what its worker has just written."""
    if all(key in written for key in keys) and sum(len(written[key]) for key in keys) <= max(budget, 0):
        return written
    return dict(zip(keys, transaction.read_some(keys, budget), strict=False))


def _inputs(lease: Lease, edges: str | bytes | None) -> list[JobKey]:
    return [(lease.root_id, number) for number in edges_of(edges)[0]]


def _blob_keys(lease: Lease, inputs: Iterable[JobRow]) -> list[BlobKey]:
    payload: list[BlobKey] = [(lease.root_id, lease.row.number, "payload")] if lease.row.payload is None else []
    return payload + [key for key in map(blob_key, inputs) if key is not None]
