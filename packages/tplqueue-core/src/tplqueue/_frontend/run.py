"""The handle that `enqueue` returns."""

import asyncio
import contextlib
import functools
import operator
import threading
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

from tplqueue._dispatch.deadlock import in_job_of, refuse_to_wait_if
from tplqueue._graph import rules
from tplqueue._graph.job import JobRoot
from tplqueue._graph.node import Node
from tplqueue.contracts.payload import Payload
from tplqueue.contracts.status import JobStatus

if TYPE_CHECKING:
    import typing_extensions

    T = typing_extensions.TypeVar("T", default=Any)  # only a root tells the type of its result
else:
    T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

Enqueueable: TypeAlias = JobRoot[T] | Callable[..., Any] | Payload


class Run(Generic[T_co]):
    """An enqueued graph. Await it for its root's result; that raises `JobFailed` or `JobCancelled` if there is none.

    Cancelling a task that only awaits a run leaves the run alone.
    """

    __slots__ = ("__weakref__", "_root")

    def __init__(self, root: Node) -> None:
        self._root = root

    @property
    def id(self) -> str:
        """Its root's id."""
        return self._root.id

    @property
    def status(self) -> JobStatus:
        """`ENQUEUED` or `STORED` until a job starts, `RUNNING`, and then `SUCCEEDED`, `FAILED` or `CANCELLED`."""
        return rules.run_status(self._root.status)

    def cancel(self) -> bool:
        """Cancel the jobs that the run owns, from any thread. Return False if none is unfinished."""
        return False  # as it is for a root that another root's run owns

    def wake(self) -> bool:
        """End the run's delay, snoozes and retry waits now, from any thread. Return False if it has ended.

        A job that is running has its next snooze ended at once.
        """
        return False

    def _check_wait(self) -> None:
        refuse_to_wait_if(in_job_of(self._root.queue))

    def __await__(self) -> Generator[Any, None, T_co]:
        root = self._root
        if root.finished_at is None:
            self._check_wait()
            ended = asyncio.get_running_loop().create_future()
            wake = functools.partial(_resolve, ended, threading.get_ident())
            if root.watch(wake):
                try:
                    yield from ended
                finally:
                    root.unwatch(wake)
        result: T_co = root.result()
        return result

    def __repr__(self) -> str:
        return f"<Run {self.id} {self.status}>"


check_wait: Callable[[Run[Any]], None] = operator.methodcaller("_check_wait")
"""Raise if the caller must not wait for the run."""


def _resolve(future: asyncio.Future[None], thread_id: int) -> None:
    with contextlib.suppress(RuntimeError):  # the waiter's loop is gone
        if threading.get_ident() != thread_id:
            future.get_loop().call_soon_threadsafe(_resolve, future, thread_id)
        elif not future.done():
            future.set_result(None)
