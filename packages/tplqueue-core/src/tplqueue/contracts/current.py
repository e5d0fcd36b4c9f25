"""What a job's body can know about itself."""

import contextlib
import math
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any, Protocol

import attrs


class CurrentJob(Protocol):
    """The attempt that is running, as its own code and middleware see it."""

    @property
    def id(self) -> str:
        """The job's id, the same on every attempt, so it can serve as an idempotency key."""

    @property
    def name(self) -> str:
        """The job's name."""

    @property
    def root_id(self) -> str:
        """The id of the run that owns the job."""

    @property
    def queue(self) -> str:
        """The queue's name."""

    @property
    def attempt(self) -> int:
        """The number of this attempt, from 1."""

    @property
    def snoozes(self) -> int:
        """How many times the job has snoozed."""

    @property
    def enqueued_at(self) -> datetime:
        """When its run was enqueued."""

    @property
    def cancelled(self) -> bool:
        """Whether the body should stop: it was cancelled, ran out of time, or its queue is closing."""

    @property
    def timed_out(self) -> bool:
        """Whether the attempt has run out of time, and so has failed whatever its body does from now on."""

    @property
    def headers(self) -> Mapping[str, str]:
        """What the enqueue and its middleware recorded with the run."""

    @property
    def payload(self) -> Any:
        """A data job's payload, or `None` for a plain job."""

    result: Any
    """For middleware on its way out, what the body has returned. Until then, and if it has raised, `None`."""

    def progress(self, done: float, total: float | None = None) -> None:
        """Report how far the job has got."""


@attrs.define(kw_only=True)
class DetachedJob:
    """A `CurrentJob` with no queue behind it: outside any job, in another process, or in a test."""

    id: str = ""
    name: str = ""
    root_id: str = ""
    queue: str = ""
    attempt: int = 1
    snoozes: int = 0
    enqueued_at: datetime = attrs.field(factory=lambda: datetime.now(UTC))
    cancelled: bool = False
    timed_out: bool = False
    headers: Mapping[str, str] = attrs.field(factory=dict)
    payload: Any = None
    result: Any = None

    def progress(self, done: float, total: float | None = None) -> None:
        """Do nothing, since nobody is listening."""


def checked_progress(done: float, total: float | None) -> tuple[float, float | None]:
    """Return the arguments of `progress` as plain numbers."""
    return _amount(done), None if total is None else _amount(total)


def _amount(value: float) -> float:
    if not math.isfinite(value):
        raise ValueError(f"progress takes finite numbers, not {value!r}")
    return value if type(value) is int else float(value)


CURRENT: ContextVar[CurrentJob] = ContextVar("tplqueue.current_job")


def current_job() -> CurrentJob:
    """Return the running job. Outside a job the answer is inert, so a handler can be called in a test."""
    return CURRENT.get(None) or DetachedJob()


@contextlib.contextmanager
def running_as(job: CurrentJob) -> Iterator[None]:
    """Make `current_job()` return `job` inside the block."""
    token = CURRENT.set(job)
    try:
        yield
    finally:
        CURRENT.reset(token)
