"""Keeping a job's `SystemExit` from ending the event loop.

asyncio lets it out of the loop from any task or callback, and not only from the task that a job was given.
"""

import asyncio
import traceback
from collections.abc import Coroutine, Generator
from typing import Any, TypeVar

from tplqueue._dispatch.attempt import Attempt
from tplqueue.contracts.current import CURRENT
from tplqueue.contracts.errors import PermanentError

T = TypeVar("T")


def _as_failure(job_name: str, cause: SystemExit) -> PermanentError:
    error = PermanentError(f"code that job {job_name!r} had started raised SystemExit({cause.code!r})")
    error.__cause__ = cause
    return error


class _Guarded(Coroutine[Any, Any, Any]):
    """A coroutine whose `SystemExit` comes out as an ordinary error.

    Not an `async def` around it: a task that is cancelled before its first step would leave the inner one unawaited.
    """

    def __init__(self, coroutine: Coroutine[Any, Any, Any], job_name: str) -> None:
        self._coroutine = coroutine
        self._job_name = job_name

    def send(self, value: Any, /) -> Any:
        try:
            return self._coroutine.send(value)
        except SystemExit as cause:
            raise _as_failure(self._job_name, cause) from cause

    def throw(self, *error: Any) -> Any:
        try:
            return self._coroutine.throw(*error)
        except SystemExit as cause:
            raise _as_failure(self._job_name, cause) from cause

    def close(self) -> None:
        self._coroutine.close()

    def __await__(self) -> Generator[Any, None, Any]:
        return self._coroutine.__await__()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._coroutine, name)  # its name, frame and await chain, for debuggers


class ExitGuard:
    """A task factory, in front of the loop's own, that guards the tasks which jobs make and no others."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.factory: Any = loop.get_task_factory()
        """The one that the loop would use without this."""
        self._queues: set[object] = set()

    @classmethod
    def hold(cls, loop: asyncio.AbstractEventLoop, queue: object) -> "ExitGuard":
        """Make a guard the loop's factory, until every queue that holds it has released it."""
        guard: Any = loop.get_task_factory()
        if type(guard) is not cls:
            loop.set_task_factory(guard := cls(loop))
        guard._queues.add(queue)
        return guard  # type: ignore[no-any-return]

    def release(self, loop: asyncio.AbstractEventLoop, queue: object) -> None:
        """Put the earlier factory back, unless another queue needs the guard or the program has set a new one."""
        self._queues.discard(queue)
        if not self._queues and loop.get_task_factory() is self:
            loop.set_task_factory(self.factory)

    def __call__(self, loop: asyncio.AbstractEventLoop, coroutine: Any, /, **options: Any) -> asyncio.Task[Any]:
        if (job := CURRENT.get(None)) is not None and isinstance(coroutine, Coroutine):
            coroutine = _Guarded(coroutine, job.name)
        if self.factory is None:
            return asyncio.Task(coroutine, loop=loop, **options)
        task: asyncio.Task[Any] = self.factory(loop, coroutine, **options)
        return task

    def __getattr__(self, name: str) -> Any:
        return getattr(self.factory, name)  # anyio looks inside the factory, to see whether it is the eager one


def run_loop(main: Coroutine[Any, Any, T]) -> T:
    """Run `main` on a new event loop, as `asyncio.run` does but with no handler for Ctrl-C.

    A `SystemExit` ends it only from `main` or from a callback of the program's own, such as a signal handler. From
    another task it goes to whoever awaits that task, and from a callback that a job scheduled it fails that job.
    """
    with asyncio.Runner() as runner:
        loop = runner.get_loop()
        task = loop.create_task(main)
        while True:
            try:
                return loop.run_until_complete(task)
            except SystemExit as cause:
                job, target = _origin(cause)
                if type(job) is Attempt:
                    job.fail(_as_failure(job.name, cause))
                elif target is task or not (isinstance(target, asyncio.Task) and target.done()):
                    raise


def _origin(cause: SystemExit) -> tuple[object, object]:
    """Return the job in whose context the loop was making a call, and the object whose method it was calling."""
    for frame, _ in traceback.walk_tb(cause.__traceback__):
        if isinstance(handle := frame.f_locals.get("self"), asyncio.Handle):
            context, callback = handle._context, handle._callback  # type: ignore[attr-defined]  # noqa: SLF001
            return context.get(CURRENT), getattr(callback, "__self__", None)
    return None, None
