"""A queue's own threads, and the way back to its loop from them and from executors."""

import asyncio
import contextlib
import queue
import threading
from collections import OrderedDict, deque
from collections.abc import Callable
from concurrent.futures import Executor
from contextvars import Context
from time import perf_counter
from typing import TypeAlias

from tplqueue._dispatch.offload import Call, Offload

_INSTANT = 0.00003  # seconds: a call that takes no longer than waking a thread does
_STREAK = 16
_LONGEST_STAY = 0.0003

_Bell: TypeAlias = queue.SimpleQueue[Callable[[], None] | None]
"""An item wakes its thread, which calls it once nothing is left to do. `None` ends the thread."""


class Threads:
    """As many threads as have been needed at once.

    Not a `ThreadPoolExecutor`: the interpreter waits for those at exit, so a stuck job could not be abandoned.

    Each call wakes a thread, and its end wakes the loop. For calls that end at once, that is most of the cost. So after
    a streak of them, the calls of one turn go to one thread together, and the loop stays a moment for them.
    """

    def __init__(self, name: str, loop: asyncio.AbstractEventLoop) -> None:
        self._name = name
        self._loop = loop
        self._threads: dict[threading.Thread, _Bell] = {}
        self._working: set[threading.Thread] = set()
        self._todo: deque[Offload] = deque()
        self._done: deque[Offload] = deque()
        self._idle: OrderedDict[_Bell, None] = OrderedDict()
        """The last to have worked is woken first. One that came too late may share its core with a busy thread."""
        self._resting = threading.RLock()  # a signal handler may pause the queue at any point
        self._busy = self._streak = 0
        self._gathering = self._signalled = self._closed = False

    def submit(self, call: Call, executor: Executor | None, timed: bool) -> Offload:
        """Start a call: by the loop's next turn, or at once if a timeout is running for it. Only on the loop."""
        offload = Offload(call)
        if executor is not None:
            offload.give_to(executor, self._finish)
            return offload
        if self._busy == len(self._threads):
            self._add_thread()
        self._busy += 1
        self._todo.append(offload)
        if timed or self._streak < _STREAK:
            self._wake(_nothing)
        elif not self._gathering:
            self._gathering = True
            self._loop.call_soon(self._hand_over)
        return offload

    def _add_thread(self) -> None:
        bell: _Bell = queue.SimpleQueue()
        thread = threading.Thread(
            target=self._serve, args=(bell,), name=f"tplqueue-{self._name}-{self._busy}", daemon=True
        )
        thread.start()
        self._threads[thread] = bell
        with self._resting:
            self._idle[bell] = None

    def _wake(self, when_idle: Callable[[], None]) -> bool:
        """Wake a thread, unless all are awake. Those look for more to do before they rest."""
        with self._resting:
            if (bell := next(reversed(self._idle), None)) is None:
                return False
            bell.put(when_idle)
            self._idle.pop(bell, None)  # only now, or a KeyboardInterrupt could leave a thread that nobody wakes
            return True

    def _hand_over(self) -> None:
        self._gathering = False
        self._signalled = True  # the loop is here, and needs no waking
        unfinished = threading.Lock()
        unfinished.acquire()
        try:
            if self._wake(unfinished.release):
                unfinished.acquire(True, _LONGEST_STAY)
        finally:
            self.hurry()  # if one was slow after all, it must not hold up the rest
            self._collect()

    def hurry(self) -> None:
        """Wake a thread for each call that none has taken."""
        for _ in range(len(self._todo)):
            self._wake(_nothing)

    def _serve(self, bell: _Bell) -> None:
        thread = threading.current_thread()
        while (when_idle := bell.get()) is not None:
            has_worked = False
            while not self._rest(bell, has_worked):
                with contextlib.suppress(IndexError):
                    while True:
                        self._run(self._todo.popleft(), thread)
                        has_worked = True
            when_idle()

    def _rest(self, bell: _Bell, has_worked: bool) -> bool:
        with self._resting:
            if self._todo:
                self._idle.pop(bell, None)
                return False
            self._idle[bell] = None
            self._idle.move_to_end(bell, last=has_worked)
            return True

    def _run(self, offload: Offload, thread: threading.Thread) -> None:
        self._working.add(thread)
        began = perf_counter()
        try:
            if not (self._closed or offload.call.job.cancelled):
                offload.value = offload.call()
        except BaseException as error:
            offload.error = error
        self._streak = self._streak + 1 if perf_counter() - began < _INSTANT else 0
        self._working.discard(thread)
        self._finish(offload)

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
            if offload.future is None:
                self._busy -= 1
            offload.future = None  # it refers back to the offload, through its callback
            offload.wake()

    def close(self) -> None:
        """End the idle threads now, and any others when their bodies return."""
        self._closed = True
        for bell in self._threads.values():
            bell.put(None)
        for thread in self._threads:
            if thread not in self._working:
                thread.join(1)


def _nothing() -> None:
    pass
