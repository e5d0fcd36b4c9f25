"""Deleting runs, a little at a time."""

from collections.abc import Iterable

from tplqueue._ledger.unit_of_work import UnitOfWork
from tplqueue.contracts.cache import Transaction
from tplqueue.contracts.rows import JobKey, JobRow, Stage

_BATCH = 2_000
_EXPIRING = (Stage.SUCCEEDED, Stage.CANCELLED)


def prune(transaction: Transaction, queue: str, keep_finished: float | None, spared: float) -> bool:
    """Delete a batch of expired marks, and of expired runs that ended before `spared`. Say whether more may be left."""
    budget = _BATCH
    if keep_finished is not None:
        until = min(transaction.now() - keep_finished, spared - 1)
        expired = transaction.timed(queue, _EXPIRING, until, _BATCH // 2)
        unit = UnitOfWork(transaction, queue)
        unit.load((root.run_id, 0) for root in expired)
        budget = _delete(unit, unit.rows.values(), budget)
        unit.flush()
    return transaction.sweep_marks(queue, _BATCH) == _BATCH or budget <= _BATCH // 2


def _delete(unit: UnitOfWork, roots: Iterable[JobRow], budget: int) -> int:
    keys: list[JobKey] = []
    for root in roots:
        if not budget:
            break
        left = max(0, root.size - budget)  # from the back, so that the root outlasts its jobs
        keys += [(root.run_id, number) for number in range(left, root.size)]
        budget -= root.size - left
        if left:
            root.size = left
            unit.touch(root)
    if keys:
        unit.transaction.delete(keys)
    return budget
