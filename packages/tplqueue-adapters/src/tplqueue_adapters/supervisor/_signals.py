"""Ctrl-C and SIGTERM."""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class _Handler:
    def __init__(self, on_signal: Callable[[int], None]) -> None:
        self._on_signal = on_signal

    def __call__(self, number: int, _: FrameType | None) -> None:
        self._on_signal(number)


@contextlib.contextmanager
def handling(on_signal: Callable[[int], None]) -> Iterator[None]:
    """Call `on_signal` for each, including one that was blocked until now. Forked children do not inherit this.

    Not `loop.add_signal_handler`: a job that blocks the loop would make the process deaf, and a signal to a forked
    child would reach the parent.
    """
    previous = {number: signal.signal(number, _Handler(on_signal)) for number in STOP_SIGNALS}
    try:
        if os.name == "posix":
            signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def die_by(number: int) -> None:
    """End this process as the signal would by default."""
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # a container's first process is immune


_forking = threading.local()


def _before_fork() -> None:
    # Python forgets a signal that reaches a new child before its hooks have run, as `Pool.terminate()`'s may.
    if isinstance(signal.getsignal(signal.SIGTERM), _Handler):
        _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)


def _after_fork() -> None:
    if (mask := vars(_forking).pop("mask", None)) is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _in_child() -> None:
    if isinstance(signal.getsignal(signal.SIGTERM), _Handler):
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if isinstance(signal.getsignal(signal.SIGINT), _Handler):
        # A terminal's Ctrl-C reaches it too, and its job is to get the grace. SIG_IGN would outlast an exec.
        signal.signal(signal.SIGINT, lambda *_: None)
    _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
