"""What a worker tells the supervisor of its process."""

from typing import Protocol


class Monitor(Protocol):
    """Hears of each attempt at once, unlike an observer, so it knows what was running when a process hung or died.

    Its methods must be quick and must not raise. All but `called_off` are called on the queue's loop.
    """

    def started(self, job_id: str, name: str, timeout: float | None, /) -> None:
        """An attempt is about to run any of the user's code."""

    def retimed(self, job_id: str, timeout: float | None, /) -> None:
        """The attempt's timeout counts from now. It has none while it waits for a `KillableExecutor` to begin it."""

    def called_off(self, job_id: str, /) -> None:
        """A job, which may have started, was asked to stop by something other than its timeout. On any thread."""

    def ended(self, job_id: str, /) -> None:
        """The attempt's body has returned, or has been abandoned."""

    def excuses_failures(self) -> bool:
        """Whether a job that raises now is to be handed back uncharged, unless it timed out or gave up for good."""
