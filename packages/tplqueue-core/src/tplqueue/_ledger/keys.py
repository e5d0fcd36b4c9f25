"""The keys that a transaction takes and frees."""

from tplqueue.contracts.cache import Transaction
from tplqueue.contracts.errors import Conflict


class Keys:
    """Changes keys last, in the order of their names, which is how producers take them."""

    def __init__(self, transaction: Transaction, queue: str) -> None:
        self._transaction = transaction
        self._queue = queue
        self._found: dict[str, str | None] = {}
        self._holders: dict[str, str | None] = {}
        self._freed: dict[str, set[str]] = {}

    def holder(self, key: str) -> str | None:
        """Return the id of the run that has a key. If that changes before `write`, the transaction is in conflict."""
        if key not in self._found:
            self._found[key] = self._transaction.marks(self._queue, "key", key).get(key)
        holder = self._holders.get(key, self._found[key])
        return None if holder in self._freed.get(key, ()) else holder

    def take(self, key: str, run_id: str) -> None:
        """Give a key, whose holder has been asked for, to a run until it frees it."""
        self._holders[key] = run_id

    def free(self, key: str, run_id: str) -> None:
        """Free a key, if that run still has it."""
        self._freed.setdefault(key, set()).add(run_id)

    def write(self) -> None:
        swap = self._transaction.swap_mark
        for key in sorted(self._holders.keys() | self._freed.keys()):
            if key not in self._holders:
                for run_id in self._freed[key]:
                    self._transaction.drop_mark(self._queue, "key", key, run_id)
            elif not swap(self._queue, "key", key, self._found[key], self.holder(key)):
                raise Conflict
