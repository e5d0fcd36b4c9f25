"""What a cache stores."""

import enum
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import attrs

JobKey: TypeAlias = tuple[str, int]
"""A run's id, and a job's number in that run. The root is number 0."""

ReadyPlace: TypeAlias = tuple[int, int, int]
"""A place in the order of ready jobs: a priority, a sequence and a number."""

BlobKey: TypeAlias = tuple[str, int, str]
"""A job's key, and which of its byte strings is meant. They are kept apart from the row, which changes often."""


class Stage(enum.StrEnum):
    """Where a stored job stands. A cache finds rows by it, and never changes it."""

    ARRIVED = "arrived"
    """The root of a run that no worker has yet lined up: in its lane, or by its key or its times."""
    BLOCKED = "blocked"
    """Waiting for dependencies, for the graph that it returned, or for its run to start."""
    DELAYED = "delayed"
    """Waiting until `due_at`."""
    READY = "ready"
    """Waiting for a worker."""
    LEASED = "leased"
    """Held by a worker, which renews the lease before `due_at`."""
    OVERDUE = "overdue"
    """Still held, but the worker has missed its renewals and has until `due_at` to show that it lives."""
    CANCELLING = "cancelling"
    """The root of a run that is being cancelled in batches. The next batch is due at `due_at`."""
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    SKIPPED = "skipped"


_STAGES: dict[str, Stage] = {stage.value: stage for stage in Stage}


def _stage(value: str) -> Stage:
    return _STAGES[value]


@attrs.define(on_setattr=attrs.setters.NO_OP, weakref_slot=False)
class JobRow:
    """A stored job. A root's row also stands for its run. Every field is a JSON scalar; times are Unix seconds.

    A cache looks only at the fields that are described here, and keeps the rest for the ledger. The fields before
    `sequence` never change, and nor do `edges`, `group` and `key`. A new field goes last, and has a default.
    """

    run_id: str
    """With `number`, the row's key."""
    number: int
    queue: str
    id: str
    name: str | None
    payload_id: str
    serializer: str
    options: str | None
    payload: str | None = attrs.field(repr=False)  # if it is short and plain text; any other is a blob
    lane: str | None
    """The run's lane."""
    priority: int
    """Higher is leased first."""
    enqueued_at: float
    sequence: int
    """The run's place in the order of enqueueing."""
    stage: Stage = attrs.field(converter=_stage)
    due_at: float | None = None
    """When the row next needs a worker's attention. On a finished root, when it finished."""
    finished_at: float | None = None
    """`None` until the job has ended. A run is unfinished while its root is."""
    has_turn: bool = False
    """Whether this root's run is the one that its lane has let through."""
    held: bool = False  # on a root: the run still waits for its lane or its delay
    cancelled: bool = False  # on a root: the run was cancelled
    size: int = 0  # on a root: how many jobs the run has
    pending: int = 0  # unfinished dependencies
    attempts: int = 0  # attempts that came to an end; one that was handed back or lost is not charged
    losses: int = 0  # leases that ran out since the last such attempt
    alone: bool = False  # it runs with no other job on its worker
    token: str | None = None  # the latest lease, until it is reclaimed
    lease: float | None = None  # that lease's length
    started_at: float | None = None
    replacement: int | None = None  # the job that this one returned
    source: int | None = None  # the job whose result or error stands for this one's, if that is another
    result_of: str | None = None  # whose `result_type` wrote the result; "" for plain data; None for no bytes
    progress: str | None = None
    edges: str | None = attrs.field(default=None, repr=False)  # if they are short; any others are a blob
    swept: int = 0  # on a root: how far a cancel has got
    group: str | None = None
    """Whose turn it takes among ready jobs."""
    permits: str | None = None
    """`None` unless its latest lease was under a limit on concurrency."""
    expires_at: float | None = None
    """On a root, when its run expires unless it has started."""
    notes: str | None = None  # JSON, with what only a few rows have
    key: str | None = None
    """On a root, the key that its run was enqueued with."""
    cause: str | None = None
    """What its failure, or the one that it is skipped for, has in common with others of its kind."""


@attrs.frozen
class RootQuery:
    """Which roots of a queue to list."""

    queue: str
    equal: Mapping[str, str | None]
    """Values for some of `key`, `lane`, `name`, `cause`, `group` and `payload_id`, in that order.

    Only that of `name` can be `None`, which matches a root that has none.
    """
    endings: Sequence[Stage | None]
    """The stages at which they have ended. `None` stands for all that are unfinished."""
    above: tuple[float, str]
    """With `below`, exclusive bounds on their `enqueued_at` and `run_id`."""
    below: tuple[float, str]

    def matches(self, row: JobRow) -> bool:
        """Whether a row is one of them."""
        return (
            (row.number, row.queue) == (0, self.queue)
            and (None if row.finished_at is None else row.stage) in self.endings
            and self.above < (row.enqueued_at, row.run_id) < self.below
            and all(getattr(row, name) == value for name, value in self.equal.items())
        )


@attrs.define(weakref_slot=False)
class NewRun:
    """A graph to be stored. Its rows still lack `sequence` and `enqueued_at`, and `due_at` counts from now."""

    rows: list[JobRow]
    """The root first."""
    blobs: dict[BlobKey, bytes]
    key: str | None = None
    key_lifetime: float | None = None
    """Seconds for which the key stays taken, or `None` for ever."""
    exclusive: bool = False
    """Whether a key that is taken is an error."""


@attrs.frozen
class Tally:
    """How many jobs stand at one stage."""

    stage: Stage = attrs.field(converter=_stage)
    payload_id: str | None
    jobs: int
    timed: int
    """How many of them have a `due_at`."""
