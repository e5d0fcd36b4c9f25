"""What middleware is."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Protocol

from tplqueue.contracts.current import CurrentJob


class Middleware(Protocol):
    """Carries strings from a producer to its jobs, and wraps every attempt.

    It follows a job into a process executor, so there it must be picklable.
    """

    def headers(self) -> Mapping[str, str]:
        """Return strings to keep with a run. Called in the producer's context, at enqueue.

        If it has a parameter `queue`, that gets the queue's name.
        """

    def around(self, job: CurrentJob) -> AbstractContextManager[object]:
        """Return a context manager to enter where the body runs. It cannot swallow the body's exception.

        A plain function that returns an awaitable runs in two places, a thread and then the loop, and is wrapped in
        each: what is set up for one thread, such as its database connections, is of no use on another.
        """
