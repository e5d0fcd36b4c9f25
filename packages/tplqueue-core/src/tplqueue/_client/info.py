"""What a client tells about stored work."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal, TypeAlias

import attrs

from tplqueue._frontend.statistics import Statistics
from tplqueue._graph.limits import Concurrency, Rate
from tplqueue._graph.rules import Failure
from tplqueue._observe.events import Progress
from tplqueue.contracts.status import JobStatus

Obstacle: TypeAlias = Literal[
    "worker", "handler", "unknown field", "pause", "limit", "slot", "snooze", "delay", "lane", "dependency"
]
"""Those that are least likely to pass by themselves come first."""
RunState: TypeAlias = Literal["running", "waiting", "cancelling", "succeeded", "failed", "cancelled"]


@attrs.frozen(kw_only=True)
class Wait:
    """Why a job is not running. For a run, that of the job which is least likely to get going by itself."""

    obstacle: Obstacle
    payload_id: str
    until: datetime | None = None
    """When its delay or snooze ends."""
    is_retry: bool = False
    """Whether its delay follows a failed attempt."""
    limit: str | None = None
    """The name of the limit."""
    behind: str | None = None
    """The id of the run at the head of its lane."""


@attrs.frozen(kw_only=True)
class JobInfo:
    """One stored job."""

    id: str
    number: int = 0
    """Its place in its run, whose root is 0."""
    run_id: str
    name: str
    payload_id: str
    status: JobStatus
    attempts: int
    """Attempts that have come to an end."""
    dependencies: tuple[str, ...]
    """The ids of the jobs that it waits for, the one that it returned included, as far as they are listed with it."""
    waits_for: Obstacle | None
    """What keeps it from running. `"worker"` is the lack of any, and `"handler"` of one that takes its payload."""
    wait: Wait | None = None
    """The same, with its particulars."""
    snoozes: int = 0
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
class _RunFacts:
    id: str
    queue: str
    name: str
    payload_id: str
    state: RunState
    """What it is doing now."""
    wait: Wait | None
    """Why it is waiting, or why its cancel cannot end."""
    cause: str | None
    """What a dead letter has in common with others of its kind."""
    cancel_reason: str | None
    """`"expired"`, `"replaced"` or `"duplicate"`, if it was cancelled though nobody asked for that."""
    key: str | None
    lane: str | None
    group: str | None
    enqueued_at: datetime
    finished_at: datetime | None


@attrs.frozen(kw_only=True)
class RunInfo(_RunFacts):
    """One stored run."""

    status: JobStatus
    """`STORED`, `RUNNING`, `SUCCEEDED`, `FAILED` or `CANCELLED`. A run that has begun stays `RUNNING`."""
    counts: Mapping[JobStatus, int]
    """Its jobs by status. A status that no job has counts 0."""
    payloads: Mapping[str, Mapping[JobStatus, int]]
    """The same counts for each payload id."""
    progress: Mapping[str, Progress]
    """What its jobs last reported, by job id."""
    errors: tuple[Failure, ...]
    """The jobs that have failed for good, up to 1,000 of them. In a dead letter, the one that failed it comes first."""
    priority: int
    successor: str | None = None
    """The id of the run that replaced it, or that held its key."""
    expires_at: datetime | None = None


@attrs.frozen(kw_only=True)
class RunSummary(_RunFacts):
    """One line in a list of runs. It is cheaper than a `RunInfo`."""

    jobs: int
    waits_for: Obstacle | None


@attrs.frozen
class RunPage:
    """Some of the runs that a filter matches."""

    runs: tuple[RunSummary, ...]
    next: str | None
    """What to pass as `after` for more, if there are any."""


@attrs.frozen
class LetterGroup:
    """Dead letters of one kind."""

    queue: str
    payload_id: str
    cause: str
    count: int


@attrs.frozen(kw_only=True)
class JobData:
    """A job's payload and result as plain data, or as bytes if their serializer cannot give that here."""

    id: str
    number: int
    name: str
    payload_id: str
    payload: Any
    result: Any
    has_result: bool
    left_out: bool
    """Whether they were not read, since the jobs before took 64 MiB. Ask for this one by its number."""


@attrs.frozen(kw_only=True)
class AttemptInfo:
    """One start of a job."""

    attempt: int
    """Its number. Only a failure or a success uses one up, and retrying a dead letter begins again at 1."""
    outcome: Literal["running", "succeeded", "failed", "snoozed", "stopped", "lost"]
    started_at: datetime | None
    finished_at: datetime | None
    worker: str | None
    process: str | None
    """The worker's host and pid, if they are still known."""
    error_class: str | None
    error: str | None
    traceback: str | None


@attrs.frozen(kw_only=True)
class JobAttempts:
    """A job's first attempt and its latest ones, oldest first."""

    id: str
    number: int
    name: str
    attempts: tuple[AttemptInfo, ...]
    left_out: int
    """How many after the first are no longer kept."""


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
    paused: bool = False
    """Whether it takes no new jobs: it was paused by itself, or is retiring or stopping."""
    last_seen: datetime | None = attrs.field(default=None, eq=False)
    """It reports three times in a lease."""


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
    gone_workers: tuple[WorkerInfo, ...] = ()
    """Those that have fallen silent in the last day, without signing off. The latest come first."""
    abandoned: int = 0
    """The part of `waiting` whose leases have run out, and that no worker has yet taken over."""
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
