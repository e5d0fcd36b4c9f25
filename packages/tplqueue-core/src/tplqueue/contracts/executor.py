"""An executor that can do more for a job than `concurrent.futures` provides for."""

import abc
import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextvars import ContextVar
from typing import Any, TypeVar

_T = TypeVar("_T")

ReportProgress = Callable[[float, float | None], None]
"""Takes how much is done, and the total if that is known."""


class KillableExecutor(Executor, abc.ABC):
    """Runs attempts in other processes, passes their progress back, and can end one that is under way."""

    @abc.abstractmethod
    def submit_attempt(
        self,
        call: Callable[[ReportProgress, Callable[[], None]], _T],
        progress: ReportProgress,
        begun: Callable[[], None],
        /,
    ) -> Future[_T]:
        """Have a process run `call(report, begin)`. Those two lead back to `progress` and `begun`, on any thread.

        `call` calls `begin` once it has imported the job's modules, and the job's timeout counts only from then. So
        fail the future if a process takes too long to get that far.

        Pickle `call` only once a process is ready for it. Until then it counts as not started, so that no attempt is
        charged if the future fails with a `BrokenExecutor`.
        """

    @abc.abstractmethod
    def kill(self, future: Future[Any], /) -> None:
        """End a call, without blocking. Its future must end soon, but not while any of its code still runs."""


IGNORE_EXECUTORS = ContextVar("tplqueue.ignore_executors", default=False)


@contextlib.contextmanager
def ignoring_executors() -> Iterator[None]:
    """Have the jobs that get their context from the block run in this process, as if they named no executor."""
    token = IGNORE_EXECUTORS.set(True)
    try:
        yield
    finally:
        IGNORE_EXECUTORS.reset(token)
