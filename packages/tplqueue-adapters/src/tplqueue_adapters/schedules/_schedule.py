"""A schedule, and what a pass decides about it."""

import enum
import inspect
from collections.abc import Callable
from datetime import datetime

import attrs

from tplqueue.contracts import label, signature
from tplqueue_adapters.schedules._when import When

_LONGEST_ID = 400  # bytes: a run's key holds the id and an occasion


@attrs.frozen(eq=False)
class Schedule:
    """Enqueues `make(occasion)`, a payload or a new root, at each occasion of `when`, a `Cron` or an `Every`.

    `make` gets the time in the schedule's zone. Only workers of `queue` act on the schedule.
    """

    id: str
    when: When
    make: Callable[[datetime], object]
    queue: str = attrs.field(default="default", kw_only=True)

    def __attrs_post_init__(self) -> None:
        if len(label(self.id, "a schedule's id").encode()) > _LONGEST_ID:
            raise ValueError(f"a schedule's id must fit in {_LONGEST_ID} bytes, but {self.id[:80]!r}... does not")
        label(self.queue, f"the queue of the schedule {self.id!r}")
        if not isinstance(self.when, When):
            raise TypeError(f"the schedule {self.id!r} needs a Cron(...) or an Every(...), not {self.when!r}")
        if not _takes_an_occasion(self.make):
            raise TypeError(
                f"make of the schedule {self.id!r} must be a plain function of one argument, "
                f"as in `lambda occasion: Report()`, not {self.make!r}"
            )


def _takes_an_occasion(make: Callable[..., object]) -> bool:
    try:
        signature(make).bind(None)
    except TypeError:
        return False
    return not inspect.iscoroutinefunction(make)


class Outcome(enum.StrEnum):
    """What a pass did about a schedule."""

    SEEDED = "seeded"
    """It is new, changed or reset, and starts from now."""
    NOT_DUE = "not_due"
    """No occasion has passed."""
    DISPATCHED = "dispatched"
    """A run was enqueued for its newest occasion."""
    PREVIOUS_RUN_IN_FLIGHT = "previous_run_in_flight"
    """Its last run is unfinished, so the occasion was dropped."""
    ALREADY_DISPATCHED = "already_dispatched"
    """Another worker dealt with the occasion first."""
    REFUSED_AT_CAPACITY = "refused_at_capacity"
    """The queue is full. The next pass tries again."""
    FAILED = "failed"
    """`make` raised, or its run or the cursor is unusable. The next pass tries again."""


@attrs.frozen
class Decision:
    """What one pass did about one schedule."""

    schedule: str
    """The schedule's id."""
    outcome: Outcome
    occasion: datetime | None = None
    """The newest occasion, in UTC, if one was due."""
    skipped: int = 0
    """How many occasions this pass gave up."""
    run_id: str | None = None
    """The run that was enqueued, or that stood in the way."""
    skipped_capped: bool = False
    """Whether counting stopped short, so that more than `skipped` were given up."""
