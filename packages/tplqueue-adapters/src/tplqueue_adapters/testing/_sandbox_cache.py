"""The sandbox's store, which notes when its worker has consulted the limits."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, cast

from tplqueue.contracts import Transaction
from tplqueue_adapters.caches.sqlite import MemoryCache


class SandboxCache(MemoryCache):
    limits_consulted = False
    """Only then does a job that is still ready wait for a limit, and not merely for the worker to look."""

    @contextlib.contextmanager
    def transaction(self) -> Iterator[Transaction]:
        with super().transaction() as transaction:
            yield cast(Transaction, _Noting(transaction, self))


class _Noting:
    def __init__(self, transaction: Transaction, cache: SandboxCache) -> None:
        self._transaction = transaction
        self._cache = cache

    def lock_limits(self, names: Sequence[str]) -> None:
        self._transaction.lock_limits(names)
        self._cache.limits_consulted = True

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transaction, name)
