"""What an observer is, and what it is told."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple, Protocol, TypeAlias

import attrs

from tplqueue.contracts.status import JobStatus


@attrs.frozen
class Progress:
    """How far a job says that it has got. `total` is `None` when it does not know."""

    done: float
    total: float | None = None


class JobEvent(NamedTuple):
    """One change in one job. It never holds the job's payload, arguments or result."""

    status: JobStatus
    job_id: str
    name: str
    root_id: str
    is_root: bool
    queue_id: str
    queue: str
    attempt: int
    """The latest attempt, or 0 before the first."""
    timestamp: float
    """`time` in Unix seconds."""
    duration: float | None = None
    """The seconds that the attempt took, when one has just ended."""
    error: BaseException | None = None
    progress: Progress | None = None
    enqueued: float | None = None
    """When the job was enqueued, by whichever process, in Unix seconds. `None` unless this process holds the job."""

    @property
    def waited(self) -> float | None:
        """The seconds since the job was enqueued, when its first attempt starts."""
        if self.status is not JobStatus.RUNNING or self.attempt != 1 or self.enqueued is None:
            return None
        return max(0.0, self.timestamp - self.enqueued)

    @property
    def time(self) -> datetime:
        """When it happened."""
        return datetime.fromtimestamp(self.timestamp, UTC)


class EventObserver(Protocol):
    """An observer as an object. It may also have `on_error(error)`, for a fault that kills the queue."""

    def on_event(self, event: JobEvent, /) -> object:
        """Take one event. This may be an `async def`."""


Observer: TypeAlias = Callable[[JobEvent], object] | EventObserver
