"""The handle that `enqueue` returns."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import threading
from collections.abc import Callable, Generator, Mapping, Sequence
from contextvars import Context
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from tplqueue._dispatch.attempt import refuse_to_wait_for_own_queue
from tplqueue._dispatch.chains import Chain, Links
from tplqueue._dispatch.token import CancelToken
from tplqueue._graph import rules
from tplqueue._graph.job import Job, JobRoot
from tplqueue.contracts.retry import RetrySpec
from tplqueue.contracts.status import JobStatus

if TYPE_CHECKING:
    from tplqueue._dispatch.board import Board

T_co = TypeVar("T_co", covariant=True)

NOTHING: list[Any] = []  # shared, so replaced and never changed


class Run(Generic[T_co]):
    """An enqueued graph. Await it for its root's result; that raises `JobFailed` or `JobCancelled` if there is none.

    Cancelling a task that only awaits a run leaves the run alone.
    """

    __slots__ = ("__weakref__", "_root")

    def __init__(self, root: Job[T_co]) -> None:
        self._root = root

    @property
    def id(self) -> str:
        """Its root's id."""
        return self._root.id

    @property
    def status(self) -> JobStatus:
        """`ENQUEUED` or `STORED` until a job starts, `RUNNING`, and then `SUCCEEDED`, `FAILED` or `CANCELLED`."""
        return rules.run_status(self._root._status)

    def cancel(self) -> bool:
        """Cancel the jobs that the run owns, from any thread. Return False if none is unfinished."""
        return False  # as it is for a root that another root's run owns

    def _check_wait(self) -> None:
        """Raise if the caller must not wait for this run."""
        refuse_to_wait_for_own_queue(self._root._queue)

    def __await__(self) -> Generator[Any, None, T_co]:
        root = self._root
        if root._finished_at is None:
            self._check_wait()
            ended = asyncio.get_running_loop().create_future()
            wake = functools.partial(_resolve, ended, threading.get_ident())
            if root._watch(wake):
                try:
                    yield from ended
                finally:
                    root._unwatch(wake)
        return root.result()

    def __repr__(self) -> str:
        return f"<Run {self.id} {self.status}>"


def _resolve(future: asyncio.Future[None], thread_id: int) -> None:
    with contextlib.suppress(RuntimeError):  # the waiter's loop is gone
        if threading.get_ident() != thread_id:
            future.get_loop().call_soon_threadsafe(_resolve, future, thread_id)
        elif not future.done():
            future.set_result(None)


class MemoryRun(Run[T_co]):
    """A run on an in-memory queue, with the state that its board keeps on it."""

    __slots__ = (
        "_ahead",
        "_behind",
        "_board",
        "_cancelled",
        "_context",
        "_first",
        "_flawless",
        "_headers",
        "_holds",
        "_jobs",
        "_lane",
        "_links",
        "_shared",
        "_timers",
        "_token",
    )
    _root: JobRoot[T_co]
    _first: Chain
    """The jobs to release when it may start. Only a run that has holds has these."""
    _ahead: MemoryRun[Any] | None
    _behind: MemoryRun[Any] | None
    """Its neighbours, which only a run in a lane has."""

    def __init__(
        self, root: JobRoot[T_co], board: Board, context: Context, headers: Mapping[str, str], lane: str | None
    ) -> None:
        self._root = root
        self._board: Board | None = board
        self._context = context
        self._headers = headers
        self._lane = lane
        self._cancelled = False
        self._flawless = True
        """Whether every dependency that has ended is known to have succeeded."""
        self._token: CancelToken | None = None
        self._jobs: list[Job[Any]] = NOTHING
        """Its jobs, unless the root stands alone."""
        self._links: Links = NOTHING
        self._holds = 0
        """How many of its lane and its delay still keep it from starting."""
        self._timers: dict[Job[Any] | None, asyncio.TimerHandle] | None = None
        """Delayed retries by job, and the run's own delay under `None`."""
        self._shared: dict[Job[Any], tuple[Callable[[], object], Chain]] | None = None
        """For each unfinished job of another run: our watcher on it, and the jobs of ours that wait for it."""

    def _members(self) -> Sequence[Job[Any]]:
        return self._jobs or (self._root,)

    @property
    def _retry(self) -> RetrySpec | None:
        return self._root._options.get("retry")

    @property
    def status(self) -> JobStatus:
        jobs, status = self._members(), self._root._status
        if status.finished:
            return rules.run_status(status)
        return JobStatus.RUNNING if any(job._attempt for job in jobs) else JobStatus.ENQUEUED

    def cancel(self) -> bool:
        board = self._board
        if board is None:
            return False
        if not self._cancelled:
            self._cancelled = True  # at once, so that nothing starts while the board is on its way
            board.call_soon(board.cancel, self)
        return True
