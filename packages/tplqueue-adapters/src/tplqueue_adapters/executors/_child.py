"""What runs in a pool's process: it prepares, and then makes one call after another."""

import contextlib
import enum
import os
import pickle
import pkgutil
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.reduction import ForkingPickler


class Message(enum.Enum):
    """The first item of each tuple that a process sends to its pool."""

    READY = enum.auto()
    BEGUN = enum.auto()
    """An attempt has imported what it needs."""
    PROGRESS = enum.auto()
    """Then how much is done, and the total."""
    RETURNED = enum.auto()
    """Then the pickled result."""
    RAISED = enum.auto()
    """Then the pickled exception, its summary and its traceback."""


def serve(
    connection: Connection,
    lifeline: Connection,
    setup: str | None,
    initializer: bytes,
    start_logging: Callable[[], None] | None,
) -> None:
    """Answer the pool's requests until it closes the connection."""
    _leave_the_terminal()
    _end_with_parent(lifeline)
    # The pool learns of this process's death when the connection closes, so a job's children must not hold it open.
    os.set_inheritable(connection.fileno(), False)
    os.register_at_fork(after_in_child=connection.close)
    try:
        if setup:
            pkgutil.resolve_name(setup)()
        if (initialize := pickle.loads(initializer)) is not None:
            initialize()
        if start_logging is not None:
            start_logging()
    except BaseException as error:
        connection.send(_raised(error))
        return
    connection.send((Message.READY,))
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            connection.send(_answer(connection.recv_bytes(), _Reporter(connection)))


def _leave_the_terminal() -> None:
    """Lead a process group, which the pool can kill as one and Ctrl-C does not reach."""
    os.setsid()
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)  # discards one that came while the pool had it blocked
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    signal.signal(signal.SIGINT, handler)


def _end_with_parent(lifeline: Connection) -> None:
    """Have this process group killed when the other end of a pipe closes, as it does when the parent dies."""
    if sys.platform == "linux":  # the kernel sends the signal, so a job that holds the GIL cannot delay it
        import fcntl

        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)

    def watch() -> None:
        lifeline.poll(None)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, name="tplqueue-lifeline", daemon=True).start()


class _Reporter:
    """Sends the progress of one call, from any thread. A thread that outlives the call must not speak for the next."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._sending = threading.Lock()
        self._over = False

    def __call__(self, done: float, total: float | None) -> None:
        if not self._connection.closed:  # as it is in a fork, where the lock may be held for ever
            with self._sending:
                if not self._over:
                    self._connection.send((Message.PROGRESS, done, total))

    def begin(self) -> None:
        self._connection.send((Message.BEGUN,))

    def close(self) -> None:
        with self._sending:
            self._over = True


def _answer(request: bytes, reporter: _Reporter) -> tuple[object, ...]:
    try:
        call, is_attempt = pickle.loads(request)
        return (Message.RETURNED, dumps(call(reporter, reporter.begin) if is_attempt else call()))
    except BaseException as error:
        return _raised(error)
    finally:
        reporter.close()
        for stream in (sys.stdout, sys.stderr):  # or a later kill would lose what this call printed
            with contextlib.suppress(AttributeError, OSError, ValueError):
                stream.flush()


def _raised(error: BaseException) -> tuple[object, ...]:
    try:
        pickled = dumps(error)
    except Exception:
        pickled = b""
    summary, text = traceback.format_exception_only(error), traceback.format_exception(error)
    return (Message.RAISED, pickled, "".join(summary).rstrip(), "".join(text).rstrip())


def dumps(value: object) -> bytes:
    """Pickle as `multiprocessing` does."""
    return bytes(ForkingPickler.dumps(value))
