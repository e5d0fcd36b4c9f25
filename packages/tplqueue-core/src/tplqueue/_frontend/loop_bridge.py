"""Calling onto a queue's loop from another thread."""

import asyncio
import concurrent.futures
import contextlib
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from tplqueue.contracts.errors import QueueClosed

T = TypeVar("T")


class LoopBridge:
    """The loop that a queue lives on, from its entry to the end of its closing. At other times any thread will do."""

    _loop: asyncio.AbstractEventLoop

    def __init__(self) -> None:
        self._thread_id: int | None = None

    def attach(self) -> None:
        """Make the running loop the queue's."""
        self._loop = asyncio.get_running_loop()
        self._thread_id = threading.get_ident()

    def detach(self) -> None:
        """Let the loop go, since it may stop at any moment once the queue has closed."""
        self._thread_id = None

    def is_elsewhere(self) -> bool:
        """Whether the caller is on another thread than the queue's."""
        return self._thread_id != threading.get_ident() and self._thread_id is not None

    async def run(self, call: Coroutine[Any, Any, T]) -> T:
        """Await a coroutine on the queue's loop, from any loop."""
        if self.is_elsewhere():
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call, self._loop))
        return await call

    def call(self, fn: Callable[..., T], *args: Any) -> T:
        """Call `fn` on the queue's loop, in the caller's context or a copy, and block until it has returned."""
        if not self.is_elsewhere():
            return fn(*args)
        answer: concurrent.futures.Future[T] = concurrent.futures.Future()

        def call() -> None:
            try:
                answer.set_result(fn(*args))
            except Exception as error:
                answer.set_exception(error)

        with contextlib.suppress(RuntimeError):  # closed already, which the wait reports
            self._loop.call_soon_threadsafe(call)
        return result_from(self._loop, answer)


def result_from(loop: asyncio.AbstractEventLoop, answer: concurrent.futures.Future[T]) -> T:
    """Block for an answer from `loop`. A loop that closes drops its pending calls without a word, so keep looking."""
    while not concurrent.futures.wait([answer], timeout=0.1).done and not answer.cancelled():
        if loop.is_closed() and not answer.done():
            break
    if not answer.done() or answer.cancelled():
        raise QueueClosed("the queue's event loop has closed")
    return answer.result()
