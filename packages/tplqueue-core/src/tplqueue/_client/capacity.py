"""Keeping a stored queue within its capacity."""

from collections.abc import Sequence

from tplqueue._ledger.encoding import options_of
from tplqueue.contracts.cache import Cache
from tplqueue.contracts.errors import QueueFull
from tplqueue.contracts.rows import NewRun

_SHARE = 100


class Capacity:
    """Counts a queue's runs only now and then: each count earns a hundredth of the room that it found.

    A shared counter would be exact, but a caller's open transaction would hold its lock. This way a producer
    overshoots by at most 1%, and near the limit, or under a small one, every enqueue counts.
    """

    def __init__(self, queue: str, most: int | None) -> None:
        self.most = most
        self._queue = queue
        self._allowance = 0

    def spend(self, runs: Sequence[NewRun]) -> bool:
        """Take room for runs out of the allowance, if it covers them."""
        if self.most is not None:
            if len(runs) > self._allowance:
                return False
            self._allowance -= len(runs)
        return True

    def recount(self, cache: Cache, runs: Sequence[NewRun]) -> None:
        """Raise `QueueFull` unless the runs fit. Those whose key is taken need no room."""
        if self.most is None:
            return
        with cache.transaction() as transaction:
            room = max(0, self.most - transaction.count_runs(self._queue, self.most))
            needed = len(runs)
            if needed > room:
                keys = [key for run in runs if (key := options_of(run.rows[0]).get("key")) is not None]
                needed -= len(keys) - sum(not transaction.marks(self._queue, "key", key) for key in set(keys))
        self._allowance = max(0, room - needed) // _SHARE
        if needed > room:
            raise QueueFull(
                f"queue {self._queue!r} has room for {room:,} more runs, not {needed:,}: its capacity is {self.most:,}"
            )


def replaces(run: NewRun) -> bool:
    """Whether a run is to take the place of the one that has its key."""
    root = run.rows[0]
    return root.held and options_of(root).get("if_exists") == "replace"
