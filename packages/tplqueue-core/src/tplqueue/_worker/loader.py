"""Reading leased jobs' payloads and inputs.

It is done once their leases are on record, so that data which kills its worker counts against its job, and on other
threads than the poller's, so that it never delays a renewal.
"""

import asyncio
from collections.abc import Callable, Sequence

from tplqueue._client.io_threads import IoThreads
from tplqueue._client.store import Store
from tplqueue._ledger.outcomes import read_inputs
from tplqueue._plugins.kernel import registry_of
from tplqueue._worker.leases import Lease
from tplqueue.contracts.errors import CacheUnavailable
from tplqueue.contracts.rows import BlobKey

_RETRY = 0.05


class Loader:
    """Reads payloads in batches ahead of their jobs, and inputs when a job has its slot."""

    def __init__(self, store: Store, io: IoThreads) -> None:
        self._store = store
        self._io = io

    def read_ahead(self, leases: Sequence[Lease]) -> None:
        """Mark the leases that lack data, and begin to read it."""
        handlers = registry_of(self._store.kernel).handlers.values
        for lease in leases:
            if handlers[lease.row.payload_id].inputs is None:
                lease.inputs = ()
            else:
                lease.lacks_data = True
        if batch := [lease for lease in leases if lease.payload is None]:
            reading = self._io.submit(self._read_payloads, batch)
            for lease in batch:
                lease.reading = reading

    async def fetch(self, lease: Lease, is_wanted: Callable[[], bool]) -> None:
        """Complete a job's data, through any outage. What keeps it from being read becomes its `read_error`."""
        if lease.reading is not None and not lease.reading.done():
            await asyncio.wait([waiter := asyncio.wrap_future(lease.reading)])
            waiter.exception()  # whatever it was, the job's own read will tell whether it is to blame
        while (lease.payload is None or lease.inputs is None) and is_wanted():
            try:
                await self._io(self._read_rest, lease)
            except CacheUnavailable:  # which the poller reports
                await asyncio.sleep(_RETRY)
            except Exception as error:
                lease.read_error = error
                return

    def _read_payloads(self, leases: Sequence[Lease]) -> None:
        keys: list[BlobKey] = [(lease.root_id, lease.row.number, "payload") for lease in leases]
        with self._store.transaction() as transaction:
            blobs = transaction.read(keys)
        for lease, key in zip(leases, keys, strict=True):
            lease.payload = blobs.get(key, b"")

    def _read_rest(self, lease: Lease) -> None:
        if lease.payload is None:
            self._read_payloads([lease])
        if lease.inputs is None:
            with self._store.transaction() as transaction:
                lease.inputs = read_inputs(transaction, lease.row)
