"""An executor that can do more for a job than `concurrent.futures` provides for."""

import abc
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any, TypeVar

_T = TypeVar("_T")

ReportProgress = Callable[[float, float | None], None]
"""Takes how much is done, and the total if that is known."""


class KillableExecutor(Executor, abc.ABC):
    """Runs attempts in other processes, passes their progress back, and can end one that is under way."""

    @abc.abstractmethod
    def submit_attempt(self, call: Callable[[ReportProgress], _T], progress: ReportProgress, /) -> Future[_T]:
        """Have a process run `call(report)`, where `report` leads back to `progress`, on any thread.

        Pickle `call` only once a process is ready for it. Until then it counts as not started, so that no attempt is
        charged if the future fails with a `BrokenExecutor`.
        """

    @abc.abstractmethod
    def kill(self, future: Future[Any], /) -> None:
        """End a call, without blocking. Its future must end soon, but not while any of its code still runs."""
