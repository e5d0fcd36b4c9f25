"""A queue's own threads, and the way back to its loop from them and from executors."""

import asyncio
import contextlib
import itertools
import queue
import threading
from collections import deque
from concurrent.futures import Executor
from contextvars import Context

from tplqueue._dispatch.offload import Call, Offload

_LONGEST_IDLE = 10.0


class Threads:
    """Starts a thread whenever a call finds none idle. One that stays idle exits.

    Not a `ThreadPoolExecutor`: the interpreter waits for those at exit, so a stuck job could not be abandoned.
    """

    def __init__(self, name: str, loop: asyncio.AbstractEventLoop) -> None:
        self._names = (f"tplqueue-{name}-{number}" for number in itertools.count())
        self._loop = loop
        self._todo: deque[Offload] = deque()
        self._wakeups: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._done: deque[Offload] = deque()
        self._threads: dict[threading.Thread, bool] = {}
        """Each with whether it is in a call."""
        self._idle: deque[None] = deque()
        """An item for each thread that no call is counting on. Taking one is atomic."""
        self._waking = self._signalled = self._closed = False

    def submit(self, call: Call, executor: Executor | None) -> Offload:
        """Start a call. Only on the loop."""
        offload = Offload(call)
        if executor is not None:
            offload.give_to(executor, self._finish)
            return offload
        if not self._claim_idle_thread():
            threading.Thread(target=self._serve, name=next(self._names), daemon=True).start()
        self._todo.append(offload)
        self._wake_one()
        return offload

    def _wake_one(self) -> None:
        """Wake one thread, unless one is on its way. It wakes the next, so quick calls need not each wake their own."""
        if not self._waking:
            self._waking = True
            self._wakeups.put(None)

    def _claim_idle_thread(self) -> bool:
        try:
            self._idle.pop()
        except IndexError:
            return False
        return True

    def _serve(self) -> None:
        thread = threading.current_thread()
        self._threads[thread] = False
        while not self._closed and self._run_next(thread):
            pass
        del self._threads[thread]

    def _run_next(self, thread: threading.Thread) -> bool:
        try:
            offload = self._todo.popleft()
        except IndexError:
            return self._wait()
        if self._todo:
            self._wake_one()
        self._threads[thread] = True
        try:
            if not offload.call.job.cancelled:
                offload.value = offload.call()
        except BaseException as error:
            offload.error = error
        self._threads[thread] = False
        self._idle.append(None)
        self._finish(offload)
        return True

    def _wait(self) -> bool:
        """Sleep until there may be a call, or return False if the thread is no longer needed."""
        try:
            self._wakeups.get(timeout=_LONGEST_IDLE)
        except queue.Empty:
            return not self._claim_idle_thread()
        self._waking = False
        return True

    def _finish(self, offload: Offload) -> None:
        offload.done = True
        self._done.append(offload)
        if not self._signalled:  # one wake-up serves all that finish before the loop gets to it
            self._signalled = True
            with contextlib.suppress(RuntimeError):  # abandoned, and the loop is gone
                self._loop.call_soon_threadsafe(self._collect, context=Context())

    def _collect(self) -> None:
        self._signalled = False
        while self._done:
            offload = self._done.popleft()
            offload.future = None  # it refers back to the offload, through its callback
            offload.wake()

    def close(self) -> None:
        """End the idle threads now, and any others when their bodies return."""
        self._closed = True
        threads = self._threads.copy()
        for _ in threads:
            self._wakeups.put(None)
        for thread, in_a_call in threads.items():
            if not in_a_call:
                thread.join(1)
