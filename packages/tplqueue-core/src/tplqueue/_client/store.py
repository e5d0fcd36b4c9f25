"""One queue of one cache: the state that a client shares with the worker beside it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar
from uuid import UUID

from tplqueue._client.capacity import Capacity
from tplqueue._dispatch.deadlock import in_job_of, running_job
from tplqueue._graph.identity import QueueIdentity
from tplqueue._ledger.outcomes import StoredOutcome
from tplqueue._ledger.transitions import Ledger
from tplqueue._plugins.kernel import Kernel
from tplqueue.contracts.cache import Cache, Transaction
from tplqueue.contracts.current import CurrentJob
from tplqueue.contracts.errors import Conflict, RunNotFound
from tplqueue.contracts.rows import JobRow
from tplqueue.contracts.values import Duration, label, optional_limit, seconds

T = TypeVar("T")


class Store:
    """Opens its cache on first use, and knows how graphs are stored in its queue."""

    def __init__(
        self,
        cache: str | Cache,
        queue: str,
        kernel: Kernel,
        identity: QueueIdentity,
        serializer: str,
        capacity: int | None,
        keep_keys: Duration | None,
        create: bool,
    ) -> None:
        if not isinstance(cache, str | Cache):
            raise TypeError(f"cache must be a URL, as in 'sqlite:///jobs.db', or a Cache, not {type(cache).__name__}")
        self.queue = label(queue, "a queue's name")
        self.kernel = kernel
        self.identity = identity
        self.serializer = label(serializer, "serializer")
        self.capacity = Capacity(self.queue, optional_limit(capacity, "capacity"))
        self.keep_keys = None if keep_keys is None else seconds(keep_keys, "keep_keys")
        self.cache = kernel.cache(cache) if isinstance(cache, str) else cache
        kernel.serializer(serializer)
        self.forced: dict[str, Any] = {}
        """Options that every run gets."""
        self.classes: dict[str, type] = {}
        """Of the payloads that have been enqueued here, to decode results by."""
        self.on_commit: Callable[[Ledger], None] | None = None
        """Told of what a client changes in this queue."""
        self.is_open = False
        self._owns_cache = isinstance(cache, str)
        self._create = create

    def opened(self) -> Cache:
        if not self.is_open:
            self.cache.open(create=self._create)
            self.is_open = True
        return self.cache

    def transaction(self) -> AbstractContextManager[Transaction]:
        return self.opened().transaction()

    def act(self, change: Callable[[Ledger], T]) -> T:
        """Make a change through a ledger, in a transaction of its own. It is made again if a key changes hands."""
        while True:
            try:
                with self.transaction() as transaction:
                    answer = change(ledger := Ledger(transaction, self.queue))
                    ledger.settle()
                    ledger.finish()
            except Conflict:
                continue
            if self.on_commit is not None and ledger.queue == self.queue:
                self.on_commit(ledger)
            return answer

    def close(self) -> None:
        if self._owns_cache:
            self.is_open = False
            self.cache.close()

    def is_job_of(self, job: CurrentJob | None, queue: str) -> bool:
        """Whether a running job is one of that queue in this cache, which its worker may know by another URL."""
        if job is None or job.queue != queue:
            return False
        with self.transaction() as transaction:
            return bool(transaction.get([(job.root_id, 0)], lock=False))

    def caller_is_job_of(self, queue: str) -> bool:
        return (queue == self.queue and in_job_of(self.identity)) or self.is_job_of(running_job(), queue)

    def decode(self, outcome: StoredOutcome) -> Any:
        return outcome.result(self.kernel, self.classes)


def find_root(transaction: Transaction, run_id: str) -> JobRow:
    """Fetch a run's root."""
    if not (rows := transaction.get([(canonical_id(run_id), 0)], lock=False)):
        raise not_found(run_id)
    return rows[0]


def canonical_id(run_id: str) -> str:
    """Return a run's id as it is stored, from how it may be pasted or come out of a UUID column."""
    if not isinstance(run_id, str | UUID):
        raise TypeError(f"a run's id is a string, not {run_id!r}")
    digits = str(run_id).strip().strip("'\"`").replace("-", "").lower()
    if not (digits.isascii() and digits.isalnum()):
        raise not_found(run_id)
    return digits


def not_found(run_id: str) -> RunNotFound:
    return RunNotFound(f"there is no run {run_id!r}; it was never stored here, or has finished and been deleted")
