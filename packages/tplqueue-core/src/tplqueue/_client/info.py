"""What a client tells about stored work."""

from collections.abc import Mapping
from datetime import datetime
from typing import Literal, TypeAlias

import attrs

from tplqueue._frontend.statistics import Statistics
from tplqueue._graph.limits import Concurrency, Rate
from tplqueue._graph.rules import Failure
from tplqueue._observe.events import Progress
from tplqueue.contracts.status import JobStatus

Obstacle: TypeAlias = Literal[
    "dependency", "lane", "delay", "snooze", "unknown field", "handler", "pause", "limit", "slot"
]
RunState: TypeAlias = Literal["running", "waiting", "succeeded", "failed", "cancelled"]


@attrs.frozen(kw_only=True)
class JobInfo:
    """One stored job."""

    id: str
    run_id: str
    name: str
    payload_id: str
    status: JobStatus
    attempts: int
    """Attempts that have come to an end."""
    dependencies: tuple[str, ...]
    """The ids of the jobs that it waits for, the one that it returned included, as far as they are listed with it."""
    waits_for: Obstacle | None
    """What keeps it from running. `"handler"` means that no live worker has one for its payload."""
    snoozes: int = 0
    limit: str | None = None
    """The name of the limit, if it waits for one."""
    group: str | None = None
    progress: Progress | None
    error: Failure | None
    """Its latest failure, if it has not succeeded since."""
    enqueued_at: datetime
    due_at: datetime | None
    """When its delay ends."""
    started_at: datetime | None
    """When a worker last leased it."""
    finished_at: datetime | None


@attrs.frozen(kw_only=True)
class RunInfo:
    """One stored run."""

    id: str
    queue: str
    name: str
    payload_id: str
    status: JobStatus
    """`STORED`, `RUNNING`, `SUCCEEDED`, `FAILED` or `CANCELLED`."""
    counts: Mapping[JobStatus, int]
    """Its jobs by status. A status that no job has counts 0."""
    payloads: Mapping[str, Mapping[JobStatus, int]]
    """The same counts for each payload id."""
    progress: Mapping[str, Progress]
    """What its jobs last reported, by job id."""
    errors: tuple[Failure, ...]
    """The jobs that have failed for good, up to 1,000 of them."""
    lane: str | None
    group: str | None = None
    priority: int
    cancel_reason: str | None = None
    """`"expired"`, `"replaced"` or `"duplicate"`, if it was cancelled though nobody asked for that."""
    successor: str | None = None
    """The id of the run that replaced it, or that held its key."""
    expires_at: datetime | None = None
    key: str | None
    enqueued_at: datetime
    finished_at: datetime | None


@attrs.frozen(kw_only=True)
class RunSummary:
    """One line in a list of runs. Unlike a `RunInfo`, it costs the same however many jobs the run has."""

    id: str
    queue: str
    name: str
    state: RunState
    jobs: int
    waits_for: Obstacle | None
    """For a waiting run, what holds back the job by which it was found."""
    lane: str | None
    enqueued_at: datetime
    finished_at: datetime | None


@attrs.frozen(kw_only=True)
class WorkerInfo:
    """A live worker. One that has died stays listed for the length of a lease."""

    id: str
    host: str
    pid: int
    slots: int | None
    payload_ids: tuple[str, ...] = attrs.field(converter=tuple[str, ...])
    stuck: tuple[str, ...] = attrs.field(default=(), converter=tuple[str, ...])
    """The ids of its jobs that have timed out or been cancelled, and have not returned."""
    broken: Mapping[str, str] = attrs.field(factory=dict, hash=False)
    """For each payload id that it has stopped taking, why."""


@attrs.frozen(kw_only=True)
class LimitInfo:
    """A limit that some live worker of the cache has."""

    limit: Concurrency | Rate
    """Its strictest live value."""
    running: int
    """The jobs of all queues that hold a permit of a `Concurrency`."""
    waiting: int
    """The ready jobs of this queue whose payload ids it holds back."""


@attrs.frozen(kw_only=True)
class CacheStatistics(Statistics):
    """A stored queue's counts, over all its workers. Jobs that have ended count for as long as they are kept."""

    dead_letters: int
    ready_by_payload: Mapping[str, int]
    unhandled: Mapping[str, int]
    """The part of `ready_by_payload` that no live worker has a handler for."""
    oldest_ready: datetime | None
    """When the oldest of the jobs that are next in line was enqueued."""
    workers: tuple[WorkerInfo, ...]
    queue_paused: bool = False
    """Whether `Client.pause` has stopped the whole queue. `paused` is about one `CacheQueue` alone."""
    paused_payloads: tuple[str, ...] = ()
    limits: tuple[LimitInfo, ...] = ()
    ready_by_group: Mapping[str, int] = attrs.field(factory=dict)
    """For the 100 groups that have the most."""


@attrs.frozen
class CursorMove:
    """Change the cursor `name` from `old` to `new`. `None` is a cursor that does not exist."""

    name: str
    old: str | None
    new: str | None
