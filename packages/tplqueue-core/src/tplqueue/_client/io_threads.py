"""Blocking calls to a cache, made from an event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")

_THREADS = 4


class IoThreads:
    """Runs them on a few threads of the queue's own, apart from its jobs' threads and from lease renewal."""

    def __init__(self, queue: str, refusal: Callable[[], Exception]) -> None:
        self._threads = ThreadPoolExecutor(_THREADS, f"tplqueue-{queue}-io")
        self._refusal = refusal
        self._under_way: set[Future[Any]] = set()
        self._closed = self._has_thread = False

    def submit(self, fn: Callable[..., T], *args: Any) -> Future[T]:
        """Start a call, from any thread."""
        if self._closed:
            raise self._refusal()
        call: Future[T] = Future()
        try:
            self._threads.submit(_make, call, fn, args)
        except RuntimeError:  # no further thread could start, as when memory is short, but the call is in line
            if not self._has_thread:
                raise
        self._has_thread = True
        self._under_way.add(call)
        call.add_done_callback(self._under_way.discard)
        return call

    async def __call__(self, fn: Callable[..., T], *args: Any) -> T:
        return await asyncio.wrap_future(self.submit(fn, *args))

    async def aclose(self) -> None:
        """Refuse further calls, and wait for those under way without blocking the loop."""
        self._closed = True
        await asyncio.gather(*map(asyncio.wrap_future, list(self._under_way)), return_exceptions=True)
        self._threads.shutdown()


def _make(call: Future[T], fn: Callable[..., T], args: tuple[Any, ...]) -> None:
    if call.set_running_or_notify_cancel():
        try:
            call.set_result(fn(*args))
        except BaseException as error:
            call.set_exception(error)
