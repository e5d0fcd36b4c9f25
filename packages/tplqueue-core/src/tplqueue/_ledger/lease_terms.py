"""The terms of a lease: its token, when it must be renewed, and how many a job may lose."""

from tplqueue._graph.identity import new_id
from tplqueue.contracts.rows import JobRow, Stage

SUSPECT_LOSSES = 2
"""After this many lost leases a job runs alone, so that another crash can be blamed on it."""
LOSSES_ALONE = 3
"""After this many more it is given up."""
_NOTICE = 1 / 3  # the last part of a lease, which begins only when another worker has written that it does


def new_token(worker_id: str) -> str:
    """Make a fencing token, which also says whose lease it is."""
    return f"{new_id()}@{worker_id}"


def holder_of(row: JobRow) -> str | None:
    """Return the id of the worker that last leased a job, unless the job has been reclaimed."""
    return (row.token or "").partition("@")[2] or None


def renewal_due(now: float, lease: float) -> float:
    """Return when a lease of that length, granted or renewed now, becomes overdue."""
    return now + lease * (1 - _NOTICE)


def notice_of(row: JobRow) -> float:
    """Return the seconds that the holder of an overdue lease has to renew it."""
    return (row.lease or 0) * _NOTICE


def lease_end(row: JobRow) -> float:
    """Return when a lease runs out, unless it is renewed."""
    return (row.due_at or 0) + (notice_of(row) if row.stage is Stage.LEASED else 0)
