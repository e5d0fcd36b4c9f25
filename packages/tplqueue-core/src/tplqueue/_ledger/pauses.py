"""Pauses that hold for every worker of a queue."""

import attrs

from tplqueue.contracts.cache import Transaction
from tplqueue.contracts.values import label

_QUEUE, _PAYLOAD = "queue", "payload:"


@attrs.frozen
class Pauses:
    queue: bool = False
    payload_ids: frozenset[str] = frozenset()

    def stop(self, payload_id: str) -> bool:
        return self.queue or payload_id in self.payload_ids


def read_pauses(transaction: Transaction, queue: str) -> Pauses:
    names = transaction.marks(queue, "pause")
    return Pauses(_QUEUE in names, frozenset(name.removeprefix(_PAYLOAD) for name in names if name != _QUEUE))


def set_pause(transaction: Transaction, queue: str, payload_id: str | None, paused: bool) -> bool:
    """Pause or resume a queue or one of its payload ids, and return whether that changed anything."""
    name = _QUEUE if payload_id is None else _PAYLOAD + label(payload_id, "payload_id")
    transaction.notify(queue)
    return transaction.swap_mark(queue, "pause", name, *((None, "paused") if paused else ("paused", None)))
