"""A pool in which each process has a connection and a thread to itself, so that its death touches no other.

The standard pool and loky's break as a whole when a process dies. Pebble's processes share one locked channel, and it
neither kills a call's children nor passes progress back.
"""

import functools
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.util import Finalize
from typing import Any, ParamSpec, TypeVar

import attrs

from tplqueue.contracts import Duration, KillableExecutor, ReportProgress, limit, optional_limit, seconds
from tplqueue_adapters._processes import cores
from tplqueue_adapters.executors._process import Listeners, Process

_P = ParamSpec("_P")
_T = TypeVar("_T")
_MOST_FAILED_STARTS = 2  # in a row; the first may be a stray signal's doing


@attrs.define(eq=False)
class _Task:
    call: Callable[..., Any]
    listeners: Listeners | None
    future: Future[Any] = attrs.Factory(Future)
    killed: bool = False


class ProcessPool(KillableExecutor):
    """An executor that kills a job's process, with its children, when the job times out or is cancelled.

    It starts up to `max_workers` processes as calls arrive, by default one for each core. A process that dies fails
    its own call alone, with `ProcessDied`. One is replaced between calls once it has made `max_jobs`, or holds more
    than `max_memory` bytes. Each begins with the worker's `--setup`, and then `initializer(*initargs)`. One that takes
    longer than `start_timeout` over that, or over importing a job's modules, is killed.
    """

    def __init__(
        self,
        max_workers: int | None = None,
        *,
        max_jobs: int | None = None,
        max_memory: int | None = None,
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[Any] = (),
        start_timeout: Duration = 120,
    ) -> None:
        self._max_workers = cores() if max_workers is None else limit(max_workers, "max_workers")
        self._max_jobs = optional_limit(max_jobs, "max_jobs")
        self._max_memory = optional_limit(max_memory, "max_memory")
        self._initializer = None if initializer is None else functools.partial(initializer, *initargs)
        self._start_timeout = seconds(start_timeout, "start_timeout", zero=False)
        self._shut_down = False
        self._start_afresh()
        _POOLS.add(self)

    def _start_afresh(self) -> None:
        self._changed = threading.Condition()
        self._waiting: deque[_Task] = deque()
        self._running: dict[Future[Any], tuple[_Task, Process]] = {}
        self._threads: set[threading.Thread] = set()
        self._processes: set[Process] = set()
        self._at_exit: Finalize[None] | None = None

    def submit(self, fn: Callable[_P, _T], /, *args: _P.args, **kwargs: _P.kwargs) -> Future[_T]:
        """Have a process call `fn(*args, **kwargs)`."""
        return self._add(_Task(functools.partial(fn, *args, **kwargs), None))

    def submit_attempt(
        self,
        call: Callable[[ReportProgress, Callable[[], None]], _T],
        progress: ReportProgress,
        begun: Callable[[], None],
        /,
    ) -> Future[_T]:
        """Have a process run a job's attempt. Queues call this."""
        return self._add(_Task(call, Listeners(progress, begun)))

    def kill(self, future: Future[Any], /) -> None:
        """Cancel a call that waits, or kill the process of one that runs, which then fails with `ProcessDied`."""
        if future.cancel():
            return
        with self._changed:
            if future in self._running:
                task, process = self._running[future]
                if not task.killed:
                    task.killed = True
                    threading.Thread(target=process.kill, name="tplqueue-pool-kill", daemon=True).start()

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Take no more calls, and end the processes once they have made those that they were given."""
        with self._changed:
            self._shut_down = True
            dropped, threads = self._drain() if cancel_futures else [], list(self._threads)
            self._changed.notify_all()
        for task in dropped:
            task.future.cancel()
            task.future.set_running_or_notify_cancel()
        if wait:
            for thread in threads:
                thread.join()
            if self._at_exit is not None:
                self._at_exit.cancel()

    def _kill_all(self) -> None:
        self.shutdown(wait=False, cancel_futures=True)
        with self._changed:
            processes = list(self._processes)
        for process in processes:
            process.kill()

    def _add(self, task: _Task) -> Future[Any]:
        with self._changed:
            if self._shut_down:
                raise RuntimeError("this ProcessPool has been shut down")
            # Not atexit: this must come before multiprocessing waits for its children, however the program ends.
            self._at_exit = self._at_exit or Finalize(None, self._kill_all, exitpriority=0)
            if len(self._threads) < min(self._max_workers, len(self._waiting) + len(self._running) + 1):
                thread = threading.Thread(target=self._keep_a_process, name="tplqueue-pool", daemon=True)
                thread.start()
                self._threads.add(thread)
            self._waiting.append(task)
            self._changed.notify_all()
        return task.future

    def _drain(self) -> list[_Task]:
        tasks, self._waiting = list(self._waiting), deque()
        return tasks

    def _keep_a_process(self) -> None:
        """Replace each process as soon as it ends, so that the next job need not wait for a start."""
        failed_starts = 0
        while True:
            try:
                if not self._use_a_process():
                    return
                failed_starts = 0
            except BaseException as error:
                failed_starts += 1
                if failed_starts == _MOST_FAILED_STARTS:
                    self._give_up(error)
                    return

    def _use_a_process(self) -> bool:
        """Start a process and give it calls for as long as it lasts, unless the pool has no more use for one."""
        with self._changed:
            if self._shut_down and not self._waiting:
                return False
            self._processes.add(process := Process(self._initializer, self._start_timeout))
        try:
            process.start()
            while self._run_next(process) and not self._is_worn_out(process):
                pass
        finally:
            process.close()
            with self._changed:
                self._processes.remove(process)
        return True

    def _run_next(self, process: Process) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._shut_down)
            if not (self._waiting and process.is_alive()):
                return False
            task = self._waiting.popleft()
            if not task.future.set_running_or_notify_cancel():
                return True
            self._running[task.future] = (task, process)
        try:
            finish = functools.partial(task.future.set_result, process.run(task.call, task.listeners))
        except BaseException as error:
            finish = functools.partial(task.future.set_exception, error)
        with self._changed:
            del self._running[task.future]
        if task.killed:
            process.kill()  # even if the call has just returned, since the kill is on its way
        finish()
        return process.is_alive()

    def _is_worn_out(self, process: Process) -> bool:
        if self._max_jobs is not None and process.calls >= self._max_jobs:
            return True
        # Only after a call, or a limit below a new process's size would have them replaced without end.
        return self._max_memory is not None and process.calls > 0 and process.memory() > self._max_memory

    def _give_up(self, error: BaseException) -> None:
        """Leave the waiting calls to the other processes, or fail them if there is none. A later call tries again."""
        with self._changed:
            self._threads.remove(threading.current_thread())
            stranded = [] if self._threads else self._drain()
        broken = BrokenProcessPool(f"the pool cannot start a process: {type(error).__name__}: {error}")
        broken.__cause__ = error
        for task in stranded:
            if task.future.set_running_or_notify_cancel():
                task.future.set_exception(broken)


_POOLS: weakref.WeakSet[ProcessPool] = weakref.WeakSet()


def _forget_the_parents_processes() -> None:
    for pool in _POOLS:
        pool._start_afresh()


os.register_at_fork(after_in_child=_forget_the_parents_processes)
