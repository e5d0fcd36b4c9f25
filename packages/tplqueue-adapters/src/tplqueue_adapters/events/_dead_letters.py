"""Events that a handler did not finish, and telling the application of them."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, TypeAlias

import attrs

from tplqueue import FifoQueue, Job, JobCancelled, JobFailed, JobRoot, JobStatus, QueueFull, RunNotFound
from tplqueue_adapters.events._routes import Route

Logger: TypeAlias = logging.Logger | logging.LoggerAdapter[Any]

_SUCCEEDED = JobStatus.SUCCEEDED


@attrs.frozen(eq=False)
class DeadLetter:
    """An event that one handler failed at, or was cancelled before it had finished."""

    id: str
    """The id of the handler's job, as the log and observers give it."""
    event: Any
    handler: Callable[..., Any]
    error: BaseException
    """What the last attempt raised, or `JobCancelled`."""
    attempts: int
    """How many attempts began, so 0 if the handler never saw the event."""
    time: datetime
    _route: Route = attrs.field(repr=False)
    _options: Mapping[str, Any] = attrs.field(repr=False)


class DeadLetters:
    """A queue's dead letters. Any thread may read or take one, since each of those is one operation on a dict."""

    def __init__(
        self, queue: str, most: int | None, callback: Callable[[DeadLetter], object] | None, logger: Logger | None
    ) -> None:
        if callback is not None and not callable(callback):
            raise TypeError(f"on_dead_letter must be a function that takes a DeadLetter, not {callback!r}")
        self._queue = queue
        self._most = most
        self._callback = callback
        self._letters: dict[str, DeadLetter] = {}
        self._log = logger or logging.getLogger(f"tplqueue.queue.{queue}")
        self._cancelled = self._untold = 0
        # A queue of their own keeps the calls in order, logs one that raises, and takes no slot from the handlers.
        self.notices = FifoQueue(queue, capacity=None, logger=logger)

    def newest_first(self) -> list[DeadLetter]:
        """Return them all."""
        return sorted(self._letters.copy().values(), key=lambda letter: letter.time)[::-1]

    def take(self, letter_id: str) -> DeadLetter:
        """Remove one and return it."""
        try:
            return self._letters.pop(letter_id)
        except KeyError:
            raise RunNotFound(f"queue {self._queue!r} has no dead letter {letter_id!r}") from None

    def keep(self, letter: DeadLetter) -> None:
        """Add one, whatever the limit: that only keeps new events out."""
        self._letters[letter.id] = letter

    def check_room(self) -> None:
        """Refuse a new event at the limit. To forget old letters instead would lose events that were accepted."""
        if self._most is not None and len(self._letters) >= self._most:
            raise QueueFull(
                f"queue {self._queue!r} takes no new event while it holds {len(self._letters)} dead letters "
                f"(max_dead_letters={self._most}); retry or drop some"
            )

    def job_ended(self, route: Route, event: object, options: Mapping[str, Any], job: Job[Any]) -> None:
        """Make a dead letter of a handler's job, unless it succeeded. On the queue's loop."""
        if job.status is _SUCCEEDED:
            return
        assert job.finished_at is not None
        letter = DeadLetter(job.id, event, route.handler.fn, _error(job), job.attempts, job.finished_at, route, options)
        self.keep(letter)
        if job.status is JobStatus.CANCELLED:  # the queue logs only failures
            if not self._cancelled:
                asyncio.get_running_loop().call_soon(self._log_cancelled)
            self._cancelled += 1
        if self._callback is not None:
            notice: JobRoot[object] = JobRoot(self._callback, letter, name="on_dead_letter")
            notice.add_done_callback(self._notice_ended)
            self.notices.enqueue_nowait(notice)

    def _log_cancelled(self) -> None:
        count, self._cancelled = self._cancelled, 0
        if count:
            self._log.warning("cancelled calls of handlers, kept as dead letters: %d", count)

    def _notice_ended(self, notice: Job[Any]) -> None:
        self._untold += notice.status is JobStatus.CANCELLED

    async def aclose(self, grace: float | None) -> None:
        """Give `on_dead_letter` up to `grace` for the letters that it has yet to see."""
        self._log_cancelled()  # the loop may have no further turn
        try:
            await self.notices.aclose(grace)
        finally:
            untold, self._untold = self._untold, 0
            if untold:
                self._log.error("the queue closed before on_dead_letter had dealt with %d dead letters", untold)


def _error(job: Job[Any]) -> BaseException:
    try:
        job.result()
    except JobFailed as failure:
        return failure.__cause__ or failure
    except JobCancelled as cancellation:
        return cancellation.with_traceback(None)
    raise AssertionError(f"{job!r} succeeded")
