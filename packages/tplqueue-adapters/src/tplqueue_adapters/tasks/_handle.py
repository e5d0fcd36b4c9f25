"""A stored run of a task."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Generic, TypeVar

from tplqueue import Client, RunInfo
from tplqueue.contracts import Duration

T_co = TypeVar("T_co", covariant=True)

_ON_A_THREAD = 0.02  # seconds of each wait that a cancel cannot interrupt
_LONGEST_PAUSE = 0.1


class Handle(Generic[T_co]):
    """What an enqueue returns. Dropping it changes nothing, and `task.handle(id)` gives another in any process."""

    __slots__ = ("_client", "id")

    def __init__(self, run_id: str, client: Callable[[], Client]) -> None:
        self.id = run_id
        """The run's id."""
        self._client = client

    def __repr__(self) -> str:
        return f"<Handle {self.id}>"

    def result(self, timeout: Duration | None = None) -> T_co:
        """Wait for the run and return its result, or raise `JobFailed`, `JobCancelled` or `TimeoutError`."""
        result: T_co = self._client().result(self.id, timeout)
        return result

    def info(self) -> RunInfo:
        """Describe the run as it is now."""
        return self._client().info(self.id)

    def cancel(self) -> bool:
        """Cancel the run. Return False if it has already ended."""
        return self._client().cancel(self.id)

    def wake(self, *, connection: object = None) -> bool:
        """End the run's delay, snoozes and retry waits now. Return False if it has already ended."""
        return self._client().wake(self.id, connection=connection)

    async def aresult(self, timeout: Duration | None = None) -> T_co:
        """Do `result` without blocking the event loop, or keeping a thread for the whole wait."""
        wait = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
        deadline, pause = time.monotonic() + (math.inf if wait is None else wait), 0.001
        while True:
            with contextlib.suppress(TimeoutError):
                return await asyncio.to_thread(self.result, min(deadline - time.monotonic(), _ON_A_THREAD))
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError(f"run {self.id} has not finished within {timeout!r}")
            await asyncio.sleep(min(pause := min(pause * 2, _LONGEST_PAUSE), left))

    async def ainfo(self) -> RunInfo:
        """Do `info` without blocking the event loop."""
        return await asyncio.to_thread(self.info)

    async def acancel(self) -> bool:
        """Do `cancel` without blocking the event loop."""
        return await asyncio.to_thread(self.cancel)

    async def awake(self, *, connection: object = None) -> bool:
        """Do `wake` without blocking the event loop. `connection` is an async one."""
        return await self._client().awake(self.id, connection=connection)
