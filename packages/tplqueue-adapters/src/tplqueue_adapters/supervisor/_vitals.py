"""How a process keeps its table up to date."""

import asyncio
import collections
import contextlib
import threading
import time
from collections.abc import Callable, Iterator

from tplqueue_adapters.supervisor._table import Field, Table

_TICK = 0.2
_TURNS_TO_SETTLE = 3
_GIL_ROUNDS = 10


class Vitals:
    """Records the attempts of all of a process's queues, and shows that its loop and its threads get to run."""

    def __init__(self, table: Table, on_start: Callable[[int], None]) -> None:
        self.table = table
        self.tasks: dict[int, object] = {}
        """The task of each running job, by its place in the table."""
        self.signalled = self.closing = False
        self._on_start = on_start
        self._started = 0
        self._loop_ran = time.monotonic()

    def count_start(self) -> None:
        self._started += 1
        self.table.set(Field.STARTED, self._started)
        self._on_start(self._started)

    @contextlib.contextmanager
    def beating(self, lease: float) -> Iterator[None]:
        """Give signs of life, often enough for a supervisor to step in well within `lease`."""
        loop, over = asyncio.get_running_loop(), threading.Event()
        turns: collections.deque[float] = collections.deque(maxlen=_TURNS_TO_SETTLE)
        timer: asyncio.Handle

        def tick() -> None:
            # This also lets the handler of a signal that landed on another thread run, which an idle loop would not.
            nonlocal timer
            timer = loop.call_later(_TICK, tick)
            self._loop_ran = time.monotonic()
            turns.append(self._loop_ran)
            self.table.set(Field.LOOP_RAN, turns[-1])
            self.table.set(Field.LOOP_SETTLED, turns[0])

        def beat() -> None:
            while not over.wait(min(_TICK, lease / 20)):
                # A renewal needs the GIL many times, so a job that lets go of it only now and then starves that too.
                for _ in range(_GIL_ROUNDS if self.tasks else 0):
                    time.sleep(0)
                self.table.set(Field.BLOCKER, self._blocker(loop))
                self.table.set(Field.THREADS_RAN, time.monotonic())

        timer = loop.call_soon(tick)
        threading.Thread(target=beat, name="tplqueue-vitals", daemon=True).start()
        try:
            yield
        finally:
            timer.cancel()
            over.set()

    def _blocker(self, loop: asyncio.AbstractEventLoop) -> int:
        if time.monotonic() - self._loop_ran < 2 * _TICK:
            return 0
        current = asyncio.current_task(loop)
        return next((place for place, task in self.tasks.copy().items() if task is current), 0)


class QueueMonitor:
    """The monitor of one queue."""

    def __init__(self, vitals: Vitals, queue: int) -> None:
        self._vitals = vitals
        self._queue = queue
        # A job has two attempts here if its lease was lost and won again while the first had not returned.
        self._attempts: dict[str, dict[object, int]] = {}
        self._reusing = threading.Lock()  # or a late call-off could mark the next job in that place

    def started(self, job_id: str, name: str, timeout: float | None) -> None:
        vitals, task = self._vitals, asyncio.current_task()
        place = vitals.table.add(self._queue, job_id, name, timeout)
        vitals.tasks[place] = task
        self._attempts.setdefault(job_id, {})[task] = place
        vitals.count_start()

    def retimed(self, job_id: str, timeout: float | None) -> None:
        self._vitals.table.retime(self._attempts[job_id][asyncio.current_task()], timeout)

    def called_off(self, job_id: str) -> None:
        if not self._vitals.closing:  # a stop has a deadline of its own
            with self._reusing:
                for place in list(self._attempts.get(job_id, {}).values())[-1:]:
                    self._vitals.table.call_off(place)

    def ended(self, job_id: str) -> None:
        attempts = self._attempts.get(job_id)
        if attempts and (task := asyncio.current_task()) in attempts:
            with self._reusing:
                place = attempts.pop(task)
                if not attempts:
                    del self._attempts[job_id]
            del self._vitals.tasks[place]
            self._vitals.table.remove(place)

    def excuses_failures(self) -> bool:
        # The supervisor sends no signals. So this one went to the whole group, and ended jobs' subprocesses too.
        return self._vitals.signalled
