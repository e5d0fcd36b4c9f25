"""The life of a queue."""

import enum

from tplqueue._graph.rules import summary
from tplqueue.contracts.errors import QueueClosed


class Phase(enum.Enum):
    """How far a queue is through its life. The value completes an error message."""

    UNOPENED = "is not open yet; enter it with `async with`"
    OPEN = "is open already"
    DRAINING = "is closing"
    CLOSED = "is closed"
    LENT = "belongs to a CacheQueue; enter and use that instead"

    def refusal(self, name: str, fault: BaseException | None) -> QueueClosed:
        """Build the error for a call that this phase, or a fault, does not allow."""
        why = self.value if fault is None else f"has stopped on a fault: {summary(fault)}"
        error = QueueClosed(f"queue {name!r} {why}")
        error.__cause__ = fault
        return error
