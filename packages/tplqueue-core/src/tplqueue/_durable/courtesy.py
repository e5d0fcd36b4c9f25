"""Keeping an event loop that never rests from starving the cache thread, which would cost leases and hold locks."""

import asyncio
from contextvars import Context
from time import monotonic, thread_time

from tplqueue._observe.gil import make_way

_WHEN_BUSY = 0.003
_BUSY = 0.15  # of the time; on a crowded machine, even a loop that never rests gets only a share


class Courtesy:
    """Has the running loop make way for other threads every few milliseconds, for as long as it is busy."""

    def __init__(self, lease: float) -> None:
        self._otherwise = min(1, lease / 30)
        self._look_after(self._otherwise)

    def _look_after(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        self._timer = loop.call_later(seconds, self._look, monotonic(), thread_time(), context=Context())

    def _look(self, since: float, worked: float) -> None:
        if thread_time() - worked > (monotonic() - since) * _BUSY:
            make_way()
            self._look_after(_WHEN_BUSY)
        else:
            self._look_after(self._otherwise)

    def close(self) -> None:
        """Stop."""
        self._timer.cancel()
