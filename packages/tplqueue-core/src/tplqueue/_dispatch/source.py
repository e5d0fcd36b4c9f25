"""What a dispatcher asks of the place that its jobs come from, and the outcomes that it gives back."""

from collections.abc import Callable, Mapping, Sequence
from contextvars import Context
from typing import Any, Protocol, TypeAlias

import attrs

from tplqueue._observe.events import Progress
from tplqueue._observe.hub import Subject
from tplqueue.contracts.middleware import Middleware
from tplqueue.contracts.retry import RetryPolicy

Body: TypeAlias = tuple[Callable[..., Any], Sequence[Any], bool, Mapping[str, Any], Sequence[Middleware]]
"""A function, its arguments, whether it is async, its options, and the middleware around it."""


class Scope(Protocol):
    """What a job gets from its run."""

    @property
    def id(self) -> str: ...
    @property
    def cancelled(self) -> bool: ...
    @property
    def context(self) -> Context: ...
    @property
    def headers(self) -> Mapping[str, str]: ...
    @property
    def enqueued_at(self) -> float: ...


class Runnable(Subject, Protocol):
    """A job that a source has given out."""

    @property
    def owner(self) -> Scope: ...

    @property
    def is_data(self) -> bool: ...
    @property
    def snoozes(self) -> int: ...
    @property
    def limits(self) -> Sequence[object]: ...
    @property
    def lacks_data(self) -> bool:
        """Whether the source must `fetch` before it can `bind`."""

    def begin_attempt(self, now: float) -> None:
        """Count an attempt that starts."""


@attrs.define(weakref_slot=False)
class Succeeded:
    """The body returned."""

    value: Any
    duration: float


@attrs.define(weakref_slot=False)
class Failed:
    """The body raised or ran out of time. With no `retry_in`, the job has failed for good."""

    error: BaseException
    duration: float | None
    retry_in: float | None = None
    keeps_slot: bool = False
    """Whether the dispatcher makes the next attempt itself. The source does not get the job back yet."""


@attrs.define(weakref_slot=False)
class Stopped:
    """The job was called off, or the queue was paused before the attempt began. Nothing is held against it."""

    duration: float | None = None


@attrs.define(weakref_slot=False)
class Snoozed:
    """The body asked to be run again later, and its attempt does not count."""

    delay: float
    duration: float | None


Outcome: TypeAlias = Succeeded | Failed | Snoozed | Stopped


class Source(Protocol):
    """Where ready jobs come from and their outcomes go: this process's memory, or a cache."""

    def take(self) -> Any:
        """Return the next ready job, which is a `Runnable`, or `None`."""

    async def fetch(self, job: Any, /) -> None:
        """Wait for a job's data, unless the queue is paused first."""

    def bind(self, job: Any, /) -> Body:
        """Return what an attempt is to call. Whatever this raises fails the attempt."""

    def policy(self, job: Any, /) -> RetryPolicy | None:
        """Return the job's retry policy."""

    def retimed(self, job: Any, timeout: float | None, /) -> None:
        """Note that an attempt's timeout counts from now, or with `None` that it does not count yet."""

    def progressed(self, job: Any, progress: Progress, /) -> None:
        """Take a report of progress. Called on any thread."""

    def end(self, job: Any, outcome: Outcome, /) -> None:
        """Take an attempt's outcome. Every attempt ends here, once, and its body has returned by then."""

    def crashed(self, error: BaseException, /) -> None:
        """Stop, since `take` or `end` has raised and the source's state cannot be trusted."""
