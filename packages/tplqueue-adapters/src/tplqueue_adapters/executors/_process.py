"""One process of a pool, as its parent sees it."""

import contextlib
import math
import multiprocessing
import os
import pickle
import signal
import threading
import time
import weakref
from collections.abc import Callable
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from typing import Any

import attrs
import psutil

from tplqueue import StoredError, TplqueueError
from tplqueue.contracts import ReportProgress
from tplqueue_adapters._logs import logging_setup
from tplqueue_adapters._processes import describe_exit, has_ended, resident_memory
from tplqueue_adapters._setup import SETUP_VARIABLE
from tplqueue_adapters.executors._child import Message, dumps, serve

_TIME_TO_EXIT = 5.0
_LOOK_EVERY = 0.5  # seconds; a dead process's connection stays open if C code has forked it

_PIPE_ENDS: weakref.WeakSet[Connection] = weakref.WeakSet()


def _close_pipes() -> None:
    """Keep a fork of the parent from holding the pipes open, which would hide the parent's death."""
    for end in _PIPE_ENDS:
        end.close()


os.register_at_fork(after_in_child=_close_pipes)


class ProcessDied(TplqueueError):
    """The process that ran a call ended before the call did. A negative `exitcode` is the number of a signal."""

    def __init__(self, message: str, exitcode: int | None = None) -> None:
        super().__init__(message)
        self.exitcode = exitcode


@attrs.frozen
class Listeners:
    """Where the news of an attempt goes."""

    progress: ReportProgress
    begun: Callable[[], None]


@attrs.frozen
class _AsBytes:
    """Arrives still pickled, so that its modules are imported only after the setup function has run."""

    value: object

    def __reduce__(self) -> tuple[Any, ...]:
        return (bytes, (dumps(self.value),))  # not earlier: locks and queues pickle only while a process is spawned


class Process:
    """One thread uses it from `start` to `close`. Any thread may `kill` it."""

    def __init__(self, initializer: Callable[[], object] | None, start_timeout: float) -> None:
        self.calls = 0
        self._start_timeout = start_timeout
        self._connection, self._their_connection = multiprocessing.Pipe()
        self._their_lifeline, self._lifeline = multiprocessing.Pipe(duplex=False)
        _PIPE_ENDS.update((self._connection, self._their_connection, self._lifeline))
        args = (
            self._their_connection,
            self._their_lifeline,
            os.environ.get(SETUP_VARIABLE),
            _AsBytes(initializer),
            logging_setup(),
        )
        self._process = multiprocessing.get_context("spawn").Process(target=serve, args=args, daemon=False)
        self._handle: psutil.Process | None = None
        self._lock = threading.Lock()
        self._killed = False

    def start(self) -> None:
        """Return once it is ready for a call, or raise what prevented that."""
        resource_tracker.ensure_running()  # first, since starting that unblocks SIGINT
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # inherited, until it has left the terminal
        with self._lock, self._their_connection, self._their_lifeline:
            if self._killed:
                raise ProcessDied("the process was killed before it started")
            self._process.start()
            self._handle = psutil.Process(self._process.pid)
        kind, *details = self._receive(self._start_timeout)
        if kind is Message.RAISED:
            raise _exception(*details)

    def is_alive(self) -> bool:
        return not (self._killed or self._handle is None or has_ended(self._handle))

    def memory(self) -> int:
        """Return its resident bytes."""
        return resident_memory(self._handle) if self._handle else 0

    def run(self, call: Callable[..., Any], listeners: Listeners | None) -> Any:
        """Have it make a call, and return or raise what that does."""
        request = dumps((call, listeners is not None))
        self.calls += 1
        with contextlib.suppress(ConnectionError):  # it has died, as the reading will show
            self._connection.send_bytes(request)
        del request
        patience = math.inf if listeners is None else self._start_timeout
        while True:
            kind, *details = self._receive(patience)
            if kind is Message.RETURNED:
                return pickle.loads(details[0])
            if kind is Message.RAISED:
                raise _exception(*details)
            try:
                if listeners is not None and kind is Message.BEGUN:
                    patience = math.inf
                    listeners.begun()
                elif listeners is not None:
                    listeners.progress(*details)
            except BaseException:
                self.kill()  # or the next call would get this one's result
                raise

    def _receive(self, patience: float) -> Any:
        deadline = time.monotonic() + patience
        with contextlib.suppress(EOFError, OSError):
            while not self._connection.poll(_LOOK_EVERY) and self._process.is_alive():
                if time.monotonic() > deadline:
                    self.kill()
                    raise ProcessDied(
                        f"the pool's process {self._process.pid} was not ready in its start_timeout of {patience:g} s",
                        self._process.exitcode,
                    )
            if self._connection.poll():
                return self._connection.recv()
        self._let_exit()
        code = self._process.exitcode
        raise ProcessDied(f"the pool's process {self._process.pid} {describe_exit(code)}", code)

    def kill(self) -> None:
        """Kill it with its process group and its other descendants, and wait until they have ended."""
        with self._lock:
            was_killed, self._killed = self._killed, True
            if was_killed or (pid := self._process.pid) is None:
                return
            _signal_group(pid, signal.SIGSTOP)  # so that they start no more while they are listed
            descendants: list[psutil.Process] = []
            with contextlib.suppress(psutil.Error):
                descendants = self._handle.children(recursive=True) if self._handle else []
            self._process.kill()  # it has no group of its own while it starts
            _signal_group(pid, signal.SIGKILL)
            for each in descendants:
                with contextlib.suppress(psutil.Error):
                    each.kill()
            self._process.join()
            _wait_until(lambda: self._process.exitcode is not None and all(map(has_ended, descendants)))

    def close(self) -> None:
        """Ask it to exit, and kill whatever is left."""
        self._connection.close()
        self._let_exit()
        self._lifeline.close()

    def _let_exit(self) -> None:
        _wait_until(lambda: not self._process.is_alive())
        self.kill()


def _exception(pickled: bytes, summary: str, traceback: str) -> BaseException:
    error: BaseException
    try:
        error = pickle.loads(pickled)
    except Exception:
        error = StoredError(summary)
    error.__cause__ = StoredError("raised in another process", traceback)
    return error


def _signal_group(leader: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


def _wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _TIME_TO_EXIT
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.002)
