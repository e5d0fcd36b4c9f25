"""The states of a job."""

import enum


class JobStatus(enum.StrEnum):
    """Where a job stands, or what an event reports."""

    NEW = "new"
    """Built, and not enqueued yet."""
    STORED = "stored"
    """In a cache, waiting for a worker."""
    ENQUEUED = "enqueued"
    """In this process's queue, waiting to start."""
    RUNNING = "running"
    """An attempt has started, or the job waits for the graph that it returned."""
    PROGRESS = "progress"
    """Only in events: the job reported how far it has got."""
    RETRYING = "retrying"
    """An attempt failed, and the job keeps its slot for the next."""
    REQUEUED = "requeued"
    """An attempt failed, and the job waits for the next without a slot."""
    SNOOZED = "snoozed"
    """The job has put itself off, or its worker could not read it. It holds no slot, and has spent no attempt."""
    SUCCEEDED = "succeeded"
    """It has a result."""
    FAILED = "failed"
    """Its last attempt failed."""
    CANCELLED = "cancelled"
    """Its run was cancelled before it ended."""
    SKIPPED = "skipped"
    """It never ran, because a dependency did not succeed."""

    @property
    def finished(self) -> bool:
        """Whether a job in this state has ended."""
        return self in _FINISHED


_FINISHED = frozenset({JobStatus.SUCCEEDED, JobStatus.FAILED, JobStatus.CANCELLED, JobStatus.SKIPPED})

# The statuses that every job passes through. On Python 3.11, looking up a member takes as long as a call does.
NEW, ENQUEUED, RUNNING, SUCCEEDED = JobStatus.NEW, JobStatus.ENQUEUED, JobStatus.RUNNING, JobStatus.SUCCEEDED
