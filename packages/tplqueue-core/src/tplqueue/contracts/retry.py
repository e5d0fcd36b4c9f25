"""What a retry policy is."""

import contextlib
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, Protocol, TypeAlias

import attrs

from tplqueue.contracts.errors import GraphError, PermanentError, SerializationError
from tplqueue.contracts.values import Duration, time_left


def _delay(value: Duration) -> float:
    return time_left(value, "a retry's delay")


@attrs.frozen
class Retry:
    """Try again after `delay`. An immediate retry keeps its slot while it waits; any other gives it up."""

    delay: float = attrs.field(converter=_delay)
    immediate: bool = False


class RetryPolicy(Protocol):
    """An immutable rule for failed attempts.

    A policy that is to be stored with a job also has `describe()`, which returns its descriptor.
    """

    def decide(self, attempt: int, error: Exception) -> Retry | None:
        """Given the attempt that just failed, counted from 1, return the retry to make or `None` to give up."""


def next_retry(policy: RetryPolicy | None, attempt: int, error: BaseException) -> Retry | None:
    """Return the retry that follows a failed attempt, or `None` when the failure is final."""
    if policy is None or not isinstance(error, Exception) or is_final(error):
        return None
    retry = policy.decide(attempt, error)
    if not isinstance(retry, Retry | None):
        raise TypeError(f"{policy!r}.decide() must return a Retry or None, not {retry!r}")
    return retry


def is_final(error: BaseException) -> bool:
    """Whether an exception says that another attempt is of no use."""
    return isinstance(error, PermanentError | GraphError | SerializationError)


RetrySpec: TypeAlias = RetryPolicy | Mapping[str, Any] | str
"""A policy, a descriptor such as `{"kind": "linear", "max_attempts": 3}`, or a configured name."""


@attrs.frozen
class NoRetry:
    """The first failure is final."""

    def decide(self, attempt: int, error: Exception) -> Retry | None:
        """Give up."""
        return None

    def describe(self) -> dict[str, Any]:
        """Return the descriptor that rebuilds this policy."""
        return {"kind": "none"}


BACK_OFF: ContextVar[Callable[[float], Awaitable[object]]] = ContextVar("tplqueue.back_off")


@contextlib.contextmanager
def backing_off_with(sleep: Callable[[float], Awaitable[object]]) -> Iterator[None]:
    """Have immediate retries wait with `sleep`, not `asyncio.sleep`, in jobs that get their context from the block."""
    token = BACK_OFF.set(sleep)
    try:
        yield
    finally:
        BACK_OFF.reset(token)
